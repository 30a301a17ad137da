"""Finds the instructions that hold a part of an address and refer to nothing, where it takes several to make one."""

from collections.abc import Container, Iterator

from binloupe.arch import PROCESSORS
from binloupe.index.processors import pcode_forms as forms
from binloupe.model.index import Block, Exit
from binloupe.store.program import Program

_REACH = 0x10000


def address_parts(program: Program, blocks: list[Block], referring: Container[int]) -> Iterator[int]:
    header, memory = program.header, program.memory
    processor, roles = PROCESSORS[header.arch], forms.roles_of(header.arch)
    assert processor.tracing is not None
    names = (
        processor.global_pointer,
        processor.convention(header.convention).own_address,
        processor.tracing.stub_base,
    )
    anchors = {roles.reader.numbers[name] for name in names if name}
    is_placed = not header.mitigations.get("aslr")
    near = (
        range(memory.segments[0].start - _REACH, memory.segments[-1].end + _REACH) if is_placed else range(0)
    )
    makers: dict[int, list[int]] = {}
    """By register, the instructions that have built the number in it."""
    for block in blocks:
        for at, _, role, constant in roles.walk(memory.read(block.start, block.end - block.start), {}):
            addr, (kind, _, result, source, other, _) = block.start + at, role
            earlier = makers.get(source, []) if kind < forms.BRANCH else []
            if kind == forms.SUM and anchors & {source, other}:
                yield from (*earlier, *makers.get(other, ()))
                makers[result] = [addr]
                continue
            is_high = kind == forms.SET and constant is not None and constant in near
            if (
                is_high
                or kind == forms.SET_RELATIVE
                or (kind == forms.ADD_HIGH and anchors & {source, result})
            ):
                yield addr
            elif kind == forms.LOAD_WORD and block.exit == Exit.SWITCH and processor.files.lists_got:
                yield addr  # Its offset is the lower half of the table's address.
            elif addr in referring or (kind == forms.ADD and anchors & {source, result}):
                yield from (addr, *earlier)
            if kind in (forms.SET, forms.ADD, forms.ADD_HIGH):
                makers[result] = [*earlier, addr] if earlier or kind == forms.SET else []
            elif kind < forms.BRANCH:
                makers.pop(result, None)
