"""What an instruction does, read from its lifted code. It serves any processor."""

from typing import NamedTuple

from binloupe.arch.record import Processor
from binloupe.index.effects import Compare, Effect, Load, Mask, Place, Scale, Shrink, Sum, Value, Var
from binloupe.ir.code import Piece, Step, Variable
from binloupe.ir.evaluate import DIVISIONS, ones, operation, signed, sized_by
from binloupe.ir.lifting import lifter_of
from binloupe.ir.semantics import UNREADABLE

_COPIES = frozenset({"Copy", "ZExt", "SExt", "Slice"})
_WITHOUT_VALUE = frozenset({"Opaque", "Intrinsic", *DIVISIONS})
_WHOLE_INDEX = frozenset({0xFF, 0xFFFF})


class _Not(NamedTuple):
    value: Value


class Meaning(NamedTuple):
    effect: Effect
    access: tuple[Value | None, int, Value | None] | None
    """The address of its first load or store, the size, and what is stored."""
    stores: bool
    ending: str
    """That of a `Piece`. Empty if it only goes on to the next instruction."""
    is_conditional: bool
    is_readable: bool


class Reader:
    def __init__(self, processor: Processor) -> None:
        self._lifter, self._word = lifter_of(processor), processor.word
        registers = self._lifter.registers
        cells = [*registers.general, *registers.flags, *map(registers.cell, processor.whole)]
        self._numbers = {cell: number for number, cell in enumerate(cells)}
        self.numbers = {cell.name: number for number, cell in enumerate(cells)}
        """Those of the registers that are followed. The general ones come first."""
        self._bases = {
            self.numbers[name] for name in (processor.stack_pointer, *processor.emulation.frame_pointers)
        }

    def meaning(self, code: bytes, addr: int) -> Meaning:
        values: dict[Variable, Value | _Not | None] = {}
        effect, access, stores, ending, is_readable = Effect(), None, False, "", True
        pieces = self._lifter.lift(code, addr, lambda _: len(code))

        def read(variable: Variable) -> Value | _Not | None:
            if variable.constant is not None or variable in values:
                return values.get(variable, variable.constant)
            return Var(self._numbers[variable]) if variable in self._numbers else None

        for piece in pieces:
            for step in piece.steps:
                args = [*map(read, step.args)]
                if step.op in ("Load", "Store"):
                    place, size = _plain(args[0]), step.out.size or step.args[1].size
                    stored = _plain(args[-1]) if step.op == "Store" else None
                    access, stores = access or (place, size, stored), stores or step.op == "Store"
                    slot = self._slot(place)
                    if slot and step.op == "Store":
                        effect.writes[slot] = stored
                    value: Value | _Not | None = (
                        Var(slot) if slot else None if place is None else Load(place, size)
                    )
                else:
                    value, is_readable = _computed(step, args), is_readable and step.name != UNREADABLE
                values[step.out] = value
                if step.out in self._numbers:
                    effect.writes[self._numbers[step.out]] = _plain(value) if piece is pieces[0] else None
            operand = read(piece.operand)
            if piece.ending == "branch" and piece is pieces[0] and operand is not None:
                # A branch within the instruction goes round what it would otherwise do.
                holds = isinstance(operand, _Not) == isinstance(piece.targets[0], Piece)
                effect.test = operand.value if isinstance(operand, _Not) else operand, holds
            away = [t for t in piece.targets if isinstance(t, int) and t != addr + len(code)]
            if piece.ending in ("call", "indirect", "return", "stop"):
                ending, effect.target = piece.ending, _plain(operand)
            elif away:
                ending, effect.target = "jump", away[0]
        return Meaning(effect, access, stores, ending, pieces[0].ending == "branch", is_readable)

    def _slot(self, place: Value | None) -> Place | None:
        base, offset = based(place)
        return (base, signed(offset & ones(self._word), self._word)) if base in self._bases else None


def based(value: Value | None) -> tuple[int, int]:
    """As a register and a number to add to it. The register is -1 if it is anything else."""
    inner, offset = (value.left, value.right) if isinstance(value, Sum) else (value, 0)
    if isinstance(inner, Var) and isinstance(inner.place, int) and isinstance(offset, int):
        return inner.place, offset
    return -1, 0


def _plain(value: Value | _Not | None) -> Value | None:
    return None if isinstance(value, _Not) else value


def _computed(step: Step, args: list[Value | _Not | None]) -> Value | _Not | None:
    op, size = step.op, step.out.size
    if op in _WITHOUT_VALUE or None in args:
        return None
    if all(isinstance(arg, int) for arg in args):
        return int(operation(op, size, step.args[sized_by(op)].size)(*args))
    first, last = args[0], args[-1]
    if op in _COPIES:
        if op == "SExt" and isinstance(first, Load):
            return Load(first.address, first.size, signed=True)
        return None if op == "Slice" and last else first
    if op in ("Eq", "Ne") and last == 0:
        return first if op == "Ne" else first.value if isinstance(first, _Not) else _Not(first)  # type: ignore[arg-type]
    left, right = _plain(first), _plain(last)
    if left is None or right is None:
        return None
    if op in ("Less", "LessEq"):
        return Compare(left, right) if op == "Less" else _Not(Compare(right, left))
    if op in ("Add", "Or", "And") and isinstance(left, int):
        left, right = right, left
    if not isinstance(right, int):
        return Sum(left, right) if op == "Add" else left if op == "Or" and left == right else None
    if op in ("Add", "Sub", "Or"):
        # Compilers only use `or` on an address to fill in bits that are zero.
        number = signed(right, size) * (-1 if op == "Sub" else 1)
        return left if op == "Or" and not number else Sum(left, number)
    if op in ("Shl", "Shr", "Sar"):
        return left if not right else Scale(left, 1 << min(right, 64)) if op == "Shl" else Shrink(left, right)
    return _masked(left, right) if op == "And" else None


def _masked(value: Value, bits: int) -> Value:
    if isinstance(value, Scale) and not bits % value.factor:
        return Scale(_masked(value.value, bits // value.factor), value.factor)
    return value if bits in _WHOLE_INDEX or bits & 0xFFF_FFFF == 0xFFF_FFFF else Mask(value, bits)
