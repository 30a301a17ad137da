"""Spends a fixed amount of work on the most promising functions, and keeps what is truly hidden."""

import heapq
from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property

from msgspec.structs import replace

from binloupe.arch import PROCESSORS
from binloupe.emulation.hidden_strings.candidates import Profile, profile_of
from binloupe.emulation.hidden_strings.explorer import Explorer
from binloupe.emulation.hidden_strings.marks import marker_for
from binloupe.emulation.hidden_strings.provenance import Provenance
from binloupe.emulation.machine import Machine
from binloupe.model.emulation import HiddenString, Recovered
from binloupe.model.index import MANAGED, RefKind
from binloupe.store.program import Program
from binloupe.store.runtime_code import runtime_functions

_STEPS = 1_000_000
_INSTRUCTIONS_READ = 2_000_000
_SMALL_HELPER, _WRAPPER, _LARGEST_DECODER = 40, 120, 3000
"""In instructions."""
_FRUITLESS_CALLERS = {1: 4, 2: 8, 3: 24}
"""After this many callers without a string, by how much it looks like one, a function is no decoder."""


def recover(program: Program, report: Callable[[str, float | None], None], effort: int = 1) -> Recovered:
    return _Recovery(program, effort).run(report)


class _Recovery:
    def __init__(self, program: Program, effort: int) -> None:
        self._program, self._effort = program, effort
        self._functions = {
            f.addr: f
            for f in program.functions()
            if f.kind in ("function", "library") and f.source != MANAGED
        }
        self._runtime = runtime_functions(program)
        self._provenance = Provenance(program)
        self._marker = marker_for(program.memory, program.header.arch)
        self._profile = cache(self._read)
        self._leads_to: dict[int, int] = {}
        """For each decoder and each small function around one, that decoder."""
        self._misses: Counter[int] = Counter()
        self._proven: set[int] = set()
        self._queue: list[tuple[float, int, int]] = []
        self._warnings: list[str] = []

    def _read(self, addr: int) -> Profile:
        function = self._functions.get(addr)
        return profile_of(self._program, function, self._marker) if function else Profile()

    def _callers(self, addr: int) -> list[int]:
        places = [addr, *(thunk.addr for thunk in self._program.thunks_to(addr))]
        found = [ref for place in places for ref in self._program.references_to(place)]
        calls = (RefKind.CALL, RefKind.JUMP, RefKind.ADDRESS)
        return sorted(
            {f for _, _, kind, f in found if kind in calls and f in self._functions and f != addr}
            - self._runtime
        )

    def _plan(self) -> None:
        slowness = PROCESSORS[self._program.header.arch].encodings.slowness
        room = self._effort * _INSTRUCTIONS_READ // slowness
        own = [
            function
            for function in self._functions.values()
            if function.kind == "function" and function.addr not in self._runtime
        ]
        for done, function in enumerate(own):
            if (room := room - function.instructions) < 0:
                self._warnings.append(
                    f"The last {len(own) - done} of {len(own)} functions, from {function.addr:#x} on, "
                    "were not searched for hidden strings."
                )
                break
            profile = self._profile(function.addr)
            promise = max(profile.decoding, profile.builds * min(profile.letters / 4, 3.5))
            if promise:
                self._schedule(function.addr, promise, -1)
            if profile.decoding and function.instructions <= _LARGEST_DECODER:
                self._add_decoder(function.addr, profile.decoding)

    def _schedule(self, addr: int, promise: float, reason: int) -> None:
        # Of two that promise the same, the cheaper goes first.
        heapq.heappush(self._queue, (min(self._functions[addr].blocks / 200, 1.5) - promise, addr, reason))

    def _add_decoder(self, decoder: int, promise: float) -> None:
        self._leads_to[decoder] = decoder
        for caller in self._callers(decoder):
            self._schedule(caller, promise, decoder)
            if self._functions[caller].instructions <= _WRAPPER:
                self._leads_to.setdefault(caller, decoder)
                for outer in self._callers(caller):
                    self._schedule(outer, promise - 1, decoder)

    def _is_doubted(self, decoder: int) -> bool:
        allowed = self._effort * _FRUITLESS_CALLERS[self._profile(decoder).decoding]
        return decoder not in self._proven and self._misses[decoder] >= allowed

    def _worth_entering(self, addr: int) -> bool:
        function = self._functions.get(addr)
        if function is None:
            return False
        if addr in self._leads_to and not self._is_doubted(self._leads_to[addr]):
            return True
        return function.instructions <= _SMALL_HELPER and not function.noreturn and self._is_leaf(addr)

    @cached_property
    def _is_leaf(self) -> Callable[[int], bool]:
        calls = (RefKind.CALL, RefKind.JUMP)
        return cache(lambda addr: all(ref[2] not in calls for ref in self._program.references_of(addr)))

    def run(self, report: Callable[[str, float | None], None]) -> Recovered:
        report("Looking for hidden strings", None)
        self._plan()
        if not self._queue:
            return Recovered([], self._warnings)
        explorer = Explorer(
            Machine(self._program), self._profile, self._worth_entering, cache(self._provenance.is_hidden)
        )
        results: dict[int, list[HiddenString]] = {}
        budget = self._effort * _STEPS
        while self._queue and explorer.spent < budget:
            _, addr, reason = heapq.heappop(self._queue)
            if addr in results or (reason >= 0 and self._is_doubted(reason)):
                continue
            if len(results) % 64 == 0:
                report("Looking for hidden strings", explorer.spent / budget)
            results[addr] = self._strings_of(explorer, addr)
            for decoder in {self._leads_to.get(s.decoder or -1) for s in results[addr]} - self._proven:
                if decoder is not None:
                    self._proven.add(decoder)
                    self._add_decoder(decoder, 5)
            self._misses[reason] += 1
        waiting = {addr for _, addr, reason in self._queue if reason < 0 or not self._is_doubted(reason)}
        if left := len(waiting.difference(results)):
            self._warnings.append(
                f"The {left} least promising of {left + len(results)} candidate functions were not emulated "
                "for hidden strings."
            )
        if explorer.cut_short:
            self._warnings.append(
                f"Emulation for hidden strings stopped early in {len(explorer.cut_short)} long functions, "
                f"the first at {min(explorer.cut_short):#x}."
            )
        return Recovered(_without_echoes(self._program, results), self._warnings)

    def _strings_of(self, explorer: Explorer, addr: int) -> list[HiddenString]:
        function = self._functions[addr]
        found = explorer.explore(function)
        if not found:
            return []
        # What changes with the function's unknown inputs is their echo, not the program's own text.
        again = {string.text for string, _ in explorer.explore(function, 1)}
        kept = []
        for string, is_on_stack in (pair for pair in found if pair[0].text in again):
            if not self._provenance.is_spelled(string.text, {addr, string.decoder or addr}):
                kept.append(string)
            elif is_on_stack and string.decoder in (None, addr):
                kept.append(replace(string, kind="stack", decoder=None, is_spelled=True))
        return kept


def _without_echoes(program: Program, results: dict[int, list[HiddenString]]) -> list[HiddenString]:
    """A string belongs to the innermost function that needs no help from a caller to make it."""

    @cache
    def made_by(function: int) -> str:
        inner = {function, *(target for _, target, _, _ in program.references_of(function))}
        return "\0".join(string.text for addr in inner for string in results.get(addr, ()))

    kept = (
        string
        for found in results.values()
        for string in found
        if string.decoder is None
        or string.decoder == string.function
        or string.text not in made_by(string.decoder)
    )
    return sorted(kept, key=lambda string: (string.addr, string.text))
