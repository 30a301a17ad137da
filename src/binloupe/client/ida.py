"""Working on one database of an IDA-style server: ida-pro-mcp's headless one, or `binloupe serve --tools ida`."""

import json
import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

from binloupe.client.channel import Deadline, Transport
from binloupe.client.client import Client
from binloupe.client.errors import ClientError, DatabaseError, ProtocolError, ToolError
from binloupe.client.http import Http
from binloupe.client.results import ToolResult

DEFAULT_URL = "http://127.0.0.1:8745/mcp"
_SERVER_WIDE = ("idb_open", "idb_list")
_READERS = (
    "analyze_batch analyze_component analyze_function basic_blocks callees callgraph decompile disasm "
    "entity_query export_funcs file_regions find find_bytes find_regex find_xref_signatures func_profile "
    "func_query func_types get_bytes get_global_value get_int get_string heads idb_list imports imports_query "
    "infer_types insn_query int_convert list_funcs list_globals lookup_funcs make_signature "
    "make_signature_for_function make_signature_for_range read_raw read_struct resolve_names search_structs "
    "search_text server_health stack_frame survey_binary trace_data_flow type_inspect type_query xref_query "
    "xrefs_to xrefs_to_field"
)
# ida-pro-mcp publishes no hints, so the tools that are safe to send twice are listed here.
_REPEATABLE = frozenset([*_READERS.split(), "idb_open"])


class Session(NamedTuple):
    id: str
    path: str
    filename: str


