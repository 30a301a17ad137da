"""Cross-references to and from a place."""

from typing import Annotated, Literal

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.index import Reference, RefKind
from binloupe.model.text import shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import ListRequest, PagedResult, Row, Target, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Table, View
from binloupe.queries.listing import instruction_at, one_line_of
from binloupe.queries.members import Usage, find_member, local_uses, member_uses
from binloupe.queries.targets import find_address, find_function
from binloupe.queries.xrefs import references_from, uses_of

Kind = Literal["call", "jump", "read", "write", "address"]


class Xrefs(ListRequest, kw_only=True, frozen=True):
    target: Target
    direction: Annotated[Literal["to", "from"], about("to: who uses it; from: what it uses")] = "to"
    kind: Kind | None = None
    variable: Annotated[str, about("A local of target")] = ""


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
        title = f"References {self.direction} {self.name or ''} {self.addr}".replace("  ", " ").strip()
        if self.direction == "to":
            rows = [(x.addr, x.kind, x.function, x.text) for x in self.xrefs]
            return [Table(("addr", "kind", "function", "text"), rows, title)]
        return [
            Table(
                ("addr", "kind", "to", "label"), [(x.addr, x.kind, x.to, x.label) for x in self.xrefs], title
            )
        ]


def xrefs(call: Call, request: Xrefs) -> CrossReferences:
    """List cross-references to or from a target. It may be a function, import, string, datum or struct.member. Calls
    through stubs count as calls to what the stub leads to."""
    program, names = call.program, call.names
    member = None if request.variable else find_member(call, request.target)
    if member or request.variable:
        return _in_pseudocode(call, request, member)
    addr = find_address(call, request.target)

    def select() -> list[Reference]:
        found = uses_of(call, addr) if request.direction == "to" else references_from(program, addr)
        return [ref for ref in found if request.kind in (None, RefKind(ref[2]).name.lower())]

    def row(reference: Reference) -> XrefRow:
        source, target, kind, function = reference
        instruction = None if function is None else instruction_at(program, source)
        if instruction:
            text = one_line_of(call, instruction)
            pointer = names.pointers.at(target) if kind == RefKind.CALL else None
            if pointer and pointer.evidence not in text:
                text += f"  ; {pointer.api}, {pointer.evidence}"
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


def _in_pseudocode(call: Call, request: Xrefs, member: tuple[str, str] | None) -> CrossReferences:
    """A member or a local has no address, so the result has none, or its function's."""
    if request.direction == "from":
        raise BinloupeError(
            Code.BAD_ARGUMENT, "A member or a variable refers to nothing.", "Leave direction out."
        )
    function = None if member else find_function(call, request.target)
    name, addr = ".".join(member or [request.variable]), hex(function.addr) if function else ""

    def select() -> list[Usage]:
        found = local_uses(call, function, name) if function else member_uses(call, *name.split("."))
        return [usage for usage in found if request.kind in (None, usage.kind)]

    def row(usage: Usage) -> XrefRow:
        instruction = (
            None if usage.text or usage.function is None else instruction_at(call.program, usage.addr)
        )
        return XrefRow(
            addr=hex(usage.addr),
            function=None if usage.function is None else call.names.at(usage.function),
            kind=usage.kind,
            to=name,
            text=shorten(one_line_of(call, instruction) if instruction else usage.text or "data", 200),
        )

    result = CrossReferences(addr=addr, name=name, direction="to")
    result.xrefs = call.fill(result, call.remember(select), row)
    return result


OPERATION = Operation(xrefs, "xrefs", ("target",))
