"""Byte patterns that find a piece of code again, in this build or in the next."""

import re
from collections.abc import Iterator

from binloupe.arch import PROCESSORS
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.index import Instruction
from binloupe.queries.listing import instructions_in
from binloupe.queries.reader import Reader
from binloupe.store.program import Program

Pattern = list[int | None]
"""None matches any byte."""


def _moving_bytes(program: Program, instruction: Instruction, code: bytes) -> Iterator[int]:
    """The positions that hold an address, and so change when the program is linked again."""
    if not PROCESSORS[program.header.arch].encodings.has_whole_addresses:
        absolute = re.search(r"(?<![#\w-])0x", instruction.operands)
        if absolute or program.references_from(instruction.addr):
            yield from range(len(code))
        return
    from iced_x86 import Decoder

    decoder = Decoder(program.memory.pointer_size * 8, code, ip=instruction.addr)
    decoded = decoder.decode()
    at = decoder.get_constant_offsets(decoded)
    targets = {target for _, target, _, _ in program.references_from(instruction.addr)}
    if decoded.is_ip_rel_memory_operand or decoded.memory_displacement in targets:
        yield from range(at.displacement_offset, at.displacement_offset + at.displacement_size)
    if decoded.near_branch_target or not targets.isdisjoint(instruction.constants):
        yield from range(at.immediate_offset, at.immediate_offset + at.immediate_size)


def _pieces(program: Program, start: int, end: int, wildcards: bool) -> Iterator[Pattern]:
    for instruction in instructions_in(program, start, end, program.function_at(start)):
        code = program.memory.read(instruction.addr, instruction.size)
        moving = set(_moving_bytes(program, instruction, code)) if wildcards else set()
        yield [None if position in moving else byte for position, byte in enumerate(code)]


def is_unique(program: Program, pattern: Pattern) -> bool:
    # Without its leading wildcards a pattern starts with a literal, which is far quicker to look for.
    lead = next((position for position, byte in enumerate(pattern) if byte is not None), None)
    if lead is None:
        return False
    expression = re.compile(
        b"".join(b"." if b is None else b"\\x%02x" % b for b in pattern[lead:]), re.DOTALL
    )
    seen = 0
    for content in program.memory.contents:
        position = lead
        while seen < 2 and (match := expression.search(content, position)):
            seen, position = seen + 1, match.start() + 1
    return seen == 1


def pattern_of_range(program: Program, start: int, end: int, *, wildcards: bool) -> Pattern:
    if not 0 < end - start == len(program.memory.view(start, end - start)):
        raise BinloupeError(Code.UNMAPPED, f"The file has no bytes from {start:#x} to {end:#x}.")
    return [byte for piece in _pieces(program, start, end, wildcards) for byte in piece][: end - start]


def unique_pattern(reader: Reader, start: int, longest: int, *, wildcards: bool = True) -> Pattern:
    """The fewest whole instructions from an address that match nowhere else."""
    pattern: Pattern = []
    for piece in _pieces(reader.program, start, start + longest, wildcards):
        reader.control.check()
        pattern += piece
        trimmed = pattern[: max((n + 1 for n, byte in enumerate(pattern) if byte is not None), default=0)]
        if len(trimmed) <= longest and is_unique(reader.program, trimmed):
            return trimmed
    raise BinloupeError(Code.AMBIGUOUS, f"No signature of up to {longest} bytes is unique at {start:#x}.")
