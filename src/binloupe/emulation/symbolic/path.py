"""One path: its state, what it has assumed, and the questions that split it."""

import copy
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from binloupe.arch import PROCESSORS
from binloupe.emulation.memory import PAGE, WRITE, Fault
from binloupe.emulation.models import Stopped
from binloupe.emulation.session import Session
from binloupe.emulation.symbolic.constraints import Constraints
from binloupe.emulation.symbolic.memory import Memory
from binloupe.emulation.symbolic.oracle import Oracle
from binloupe.emulation.symbolic.sampling import Sampler
from binloupe.emulation.symbolic.shapes import possible
from binloupe.emulation.symbolic.terms import (
    TRUE,
    Cell,
    Number,
    Term,
    all_of,
    among,
    any_of,
    chosen,
    equal,
    is_letter,
    letter,
    negated,
    plain,
    resized,
    select,
    term,
    unknown,
    within,
)
from binloupe.ir.code import Variable
from binloupe.ir.lifting import Lifter
from binloupe.model.emulation import Goal

UNLIKELY = 24
"""A rank. Paths are tried from the lowest sum of ranks up, and each letter of input counts one."""
_FEW, _MOST_PLACES, _MOST_FIELDS = 24, 256, 32
_RED_ZONE = 128
_T = TypeVar("_T")
Choice = tuple[int, Callable[["Path"], None]]


class Fork(Exception):
    """The step must be taken again, once for each choice."""

    def __init__(self, choices: Iterable[Choice], doubt: str = "") -> None:
        self.choices, self.doubt = list(choices), doubt


class Field(NamedTuple):
    """A number that scanf reads. As one unknown, it costs no fork for each of its digits."""

    kind: str
    bits: int

    @property
    def digits(self) -> bytes:
        return b"0123456789" + b"abcdef" * (self.kind in "xX")

    def spelt(self, value: int) -> bytes:
        if self.kind in "di":
            value -= value >> self.bits - 1 << self.bits
        return format(value, "x" if self.kind in "xX" else "d").encode()


class _Untouched(Exception):
    def __init__(self, addr: int) -> None:
        self.addr = addr


@dataclass
class World:
    """What all paths share."""

    session: Session
    goal: Goal
    deadline: float
    texts: list[int] = field(default_factory=list)
    """The page of each unknown text. Its length is chosen when the program first looks at it."""
    pages: dict[int, bytes] = field(default_factory=dict)
    ran_out_of_lines: bool = False

    def __post_init__(self) -> None:
        self.letters = set(self.goal.letters)
        self.lifter = Lifter(PROCESSORS[self.session.program.header.arch], flags_cross_calls=True)

    def byte(self, addr: int) -> int:
        if (page := addr & -PAGE) not in self.pages:
            if page in self.texts:
                raise _Untouched(page)
            self.session.memory.read(addr, 1)
            self.pages[page] = self.session.memory.page(page)
        return self.pages[page][addr - page]


