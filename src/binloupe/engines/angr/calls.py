"""Works out the arguments of every call in a function, from what the callee reads and the caller prepares."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from angr import sim_type as types

from binloupe.engines.angr import library
from binloupe.engines.angr.abi import Place
from binloupe.engines.angr.callees import Callee
from binloupe.engines.angr.lifting import SYSTEM_CALL
from binloupe.engines.angr.literals import text_at
from binloupe.engines.angr.machine import Machine
from binloupe.engines.angr.tracing import DESTROYED, ENTRY, AtEntry, Site, Stored, Trace, Value


class Argument(NamedTuple):
    place: Place
    size: int
    type: Any
    name: str = ""


@dataclass
class Signature:
    arguments: list[Argument] = field(default_factory=list)
    result: Any = None
    """A `SimType`, or None for `void`."""
    declared: bool = False
    """Whether the types are known, rather than guessed from sizes."""
    variadic: bool = False
    fixed: int = 0
    """How many arguments of a declared function come before the variadic ones."""
    preserves: frozenset[str] = frozenset()


def lay_out(machine: Machine, prototype: Any, extra: list[Any] | None = None) -> Signature:
    """Place a known prototype's arguments, and after them the variadic ones in `extra`."""
    abi = machine.abi
    parts: list[tuple[Any, int, str]] = []
    fixed = 0
    for position, kind in enumerate([*prototype.args, *(extra or [])]):
        kind = kind.with_arch(machine.arch)
        is_fixed = position < len(prototype.args)
        name = prototype.arg_names[position] if position < len(prototype.arg_names or ()) else ""
        size = (kind.size or 0) // 8
        is_whole = is_float(kind) and (is_fixed or not machine.is_arm32)
        if not is_whole and (size not in (1, 2, 4, abi.word) or isinstance(kind, _AGGREGATES)):
            # angr cannot join two registers, so each word is an argument.
            words = 1 if abi.positional else max(-(-size // abi.word), 1)
            words += machine.is_arm32 and size == 8 and len(parts) % 2
            parts += [(library.integer(abi.word), abi.word, "")] * words
        else:
            parts.append((kind, size, name))
        fixed = len(parts) if is_fixed else fixed
    in_registers = list(("ecx", "edx")[: getattr(prototype, "registers", 0) * abi.stack_first])[: len(parts)]
    on_stack = parts[len(in_registers) :]
    places = [*in_registers, *abi.places([(size, is_float(kind)) for kind, size, _ in on_stack], fixed)]
    arguments = [
        Argument(place, size, kind, name) for place, (kind, size, name) in zip(places, parts, strict=True)
    ]
    result = prototype.returnty
    if result is None or isinstance(result, types.SimTypeBottom):
        result = None
    elif isinstance(result, _AGGREGATES) or (
        not is_float(result) and result.with_arch(machine.arch).size > 8 * abi.word
    ):
        result = library.integer(abi.word)
    return Signature(arguments, result, declared=True, variadic=prototype.variadic, fixed=fixed)


_AGGREGATES = (types.SimStruct, types.SimUnion, types.SimTypeArray)


def is_float(kind: Any) -> bool:
    return isinstance(kind, types.SimTypeFloat)


def from_sizes(machine: Machine, sizes: dict[Place, int]) -> list[Argument]:
    """Arguments in order, with the unused ones that must lie between them."""
    abi = machine.abi
    stack = [place for place in sizes if isinstance(place, int)]
    slots = range(abi.first_stack, max(stack, default=-1) + 1, abi.word)
    floats = list(_through_last(abi.floats, sizes))
    places: list[Place] = list(_through_last(abi.integers, sizes))
    if stack and not abi.stack_first and not abi.variadic_on_stack:
        places = list(abi.integers)
    if abi.positional:
        width = max(len(places), len(floats))
        pairs = zip(abi.integers[:width], abi.floats, strict=False)
        places, floats = [f if f in sizes and i not in sizes else i for i, f in pairs], []
    arguments = []
    for place in (*places, *floats, *slots):
        if place in abi.floats:
            size = 4 if sizes.get(place) == 4 else 8
            arguments.append(Argument(place, size, library.floating(size)))
        else:
            size = sizes.get(place, abi.word)
            # x86 can write a register's low byte alone, and leave rubbish in the rest.
            is_partial = isinstance(place, str) and abi.return_address and size in (1, 2)
            size = size if is_partial else 4 if size <= 4 else abi.word
            arguments.append(Argument(place, size, library.integer(size)))
    return arguments


def _through_last(registers: tuple[str, ...], wanted: dict[Place, int]) -> tuple[str, ...]:
    return registers[: max((i + 1 for i, register in enumerate(registers) if register in wanted), default=0)]


class CallSite:
    def __init__(self, machine: Machine, trace: Trace, site: Site, callee: Callee) -> None:
        self._machine = machine
        self._abi = machine.abi
        self._trace = trace
        self._site = site
        self._registers = site.state.registers
        self.callee = callee

    def signature(self) -> Signature:
        """Call it once: it records that the arguments are read."""
        callee = self.callee
        if callee.name == SYSTEM_CALL:
            registers = self._abi.system_call
            wanted = self._prepared(registers) | {registers[0]: 4}
            word = library.integer(self._abi.word)
            signature = Signature(
                [Argument(r, self._abi.word, word) for r in _through_last(registers, wanted)], word
            )
        elif callee.declared:
            signature = self._declared(callee.declared)
        else:
            result = None if self._abi.result in callee.preserves else library.integer(self._abi.word)
            signature = Signature(from_sizes(self._machine, self._sizes()), result)
        signature.preserves = callee.preserves
        for place, size, *_ in signature.arguments:
            self._record_read(place, size)
        return signature

    def passes_on(self) -> bool:
        """Whether the caller's own arguments may reach a callee that could want them."""
        if not self.callee.open or self.callee.declared:
            return False
        untouched = any(self._is_at_entry(register) for register in self._abi.integers)
        return self._site.piece.tail or (untouched and not self._abi.stack_first)

    def _record_read(self, place: Place, size: int) -> None:
        trace, start = self._trace, self._site.state.offset()
        if isinstance(place, str):
            # A gap before a later argument is filled whether or not the callee wants it.
            trace.read(self._registers[place], size)
        elif stored := self._stored(place):
            if isinstance(stored.value, AtEntry):
                trace.reads.setdefault((ENTRY, stored.value.register), size)
        elif self._site.piece.tail and start is not None:
            trace.stack_reads.setdefault(start + place, size)

    def _declared(self, prototype: Any) -> Signature:
        signature = lay_out(self._machine, prototype)
        if not prototype.variadic or not signature.arguments:
            return signature
        extra = self._formatted(signature.arguments[-1].place)
        if extra is None or not (extra or self._has_format(prototype)):
            places = self._abi.places([(self._abi.word, False)] * 32, len(signature.arguments))
            prepared = self._prepared(self._abi.integers) | self._prepared_stack()
            unnamed = places[len(signature.arguments) :]
            last = max((i + 1 for i, place in enumerate(unnamed) if place in prepared), default=0)
            extra = [library.integer(prepared.get(place, self._abi.word)) for place in unnamed[:last]]
        return lay_out(self._machine, prototype, extra)

    def _has_format(self, prototype: Any) -> bool:
        return any(word in self.callee.name.lower() for word in ("print", "scanf", "syslog", "err", "warn"))

    def _formatted(self, place: Place) -> list[Any] | None:
        """What the format string in a place asks for, or None if the place holds no known string."""
        value = self._value(place)
        text = text_at(self._machine.program, value) if isinstance(value, int) else None
        if text is None:
            return None
        return library.format_arguments(text.text, self._machine, scanning="scanf" in self.callee.name)

    def _sizes(self) -> dict[Place, int]:
        abi, callee = self._abi, self.callee
        # What an earlier call destroyed is no argument, whatever the callee seems to do with it.
        sizes = {
            p: size for p, size in callee.needs.items() if isinstance(p, int) or not self._is_destroyed(p)
        }
        if abi.stack_first and callee.pops:
            return {abi.first_stack + offset: 4 for offset in range(0, callee.pops, 4)} | sizes
        if callee.variadic and sizes:
            fixed = from_sizes(self._machine, sizes)
            if extra := self._formatted(fixed[-1].place):
                prototype = types.SimTypeFunction([argument.type for argument in fixed], None)
                sizes = {a.place: a.size for a in lay_out(self._machine, prototype, extra).arguments}
        if callee.open:
            if not (abi.stack_first and (callee.needs or self._machine.program.header.os != "windows")):
                sizes = self._prepared((*abi.integers, *abi.floats)) | sizes
            if not sizes and not abi.stack_first and self._is_defined(abi.integers[0]):
                sizes[abi.integers[0]] = abi.word
        last = abi.integers[-1]
        is_full = last in sizes or (abi.positional and abi.floats[-1] in sizes)
        is_full |= (
            self._is_defined(last) and not self._is_at_entry(last) and len(sizes) + 1 >= len(abi.integers)
        )
        is_cleared = (
            abi.stack_first and not callee.needs and stack_change_after(self._machine, self._site) > 0
        )
        is_cleared &= self._machine.program.header.os == "windows"
        if (
            (callee.open or is_cleared)
            if abi.stack_first
            else is_full or (callee.variadic and abi.variadic_on_stack)
        ):
            sizes = self._prepared_stack() | sizes
        return sizes

    def _prepared(self, registers: tuple[str, ...]) -> dict[Place, int]:
        """Registers that were written for no other purpose than this call."""
        trace = self._trace
        sizes: dict[Place, int] = {}
        for register in registers:
            definitions = self._registers[register].definitions
            written = [d for d in definitions if d in trace.widths and d not in trace.results]
            if self._is_defined(register) and any(d not in trace.used_by_code for d in written):
                is_float_register = register in self._abi.floats
                sizes[register] = 8 if is_float_register else max(trace.widths.get(d, 8) for d in definitions)
        return sizes

    def _prepared_stack(self) -> dict[Place, int]:
        """The slots from the top of the stack on that were written, and that the caller does not use."""
        abi, trace, start = self._abi, self._trace, self._site.state.offset()
        sizes: dict[Place, int] = {}
        first = self._stored(abi.first_stack)
        for place in count(abi.first_stack, abi.word):
            stored = self._stored(place)
            if stored is None or first is None or start is None or place - abi.first_stack >= self._cleared():
                break
            is_saved = isinstance(stored.value, AtEntry) and stored.value.register not in abi.integers
            is_local = start + place in trace.stack_reads or start + place in trace.stack_addresses
            if is_saved or (abi.stack_first and stored.pushed != first.pushed):
                break
            if is_local and not (stored.pushed and abi.stack_first):
                break
            sizes[place] = min(stored.size, abi.word)
        return sizes

    def _cleared(self) -> int:
        """A bound on the bytes of stack arguments."""
        cleared = stack_change_after(self._machine, self._site) if self._abi.stack_first else 0
        return cleared if cleared > 4 else 1 << 16

    def _stored(self, place: int) -> Stored | None:
        start = self._site.state.offset()
        return None if start is None else self._site.state.outgoing.get(start + place)

    def _value(self, place: Place) -> Value:
        held = self._registers[place] if isinstance(place, str) else self._stored(place)
        return held.value if held else None

    def _is_defined(self, register: str) -> bool:
        return all(where != DESTROYED for where, _ in self._registers[register].definitions)

    def _is_destroyed(self, register: str) -> bool:
        return all(where == DESTROYED for where, _ in self._registers[register].definitions)

    def _is_at_entry(self, register: str) -> bool:
        return (ENTRY, register) in self._registers[register].definitions


def stack_change_after(machine: Machine, site: Site) -> int:
    """What the 32-bit x86 instruction after a call adds to the stack pointer."""
    code = bytes(machine.program.memory.view(site.piece.addr + site.piece.irsb.size, 3))
    if code[:1] == b"\x59":  # pop ecx
        return 4
    signs = {b"\x83\xc4": 1, b"\x83\xec": -1}
    return signs[code[:2]] * code[2] if len(code) == 3 and code[:2] in signs else 0
