"""Disassembly, with names, strings and cases filled in."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, overload

from msgspec import structs

from binloupe.arch import starts_in_mode
from binloupe.index.disassembler import decode
from binloupe.model.index import MANAGED, Block, Instruction, Reference, RefKind
from binloupe.model.text import one_line
from binloupe.queries.names import Names
from binloupe.queries.operands import FORMATS, formatted, number_in, split_operands
from binloupe.queries.reader import Reader
from binloupe.store.annotated import AnnotatedProgram
from binloupe.store.program import Program, StoredFunction
from binloupe.types.c_types import CType, Enumeration, Named, TypeHints

_NUMBER = re.compile(r"#?0x([0-9a-f]+)")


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


def operand_number(program: Program, addr: int, position: int) -> int | None:
    instruction = instruction_at(program, addr)
    operands = split_operands(instruction.operands)[position:] if instruction else []
    return number_in(operands[0]) if operands else None


def with_enum_operands(program: AnnotatedProgram, function: int, hints: TypeHints) -> TypeHints:
    """The numbers in a function that the user has given an enum."""
    found: dict[int, tuple[int, CType]] = {}
    for addr, position, form in program.annotations.all("operand"):
        holder = None if form in FORMATS else program.function_at(addr)
        if holder and function in (holder.addr, holder.parent):
            number = operand_number(program, addr, int(position))
            if number is not None and isinstance(program.types.resolve(Named(form)), Enumeration):
                found[addr] = number % (1 << 64), Named(form)
    if not found:
        return hints
    needed = program.types.needed_by([kind for _, kind in found.values()])
    return structs.replace(hints, operands=found, definitions=hints.definitions | needed)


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
        remarks.append("" if label in operands else label)
        if kind != RefKind.WRITE and (pointer := names.pointers.at(target)):
            is_named = known[target] == pointer.api
            remarks.append(pointer.evidence if is_named else f"{pointer.api}, {pointer.evidence}")
    if "[" in operands and not references and (pointer := names.pointers.element_at(instruction.addr)):
        remarks.append(f"{pointer.api}, {pointer.evidence}")
    return f"{instruction.mnemonic} {operands}".strip(), ", ".join(dict.fromkeys(filter(None, remarks)))


def one_line_of(
    reader: Reader, instruction: Instruction, references: Sequence[Reference] | None = None
) -> str:
    """With its remark and the user's comment."""
    comment = reader.program.comment_on(instruction.addr, instruction.size)
    parts = (
        *render(reader.program, reader.names, instruction, (), references),
        comment and one_line(comment),
    )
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