class Path:
    def __init__(self, world: World, process: Any) -> None:
        self.world, self.process = world, process
        self.values: dict[Variable, Number] = {}
        """Those of the registers, and within a block those of its temporaries."""
        self.memory = Memory(world.byte, world.session.memory.byte_order)
        self.pc = 0
        self.in_system_call = False
        """It is to be made before `pc`."""
        self.failure: Stopped | Fault | None = None
        """What ends the path, if its guards can hold."""
        self.guards: tuple[Term, ...] = ()
        """Conditions that have been passed, and that the solver has not yet been asked about."""
        self.stdin: tuple[Cell, ...] = ()
        self.fields: dict[Term, Field] = {}
        """The cells of standard input that are whole numbers, each on a line of its own."""
        self.ended = False
        self.latest = 0
        """The answer that it was given at its last fork."""
        self.lengths: dict[int, int] = {}
        self.constraints = Constraints(
            Oracle(world.goal.letters, world.deadline), Sampler(world.goal.letters)
        )
        self._decided: dict[Term, int] = {}

    def copy(self) -> "Path":
        other = copy.copy(self)
        other.values, other.memory = self.values.copy(), self.memory.copy()
        return other

    def forget_temporaries(self) -> None:
        self.values = {cell: value for cell, value in self.values.items() if cell.name}

    @property
    def stack_pointer(self) -> Number:
        return self.values[self.world.lifter.registers.stack_pointer]

    # The solver

    def assume(self, *conditions: Term) -> None:
        self.constraints, self._decided = self.constraints.adding(conditions), self._decided.copy()

    def allows(self, *conditions: Term) -> bool:
        return self.constraints.allow(conditions) is not None

    def settle(self) -> bool:
        """Take on the guards. False if they cannot hold."""
        if not self.guards:
            return True
        if (more := self.constraints.allow(self.guards)) is not None:
            self.constraints, self.guards, self._decided = more, (), self._decided.copy()
        return more is not None

    def has_become_space(self, value: Term) -> bool:
        return is_letter(value) and self.constraints.all_values(value) == [0x20]

    # Questions

    def _fix(self, value: Term, condition: Term, answer: int) -> None:
        self.assume(condition)
        self._decided[value] = self.latest = answer

    def decide(self, condition: Term, *, if_true: int = 0, if_false: int = 0) -> bool:
        """Each answer has a rank."""
        if condition.op == "Const":
            return bool(condition.number)
        if condition not in self._decided:
            opposite = negated(condition)
            may_hold = self.allows(condition)
            if may_hold and self.allows(opposite):
                sides = [(if_false, opposite, 0), (if_true, condition, 1)]
                raise Fork(
                    (rank, partial(Path._fix, value=condition, condition=c, answer=a)) for rank, c, a in sides
                )
            self._decided[condition] = may_hold
        return bool(self._decided[condition])

    def is_among(self, cell: Cell, members: Iterable[int], *, if_true: int = 0, if_false: int = 0) -> bool:
        wanted = frozenset(members)
        if isinstance(cell, int):
            return cell in wanted
        if cell in self.fields:
            return False
        if is_letter(cell):
            if wanted.isdisjoint(self.world.letters):
                return False
            if wanted >= self.world.letters:
                return True
        return self.decide(among(cell, wanted), if_true=if_true, if_false=if_false)

    def concrete(self, value: Number, what: str, most: int = _FEW) -> int:
        if isinstance(value, int):
            return value
        if value not in self._decided:
            found = self.constraints.examples(value, most + 1)
            if len(found) > 1:
                tried = found[:1] if len(found) > most else found
                choices = (
                    (0, partial(Path._fix, value=value, condition=equal(value, n), answer=n)) for n in tried
                )
                raise Fork(choices, f"Only one of the many values of {what} was tried." * (len(found) > most))
            if not found:
                raise Stopped("exited")
            self._decided[value] = found[0]
        return self._decided[value]

    # Memory

    def _fill(self, page: int, length: int) -> None:
        number = self.world.texts.index(page)
        self.lengths = {**self.lengths, page: length}
        self.memory.put(page, [*(letter(f"{number}_{n}") for n in range(length)), *bytes(256)])

    def _read(self, read: Callable[[], _T]) -> _T:
        try:
            return read()
        except _Untouched as untouched:
            if untouched.addr in self.lengths:
                raise Fault(untouched.addr, 1, "it is past the end of the text") from None
            shortest, longest = self.world.goal.lengths
            lengths = range(shortest, longest + 1)
            raise Fork((n, partial(Path._fill, page=untouched.addr, length=n)) for n in lengths) from None

    def cell(self, addr: int) -> Cell:
        return self._read(lambda: self.memory.cell(addr))

    def _places(self, addr: Term, size: int) -> list[int]:
        if addr in self._decided:
            return [self._decided[addr]]
        found: Collection[int] = self.constraints.all_values(addr) or possible(addr) or ()
        if not found and len(found := self.constraints.examples(addr, _MOST_PLACES + 1)) > _MOST_PLACES:
            return [self.concrete(addr, "an address")]
        if not found:
            raise Stopped("exited")
        rights = self.world.session.memory.rights
        return sorted(place for place in found if rights(place) and rights(place + size - 1)) or [min(found)]

    def load(self, addr: Number, size: int) -> Number:
        if isinstance(addr, int):
            return self._read(lambda: self.memory.load(addr, size))
        table = [(place, term(self.load(place, size), size)) for place in self._places(addr, size)]
        return plain(chosen(addr, table))

    def check_write(self, addr: int, size: int) -> None:
        for place in (addr, addr + size - 1) if size else ():
            self.cell(place)
            if not self.world.session.memory.rights(place) & WRITE:
                raise Fault(place, WRITE, "it is read-only")

    def store(self, addr: Number, value: Number, size: int) -> None:
        places = [addr] if isinstance(addr, int) else self._places(addr, size)
        if len(places) == 1:
            self.check_write(places[0], size)
            self.memory.store(places[0], value, size)
            return
        for place in places:
            old = term(self.load(place, size), size)
            self.memory.store(place, plain(select(equal(addr, place), term(value, size), old)), size)

    # Standard input

    def _extend(self, count: int, newline: bool, ended: bool) -> None:
        fresh = (letter(f"in_{n}") for n in range(len(self.stdin), len(self.stdin) + count))
        self.stdin, self.ended = (*self.stdin, *fresh, *b"\n" * newline), ended

    def _add_field(self, field: Field) -> None:
        number = unknown(f"field_{len(self.stdin)}_{field.bits}", field.bits // 8)
        self.stdin, self.fields = (*self.stdin, number, ord("\n")), {**self.fields, number: field}
        base, longest, is_signed = len(field.digits), self.world.goal.lengths[1], field.kind in "di"
        highest = min(base**longest, 1 << field.bits - is_signed) - 1
        lowest = -min(base ** (longest - 1) - 1, highest + 1) * (is_signed and ord("-") in self.world.letters)
        if highest - lowest + 1 < 1 << field.bits:
            self.assume(within(number, lowest, highest))

    @property
    def lines(self) -> int:
        return sum(isinstance(cell, int) for cell in self.stdin) - len(self.fields)

    @property
    def open_line(self) -> int:
        """The letters since the last line break."""
        return next(
            (n for n, cell in enumerate(reversed(self.stdin)) if isinstance(cell, int)), len(self.stdin)
        )

    def need_input(self, count: int, most_lines: int, field: Field | None = None) -> Fork:
        """The ways in which standard input can go on, for a reader that wants this many more bytes."""
        (shortest, longest), begun = self.world.goal.lengths, self.open_line
        choices: list[Choice] = []
        delay = 0

        def offer(rank: int, letters: int, newline: bool = False, ended: bool = False) -> None:
            choices.append((rank + delay, partial(Path._extend, count=letters, newline=newline, ended=ended)))

        if not begun:
            offer(0 if self.stdin else UNLIKELY, 0, ended=True)
        is_free = field and shortest <= 1 <= longest and self.world.letters.issuperset(field.digits)
        if field and is_free and not begun and len(self.fields) < _MOST_FIELDS:
            choices.append((0, partial(Path._add_field, field=field)))
            delay = UNLIKELY
        if self.lines < most_lines:
            for letters in range(max(shortest - begun, 0), min(longest - begun + 1, count)):
                offer(letters, letters, newline=True)
                if begun + letters:
                    offer(letters + UNLIKELY, letters, ended=True)
            if begun + count <= longest:
                offer(count, count)
        return Fork(choices)

    def word(self, value: Number) -> Term:
        return resized(value, self.world.session.cpu.word)


def merged(paths: list[Path]) -> Path:
    """The first of some paths that parted by their guards alone, changed to stand for them all."""
    first, *others = paths
    if not others:
        return first
    common = [guard for guard in first.guards if all(guard in other.guards for other in others)]
    own = [tuple(guard for guard in path.guards if guard not in common) for path in paths]
    stack, sp = first.world.session.machine.stack, first.stack_pointer
    unused = range(0)
    if isinstance(sp, int) and sp in stack and all(other.stack_pointer == sp for other in others):
        unused = range(stack.start, sp - _RED_ZONE)
    for other, guards in zip(others, own[1:], strict=True):
        when = all_of(guards)
        for variable in first.values | other.values:
            mine, theirs = first.values.get(variable, 0), other.values.get(variable, 0)
            if mine != theirs:
                size = variable.size
                first.values[variable] = plain(select(when, term(theirs, size), term(mine, size)))
        first.memory.absorb(other.memory, when, unused)
    either = _either(own)
    first.guards = (*common, *[either] * (either is not TRUE))
    return first


def _either(sides: list[tuple[Term, ...]]) -> Term:
    """That one of some lists of guards holds. Sides of a branch that are both there cancel out."""
    if () in sides:
        return TRUE
    rests: dict[Term, list[tuple[Term, ...]]] = {}
    for guards in sides:
        rests.setdefault(guards[0], []).append(guards[1:])
    choices = [all_of([guard, _either(rest)]) for guard, rest in rests.items()]
    return TRUE if any(negated(choice) in choices for choice in choices) else any_of(choices)
