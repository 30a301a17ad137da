"""Prints, reduced to a few bytes that an index can look up."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np

from binloupe.analysis.compare.fingerprints import prints_of
from binloupe.model.corpus import SKETCH_VALUES, Context, Sketched, Use
from binloupe.store.program import Program

_FEWEST_INSTRUCTIONS = 6
"""A shorter function is found only by its exact instructions."""
_MOST_USES = 200
_AT_ONCE = 1 << 14
_MULTIPLIERS = np.frombuffer(hashlib.shake_128(b"binloupe").digest(8 * SKETCH_VALUES), "<u8") | np.uint64(1)


def hash_of(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def sketch_of(traits: Iterable[int]) -> bytes:
    values = np.fromiter(traits, np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(29)
    least = [
        np.multiply.outer(values[n : n + _AT_ONCE], _MULTIPLIERS).min(0)
        for n in range(0, len(values), _AT_ONCE)
    ]
    # The top bits of a minimum are mostly zero.
    return bytes((np.min(least, 0) >> np.uint64(24)).astype("<u2")) if least else b""


def sketches_of(program: Program, progress: Callable[[float], object] = float) -> list[Sketched]:
    names: dict[int, list[str]] = defaultdict(list)
    for name in program.names():
        names[name.addr].append(name.raw or name.name)
    library = {function.addr for function in program.functions() if function.kind == "library"}

    def named(uses: Iterable[int | str]) -> list[Use]:
        kept = islice(uses, _MOST_USES)
        return [(None, u) if isinstance(u, str) else (u, next(iter(names.get(u, ())), "")) for u in kept]

    found = []
    for function in prints_of(program, progress):
        strings = dict.fromkeys(use for use in function.uses if isinstance(use, str) and use[0] == '"')
        hashes, called = list(map(hash_of, strings)), set(function.calls)
        others = dict.fromkeys(use for use in function.uses if use not in strings and use not in called)
        context = Context(
            names.get(function.addr, []), hashes[:_MOST_USES], named(function.calls), named(others)
        )
        is_long = function.instructions >= _FEWEST_INSTRUCTIONS
        sketch = sketch_of([*function.shape, *function.numbers, *hashes]) if is_long else b""
        found.append(
            Sketched(
                function.addr,
                function.size,
                function.instructions,
                function.code,
                sketch,
                context,
                function.addr in library,
            )
        )
    return found


def file_sketch(functions: Iterable[Sketched]) -> bytes:
    """Of the code and the strings that it uses. Known library functions say nothing about whose file it is."""
    own = [function for function in functions if function.sketch and not function.is_library]
    return sketch_of({trait for f in own for trait in (f.code & 0xFFFF_FFFF, *f.context.strings)})
