"""Opening, listing, saving and closing databases."""

import os
from datetime import datetime
from pathlib import Path

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import one_line
from binloupe.operations.annotate.exporting import export, is_export
from binloupe.queries.names import main_function
from binloupe.server.ida.context import IdaCall, refusal
from binloupe.server.ida.sessions import Session
from binloupe.server.ida.tool import Json, tool
from binloupe.store.files import write_atomically
from binloupe.workspace.load_options import load_options
from binloupe.workspace.paths import resolve
from binloupe.workspace.source_file import open_regular

_MODES = ("prefer_headless", "force_headless", "prefer_gui")


def _session(session: Session) -> Json:
    return {
        "session_id": session.id,
        "input_path": one_line(str(session.path)),
        "filename": one_line(session.path.name),
        "created_at": session.created.isoformat(),
        "last_accessed": session.accessed.isoformat(),
        "is_analyzing": False,
        "metadata": {},
    }


@tool("sets", seconds=1800, database="none")
def idb_open(
    call: IdaCall,
    input_path: str,
    mode: str = "prefer_headless",
    run_auto_analysis: bool = True,
    build_caches: bool = True,
    init_hexrays: bool = True,
    idle_ttl_sec: int | None = None,
    preferred_session_id: str = "",
    arch: str = "",
    base: str = "",
) -> Json:
    """Open a binary, which is never run. Pass its session_id as `database` to the other tools. It closes after
    idle_ttl_sec (600) without a call. arch and base describe raw code."""

    def work() -> Json:
        if mode not in _MODES:
            raise refusal(
                "binloupe has no GUI to open it in." if mode == "force_gui" else f"Unknown mode: {mode}"
            )
        path = resolve(input_path)
        known = {session.path: session for session in call.sessions.all()}
        if path.suffix in (".i64", ".idb") and path.with_suffix("") in known:
            path = path.with_suffix("")
        call.sessions.check_free(preferred_session_id, path)
        earlier = known[path].binary if path in known and not (arch or base) else None
        if earlier and path in earlier.paths and not earlier.is_stale_at(path):
            binary = earlier
        else:
            try:
                options = earlier.options if earlier else load_options(arch, base)
                binary = call.workspace.open(path, options, call.control)
            except BinloupeError as error:
                if error.code != Code.FILE_NOT_FOUND:
                    raise
                raise refusal(f"Input file not found: {input_path}") from None
        ttl = None if idle_ttl_sec is None else min(idle_ttl_sec, 10**12)
        session = call.sessions.add(binary, path, ttl, preferred_session_id)
        if init_hexrays and binary is not earlier:
            call.workspace.expect(binary, filter(None, [main_function(binary.program)]))
        message = " ".join(
            [f"Opened {one_line(path.name)} as {session.id}.", *binary.program.summary.warnings]
        )
        return {"success": True, "session": _session(session), "warmup": None, "message": message}

    return call.soft(work, {})


@tool(database="none")
def idb_list(call: IdaCall) -> Json:
    """List the open databases. This also keeps them open."""
    state = {"is_active": True, "backend": "worker", "owned": True, "adopted": True}
    rows = []
    for session in call.sessions.all():
        session.touch()
        rows.append({**_session(session), **state, "pid": os.getpid(), "worker_pid": os.getpid()})
    return {"sessions": rows, "count": len(rows)}


@tool("sets", database="unchecked")
def idb_close(call: IdaCall, database: str, save: bool = True) -> Json:
    """Close a database. Its edits are kept whatever `save` says, since each was saved as it was made."""
    session = call.sessions.find(database)
    if session is None:
        return {"error": f"Session not found: {database}"}
    call.sessions.close(session)
    return {
        "success": True,
        "session_id": session.id,
        "backend": "worker",
        "owned": True,
        "saved": save or None,
        "message": f"Closed {session.id}. Its edits are kept.",
    }


def _write_export(call: IdaCall, path: Path) -> None:
    call.workspace.policy.check(path)
    try:
        if path.exists():
            with open_regular(path) as file:
                if file.peek(1) and not is_export(call.program, "json", file):
                    raise refusal("The path exists, and is not an export of this program.")
        write_atomically(path, export(call.program, "json").encode())
    except OSError as error:
        raise refusal(f"Cannot write the export: {error.strerror}.") from None


@tool("sets")
def idb_save(call: IdaCall, path: str = "") -> Json:
    """Edits are saved as they are made. With a path, also write them there as JSON."""

    def work() -> Json:
        if path:
            _write_export(call, resolve(path))
        return {"ok": True, "path": one_line(str(resolve(path) if path else call.binary.database.path))}

    return call.soft(work, {"ok": False, "path": path})


@tool()
def server_health(call: IdaCall) -> Json:
    """Check that a database answers, and keep it open."""
    session, program = call.session, call.binary.program
    return {
        "status": "ok",
        "uptime_sec": round((datetime.now() - session.created).total_seconds(), 3),
        "idb_path": one_line(str(call.binary.database.path)),
        "module": one_line(session.path.name),
        "input_path": one_line(str(session.path)),
        "imagebase": hex(program.header.base),
        "auto_analysis_ready": True,
        "hexrays_ready": True,
        "strings_cache_ready": True,
        "strings_cache_size": program.summary.strings,
    }
