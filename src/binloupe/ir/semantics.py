"""Turns an instruction's P-code into steps. A processor's module overrides what SLEIGH has wrong or leaves open."""

import re
from collections.abc import Callable, Iterator
from typing import ClassVar

from binloupe.arch.record import Processor
from binloupe.ir import floats
from binloupe.ir.code import Variable
from binloupe.ir.emitter import Emitter, Node, constant
from binloupe.ir.evaluate import signed
from binloupe.ir.registers import Registers
from binloupe.ir.sleigh import NO_NODE, Instruction, Op, Sleigh, sleigh_of
from binloupe.ir.templates import PLACES, Template, Unit

SYSTEM_CALL, TRAP = "syscall", "trap"
UNREADABLE = "asm"
"""The intrinsic for an instruction whose meaning is not known."""
_MOST_TEMPLATES = 50_000
_SAME = {
    "INT_EQUAL": "Eq", "INT_NOTEQUAL": "Ne", "INT_SLESS": "SLess", "INT_SLESSEQUAL": "SLessEq", "INT_LESS": "Less",
    "INT_LESSEQUAL": "LessEq", "INT_ZEXT": "ZExt", "INT_SEXT": "SExt", "INT_ADD": "Add", "INT_SUB": "Sub",
    "INT_CARRY": "Carry", "INT_SCARRY": "SCarry", "INT_SBORROW": "SBorrow", "INT_2COMP": "Neg", "INT_NEGATE": "Not",
    "INT_XOR": "Xor", "INT_AND": "And", "INT_OR": "Or", "INT_LEFT": "Shl", "INT_RIGHT": "Shr", "INT_SRIGHT": "Sar",
    "INT_MULT": "Mul", "INT_DIV": "Div", "INT_SDIV": "SDiv", "INT_REM": "Mod", "INT_SREM": "SMod", "BOOL_XOR": "Xor",
    "BOOL_AND": "And", "PIECE": "Concat", "SUBPIECE": "Slice", "POPCOUNT": "Popcount", "LZCOUNT": "Clz", "LOAD": "Load",
}  # fmt: skip
_FLOATING = {
    "FLOAT_ADD": "FAdd", "FLOAT_SUB": "FSub", "FLOAT_MULT": "FMul", "FLOAT_DIV": "FDiv", "FLOAT_NEG": "FNeg",
    "FLOAT_ABS": "FAbs", "FLOAT_SQRT": "FSqrt", "FLOAT_FLOAT2FLOAT": "FConvert", "FLOAT_TRUNC": "FloatToInt",
}  # fmt: skip
_OUTCOMES = {
    "FLOAT_EQUAL": floats.EQUAL,
    "FLOAT_NOTEQUAL": floats.LESS | floats.GREATER | floats.UNORDERED,
    "FLOAT_LESS": floats.LESS,
    "FLOAT_LESSEQUAL": floats.LESS | floats.EQUAL,
    "FLOAT_NOTGREATER": floats.LESS | floats.EQUAL | floats.UNORDERED,  # Not P-code, but a correction of it.
}
_LEAVING = {"BRANCHIND": "indirect", "CALLIND": "call", "RETURN": "return"}

Model = Callable[[Emitter, list[Variable], int], Variable | None]
"""Given the inputs of one of SLEIGH's named operations and the size of its output, gives that output if it can."""