class IdaClient:
    """Adds `database` to every call, and never lets a call reach another file than the one first chosen.

    `database` is a session's id, path or file name; without it, exactly one must be open. With `ttl`, the
    database's idle time is set to that many seconds. A heartbeat every `keep_alive` seconds keeps it open.
    """

    def __init__(
        self,
        server: str | Transport | Client = DEFAULT_URL,
        database: str | None = None,
        *,
        ttl: int | None = None,
        keep_alive: float | None = 120,
        token: str | None = None,
        timeout: float = 120,
    ) -> None:
        self.client = server if isinstance(server, Client) else Client(server, token=token, timeout=timeout)
        self.heartbeat_error: ClientError | None = None
        """Why the last heartbeat failed, if it did."""
        self._owns_client = self.client is not server
        self._wanted = database
        self._ttl = ttl
        self._keep_alive = keep_alive
        self._session: Session | None = None
        self._checked_at_handshake = 0
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._heart: threading.Thread | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the heartbeat. The database stays open on the server."""
        self._closed.set()
        if self._owns_client:
            self.client.close()

    # Databases

    def sessions(self) -> list[Session]:
        try:
            listed = self._send("idb_list", {}).payload["sessions"]
            return [_session(row) for row in listed if row["session_id"]]
        except (KeyError, TypeError):
            raise ProtocolError("idb_list did not return a list of sessions.") from None

    @property
    def session(self) -> Session:
        with self._lock:
            if self._session is None:
                self._pin(self._choose(self.sessions()))
                if self._ttl:
                    self.set_ttl(self._ttl)
            elif self._checked_at_handshake != self.client.stats.handshakes:
                # A server that has restarted may have given the old id to another file.
                self._recover(self._session)
            assert self._session is not None
            return self._session

    def open(self, path: str, *, timeout: float = 1800) -> Session:
        """Open a file on the server, and work on it from now on."""
        arguments = {"input_path": path, **({"idle_ttl_sec": self._ttl} if self._ttl else {})}
        with self._lock:
            reply = self._send("idb_open", arguments, timeout).payload
            if not isinstance(reply, dict) or not reply.get("success"):
                raise DatabaseError(
                    f"Cannot open {path}: {reply.get('error') if isinstance(reply, dict) else reply}"
                )
            return self._pin(_session(reply["session"]))

    def set_ttl(self, seconds: int) -> None:
        """ida-pro-mcp 2.0 accepts this and keeps the old time, so leave the heartbeat on for it."""
        with self._lock:
            path = self.session.path
            self._ttl = seconds
            self.open(path)

    def _choose(self, sessions: list[Session]) -> Session:
        wanted = self._wanted
        matches = [s for s in sessions if s.id == wanted] or [
            s for s in sessions if wanted in (None, s.path, s.filename)
        ]
        if len(matches) == 1:
            return matches[0]
        listed = ", ".join(f"{session.id} ({session.path!r})" for session in matches or sessions) or "none"
        if matches:
            raise DatabaseError(f"Several databases are open, so name one: {listed}.")
        raise DatabaseError(
            f"{f'{wanted!r} is not' if wanted else 'No database is'} open. Open are: {listed}."
        )

    def _pin(self, session: Session) -> Session:
        self._session, self._checked_at_handshake = session, self.client.stats.handshakes
        if self._keep_alive and self._heart is None:
            self._heart = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
            self._heart.start()
        return session

    def _recover(self, stale: Session) -> None:
        """Find the same file again, opening it if need be. Another file is never a substitute."""
        with self._lock:
            if self._session is not stale:
                return
            same = [session for session in self.sessions() if session.path == stale.path]
            if same:
                self._pin(next((session for session in same if session.id == stale.id), same[0]))
            else:
                self.open(stale.path)

    def _beat(self) -> None:
        while not self._closed.wait(self._keep_alive):
            try:
                self.call("server_health")
                self.heartbeat_error = None
            except ClientError as error:
                self.heartbeat_error = error

    # Calls

    def call(self, tool: str, /, **arguments: Any) -> Any:
        """A tool's payload. Errors in single rows are part of it."""
        return self.call_tool(tool, arguments).payload

    def call_tool(
        self, tool: str, arguments: Mapping[str, Any] | None = None, *, timeout: float | None = None
    ) -> ToolResult:
        given = dict(arguments or {})
        if tool in _SERVER_WIDE or "database" in given:
            return self._send(tool, given, timeout)
        for last_try in (False, True):
            session = self.session
            try:
                result = self._send(tool, {**given, "database": session.id}, timeout)
            except ToolError as error:
                said = error.message.lower()
                unreachable = "is not reachable" in said
                if not unreachable and "session not found" not in said:
                    raise
                # A worker that died may have done the work first.
                if last_try or (unreachable and tool not in _REPEATABLE):
                    raise DatabaseError(f"{session.path}: {error.message}") from None
                self._recover(session)
            else:
                break
        if tool == "idb_close":
            # Or else the heartbeat would open it again.
            self._closed.set()
        return result

    def _send(self, tool: str, arguments: Mapping[str, Any], timeout: float | None = None) -> ToolResult:
        result = self.client.call_tool(
            tool, arguments, timeout=timeout, repeatable=tool in _REPEATABLE or None
        )
        note = result.meta.get("ida_mcp")
        if isinstance(note, dict) and note.get("output_truncated"):
            return result._replace(structured=self._download(tool, str(note.get("download_url"))))
        return result

    def _download(self, tool: str, url: str) -> Any:
        """ida-pro-mcp cuts a large result to ten rows, and serves the whole from another port of its host."""
        transport = self.client.transport
        loopback = {"127.0.0.1", "localhost", "::1"}
        host = transport.host if isinstance(transport, Http) else "localhost"
        with suppress(ValueError):
            if urlsplit(url).hostname in (loopback if host in loopback else {host}):
                deadline = Deadline(self.client.timeout)
                with closing(Http(url)) as source, source.request("GET", None, {}, deadline) as reply:
                    if reply.response.status == 200:
                        return json.loads(reply.body())
        raise ProtocolError(f"The server cut the result of {tool}, and the whole cannot be had from {url!r}.")


def _session(row: Mapping[str, Any]) -> Session:
    return Session(row["session_id"], row["input_path"], row.get("filename", ""))
