"""Reads P-code out of pypcode, less what only computes flags that nothing can read."""

from collections.abc import Collection
from functools import cache

import pypcode
from msgspec import Struct

from binloupe.ir.emitter import Node

# Hashing a member of an enumeration runs Python code.
_NAMES = {id(code): name for name, code in pypcode.OpCode.__members__.items()}  # type: ignore[attr-defined]
_CONTROL = frozenset({"BRANCH", "CBRANCH", "BRANCHIND", "CALL", "CALLIND", "RETURN"})
_KEPT = frozenset({"LOAD", "CALLOTHER"})
_TOP = 1 << 32
_PADDING = bytes(16)
_UNREADABLE = (pypcode.BadDataError, pypcode.UnimplError, pypcode.LowlevelError, IndexError)
NO_NODE: Node = ("", 0, 0)

Op = tuple[str, Node, list[Node], int]
"""The opcode, the output, the inputs, and a number by which relative branches count."""


class Instruction(Struct, gc=False):
    addr: int
    data: bytes
    ops: list[Op]
    branches: bool = False
    """It has a conditional branch, or one to a part of itself."""
    loops: bool = False
    has_flags: bool = True
    """It bears on which flags are read."""
    length: int = 0
    """More than that of `data` if the code ends within it."""


class Sleigh:
    def __init__(self, language: str) -> None:
        self.context = pypcode.Context(language)
        self._user_operations: dict[int, str] = {}
        self._is_big_endian = ":BE:" in language
        self.spans = {
            name.lower(): self._mirrored(("register", node.offset, node.size))[1:]
            for name, node in self.context.registers.items()
        }
        """The offset and size of each register."""

    def _mirrored(self, node: Node) -> Node:
        """Whatever the byte order, a register or a temporary has its low bytes first from here on."""
        space, offset, size = node
        if not self._is_big_endian or space not in ("register", "unique"):
            return node
        return space, _TOP - offset - size if space == "register" else (offset ^ 127) + 1 - size, size

    def text(self, instruction: Instruction) -> tuple[str, list[str]]:
        """The mnemonic and the operands, in lower case."""
        data = instruction.data
        (found,) = self.context.disassemble(
            data + _PADDING, instruction.addr, max_instructions=1
        ).instructions
        return found.mnem.lower(), [operand.strip() for operand in found.body.lower().split(",")]

    def length(self, data: bytes, addr: int) -> int:
        """That of the first instruction, or zero if it cannot be read."""
        try:
            found = self.context.disassemble(data + _PADDING, addr, max_instructions=1).instructions
        except _UNREADABLE:
            return 0
        return found[0].length if found and found[0].length <= len(data) else 0

    def user_operation(self, number: int) -> str:
        return self._user_operations[number]

    def translate(
        self, data: bytes, addr: int, flags: Collection[int], cross_calls: bool, dead: set[int]
    ) -> list[Instruction]:
        """As many as can be read. `flags` are the offsets of those registers.

        `dead` has those that nothing reads after the code, and is changed to those that nothing reads before it.
        """
        try:
            translation = self.context.translate(data + _PADDING, addr, 0, len(data))
        except _UNREADABLE:
            return []
        instructions = []
        ops: list[Op] = []
        live: set[int] = set()
        branches = loops = has_flags = False
        position = 0
        for op in reversed(translation.ops):
            name, position, out = _NAMES[id(op.opcode)], position - 1, NO_NODE
            if name == "IMARK":
                marks = op.inputs
                start = marks[0].offset
                ops.reverse()
                length = sum(mark.size for mark in marks)
                own = data[start - addr : start - addr + length]
                instructions.append(Instruction(start, own, ops, branches, loops, has_flags, length))
                ops, live = [], set()
                branches = loops = has_flags = False
                continue
            if (output := op.output) is not None:
                space, offset = output.space.name, output.offset
                if space == "unique":
                    if offset >> 7 not in live and not loops and name not in _KEPT:
                        continue
                elif offset in flags and space == "register":
                    has_flags = True
                    if offset in dead:
                        continue
                    dead.add(offset)
                out = space, offset, output.size
            inputs = []
            for node in op.inputs[name in ("LOAD", "STORE") :]:
                space, offset = node.space.name, node.offset
                if space == "unique":
                    live.add(offset >> 7)
                elif offset in flags and space == "register":
                    has_flags = True
                    dead.discard(offset)
                inputs.append((space, offset, node.size))
            if name in _CONTROL:
                is_relative = inputs[0][0] == "const" and name.endswith("BRANCH")
                branches |= is_relative or name == "CBRANCH"
                loops |= is_relative and inputs[0][1] >= 1 << 31
                is_call = name.startswith(("CALL", "RET")) and not ops
                has_flags = True
                dead.clear()
                dead.update(flags if is_call and not cross_calls else ())
            elif name == "CALLOTHER" and inputs[0][1] not in self._user_operations:
                self._user_operations[inputs[0][1]] = op.inputs[0].getUserDefinedOpName()
            if self._is_big_endian:
                out, inputs = out if out is NO_NODE else self._mirrored(out), [*map(self._mirrored, inputs)]
            ops.append((name, out, inputs, position))
        return instructions[::-1]


sleigh_of = cache(Sleigh)
