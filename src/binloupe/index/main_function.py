"""Finds `main` in a program without symbols, from what its start-up code does with it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from binloupe.index.backward_slice import Term
from binloupe.index.discovery import Discovery
from binloupe.index.effects import Load, Place, Var
from binloupe.index.trace import CALL, JUMP, NOWHERE, READ, WRITE
from binloupe.index.tracer import Tracer

_MAIN_NAMES = ("main", "wmain", "WinMain", "wWinMain")
_EXITS = ("exit", "_exit", "_o_exit", "ExitProcess")
_WIDE_START = ("__wgetmainargs", "_configure_wide_argv", "_o__configure_wide_argv")
_COMMAND_LINES = ("GetCommandLineA", "GetCommandLineW")
_MOST_VISITS = 64
_ENTRY_SIZE = 64


def find_main(discovery: Discovery) -> list[tuple[int, str]]:
    """Pointers to the program's main functions, with their names. Go's table already names `main.main`."""
    context = discovery.context
    image = context.space.image
    if (
        any(symbol.name in _MAIN_NAMES for symbol in image.symbols)
        or "main.main" in context.starts.names.values()
    ):
        return []
    entries = {entry.kind: entry for entry in reversed(image.entry_points)}
    if "main" in entries:
        return [(entries["main"].addr | entries["main"].thumb, "main")]
    if image.header.type != "executable" or "entry" not in entries:
        return []
    startup = _Startup(discovery)
    entry = entries["entry"].addr
    passed = None if image.header.os == "windows" else startup.passed_to_library(entry)
    return startup.feeds_exit(entry) if passed is None else [(passed, "main")]


class _Call(NamedTuple):
    tracer: Tracer
    source: int
    target: int
    argument: Term
    """The first."""


class _Startup:
    def __init__(self, discovery: Discovery) -> None:
        self._bodies = discovery.bodies
        self._context = discovery.context
        self._space = discovery.context.space

    def _transfers(self, addr: int) -> list[tuple[int, int]]:
        """The source and target of a function's calls and tail calls."""
        references = self._bodies[addr].references if addr in self._bodies else []
        return sorted((source, target) for source, target, kind, _ in references if kind in (CALL, JUMP))

    def _reachable(self, addr: int, depth: int) -> list[int]:
        """A function or slot and what it calls, nearest first."""
        found, level = [addr], [addr]
        for _ in range(depth):
            callees = dict.fromkeys(target for caller in level for _, target in self._transfers(caller))
            level = [callee for callee in callees if callee not in found][:_MOST_VISITS]
            found += level
        return found

    def _calls(self, addr: int, place: Place | None = None) -> Iterator[_Call]:
        if (area := self._space.area_at(addr)) is None:
            return
        # Start-up code is compiled without knowing whether `main` returns, so it is read that way too.
        context = replace(self._context, noreturn=self._context.noreturn & self._space.imports.keys())
        tracer = Tracer.probe(context, area, addr, addr in context.starts.thumb)
        argument = Var(context.processor.first_argument if place is None else place)
        for source, target, kind, _ in sorted(tracer.trace.references):
            if kind in (CALL, JUMP):
                late = context.processor.delayed_write(source).writes.get(argument.place)
                yield _Call(
                    tracer, source, target, tracer.slicer.resolve(argument if late is None else late, source)
                )

    def passed_to_library(self, entry: int) -> int | None:
        """glibc, musl and their kin give `main` to `__libc_start_main`, from the entry or one call down."""
        memory, table = self._space.memory, self._context.processor.main_table
        for call in self._calls(entry, table) if table is not None else ():
            start = call.tracer.slicer.constant(call.argument)
            if start and (pointer := self._code_at(memory.pointer(start + memory.pointer_size))):
                return pointer
        # musl for PowerPC makes one call more, to learn its own address.
        for addr in self._reachable(entry, 1 if table is None else 2):
            for tracer, _, _, (value, at) in self._calls(addr):
                pointer = tracer.slicer.constant((value, at))
                if isinstance(value, Load):
                    slot = tracer.slicer.constant(tracer.slicer.resolve(value.address, at))
                    pointer = None if slot is None else self._space.memory.pointer(slot)
                if (pointer := self._code_at(pointer)) is not None:
                    return self._unwrap(pointer, entry)
        return None

    def _code_at(self, pointer: int | None) -> int | None:
        if pointer is not None and pointer in self._space.descriptors:
            pointer = self._space.memory.pointer(pointer)
        return pointer if pointer is not None and self._space.area_at(pointer) else None

    def _unwrap(self, pointer: int, entry: int) -> int:
        """glibc for ARM64 passes a stub that lies within `_start`."""
        area = self._space.area_at(pointer)
        if area and self._space.record.files.wraps_main and 0 < pointer - entry < _ENTRY_SIZE:
            tracer = Tracer.probe(self._context, area, pointer, False)
            if len(tracer.trace.came_from) <= 2 and tracer.departures:
                return tracer.departures[0][1]
        return pointer

    def feeds_exit(self, entry: int) -> list[tuple[int, str]]:
        """On Windows the start-up code calls `main` itself, and passes its result to `exit`."""
        result = Var(self._context.processor.result)
        for addr in self._reachable(entry, 3):
            calls = {call.source: call for call in self._calls(addr)}
            # Initialisers come first, and their error codes lead to an exit too.
            for call in map(self._past_jump, reversed(calls.values())):
                value, at = call.argument
                if value != result or at not in calls or not self._is_called_once(main := calls[at].target):
                    continue
                # On ARM a result is in place as the next call's argument, whether that wants one or not.
                by_chance = result == Var(self._context.processor.first_argument) and call.source - at <= 4
                if not self._imports_reached(call.target, 1 if by_chance else 5).isdisjoint(_EXITS):
                    windowed = (
                        call.tracer.slicer.constant(calls[at].argument) == self._space.image.header.base
                    )
                    prefix = "w" * self._is_wide(addr)
                    found = [(main, prefix + ("WinMain" if windowed else "main"))]
                    if not windowed and (wrapped := self._wrapped_by(main, addr)):
                        found.append((wrapped, prefix + "WinMain"))
                    return [(start | (start in self._context.starts.thumb), name) for start, name in found]
        return []

    def _past_jump(self, call: _Call) -> _Call:
        """On x86, MSVC puts the call of `exit` beyond an exception filter, which passes for another function."""
        is_jump = (call.source, call.target, JUMP, call.tracer.trace.start) in call.tracer.trace.references
        if is_jump and (inner := next(self._calls(call.target), None)):
            value, at = inner.argument
            if at == NOWHERE and isinstance(value, Var):
                return call._replace(
                    target=inner.target, argument=call.tracer.slicer.resolve(value, call.source)
                )
        return call

    def _wrapped_by(self, main: int, startup: int) -> int | None:
        """MinGW's library has a `main` that only calls `WinMain`, with the program's own base address first."""
        calls = [call for call in self._calls(main) if call.target in self._bodies]
        if not calls or not self._is_called_once((call := calls[-1]).target):
            return None
        slicer, value = call.tracer.slicer, call.argument[0]
        if any(name.startswith("GetStartupInfo") for name in self._imports_reached(main, 1)):
            return call.target if slicer.constant(call.argument) == self._space.image.header.base else None
        # Before version 10, the start-up code left that address and the other arguments in globals.
        if len(calls) > 2 or len(self._bodies[main].blocks) > 1 or not isinstance(value, Load):
            return None
        read, stored = (self._globals(addr) for addr in (main, startup))
        return call.target if len(read) == 3 and read <= stored else None

    def _globals(self, function: int) -> set[int]:
        """The writable data that a function uses, directly or through a constant pointer."""
        memory, found = self._space.memory, set()
        for _, target, kind, _ in self._bodies[function].references:
            for addr in (target, memory.pointer(target) or 0) if kind not in (CALL, JUMP) else ():
                if (segment := memory.segment_at(addr)) and segment.writable:
                    found.add(addr)
                    break
        return found

    def _is_called_once(self, addr: int) -> bool:
        if addr not in self._bodies or self._bodies[addr].forwards_to in self._space.imports:
            return False
        callers = [
            start for start, body in self._bodies.items() for each in body.references if each[1] == addr
        ]
        if len(callers) == 2:
            # Without /OPT:REF, MSVC leaves a copy of the function that it has inlined, and nothing calls that.
            used = {target for body in self._bodies.values() for _, target, _, _ in body.references}
            callers = [start for start in callers if start in used]
        return len(callers) == 1

    def _imports_reached(self, addr: int, depth: int) -> set[str]:
        imports = self._space.imports
        return {imports[callee].name for callee in self._reachable(addr, depth) if callee in imports}

    def _is_wide(self, startup: int) -> bool:
        imported = any(entry.name in _WIDE_START for entry in self._space.image.imports)
        return imported or "GetCommandLineW" in self._imports_reached(startup, 1) or self._reads_wide_line()

    def _reads_wide_line(self) -> bool:
        """The static Universal CRT saves the command line in both forms, and then reads only the one."""
        references = [each for body in self._bodies.values() for each in body.references]
        read = {target for _, target, kind, _ in references if kind == READ}
        slots = {
            slot: entry.name for slot, entry in self._space.imports.items() if entry.name in _COMMAND_LINES
        }
        for owner in {
            owner for _, target, _, owner in references if target in slots and owner in self._bodies
        }:
            steps = [(target, kind) for _, target, kind, _ in sorted(self._bodies[owner or 0].references)]
            saved = {
                slots[a]: b in read for (a, _), (b, kind) in pairwise(steps) if a in slots and kind == WRITE
            }
            if len(saved) == 2:
                return saved["GetCommandLineW"] and not saved["GetCommandLineA"]
        return False
