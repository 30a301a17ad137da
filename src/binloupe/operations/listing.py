"""Disassembly, with names, strings and cases filled in."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import Annotated, NamedTuple, overload

from msgspec import Meta

from binloupe.arch import starts_in_mode
from binloupe.code.listing import decode
from binloupe.declarations.printing import declaration
from binloupe.model.errors import Code
from binloupe.model.index import MANAGED, Block, Instruction, Reference, RefKind
from binloupe.model.text import one_line, shorten
from binloupe.operations.base import PagedRequest, PagedResult, Target, about
from binloupe.operations.call import Call
from binloupe.operations.names import Names
from binloupe.operations.operands import formatted
from binloupe.operations.targets import fail, find_address, function_holding
from binloupe.operations.views import Source, View
from binloupe.store.annotated import AnnotatedProgram
from binloupe.store.program import Program, StoredFunction

_NUMBER = re.compile(r"#?0x([0-9a-f]+)")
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


def instructions_in(
    program: Program, start: int, end: int, function: StoredFunction | None
) -> Iterator[Instruction]:
    if function and function.source == MANAGED:
        return (
            instruction for instruction in program.listing(function.addr) if start <= instruction.addr < end
        )
    arch = program.header.arch
    return decode(
        program.memory, arch, start, end, thumb=function.thumb if function else starts_in_mode(arch)
    )


def instruction_at(program: Program, addr: int) -> Instruction | None:
    return next(instructions_in(program, addr, addr + 1, program.function_at(addr)), None)


def render(
    program: AnnotatedProgram,
    names: Names,
    instruction: Instruction,
    labels: Sequence[int] = (),
    references: Sequence[Reference] | None = None,
) -> tuple[str, str]:
    """An instruction with names in place of addresses, and a remark on what else it refers to.

    `labels` are the places inside its own function that it may jump to. `references` saves looking them up.
    """
    references = program.references_from(instruction.addr) if references is None else references
    known = {target: names.around(target) for _, target, _, _ in references}
    known |= {label: names.at(label) or f"loc_{label:x}" for label in labels}
    shown = set()

    def substitute(number: re.Match[str]) -> str:
        addr = int(number[1], 16)
        shown.add(addr)
        return known.get(addr) or number[0]

    operands = formatted(program, names, instruction.addr, instruction.operands)
    operands = _NUMBER.sub(substitute, operands) if known else operands
    remarks = []
    for _, target, kind, _ in references:
        label = names.describe(target) or ""
        if target in shown:
            label = label.removeprefix(known[target] or "").strip()
        elif not known[target]:
            label = f"{target:#x} {label}".strip()
        if not label and kind == RefKind.READ and (pointee := program.pointers.get(target)):
            label = f"-> {names.describe(pointee) or hex(pointee)}"
        remarks.append(label)
    return f"{instruction.mnemonic} {operands}".strip(), ", ".join(dict.fromkeys(filter(None, remarks)))


def one_line_of(call: Call, instruction: Instruction, references: Sequence[Reference] | None = None) -> str:
    """With its remark and the user's comment."""
    comment = call.program.comment_on(instruction.addr, instruction.size)
    parts = (*render(call.program, call.names, instruction, (), references), comment and one_line(comment))
    return "  ; ".join(filter(None, parts))


class Place(NamedTuple):
    instruction: Instruction
    block: Block | None = None
    function: StoredFunction | None = None


class Body(Sequence[Place]):
    """The instructions of a function and its fragments. Only the blocks that are read get decoded."""

    def __init__(self, program: Program, function: StoredFunction) -> None:
        self._program = program
        parts = [function, *program.fragments(function.addr)]
        self._blocks = [(block, part) for part in parts for block in program.blocks(part.addr)]
        self._firsts = [0, *accumulate(block.instructions for block, _ in self._blocks)]
        self._decoded: tuple[int, list[Instruction]] = (-1, [])
        self.jumped_to = {
            successor
            for block, _ in self._blocks
            for position, successor in enumerate(block.successors)
            if successor != block.end or position < len(block.successors) - 1
        }
        self.cases: dict[int, list[int]] = defaultdict(list)
        for table in (table for part in parts for table in program.jump_tables(part.addr)):
            for case, target in enumerate(table.targets):
                self.cases[target].append(case)

    def __len__(self) -> int:
        return self._firsts[-1]

    @overload
    def __getitem__(self, position: int) -> Place: ...
    @overload
    def __getitem__(self, position: slice) -> Sequence[Place]: ...
    def __getitem__(self, position: int | slice) -> Place | Sequence[Place]:
        if isinstance(position, slice):
            return [self[each] for each in range(len(self))[position]]
        number = bisect_right(self._firsts, position) - 1
        block, part = self._blocks[number]
        decoded = self._decoded
        if decoded[0] != number:
            decoded = self._decoded = (
                number,
                list(instructions_in(self._program, block.start, block.end, part)),
            )
        within = position - self._firsts[number]
        instruction = (
            decoded[1][within] if within < len(decoded[1]) else Instruction(block.last, 0, "(bad)", "")
        )
        return Place(instruction, block, part)


def disassemble(call: Call, request: Disassemble) -> Disassembly:
    """Read a function as assembly, with names, strings and switch cases filled in. Works on any address."""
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


def _ranges(numbers: list[int]) -> str:
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return shorten(", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs), 200)
