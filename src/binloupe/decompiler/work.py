"""What the passes over one function share."""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec import Struct

from binloupe.arch.record import Place
from binloupe.decompiler.body import Body
from binloupe.decompiler.calls.signatures import Signature
from binloupe.decompiler.calls.summaries import Summaries
from binloupe.decompiler.context import Callee, Context, Given
from binloupe.ir.builder import Builder
from binloupe.ir.code import Piece, Variable
from binloupe.ir.rewriting import Function
from binloupe.ir.ssa import Definitions
from binloupe.ir.values import Block, Value
from binloupe.types import c_types

PUSHED = "pushed"
"""What a load or a store is `about` if its instruction also moves the stack pointer."""
GAPS = {
    "unknown jump": "The targets of the jumps at {} are not known, so the code that they lead to is missing.",
    "unreached": "No path from the entry reaches the code at {}, such as an exception handler.",
    "unreadable": "The effects of the instructions at {} are not modelled: see `__asm`.",
    "handed on": "The calls at {} may also get arguments that this function leaves in its registers.",
    "stack results": "Results that Go returns on the stack are not followed, so the values at {} are missing.",
    "no index": "The jumps at {} are shown as a switch on the address that they lead to.",
}


class Site(Struct, eq=False):
    """One call. It is what the call's value is `about`."""

    call: Value
    piece: Piece
    block: Block
    callee: Callee | None
    sp: Value
    """As the callee finds it."""
    pops: int
    kept: frozenset[Variable]
    signature: Signature
    results: dict[Variable, Value] = {}


@dataclass
class Work:
    context: Context
    summaries: Summaries
    given: Given
    body: Body
    pieces: list[Piece]
    is_plain: bool
    """Keep more of the stack in memory, give every load a variable, and guess no types."""
    spared: dict[int, set[Variable]] = field(default_factory=dict)
    """By call, registers that a callee which is too large to walk is found to spare. That needs a new start."""
    prototypes: dict[int, tuple[c_types.Signature, str]] = field(default_factory=dict)
    """By call, what the type of the pointer that it goes through turns out to be, with its name in the type library."""
    builder: Builder = field(init=False)
    function: Function = field(init=False)
    registers: Definitions[Variable] = field(init=False)
    signature: Signature = field(init=False)
    blocks: dict[Piece, Block] = field(default_factory=dict)
    endless: set[Piece] = field(default_factory=set)
    """Calls that the index takes to return, but that the code after them shows never do."""
    sites: list[Site] = field(default_factory=list)
    inputs: dict[Place, Value] = field(default_factory=dict)
    settings: tuple[dict[Value, bool], dict[Value, bool]] = field(default_factory=lambda: ({}, {}))
    """Whether each value that has been asked about is set on any path, and whether on all."""
    cleared: dict[Block, Value] = field(default_factory=dict)
    """The stack pointer after a block has taken things off the stack, and before it stores anything."""
    barriers: set[int] = field(default_factory=set)
    """Offsets of saved registers and the like, across which no object on the stack reaches."""
    memory: list[tuple[int, int]] = field(default_factory=list)
    """The parts of the stack that a pointer may reach."""
    private: list[tuple[int, int]] = field(default_factory=list)
    """Those that have become values."""
    unset: list[tuple[int, int, int]] = field(default_factory=list)
    """Each push that only makes room: its instruction, offset and size."""
    paired: dict[str, str] = field(default_factory=dict)
    """For a register that holds the high half of an argument, the one with the low half."""
    named_stack: int = 0
    """The bytes of a variadic function's named arguments that are on the stack."""
    saved: list[Place] = field(default_factory=list)
    """The registers that may hold its unnamed arguments, each with the offset at which it is put on the stack."""
    guards: list[Value] = field(default_factory=list)
    """The addresses that the stack guard is read from."""
    parameters: list[Value | None] = field(default_factory=list)
    """For each of the signature's arguments, its value. None for one that stays in memory."""
    gaps: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    remarks: list[str] = field(default_factory=list)
    """For a comment after the code."""
    hides_handlers: bool = False
    """Its stores to the thread's list of exception frames are left out."""
    warnings: list[str] = field(default_factory=list)

    def input(self, place: Place) -> Value:
        if place not in self.inputs:
            self.inputs[place] = self.builder.pinned("Input", place.size, (), place)
        return self.inputs[place]

    def read(self, block: Block, place: Place) -> Value:
        """What is in a register before the block's ending."""
        builder = self.builder
        parts = self.context.registers.named(place.register, place.size)
        return builder.join(
            [builder.slice(self.registers.inside(block, cell), *rest) for cell, *rest in parts]
        )
