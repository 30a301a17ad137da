"""A database on an IDA-style server: ida-pro-mcp's headless one, or `binloupe serve --tools ida`."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from binloupe.client import ClientError, IdaClient, ToolError
from binloupe.model import errors
from binloupe.model.errors import BinloupeError
from binloupe.operations.annotate.draft import Edit
from binloupe.tui.backends import remote_edits, remote_text
from binloupe.tui.backends.base import Area, Block, Code, EdgeKind, Overview, Report, Row, Table, TableName
from binloupe.tui.lines import Line
from binloupe.workers.control import Control

P = ParamSpec("P")
T = TypeVar("T")
_PAGE = 400
"""Rows that stay under the size at which ida-pro-mcp cuts a result."""
_NEEDS = {
    "pseudocode": "decompile",
    "split": "decompile",
    "graph": "basic_blocks",
    "hex": "get_bytes",
    "strings": "entity_query",
    "linkage": "imports",
    "references": "xref_query",
    "types": "search_structs",
    "rename": "rename",
    "retype": "set_type",
    "comment": "set_comments",
    "code": "define_code",
    "function": "define_func",
    "data": "make_data",
    "string": "make_string",
    "undefine": "undefine",
    "format": "set_op_type",
    "save": "idb_save",
}
_NEVER = {"triage", "activity", "undo", "thumb", "struct", "paths", "next-step", "previous-step"}


def _explained(method: Callable[P, T]) -> Callable[P, T]:
    @wraps(method)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return method(*arguments, **keywords)
        except ToolError as error:
            raise remote_text.refusal(error.message) from None
        except ClientError as error:
            raise BinloupeError(errors.Code.NETWORK, str(error)) from None

    return call


class Remote:
    poll_seconds = 3.0

    def __init__(self, url: str, database: str | None, path: str | None, token: str | None) -> None:
        """With `path`, the server is asked to open that file. Otherwise it must have the database open."""
        self.label = path or database or url
        self.unsaved = False
        self._path = path
        self._ida = IdaClient(url, database, token=token, keep_alive=60)
        self._ida.client.reconnect_timeout = 2
        self._edits = 0
        self._functions: Table | None = None

    def _call(self, tool: str, /, **arguments: Any) -> Any:
        """The result, or the one row of a result that is a list. A soft error is raised."""
        payload = self._ida.call(tool, **arguments)
        found = payload["result"][0] if "result" in payload else payload
        if found.get("error"):
            raise remote_text.refusal(found["error"])
        return found

    def _pages(self, control: Control, tool: str, **query: Any) -> Iterator[Any]:
        offset = 0
        while offset is not None:
            control.check()
            paged = {**query, "offset": offset, "count": _PAGE}
            page = self._call(tool, **paged) if tool == "imports" else self._call(tool, queries=[paged])
            yield from page["data"]
            offset = page["next_offset"]

    @_explained
    def connect(self, control: Control) -> Overview:
        control.report("Connecting")
        session = self._ida.open(self._path) if self._path else self._ida.session
        self.label, self._tools = session.filename or session.path, set(self._ida.client.tools())
        survey = self._call("survey_binary", detail_level="minimal")
        self._entries = survey["entrypoints"]
        regions = (
            self._call("file_regions")["regions"] if "file_regions" in self._tools else survey["segments"]
        )
        areas = [
            Area(
                int(r["start"], 16),
                int(r["end"], 16),
                r["file_off"] if r.get("file_off", -1) >= 0 else None,
                r["name"],
            )
            for r in regions
        ]
        start = int(self._entries[0]["addr"], 16) if self._entries else areas[0].start
        with suppress(BinloupeError):
            start = self.resolve(control, "main")
        lacks = _NEVER | {action for action, tool in _NEEDS.items() if tool not in self._tools}
        return Overview(self.label, "remote", start, sorted(areas), frozenset(lacks))

    @_explained
    def revision(self, control: Control) -> int:
        """These servers do not tell of others' edits, so this counts only ours, and doubles as a health check."""
        self._call("server_health")
        return self._edits

    @_explained
    def resolve(self, control: Control, target: str) -> int:
        target = target.strip()
        if "resolve_names" in self._tools and (found := self._call("resolve_names", queries=[target])["ea"]):
            return int(found, 16)
        if (addr := remote_text.address_in(target)) is not None:
            return addr
        # Unlike lookup_funcs, this takes the name of anything.
        return int(self._call("xref_query", queries=[{"addr": target, "count": 1}])["resolved_addr"], 16)

    @_explained
    def listing(self, control: Control, area: Area, addr: int, count: int, back: bool) -> list[Line]:
        if "heads" not in self._tools:
            return self._functions_only(control, area, addr, count, back)
        # At the start of a segment, `back` would look in that segment rather than in the one that ends there.
        start = addr - 1 if back and addr == area.end else addr
        rows = self._call("heads", addr=hex(start), count=count, back=back, annotate=True)["heads"]
        if start != addr:
            last = self._call("heads", addr=hex(start), count=1, annotate=True)["heads"]
            rows = [row for row in rows if int(row["ea"], 16) < int(last[0]["ea"], 16)] + last
        return list(remote_text.lines_of_heads(rows))

    def _functions_only(self, control: Control, area: Area, addr: int, count: int, back: bool) -> list[Line]:
        """A stock ida-pro-mcp lists only the instructions of functions."""
        self._functions = self._functions or self.table(control, "functions")
        spans = [(row.addr or 0, (row.addr or 0) + int(row.cells[0])) for row in self._functions.rows]
        spans = [(low, high) for low, high in spans if area.start <= low < area.end]
        near = [s for s in spans if s[0] < addr][::-1] if back else [s for s in spans if s[1] > addr]
        lines: list[Line] = []
        for low, high in near:
            control.check()
            asm = self._call("disasm", addr=hex(low), max_instructions=50_000)["asm"]
            found = [
                line
                for line in remote_text.lines_of_disasm(asm, low, high)
                if ((line.addr or 0) < addr if back else line.end > addr)
            ]
            lines = found + lines if back else lines + found
            if len(lines) >= count:
                break
        return lines

    @_explained
    def read(self, control: Control, addr: int, size: int) -> bytes:
        if "read_raw" in self._tools:
            return bytes.fromhex(self._call("read_raw", addr=hex(addr), size=size)["hex"])
        found = self._call("get_bytes", regions=[{"addr": hex(addr), "size": size}])["data"]
        return bytes(int(byte, 16) for byte in found.split())

    def _function(self, addr: int) -> int:
        return int(self._call("lookup_funcs", queries=[hex(addr)])["fn"]["addr"], 16)

    @_explained
    def pseudocode(self, control: Control, addr: int) -> Code:
        function = self._function(addr)
        found = self._call("decompile", addr=hex(function))
        types = self._call("func_types", addr=hex(function)) if "func_types" in self._tools else None
        variables = types and [variable["name"] for variable in types["lvars"]]
        return Code(
            function, list(remote_text.lines_of_code(found["code"], found.get("refs", []), variables))
        )

    @_explained
    def blocks(self, control: Control, addr: int) -> list[Block]:
        function, blocks = self._function(addr), []
        for row in self._call("basic_blocks", addrs=[hex(function)], max_blocks=10_000)["blocks"]:
            targets, end = [int(target, 16) for target in row["successors"]], int(row["end"], 16)
            kinds: list[EdgeKind] = ["always" if len(targets) == 1 else "case"] * len(targets)
            if len(targets) == 2 and end in targets:
                kinds = ["not-taken" if target == end else "taken" for target in targets]
            blocks.append(Block(int(row["start"], 16), end, list(zip(targets, kinds, strict=True))))
        return sorted(blocks, key=lambda block: block.start != function)

    @_explained
    def table(self, control: Control, name: TableName) -> Table:
        def rows(tool: str, cells: Callable[[Any], tuple[str | int, ...]], **query: Any) -> list[Row]:
            return [Row(int(row["addr"], 16), cells(row)) for row in self._pages(control, tool, **query)]

        match name:
            case "functions":
                return Table(("size", "name"), rows("list_funcs", lambda f: (int(f["size"], 16), f["name"])))
            case "symbols":
                found = rows("list_funcs", lambda f: ("function", f["name"]))
                return Table(("kind", "name"), found + rows("list_globals", lambda g: ("data", g["name"])))
            case "strings":
                found = rows("entity_query", lambda s: (s["length"], s["text"]), kind="strings")
                return Table(("length", "text"), found)
            case "linkage":
                found = rows("imports", lambda i: ("import", i["module"], i["imported_name"]))
                found += [Row(int(e["addr"], 16), ("export", "", e["name"])) for e in self._entries]
                return Table(("kind", "library", "name"), found)
            case "types":
                return Table(("size", "name"), list(self._types(control)))
            case "activity" | "paths":
                raise remote_text.refusal("This server keeps no history, and follows no taint.")

    def _types(self, control: Control) -> Iterator[Row]:
        for kind in self._pages(control, "type_query", kind="udt", include_members=True, max_members=4096):
            if not kind["name"].startswith("$"):
                yield Row(None, (kind["size"], kind["name"]), remote_text.definition(kind))

    @_explained
    def references(self, control: Control, addr: int, variable: str = "") -> Table:
        found = self._pages(control, "xref_query", addr=hex(addr), direction="to", include_fn=True)
        rows = [Row(int(x["from"], 16), (x["type"], (x.get("fn") or {}).get("name", ""))) for x in found]
        return Table(("kind", "function"), rows)

    def triage(self, control: Control, full: bool) -> Report:
        raise remote_text.refusal("This server has no triage.")

    @_explained
    def present_value(self, control: Control, edit: Edit) -> str:
        if edit.action == "type" and "func_types" in self._tools:
            types = self._call("func_types", addr=edit.target)
            return str(
                next((v["type"] for v in types["lvars"] if v["name"] == edit.variable), types["prototype"])
            )
        if edit.variable or edit.action == "type":
            return edit.variable if edit.action == "rename" else ""
        line = self._call("disasm", addr=edit.target, max_instructions=1)["asm"]["lines"][0]
        return "\n".join(line.get("comments", [])) if edit.action == "comment" else str(line.get("label", ""))

    @_explained
    def edit(self, control: Control, edit: Edit) -> str:
        def is_function() -> bool:
            found = self._ida.call("lookup_funcs", queries=[edit.target])["result"][0]["fn"]
            return bool(found) and int(found["addr"], 16) == int(edit.target, 16)

        tool, arguments = remote_edits.call_for(edit, is_function)
        result = self._call(tool, **arguments)
        for row in (row for group in ("func", "data", "local") for row in result.get(group, [])):
            if row.get("error"):
                raise remote_text.refusal(row["error"])
        if result.get("ok") is False:
            raise remote_text.refusal("The server refused it, and gave no reason.")
        if "force_recompile" in self._tools:
            self._call("force_recompile")
        self._edits, self._functions, self.unsaved = self._edits + 1, None, True
        return "Done."

    @_explained
    def save(self, control: Control) -> str:
        path = self._call("idb_save")["path"]
        self.unsaved = False
        return f"Saved {path}."

    def close(self) -> None:
        self._ida.close()
