"""A quick data flow pass over VEX: which values reach each call and return, and which are never read.

It follows constants, the stack pointer and the registers' values at entry, and nothing else.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Any, NamedTuple

from pyvex import expr, stmt

from binloupe.engines.angr.demand import Demand, demand_of
from binloupe.engines.angr.lifting import Body, Piece


class OnStack(NamedTuple):
    offset: int


class AtEntry(NamedTuple):
    register: str


Value = int | OnStack | AtEntry | None
Definition = tuple[int, str]
"""An instruction and the register that it writes."""
Frame = tuple[int | None, int | None]
"""The offsets of the stack pointer and the frame pointer."""
ENTRY = -1
DESTROYED = -2


class Held(NamedTuple):
    value: Value
    definitions: frozenset[Definition]


class Stored(NamedTuple):
    value: Value
    size: int
    pushed: bool


@dataclass
class State:
    registers: dict[str, Held]
    outgoing: dict[int, Stored]
    """What was written to the stack and not yet taken by a call."""

    def copy(self) -> "State":
        return State(dict(self.registers), dict(self.outgoing))

    def offset(self, register: str = "sp") -> int | None:
        value = self.registers[register].value if register in self.registers else None
        return value.offset if isinstance(value, OnStack) else None

    def frame(self) -> Frame:
        return self.offset(), self.offset("bp")

    def merge(self, other: "State") -> bool:
        """Take in another path. True if that changed anything."""
        changed = False
        for name, theirs in other.registers.items():
            ours = self.registers[name]
            if ours is not theirs:
                # Paths that disagree about the stack pointer mean a wrong guess about a callee. Keeping
                # the first spoils one path; dropping both would spoil every local after it.
                agree = ours.value == theirs.value or (name == "sp" and theirs.value is not None)
                merged = Held(ours.value if agree else None, ours.definitions | theirs.definitions)
                changed |= merged != ours
                self.registers[name] = merged
        for offset, stored in list(self.outgoing.items()):
            if offset not in other.outgoing:
                del self.outgoing[offset]
                changed = True
            elif stored.value is not None and stored.value != other.outgoing[offset].value:
                self.outgoing[offset] = stored._replace(value=None)
                changed = True
        return changed


class Site(NamedTuple):
    """A call, with the state in which the callee starts."""

    piece: Piece
    target: int | None
    state: State


@dataclass
class Trace:
    pieces: dict[int, Piece] = field(default_factory=dict)
    sites: dict[int, Site] = field(default_factory=dict)
    returns: dict[int, State] = field(default_factory=dict)
    reads: dict[Definition, int] = field(default_factory=dict)
    """The most bytes that anything reads of a definition."""
    widths: dict[Definition, int] = field(default_factory=dict)
    results: dict[Definition, int] = field(default_factory=dict)
    """Definitions that are a callee's result, with the piece that calls."""
    used_by_code: set[Definition] = field(default_factory=set)
    """Definitions known to have a purpose, apart from the calls whose arguments are being guessed."""
    spills: dict[int, tuple[str, Stored]] = field(default_factory=dict)
    """Stack slots that hold a register's value at entry. Saving one does not count as reading it."""
    saves: dict[int, str | None] = field(default_factory=dict)
    """The register that each such store saves, by the identity of its statement."""
    saved_together: dict[int, set[str]] = field(default_factory=dict)
    """The same registers, by instruction."""
    stack_reads: dict[int, int] = field(default_factory=dict)
    stack_addresses: set[int] = field(default_factory=set)
    """Stack slots whose address is taken."""
    frames_before: dict[int, Frame] = field(default_factory=dict)
    frames_after: dict[int, Frame] = field(default_factory=dict)
    constants: dict[tuple[int, int], int | None] = field(default_factory=dict)
    """Loads with a fixed result, by piece and temporary."""
    addresses: set[int] = field(default_factory=set)
    complete: bool = True

    def read(self, held: Held, width: int) -> None:
        for definition in held.definitions:
            self.reads[definition] = max(self.reads.get(definition, 0), width)


