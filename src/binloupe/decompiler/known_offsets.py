"""Follows, without building any expression, what is a constant or a fixed distance from an earlier value."""

from collections.abc import Hashable

from binloupe.decompiler.context import Context
from binloupe.ir.code import Step, Variable
from binloupe.ir.evaluate import ones, operation, signed

Origin = tuple[Hashable, int]
"""A base and a distance from it. The base is the cell that held it at the start, None for zero, or `IMPORT`."""
IMPORT = "import"
"""The distance is the import's slot."""
UNKNOWN: Origin = ("unknown", 0)


class Origins:
    def __init__(self, context: Context, known: dict[Hashable, Origin] | None = None) -> None:
        self.context = context
        self.known: dict[Hashable, Origin] = known or {}
        """By variable, and by the origin of a stack slot's address. A missing cell is as at the start."""

    def copy(self) -> "Origins":
        return Origins(self.context, self.known.copy())

    def of(self, variable: Variable) -> Origin:
        if variable.constant is not None:
            return None, variable.constant
        return self.known.get(variable) or ((variable, 0) if variable.name else UNKNOWN)

    def address(self, variable: Variable) -> int | None:
        """The place in the program that a call through the variable names."""
        base, distance = self.of(variable)
        return distance & ones(self.context.word) if base in (None, IMPORT) else None

    def stack_offset(self, variable: Variable) -> int | None:
        base, distance = self.of(variable)
        return distance if base is self.context.registers.stack_pointer else None

    def apply(self, step: Step) -> None:
        op, args, found = step.op, step.args, UNKNOWN
        if op == "Copy":
            found = self.of(args[0])
        elif op == "Add" or op == "Sub":
            (base, distance), (other, more) = self.of(args[0]), self.of(args[1])
            if op == "Add" and base is None:
                base, other = other, base
            if other is None and base not in (IMPORT, UNKNOWN[0]) and step.out.size == self.context.word:
                found = (
                    base,
                    signed(distance + (more if op == "Add" else -more) & ones(step.out.size), step.out.size),
                )
        elif op == "Load":
            found = self._load(self.of(args[0]), step.out.size)
        elif op == "Store":
            place = self.of(args[0])
            if place[0] not in (None, UNKNOWN[0]):
                self.known[place] = self.of(args[1])
            return
        elif op == "And" and (mask := args[1].constant) and mask | 1 == ones(step.out.size):
            # This only takes the mode off a pointer to code.
            found = self.of(args[0]) if self.context.processor.mode_bit else UNKNOWN
        elif op == "Shl" and self.of(args[0])[0] is None and args[1].constant is not None:
            found = None, self.of(args[0])[1] << args[1].constant & ones(step.out.size)
        elif op == "ZExt" and self.of(args[0])[0] is None:
            found = self.of(args[0])
        elif op in ("SExt", "Slice", "Or") and all(self.of(arg)[0] is None for arg in args):
            numbers = [self.of(arg)[1] & ones(arg.size) for arg in args]
            found = None, operation(op, step.out.size, args[0].size)(*numbers)
        if found is not UNKNOWN or step.out.name or step.out in self.known:
            self.known[step.out] = found

    def _load(self, place: Origin, size: int) -> Origin:
        context = self.context
        if place[0] is not None:
            return self.known.get(place, UNKNOWN) if size >= context.word else UNKNOWN
        if size != context.word:
            return UNKNOWN
        addr = place[1] & ones(size)
        if context.import_at(addr):
            return IMPORT, addr
        value = context.fixed(addr, size)
        return UNKNOWN if value is None else (None, value)

    def after_call(self, kept: frozenset[Variable], pops: int | None, *, pushed: bool = True) -> None:
        """`kept` are the registers that the callee spares beyond what the convention asks."""
        context, sp = self.context, self.context.registers.stack_pointer
        base, distance = self.of(sp)
        self.known.update(dict.fromkeys(context.volatile - kept, UNKNOWN))
        moved = distance + pushed * context.processor.return_address + (pops or 0)
        self.known[sp] = UNKNOWN if pops is None or base == UNKNOWN[0] else (base, moved)

    def meet(self, other: "Origins") -> bool:
        """Keep what both know. Says whether anything was lost."""
        lost = False
        for key in self.known.keys() | other.known.keys():
            if isinstance(key, Variable) and not key.name:
                continue
            start = (key, 0) if isinstance(key, Variable) else UNKNOWN
            own = self.known.get(key, start)
            if own != UNKNOWN and own != other.known.get(key, start):
                self.known[key], lost = UNKNOWN, True
        return lost
