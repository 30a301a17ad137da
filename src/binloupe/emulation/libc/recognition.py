"""Tries each routine on the candidates, and decides which of those that behave alike gets its name."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from binloupe.emulation import entry_state
from binloupe.emulation.libc import behaviours, like_models, streams
from binloupe.emulation.libc.bench import Bench
from binloupe.emulation.libc.candidates import Candidates
from binloupe.emulation.libc.wrappers import wrapper_name
from binloupe.store.program import Program, StoredFunction

_EARLY = ("abort", "__ctype_", "opendir", "is", "tolower", "toupper")
"""Linkers put these ahead of the start-up code: the first as cold code, the others by the alphabet."""
_CANCELLABLE = ("read", "write", "open", "openat", "close", "pread", "fcntl")
"""glibc has an inner version of each, in which a thread cannot be cancelled."""
_ALWAYS_ALONE = ("malloc", "calloc", "realloc", "free", "abort", "__stack_chk_fail", "__assert_fail")
"""No inner function of a library does the same, so they are named even if only the library calls them."""
_TWINS = {"fputc": "putc", "fgetc": "getc", "strtol": "strtoll", "strtoul": "strtoull"}
"""For a second function that does the same."""
_MOST_CHECKED = 250
_NEAR_MAIN, _MOST_NEAR = 3, 100


def recognise(program: Program) -> dict[int, str]:
    """By address. In a MinGW program only `vfscanf` and `vfprintf` are looked for."""
    main, is_windows = entry_state.main_of(program), program.header.format == "pe"
    if main is None or not (is_windows or program.header.details.get("linking") == "static"):
        return {}
    bench = Bench(program, b"-71 next\n")
    back = bench.start()
    if is_windows:
        return dict(_in_mingw(bench, main.addr))
    starter = None if back is None else program.function_at(bench.cpu.without_mode(back) - 1)
    return _Search(bench, starter, main.addr).names() if starter else {}


def _in_mingw(bench: Bench, main: int) -> Iterator[tuple[int, str]]:
    program, comparison, depths = bench.program, like_models.Comparison(bench), {main: 0}
    for addr in islice(waiting := [main], _MOST_NEAR):
        for target in bench.callees(addr) if depths[addr] < _NEAR_MAIN else ():
            if (function := program.function(target)) and function.kind != "thunk" and target not in depths:
                depths[target] = depths[addr] + 1
                waiting.append(target)
        for name, trials in like_models.IN_MINGW.items() if addr != main else ():
            if comparison.agrees(bench.code_address(addr), name, trials):
                yield addr, name


class _Search:
    """A program's own wrappers behave much as the library does, so only what lies in the library is named."""

    def __init__(self, bench: Bench, starter: StoredFunction, main: int) -> None:
        self._bench, self._program, self._starter = bench, bench.program, starter
        self._names: dict[int, str] = {}
        self._candidates = found = Candidates(bench.program, starter.addr, main)
        self._called, self._inner, self._early, self._own_calls = (
            found.called,
            found.inner,
            found.early,
            found.own_calls,
        )

    def _matches(
        self, candidates: list[StoredFunction], fits: Callable[[int], bool]
    ) -> Iterator[StoredFunction]:
        return (f for f in candidates if f.addr not in self._names and fits(f.addr | f.thumb))

    def _give(self, name: str, function: StoredFunction | None) -> None:
        if function:
            self._names[function.addr], self._bench.known[name] = name, function.addr | function.thumb

    def _find(self, name: str, fits: Callable[[int], bool], *, inner: bool) -> None:
        """The one that the program calls most."""
        found = next(self._matches(self._called[:_MOST_CHECKED] + self._inner * inner, fits), None)
        if found:
            # The library has wrappers too, as `setmntent` is of `fopen`.
            callees = self._bench.callees(found.addr)
            found = next(self._matches([f for f in self._called if f.addr in callees], fits), found)
        if found is None and name.startswith(_EARLY):
            early = {f.addr: f for f in self._matches(self._early, fits)}
            innermost = [f for f in early.values() if early.keys().isdisjoint(self._bench.callees(f.addr))]
            found = max(innermost, key=lambda f: f.addr, default=None)
        self._give(name, found)
        if found and name in _TWINS:
            self._give(_TWINS[name], next(self._matches(self._called, fits), None))

    def names(self) -> dict[int, str]:
        bench, comparison = self._bench, like_models.Comparison(self._bench)
        bench.streams = streams.find_streams(bench)
        self._wrappers()
        self._exits()
        copies = partial(comparison.agrees, name="memcpy", trials=like_models.ROUTINES["memcpy"])
        self._copies(list(self._matches(self._called + self._inner, copies)))
        for trials, inner in ((like_models.ROUTINES, True), (like_models.CALLED, False)):
            for name in (name for name in trials if name != "memcpy"):
                self._find(name, partial(comparison.agrees, name=name, trials=trials[name]), inner=inner)
        for name, check in (streams.CHECKS | behaviours.CHECKS).items():
            self._find(name, partial(bench.passes, check), inner=name in _ALWAYS_ALONE)
        return self._names

    def _wrappers(self) -> None:
        """Of several, the program's choice is the one that it calls."""
        found = defaultdict[str, list[StoredFunction]](list)
        for function in self._called + self._inner:
            if function.addr not in self._candidates.stubs and (
                name := wrapper_name(self._bench, function.addr | function.thumb)
            ):
                found[name].append(function)
        for name, (first, *_) in found.items():
            if self._own_calls[first.addr] or not (self._bench.is_glibc and name in _CANCELLABLE):
                self._give(name, first)

    def _exits(self) -> None:
        """`exit` is what the start-up code gives the result of `main` to. `_exit` does the least."""
        after_main = self._bench.callees(self._starter.addr)
        ending = [f for f in map(self._program.function, after_main) if f] + self._called + self._early
        found = list(self._matches(ending, partial(self._bench.passes, behaviours.exits)))
        self._give("exit", next((f for f in found if f.addr in after_main), None))
        direct = (f for f in found if f.addr in self._candidates.library and f.addr not in after_main)
        self._give("_exit", next((f for f in direct if self._is_brief(f)), None))

    def _is_brief(self, function: StoredFunction) -> bool:
        callees = filter(None, map(self._program.function, self._bench.callees(function.addr)))
        return function.instructions + sum(callee.instructions for callee in callees) < 40 and not any(
            self._names.get(addr) == "exit" for addr in self._bench.callees(function.addr)
        )

    def _copies(self, found: list[StoredFunction]) -> None:
        """Where `memcpy` allows overlap too, it is the one that the library itself calls more."""
        found.sort(key=lambda f: self._own_calls[f.addr] - f.refs)
        safe = [f for f in found if self._bench.passes(behaviours.is_safe_for_overlap, f.addr | f.thumb)]
        self._give("memcpy", next(iter([f for f in found if f not in safe] + safe), None))
        self._give("memmove", next((f for f in safe if f.addr not in self._names), None))