AfterCall = Callable[[Site, State, Trace], bool]
"""Applies a call to the state. False if the callee never returns."""


class Tracer:
    def __init__(self, body: Body, after_call: AfterCall) -> None:
        self._body = body
        self._machine = body.machine
        self._after_call = after_call
        self._demands: dict[int, Demand] = {}
        self._trace = Trace()

    def run(self, start: int, limit: int, follow: Callable[[State], bool] = lambda _: True) -> Trace:
        """Trace at most `limit` pieces, going on only from states that `follow` accepts."""
        trace = self._trace
        names = self._machine.register_names.values()
        entry = State({name: Held(AtEntry(name), frozenset({(ENTRY, name)})) for name in names}, {})
        entry.registers["sp"] = Held(OnStack(0), frozenset())
        states, queue = {start: entry}, [start]
        while queue:
            addr = heappop(queue)
            piece = trace.pieces[addr] = self._body[addr]
            state = states[addr].copy()
            if not self._step(piece, state):
                piece.successors = []
            trace.frames_after[piece.last] = state.frame()
            for successor in piece.successors:
                if successor in states:
                    if states[successor].merge(state) and successor not in queue:
                        heappush(queue, successor)
                elif piece.tail or (len(states) < limit and follow(state)):
                    states[successor] = state.copy()
                    heappush(queue, successor)
                else:
                    trace.complete = False
        return trace

    def _step(self, piece: Piece, state: State) -> bool:
        if piece.addr not in self._demands:
            self._demands[piece.addr] = demand_of(piece.irsb, self._machine.arch)
        demand, trace, names = self._demands[piece.addr], self._trace, self._machine.register_names
        temporaries: dict[int, Value] = {}
        instruction = 0
        for statement in piece.irsb.statements:
            kind = type(statement)
            if kind is stmt.WrTmp:
                temporaries[statement.tmp] = self._evaluate(piece, statement, instruction, state, temporaries)
            elif kind is stmt.IMark:
                frame = trace.frames_after[instruction] = state.frame()
                instruction = statement.addr + statement.delta
                if piece.addr not in self._machine.outside:
                    trace.frames_before[instruction] = frame
            elif kind is stmt.Put and (name := names.get(statement.offset)):
                value = _atom(statement.data, temporaries)
                definition = instruction, name
                state.registers[name] = Held(value, frozenset({definition}))
                trace.widths[definition] = demand.written(statement.data)
                if instruction in demand.incidental:
                    trace.reads.setdefault(definition, 0)
                if isinstance(value, OnStack) and name not in ("sp", "bp"):
                    trace.stack_addresses.add(value.offset)
            elif kind is stmt.Store:
                size = statement.data.result_size(piece.irsb.tyenv) // 8
                stored = Stored(_atom(statement.data, temporaries), size, instruction in demand.move_stack)
                addr = _atom(statement.addr, temporaries)
                self._store(addr, stored, state)
                trace.saves[id(statement)] = None
                if isinstance(addr, OnStack) and isinstance(stored.value, AtEntry):
                    trace.saves[id(statement)] = stored.value.register
                    trace.saved_together.setdefault(instruction, set()).add(stored.value.register)
            elif kind is stmt.LoadG:
                temporaries[statement.dst] = None
        if piece.returns:
            trace.returns[piece.addr] = state
        if not piece.calls:
            return True
        target = _atom(piece.irsb.next, temporaries)
        target = self._machine.code_address(target) if isinstance(target, int) else None
        site = trace.sites[piece.addr] = Site(piece, target, state.copy())
        return self._after_call(site, state, trace)

    def _store(self, addr: Value, stored: Stored, state: State) -> None:
        value = stored.value
        if isinstance(addr, OnStack):
            state.outgoing[addr.offset] = stored
            if isinstance(value, AtEntry):
                self._trace.spills[addr.offset] = value.register, stored
        elif isinstance(value, AtEntry):
            self._read_at_entry(value.register, stored.size)
        if isinstance(value, OnStack):
            self._trace.stack_addresses.add(value.offset)

    def _read_at_entry(self, register: str, width: int) -> None:
        self._trace.read(Held(None, frozenset({(ENTRY, register)})), width)

    def _evaluate(
        self, piece: Piece, statement: Any, instruction: int, state: State, temporaries: dict[int, Value]
    ) -> Value:
        data, demand = statement.data, self._demands[piece.addr]
        kind = type(data)
        if kind is expr.Get:
            held = state.registers.get(self._machine.register_names.get(data.offset, ""))
            if held is None:
                return None
            saved = statement.tmp not in demand.computed and isinstance(held.value, AtEntry)
            if not saved or held.definitions != {(ENTRY, held.value.register)}:  # type: ignore[union-attr]
                self._trace.read(held, demand.widths.get(statement.tmp, 0))
            return held.value
        if kind is expr.Binop:
            return self._combine(data.op, *(_atom(argument, temporaries) for argument in data.args))
        if kind is expr.Unop and data.op in ("Iop_64to32", "Iop_32Uto64"):
            value = _atom(data.args[0], temporaries)
            if isinstance(value, int):
                return value & 0xFFFFFFFF
            return value if isinstance(value, AtEntry) else None
        if kind is expr.Load:
            addr, size = _atom(data.addr, temporaries), data.result_size(None) // 8
            if isinstance(addr, OnStack) and instruction not in demand.pops:
                self._load_local(addr.offset, min(size, demand.widths.get(statement.tmp, size)))
            fixed = self._machine.constant_at(addr, size) if isinstance(addr, int) else None
            self._trace.constants[piece.addr, statement.tmp] = fixed if data.ty.startswith("Ity_I") else None
            return fixed
        return _atom(data, temporaries)

    def _load_local(self, offset: int, size: int) -> None:
        trace = self._trace
        trace.stack_reads[offset] = max(trace.stack_reads.get(offset, 0), size)
        if offset in trace.spills and not trace.spills[offset][1].pushed:
            self._read_at_entry(trace.spills[offset][0], size)

    def _combine(self, operation: str, left: Value, right: Value) -> Value:
        if isinstance(left, int) and isinstance(right, OnStack) and operation.startswith("Iop_Add"):
            left, right = right, left
        if not isinstance(right, int) or left is None or isinstance(left, AtEntry):
            return None
        name, bits = operation[4:-2], operation[-2:]
        if bits not in ("32", "64"):
            return None
        mask = (1 << int(bits)) - 1
        if isinstance(left, OnStack):
            amount = right - mask - 1 if right > mask >> 1 else right
            if name in ("Add", "Sub"):
                return OnStack(left.offset + (amount if name == "Add" else -amount))
            # Aligning the stack moves it by an unknown amount that no code depends on.
            return left if name == "And" and -0x1000 <= amount < 0 else None
        if name not in _FOLDS:
            return None
        result = _FOLDS[name](left, right) & mask
        memory = self._machine.program.memory
        if (
            name == "Add"
            and max(left, right) >= 0x1000
            and result in memory
            and (left in memory or right in memory)
        ):
            self._trace.addresses.add(result)
        return result


_FOLDS: dict[str, Callable[[int, int], int]] = {
    "Add": int.__add__,
    "Sub": int.__sub__,
    "And": int.__and__,
    "Or": int.__or__,
    "Shl": lambda value, count: value << (count & 63),
}


def _atom(atom: Any, temporaries: dict[int, Value]) -> Value:
    if type(atom) is expr.RdTmp:
        return temporaries.get(atom.tmp)
    return atom.con.value if type(atom) is expr.Const and isinstance(atom.con.value, int) else None
