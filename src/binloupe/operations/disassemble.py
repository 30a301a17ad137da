"""Disassembly of a function, or from any address."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Annotated

from msgspec import Meta

from binloupe.model.errors import Code
from binloupe.model.index import MANAGED
from binloupe.model.text import one_line, shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import PagedRequest, PagedResult, Target, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Source, View
from binloupe.queries.listing import Body, Place, instructions_in, render
from binloupe.queries.members import member_remark
from binloupe.queries.targets import fail, find_address, function_holding
from binloupe.store.program import StoredFunction
from binloupe.types.printing import declaration

_OUTSIDE_COUNT = 40
_COMMENT_COLUMN = 44


class Disassemble(PagedRequest, kw_only=True, frozen=True):
    target: Target
    count: Annotated[
        int, Meta(description="This many instructions from the target, not its function", ge=0, le=1_000_000)
    ] = 0
    bytes: Annotated[bool, about("Show each instruction's bytes")] = False


class Disassembly(PagedResult, kw_only=True):
    addr: str
    name: str | None
    code: str = ""

    def present(self) -> list[View]:
        return [Source(self.code, "listing")]


def disassemble(call: Call, request: Disassemble) -> Disassembly:
    """Disassemble a function or any address. Names, strings and switch cases are filled in."""
    program = call.program
    addr = find_address(call, request.target)
    function = None if request.count else function_holding(program, addr)

    def gather() -> Sequence[Place]:
        if function:
            return Body(program, function)
        end = addr + len(program.memory.view(addr, 1 << 62))
        if end == addr:
            raise fail(call, Code.UNMAPPED, f"The file has no bytes for {addr:#x}: it is zeroed at start-up.")
        found = instructions_in(program, addr, end, program.function_at(addr))
        return [Place(instruction) for instruction in islice(found, request.count or _OUTSIDE_COUNT)]

    places = call.remember(gather)
    start = function.addr if function else addr
    result = Disassembly(addr=hex(start), name=call.names.around(start))
    if not function and not request.count:
        result.warnings.append(
            f"{addr:#x} is in no function, so this may be data. Give count for more of it."
        )

    def lines(place: Place) -> str:
        body = places if isinstance(places, Body) else None
        return "".join(f"{line}\n" for line in _lines(call, place, body, request.bytes))

    result.code = "".join(call.fill(result, places, lines))
    return result


def _lines(call: Call, place: Place, body: Body | None, with_bytes: bool) -> Iterator[str]:
    instruction, block, function = place
    addr, names = instruction.addr, call.names
    comment = call.program.comment_on(addr, instruction.size).splitlines()
    if function and addr == function.addr:
        yield from _heading(call, function)
    elif body and (addr in body.jumped_to or addr in body.cases):
        cases = f"  ; table entry {_ranges(body.cases[addr])}" if addr in body.cases else ""
        yield f"{names.at(addr) or f'loc_{addr:x}'}:{cases}"
    elif name := call.program.given_name(addr) if body else names.at(addr):
        yield f"{name}:"
    if len(comment) > 1 or (function and addr == function.addr):
        yield from (f"  ; {line}".rstrip() for line in comment)
        comment = []
    labels = block.successors[:2] if block and addr == block.last else ()
    text, remark = render(call.program, names, instruction, labels)
    remark = ", ".join(filter(None, [member_remark(call, addr, instruction.operands), remark]))
    if with_bytes:
        text = f"{call.program.memory.read(addr, instruction.size).hex():<20}  {text}"
    remark = "  ; ".join(filter(None, [shorten(remark, 400), *comment]))
    yield f"  {addr:#x}  " + (f"{text:<{_COMMENT_COLUMN}}  ; {remark}" if remark else text)


def _heading(call: Call, function: StoredFunction) -> Iterator[str]:
    name = call.names.of_function(function)
    traits = [f"{function.size} bytes", f"found by {function.source}", f"references: {function.refs}"]
    if function.parent is not None:
        yield ""
        traits = [f"cold part of {call.names.at(function.parent)}"]
    traits += ["never returns"] * function.noreturn + ["thumb"] * function.thumb
    yield f"{name}:  ; {', '.join(traits)}"
    if prototype := call.program.type_at(function.addr):
        yield f"  ; {shorten(declaration(prototype, name), 1000)}"
    if function.source == MANAGED and (method := call.program.method(function.addr)):
        facts = [f"{method.modifiers} {method.member.type} {method.member}"]
        facts += [f"local {number}: {kind}" for number, kind in enumerate(method.locals)]
        facts += [
            f"try {h.start:#x} to {h.end:#x}, {h.kind}{f' {h.caught}' * bool(h.caught)} {h.first:#x} to {h.last:#x}"
            for h in method.handlers
        ]
        yield f"  ; {shorten(one_line('; '.join(facts)), 1000)}"


def _ranges(numbers: list[int]) -> str:
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return shorten(", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs), 200)


OPERATION = Operation(disassemble, "disassemble", ("target",))
