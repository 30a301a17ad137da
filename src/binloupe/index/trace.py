"""The notes that a decoder and the tracer share while they follow one function."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Final

from binloupe.model.index import Exit, Reference, RefKind

NOWHERE: Final = -1

# Plain integers: they are read in the innermost loops and stored by the million.
CALL, JUMP, READ, WRITE, ADDRESS = map(int, RefKind)
BRANCH = int(Exit.BRANCH)

Registers = dict[int, int]
"""The addresses that registers are known to hold. `~slot` stands for whatever a slot holds."""


class Halt:
    """Why a decoder stopped."""

    FELL: Final = 0
    """It reached its limit, or an instruction that is already traced."""
    JUMPED: Final = 1
    RETURNED: Final = 2
    TRAPPED: Final = 3
    CALLED: Final = 4
    """A call to something that is not known to return. `NOWHERE` stands for a register worth resolving."""
    LEFT: Final = 5
    """A jump that cannot be local: through a slot, or with a change of instruction set."""
    COMPUTED: Final = 6
    """An indirect jump. Its target is the next instruction if it is conditional, or else `NOWHERE`."""
    FAILED: Final = 7


Stop = tuple[int, int, int, int, Registers]
"""The last instruction, the address after it, a `Halt`, a target, and what the registers hold by then."""


@dataclass(slots=True)
class Trace:
    start: int
    thumb: bool
    came_from: dict[int, int] = field(default_factory=dict)
    """Each instruction, and the one from which it was first reached. This gives a path back to the entry."""
    exits: dict[int, tuple[int, int, tuple[int, ...]]] = field(default_factory=dict)
    """For each instruction that ends a block: the address after it, an `Exit`, and its successors."""
    pending: list[tuple[int, int, Registers]] = field(default_factory=list)
    """Targets of jumps yet to be followed, each with the jump."""
    references: list[Reference] = field(default_factory=list)
    runs: list[tuple[int, int]] = field(default_factory=list)
    """The ranges that were decoded."""
    data: list[tuple[int, int]] = field(default_factory=list)
    """The ranges of literals and tables that lie among the code."""
    literals: set[int] = field(default_factory=set)
    call_ends: list[int] = field(default_factory=list)
    """The address after each call."""
    returns: bool = False
    oddities: int = 0
    """How many instructions were seen that compilers do not emit."""
    holds_slot: bool = False
    """A register was loaded from a slot, so calls through registers are worth resolving."""
    knows_own_address: bool = False
    """It is 32-bit x86 code that finds its data relative to itself."""

    @property
    def after_call(self) -> int:
        return self.call_ends[-1] if self.call_ends else NOWHERE

    def path(self, addr: int, steps: int) -> Iterator[int]:
        """Instructions that lead to one, nearest first."""
        while steps and (addr := self.came_from[addr]) != NOWHERE:
            steps -= 1
            yield addr
