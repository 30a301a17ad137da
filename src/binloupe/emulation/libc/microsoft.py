"""The commonest routines of MSVC's static runtime, for the releases and processors that no signature covers."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from binloupe.emulation.libc import like_models
from binloupe.emulation.libc.bench import Bench
from binloupe.emulation.models import Stopped
from binloupe.store.program import Program, StoredFunction

_ROUTINES = ("memcpy", "memset", "memcmp", "memchr", "strlen", "strcmp", "strncmp")
_MOST_TRIED = 120


def _frees(b: Bench, f: int) -> object:
    """A program's own wrapper of `HeapFree` does not go on to set `errno`."""
    b.forced, block = 0, b.buffer()
    b.call(f, 0)
    with suppress(Stopped):
        b.call(f, block)
    names = [call.name for call in b.calls]
    return names[:1] == ["HeapFree"] and b.calls[0].arguments[1:3] == [0, block] and "GetLastError" in names


def _allocates(b: Bench, f: int) -> object:
    b.forced = block = b.buffer()
    is_given = all(b.call(f, size) == block for size in (0, 77))
    return is_given and len(b.calls) == 2 and [call[1:3] for call in b.made("HeapAlloc")] == [[0, 1], [0, 77]]


def recognise_microsoft(program: Program) -> dict[int, str]:
    bench = Bench(program)
    bench.settle()
    comparison = like_models.Comparison(bench)
    functions = (f for f in program.functions() if f.kind in ("function", "library") and f.refs)
    candidates = sorted(functions, key=lambda f: -f.refs)[:_MOST_TRIED]

    def innermost(fits: Callable[[int], bool]) -> StoredFunction | None:
        """`operator delete` behaves as `free` does, by calling it."""
        found = {f.addr: f for f in candidates if fits(f.addr | f.thumb)}
        around = found.keys() | {thunk.addr for addr in found for thunk in program.thunks_to(addr)}
        for function in found.values():
            if around.isdisjoint(bench.callees(function.addr)):
                return function
        return None

    names = {}
    for name in _ROUTINES:
        if not program.named(name) and (
            found := innermost(partial(comparison.agrees, name=name, trials=like_models.ROUTINES[name]))
        ):
            names[found.addr] = name
    for name, check in (("free", _frees), ("malloc", _allocates)):
        if not program.named(name) and (found := innermost(partial(bench.passes, check))):
            # Since 2015 the public function is one jump.
            outer = max(program.thunks_to(found.addr), key=lambda f: f.refs, default=found)
            names |= {found.addr: f"_{name}_base", outer.addr: name}
    return names
