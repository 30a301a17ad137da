"""Evaluates a term for a fixed set of inputs at once.

An input that meets a condition proves it possible, with no solver. The samples of a letter cover its whole
character set, so for a term that depends on one letter alone they are the complete truth.
"""

import random
from itertools import compress

from binloupe.emulation.symbolic.terms import Term, is_letter
from binloupe.ir.evaluate import DIVISIONS, operation, sized_by
from binloupe.ir.values import bottom_up

SAMPLES = 256
Samples = int
"""A set of them, with a byte for each."""
EVERY_SAMPLE: Samples = int.from_bytes(b"\1" * SAMPLES)
_MOST_REMEMBERED = 40_000


class Sampler:
    def __init__(self, letters: bytes) -> None:
        self._letters = letters
        self._known: dict[Term, list[int]] = {}

    def of(self, value: Term) -> list[int]:
        """Its value for each sample."""
        if value not in self._known:
            if len(self._known) > _MOST_REMEMBERED:
                self._known.clear()
            for node in bottom_up(value, self._known):
                self._known[node] = self._evaluate(node)
        return self._known[value]

    def meeting(self, condition: Term) -> Samples:
        return int.from_bytes(self.of(condition))

    def values(self, value: Term, samples: Samples) -> set[int]:
        return set(compress(self.of(value), samples.to_bytes(SAMPLES)))

    def _input(self, value: Term) -> list[int]:
        rng, bits = random.Random(value.about), 8 * value.size
        if is_letter(value):
            values = list((self._letters * SAMPLES)[:SAMPLES])
        else:
            values = [n % 17 if n % 2 else rng.getrandbits(rng.randint(1, bits)) for n in range(SAMPLES)]
        rng.shuffle(values)
        return values

    def _evaluate(self, value: Term) -> list[int]:
        op, args = value.op, value.args
        if not args:
            return [value.number] * SAMPLES if op == "Const" else self._input(value)
        compute, columns = (
            operation(op, value.size, args[sized_by(op)].size),
            map(self._known.__getitem__, args),
        )
        if op in DIVISIONS:
            return [compute(a, b) if b else a * op.endswith("Mod") for a, b in zip(*columns, strict=True)]
        return list(map(compute, *columns))
