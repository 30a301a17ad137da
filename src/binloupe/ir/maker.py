"""Makes each value once. `Builder` adds how they are simplified, from rules that themselves make values."""

from binloupe.ir.evaluate import TESTS, ones, signed
from binloupe.ir.values import Value


class Maker:
    def __init__(self, word: int, skew: int = 0, *, is_big_endian: bool = False) -> None:
        """At the entry, the stack pointer is taken to be `skew` below a multiple of every alignment."""
        self.word, self.skew, self.is_big_endian = word, skew, is_big_endian
        self.addr = 0
        """The instruction that new values come from."""
        self._constants: dict[tuple[int, int], Value] = {}
        self._values: dict[tuple[object, ...], Value] = {}

    def constant(self, number: int, size: int) -> Value:
        number &= (1 << 8 * size) - 1
        found = self._constants.get((number, size))
        if found is None:
            found = self._constants[number, size] = Value("Const", size, (), number, 0, number)
        return found

    def leaf(self, op: str, number: int) -> Value:
        """A `Global`, an `Import` or an `Address`."""
        number = signed(number & ones(self.word), self.word) if op == "Address" else number & ones(self.word)
        if (op, number) not in self._values:
            self._values[op, number] = Value(op, self.word, (), ones(self.word), 0, number)
        return self._values[op, number]

    def pinned(self, op: str, size: int, args: tuple[Value, ...] = (), about: object = None) -> Value:
        return Value(op, size, args, (1 << 8 * size) - 1, self.addr, 0, about)

    def opaque(self, name: str, size: int, args: tuple[Value, ...]) -> Value:
        return self._values.setdefault((name, args, size), self.pinned("Opaque", size, args, name))

    def make(self, op: str, size: int, *args: Value) -> Value:
        key = op, size, args
        found = self._values.get(key)
        if found is None:
            found = self._values[key] = self._simplest(op, size, args)
        return found

    def with_number(self, op: str, value: Value, number: int) -> Value:
        return self.make(op, 1 if op in TESTS else value.size, value, self.constant(number, value.size))

    def slice(self, value: Value, offset: int, size: int) -> Value:
        return value if size == value.size else self.make("Slice", size, value, self.constant(offset, 1))

    def concat(self, high: Value, low: Value) -> Value:
        return self.make("Concat", high.size + low.size, high, low)

    def join(self, values: list[Value]) -> Value:
        """The lowest first."""
        whole = values[0]
        for value in values[1:]:
            whole = self.concat(value, whole)
        return whole

    def turned(self, offset: int, size: int, whole: int) -> int:
        """From how far into a value some bytes lie in memory, how far they are from its low end. Or the reverse."""
        return whole - offset - size if self.is_big_endian else offset

    def low_first(self, values: list[Value]) -> list[Value]:
        """From their order in memory, and the reverse."""
        return values[::-1] if self.is_big_endian else values

    def resize(self, value: Value, size: int, extension: str = "ZExt") -> Value:
        return self.make(extension, size, value) if size > value.size else self.slice(value, 0, size)

    def insert(self, whole: Value, part: Value, offset: int) -> Value:
        end = offset + part.size
        below = [self.slice(whole, 0, offset)] if offset else []
        above = [self.slice(whole, end, whole.size - end)] if end < whole.size else []
        return self.join([*below, part, *above])

    def _simplest(self, op: str, size: int, args: tuple[Value, ...]) -> Value:
        raise NotImplementedError
