"""The calls that go through a global pointer, which the index knows only as readings of it."""

import re

from binloupe.arch import PROCESSORS
from binloupe.index.disassembler import decode
from binloupe.model.index import Instruction, Reference, RefKind
from binloupe.model.resolved import Resolved
from binloupe.store.program import Program

_CALLS = frozenset({"call", "bl", "blr", "blx"})
_TRANSFERS = _CALLS | {"jmp", "br", "bx"}
_LOADS = frozenset({"mov", "ldr", "ldur", "ldr.w"})
_STORES = frozenset({"str", "stur", "str.w"})
_ONLY_READ = re.compile(r"push|test|cmp|tst|cbn?z|tbn?z|stp")
_STACK_SLOT = re.compile(r"\[(?:[re]?[sb]p|x29|fp)\b")
_SIZE = re.compile(r"\w+ ptr ")
_MOST_BLOCKS = 64


def references_of(program: Program, pointer: Resolved) -> list[Reference]:
    """Calls through it stand in for the readings that they come from."""
    found: set[Reference] = set()
    for reference in (*program.references_to(pointer.addr), *pointer.unindexed):
        calls = calls_through(program, reference)
        found.update([(call, pointer.addr, RefKind.CALL, reference[3]) for call in calls] or [reference])
    return sorted(found, key=lambda reference: reference[:3])


def calls_through(program: Program, reference: Reference) -> list[int]:
    """The instruction itself, or the calls through what it loads, for as long as a register or a slot holds that."""
    source, _, kind, owner = reference
    function = None if owner is None or kind > RefKind.READ else program.function(owner)
    if function is None:
        return []
    memory, arch = program.memory, program.header.arch
    first = next(decode(memory, arch, source, source + 1, thumb=function.thumb), None)
    if first and first.mnemonic.split()[-1] in _TRANSFERS:
        return [source]
    blocks = {block.start: block for block in program.blocks(function.addr)}
    own = next((block for block in blocks.values() if block.start <= source < block.end), None)
    if first is None or own is None or first.mnemonic not in _LOADS:
        return []
    preserved = PROCESSORS[arch].convention(program.header.os).preserved
    found, seen, waiting = set[int](), set[int](), [(source + first.size, own, {_sides(first)[0]})]
    for start, block, holders in waiting:
        for instruction in decode(memory, arch, start, block.end, thumb=function.thumb):
            mnemonic, (target, value) = instruction.mnemonic.split()[-1], _sides(instruction)
            if mnemonic in _TRANSFERS and target in holders:
                found.add(instruction.addr)
            if mnemonic in _CALLS:
                holders = {each for each in holders if each in preserved or _STACK_SLOT.match(each)}
            elif mnemonic in _LOADS | _STORES and value in holders:
                holders = holders | {target} if target.isalnum() or _STACK_SLOT.match(target) else holders
            elif not _ONLY_READ.fullmatch(mnemonic):
                holders = {each for each in holders if _stem(each) != _stem(target)}
            if not holders:
                break
        if holders and len(seen) < _MOST_BLOCKS:
            fresh = sorted(blocks.keys() & set(block.successors) - seen)
            seen.update(fresh)
            waiting += [(addr, blocks[addr], holders) for addr in fresh]
    return sorted(found)


def _sides(instruction: Instruction) -> tuple[str, str]:
    """What a move writes, and what it reads."""
    first, _, rest = _SIZE.sub("", instruction.operands).partition(", ")
    return (rest, first) if instruction.mnemonic in _STORES else (first, rest)


def _stem(register: str) -> str:
    """The same for each width of a register: `rax` and `eax`, `r8` and `r8d`, `x8` and `w8`."""
    return register.lstrip("rexw").removesuffix("d")