class Semantics:
    SUSPECTS: ClassVar[re.Pattern[bytes] | None] = None
    """The encodings that `correct` is asked about. It is also asked about any that loop."""
    RELATIVE: ClassVar[re.Pattern[bytes] | None] = None
    """The encodings that compute an address from their own."""
    IGNORED: ClassVar[frozenset[str]] = frozenset()
    """Named operations that change nothing that a program can see."""
    RENAMED: ClassVar[dict[str, str]] = {}
    IMPURE: ClassVar[tuple[str, ...]] = ()
    """How the names start of those that give a value, but not from their inputs alone."""

    def __init__(self, processor: Processor) -> None:
        self.processor = processor
        self.sleigh: Sleigh = sleigh_of(processor.language)
        self.registers = Registers(processor, self.sleigh.spans)
        self.flags = frozenset(self.registers.spans[name][0] for name in processor.flags)
        self._alone: dict[bytes, Template | None] = {}
        self.flags_cross_calls = False
        self._templates: dict[object, tuple[Template | None, frozenset[int] | None]] = {}
        """By an instruction's code and, if they matter, the flags that are dead after it. With those before it."""

    def instruction_ends(self, data: bytes, addr: int) -> Iterator[tuple[int, bool]]:
        done = 0
        while length := done < len(data) and self.sleigh.length(data[done:], addr + done):
            done += length
            yield addr + done, True

    def emit_all(self, e: Emitter, data: bytes, addr: int) -> int:
        """Returns the bytes done, which fall short at an instruction that SLEIGH cannot read."""
        if (units := self.units(data, addr)) and (templates := self._templates_for(units)):
            for unit, template in zip(units, templates, strict=True):
                template.write(e, addr, unit.target)
                addr += len(unit.code)
            return len(data)
        done = 0
        for instruction in self.sleigh.translate(data, addr, self.flags, self.flags_cross_calls, set()):
            self.emit(e, instruction)
            done += len(instruction.data)
        return done

    def emit_alone(self, e: Emitter, code: bytes, addr: int) -> bool:
        """One instruction, for a processor that writes some of the others itself. False if it cannot be read."""
        if template := self._alone.get(code):
            template.write(e, addr, None)
            return True
        found = self.sleigh.translate(code, addr, (), True, set())
        if len(found) != 1 or found[0].length != len(code):
            return False
        self.emit_pcode(e, found[0])
        is_placed = any(op[0] in ("BRANCH", "CBRANCH", "CALL", "CALLIND") for op in found[0].ops)
        # A template costs as much as lifting does, so one is made for an instruction that comes a second time.
        if code in self._alone and not is_placed:
            self.emit_pcode(own := Emitter(self.registers, self.processor.word), found[0])
            self._alone[code] = Template(own)
        elif len(self._alone) < _MOST_TEMPLATES:
            self._alone[code] = None
        return True

    def emit_unreadable(self, e: Emitter) -> None:
        e.effect("Intrinsic", name=UNREADABLE)

    def units(self, data: bytes, addr: int) -> list[Unit]:
        """All of its instructions, or none if one of them cannot be lifted apart from its place."""
        return []

    def _templates_for(self, units: list[Unit]) -> list[Template] | None:
        found, known, dead = [], self._templates, frozenset[int]()
        for unit in reversed(units):
            template, before = known.get(unit.code) or known.get((unit.code, dead)) or self._learn(unit, dead)
            if template is None:
                return None
            found.append(template)
            dead = dead if before is None else before
        return found[::-1]

    def _learn(self, unit: Unit, dead: frozenset[int]) -> tuple[Template | None, frozenset[int] | None]:
        if len(self._templates) > _MOST_TEMPLATES:
            self._templates.clear()
        made: list[Template] = []
        for place in PLACES:
            e, before = Emitter(self.registers, self.processor.word), set(dead)
            found = self.sleigh.translate(unit.code, place, self.flags, self.flags_cross_calls, before)
            if len(found) != 1 or found[0].length != len(unit.code):
                return self._templates.setdefault(unit.code, (None, None))
            self.emit(e, found[0])
            made.append(Template(e))
            if unit.target is None and not made[0].may_have_addresses:
                break
        if made[1:] and not made[0].find_addresses(made[1], unit.distance):
            return self._templates.setdefault(unit.code, (None, None))
        if not found[0].has_flags:
            return self._templates.setdefault(unit.code, (made[0], None))
        return self._templates.setdefault((unit.code, dead), (made[0], frozenset(before)))

    def emit(self, e: Emitter, instruction: Instruction) -> None:
        if instruction.loops or (self.SUSPECTS and self.SUSPECTS.match(instruction.data)):
            e.begin(instruction.addr)
            if self.correct(e, instruction, *self.text(instruction)):
                return
        self.emit_pcode(e, instruction)
        if self.RELATIVE and self.RELATIVE.match(instruction.data):
            e.mark_relative(instruction.addr + len(instruction.data))

    def text(self, instruction: Instruction) -> tuple[str, list[str]]:
        return self.sleigh.text(instruction)

    def correct(self, e: Emitter, instruction: Instruction, mnemonic: str, operands: list[str]) -> bool:
        """Write the instruction's steps in place of its P-code, or else say no."""
        return False

    def model(self, name: str) -> Model | None:
        return None

    def next_mode(self, e: Emitter) -> list[Variable]:
        """The mode bit that this instruction has set, if it has."""
        return []

    def rounding(self, e: Emitter, size: int) -> Variable:
        """The mode for an instruction that rounds as the processor is set to."""
        return constant(floats.NEAREST, 1)

    def emit_pcode(self, e: Emitter, instruction: Instruction) -> None:
        e.begin(instruction.addr, branches=instruction.branches)
        labels = _labels(instruction) if instruction.branches or instruction.loops else []
        read = e.read
        for op in instruction.ops:
            name, out, inputs, position = op
            while labels and labels[-1] <= position:
                e.control("label", label=f"{instruction.addr}.{labels.pop()}")
            if same := _SAME.get(name):
                if len(inputs) == 1:
                    e.assign(out, same, (read(inputs[0]),))
                else:
                    e.assign(out, same, (read(inputs[0]), read(inputs[1])))
            elif name == "COPY":
                e.write(out, read(inputs[0]))
            elif name == "STORE":
                e.effect("Store", read(inputs[0]), read(inputs[1]))
            elif name == "BOOL_NEGATE":
                e.assign(out, "Eq", (read(inputs[0]), constant(0, 1)))
            elif name == "BOOL_OR":
                e.write(out, e.either(read(inputs[0]), read(inputs[1])))
            elif name == "CALLOTHER":
                self.emit_named(e, self.sleigh.user_operation(inputs[0][1]), out, inputs[1:])
            elif name.startswith("FLOAT"):
                e.write(out, self._floating(e, name, [*map(read, inputs)], out[2]))
            elif name in _LEAVING:
                e.control(_LEAVING[name], read(inputs[0]), *self.next_mode(e))
            else:
                _transfer(e, instruction, op)
        for label in reversed(labels):
            e.control("label", label=f"{instruction.addr}.{label}")

    def _floating(self, e: Emitter, name: str, inputs: list[Variable], size: int) -> Variable:
        if name == "FLOAT_INT2FLOAT" and size in floats.SIZES:
            return e.op("IntToFloat", inputs[0], size=size)
        is_test = name in _OUTCOMES or name in ("FLOAT_NAN", "FLOAT_TRUNC")
        if inputs[0].size not in floats.SIZES or not (is_test or size in floats.SIZES):
            return e.op("Opaque", *inputs, size=size, name=name.lower())
        if name == "FLOAT_NAN":
            return e.is_nan(inputs[0])
        if name in _OUTCOMES:
            return e.compare_floats(inputs[0], inputs[1], _OUTCOMES[name])
        if name in _FLOATING:
            return e.op(_FLOATING[name], *inputs, size=size)
        if name == "FLOAT_ROUND":
            return e.op("FRound", inputs[0], self.rounding(e, size))
        return e.op(
            "FRound", inputs[0], constant(floats.FLOOR if name == "FLOAT_FLOOR" else floats.CEILING, 1)
        )

    def emit_named(self, e: Emitter, name: str, out: Node, inputs: list[Node]) -> None:
        if name in self.IGNORED:
            return
        values = [e.read(node) for node in inputs]
        model = self.model(name)
        if model and (result := model(e, values, out[2])):
            e.write(out, result)
        elif self.RENAMED.get(name) == SYSTEM_CALL:
            e.control("system")
        elif name in self.RENAMED:
            e.effect("Intrinsic", name=self.RENAMED[name])
            if self.RENAMED[name] == TRAP:
                e.control("stop")
        elif out is NO_NODE:
            e.effect("Intrinsic", *values, name=name)
        else:
            is_pure = values and not name.startswith(self.IMPURE)
            e.write(out, e.op("Opaque" if is_pure else "Intrinsic", *values, size=out[2], name=name))


def _destination(instruction: Instruction, op: Op) -> int | None:
    """The number of the op that a branch leads to, unless it leaves the instruction."""
    space, offset, size = op[2][0]
    if space == "const":
        return op[3] + signed(offset, size)
    if offset == instruction.addr + len(instruction.data):
        return 0
    return instruction.ops[0][3] if offset == instruction.addr and instruction.branches else None


def _labels(instruction: Instruction) -> list[int]:
    """The last first."""
    branches = (op for op in instruction.ops if op[0] in ("BRANCH", "CBRANCH"))
    return sorted({at for op in branches if (at := _destination(instruction, op)) is not None}, reverse=True)


def _transfer(e: Emitter, instruction: Instruction, op: Op) -> None:
    name, _, inputs, _ = op
    conditions = [e.read(node) for node in inputs[1:]]
    inside = None if name == "CALL" else _destination(instruction, op)
    if inside is None:
        e.control("call" if name == "CALL" else "leave", constant(inputs[0][1], e.word), *conditions)
    elif instruction.branches:
        e.control("jump", *conditions, label=f"{instruction.addr}.{inside}")
