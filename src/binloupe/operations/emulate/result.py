"""The result of `emulate`, and its pages."""

from dataclasses import dataclass
from typing import Self

from msgspec import UNSET, UnsetType, structs

from binloupe.model.emulation import Called, Run, Sites
from binloupe.model.text import quoted, safe_name, shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import PagedResult, Row
from binloupe.operations.framework.views import Table, View, facts

_PIECE = 500


class SiteRow(Row, kw_only=True):
    addr: str
    where: str = ""
    args: list[str] = []
    result: str = ""
    text: str = ""
    problem: str = ""


class TextRow(Row, kw_only=True):
    addr: str = ""
    text: str


class ChangeRow(Row, kw_only=True):
    addr: str
    where: str = ""
    hex: str


class HitRow(Row, kw_only=True):
    source: str
    access: str
    addr: str = ""
    value: str


class CallRow(Row, kw_only=True):
    source: str = ""
    depth: int = 0
    name: str
    args: list[str] = []
    result: str = ""
    hooked: bool = False

    def __str__(self) -> str:
        given = f"({', '.join(self.args)})" if self.args or self.result else ""
        result = f" = {self.result}" * bool(self.result) + " (hooked)" * self.hooked
        return "  " * min(self.depth, 20) + self.name + given + result


class ProgramRow(Row, kw_only=True):
    kind: str
    addr: str
    size: int


class Emulation(PagedResult, kw_only=True):
    stop: str | UnsetType = UNSET
    at: str | UnsetType = UNSET
    detail: str = ""
    result: str | UnsetType = UNSET
    """What was returned, in hex, or the exit status."""
    result_text: str | UnsetType = UNSET
    """The text that it points at, or the floating-point result."""
    registers: dict[str, str] | UnsetType = UNSET
    layers: list[str] | UnsetType = UNSET
    child: str | UnsetType = UNSET
    path: str | UnsetType = UNSET
    commented: int | UnsetType = UNSET
    programs: list[ProgramRow] | UnsetType = UNSET
    """Those that have appeared in memory."""
    sites: list[SiteRow] = []
    output: str = ""
    watched: list[HitRow] = []
    strings: list[TextRow] = []
    changed: list[ChangeRow] = []
    calls: list[CallRow] = []

    def present(self) -> list[View]:
        names = ("stop", "at", "detail", "result", "result_text", "layers", "child", "path", "commented")
        shown = {name: value for name in names if (value := getattr(self, name)) is not UNSET}
        if "result_text" in shown:
            shown["result_text"] = quoted(shown["result_text"])
        if self.registers:
            shown["registers"] = " ".join(f"{name}={value}" for name, value in self.registers.items())
        sites = [
            (s.addr, s.where, s.args, s.problem or (quoted(s.text) if s.text else s.result))
            for s in self.sites
        ]
        programs = [(p.kind, p.addr, p.size, f"open it with dump {p.addr}") for p in self.programs or ()]
        tables = [
            Table(("kind", "addr", "size", ""), programs, "Programs in memory"),
            Table(("site", "where", "arguments", "result"), sites, "Call sites"),
            Table((), [(quoted(line),) for line in self.output.splitlines(keepends=True)], "Output"),
            Table(("from", "access", "addr", "value"), [structs.astuple(h) for h in self.watched], "Watched"),
            Table(("addr", "text"), [(s.addr, quoted(s.text)) for s in self.strings], "New strings"),
            Table(("addr", "where", "now"), [structs.astuple(c) for c in self.changed], "Changed memory"),
            Table(("from", "call"), [(c.source, str(c)) for c in self.calls], "Calls"),
        ]
        return [facts(shown.items()), *(table for table in tables if table.rows)]


_LISTS = {SiteRow: "sites", HitRow: "watched", TextRow: "strings", ChangeRow: "changed", CallRow: "calls"}


def _hex(addr: int | None) -> str:
    return "" if addr is None else hex(addr)


def _where(call: Call, addr: int | None) -> str:
    return shorten(call.names.around(addr) or "", 100) if addr is not None else ""


def _call_row(call: Call, called: Called) -> CallRow:
    callee = called.callee
    name = safe_name(callee) if isinstance(callee, str) else _where(call, callee) or hex(callee)
    return CallRow(
        source=_hex(called.source),
        depth=called.depth,
        name=shorten(name, 100),
        args=[shorten(argument, 200) for argument in called.arguments],
        result=called.result,
        hooked=called.hooked,
    )


@dataclass
class Story:
    """The whole answer. Its lists are paged as one, the most telling first."""

    head: Emulation
    rows: list[Row | str]

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of(cls, call: Call, run: Run) -> Self:
        head = Emulation(stop=run.stop, detail=shorten(run.detail, 400), warnings=list(run.warnings))
        if run.pc is not None:
            head.at = hex(run.pc)
        if run.result is not None:
            head.result = str(run.result) if run.stop == "exited" else hex(run.result)
        if text := run.result_float or run.result_text:
            head.result_text = shorten(text, 400)
        if run.registers:
            head.registers = {name: shorten(value, 50) for name, value in run.registers.items()}
        if run.stop in ("budget", "fault", "unmodelled"):
            place = " ".join(filter(None, (_hex(run.pc), _where(call, run.pc))))
            head.warnings.insert(0, f"Emulation stopped early{f' at {place}' * bool(place)}.")
        output = run.output.decode(errors="backslashreplace")
        rows: list[Row | str] = [output[start : start + _PIECE] for start in range(0, len(output), _PIECE)]
        rows += [
            HitRow(source=hex(h.source), access=h.access, addr=_hex(h.addr), value=h.value) for h in run.hits
        ]
        rows += [TextRow(addr=_hex(addr), text=text) for addr, text in run.strings]
        rows += [
            ChangeRow(addr=hex(c.addr), where=c.where or _where(call, c.addr), hex=c.data.hex())
            for c in run.changes
        ]
        return cls(head, rows + [_call_row(call, called) for called in run.calls])

    @classmethod
    def of_sites(cls, call: Call, found: Sites) -> Self:
        count = len({result.site for result in found.results})
        failed = len({result.site for result in found.results if result.problem})
        warnings = found.warnings + [f"{failed} of {count} call sites gave no result."] * bool(failed)
        rows: list[Row | str] = [
            SiteRow(
                addr=hex(result.site),
                where=_where(call, result.site),
                args=result.arguments,
                result=_hex(result.result),
                text=result.text or "",
                problem=result.problem,
            )
            for result in found.results
        ]
        return cls(
            Emulation(detail=f"It is called from {count} place{'s' * (count != 1)}.", warnings=warnings), rows
        )

    def page(self, call: Call) -> Emulation:
        result = structs.replace(
            self.head, warnings=list(self.head.warnings), **{n: [] for n in _LISTS.values()}
        )
        if call.offset:
            result.registers = UNSET
        for row in call.fill(result, self.rows, lambda row: row):
            if isinstance(row, str):
                result.output += row
            else:
                getattr(result, _LISTS[type(row)]).append(row)
        return result
