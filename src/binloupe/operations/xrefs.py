"""Who refers to a thing, and what it refers to."""

from typing import Annotated, Literal

from binloupe.model.index import Exit, Reference, RefKind
from binloupe.model.text import shorten
from binloupe.operations.base import ListRequest, PagedResult, Row, Target, about
from binloupe.operations.call import Call
from binloupe.operations.listing import instruction_at, one_line_of
from binloupe.operations.targets import find_address, function_holding
from binloupe.operations.views import Table, View
from binloupe.store.program import Program

Kind = Literal["call", "jump", "read", "write", "address"]


class Xrefs(ListRequest, kw_only=True, frozen=True):
    target: Target
    direction: Annotated[Literal["to", "from"], about("to: who uses it; from: what it uses")] = "to"
    kind: Kind | None = None


class XrefRow(Row, kw_only=True):
    addr: str
    """Where the reference is made."""
    function: str | None
    kind: str
    to: str
    label: str | None = None
    text: str


class CrossReferences(PagedResult, kw_only=True):
    addr: str
    name: str | None
    direction: str
    xrefs: list[XrefRow] = []

    def present(self) -> list[View]:
        title = f"References {self.direction} {self.name or ''} {self.addr}".replace("  ", " ")
        if self.direction == "to":
            rows = [(x.addr, x.kind, x.function, x.text) for x in self.xrefs]
            return [Table(("addr", "kind", "function", "text"), rows, title)]
        return [
            Table(
                ("addr", "kind", "to", "label"), [(x.addr, x.kind, x.to, x.label) for x in self.xrefs], title
            )
        ]


def xrefs(call: Call, request: Xrefs) -> CrossReferences:
    """Cross-references to or from a function, import, string or datum. Calls through stubs count as calls to
    what the stub leads to."""
    program, names = call.program, call.names
    addr = find_address(call, request.target)

    def select() -> list[Reference]:
        found = references_to(program, addr) if request.direction == "to" else references_from(program, addr)
        return [ref for ref in found if request.kind in (None, RefKind(ref[2]).name.lower())]

    def row(reference: Reference) -> XrefRow:
        source, target, kind, function = reference
        instruction = None if function is None else instruction_at(program, source)
        if instruction:
            text = one_line_of(call, instruction)
        else:
            section = program.section_at(source)
            text = f"data in {names.around(source) or (section and section.name)}"
        return XrefRow(
            addr=hex(source),
            function=None if function is None else names.at(function),
            kind=RefKind(kind).name.lower(),
            to=hex(target),
            label=names.describe(target) if request.direction == "from" else None,
            text=shorten(text, 200),
        )

    result = CrossReferences(addr=hex(addr), name=names.describe(addr), direction=request.direction)
    result.xrefs = call.fill(result, call.remember(select), row)
    return result


def aliases(program: Program, addr: int) -> set[int]:
    """A function with its stubs, or an import with all of its slots and stubs."""
    found = set(program.import_places.get(addr, [addr]))
    waiting = list(found)
    while waiting:
        fresh = {thunk.addr for thunk in program.thunks_to(waiting.pop())} - found
        found |= fresh
        waiting += fresh
    return found


def _extent(program: Program, addr: int) -> tuple[int, int]:
    """The string or named datum that starts at or holds an address."""
    if string := program.string_at(addr):
        return string.addr, string.addr + string.size
    name = program.name_at(addr)
    return addr, addr + max(name.size if name else 0, 1)


def references_to(program: Program, addr: int) -> list[Reference]:
    function = program.function_at(addr)
    if function and function.addr != addr:
        if found := program.references_to(addr) + _jumps_to(program, addr):
            return sorted(set(found), key=lambda reference: reference[:3])
        # Nothing refers to this very place, so it stands for its function.
        addr = function.addr
    if not function and addr not in program.import_slots:
        return program.references_to(*_extent(program, addr))
    same = aliases(program, addr)
    found = [reference for alias in same for reference in program.references_to(alias)]
    own_stubs = same - {addr} if function and function.kind != "thunk" else same
    return sorted((ref for ref in found if ref[3] not in own_stubs), key=lambda reference: reference[:3])


def _jumps_to(program: Program, addr: int) -> list[Reference]:
    function = function_holding(program, addr)
    return [
        (block.last, addr, RefKind.JUMP, part.addr)
        for part in ([function, *program.fragments(function.addr)] if function else [])
        for block in program.blocks(part.addr)
        if addr in block.successors and (addr != block.end or block.exit in (Exit.JUMP, Exit.SWITCH))
    ]


def references_from(program: Program, addr: int) -> list[Reference]:
    function = program.function_at(addr)
    if function is None:
        return program.references_from(*_extent(program, addr))
    if function.addr != addr and (own := program.references_from(addr)):
        return own
    parts = [function, *program.fragments(function.addr)]
    return [reference for part in parts for reference in program.references_of(part.addr)]
