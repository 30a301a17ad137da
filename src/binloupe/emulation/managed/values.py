"""What the interpreter computes with. An `int` is 32 bits wide, a text is a `str` of UTF-16 units, and null is None."""

from dataclasses import dataclass, field
from typing import Any

from binloupe.model.managed import INTEGERS, Type, wrapped

LARGEST = 1 << 22
"""Elements in an array, or characters in a text."""


class Stop(Exception):
    """The run cannot go on, and the text says why."""


class Long(int):
    pass


@dataclass(eq=False)
class Array:
    element: str
    items: list[Any]

    @classmethod
    def of(cls, data: bytes) -> "Array":
        return cls("byte", list(data))

    @property
    def data(self) -> bytes:
        size = INTEGERS[self.element][0] // 8
        return b"".join((item % (1 << 8 * size)).to_bytes(size, "little") for item in self.items)

    def load(self, data: bytes) -> None:
        size = INTEGERS[self.element][0] // 8
        starts = range(0, size * len(self.items), size)
        self.items = [
            as_stored(int.from_bytes(data[at : at + size], "little"), self.element) for at in starts
        ]


@dataclass(eq=False)
class Instance:
    type: str
    fields: dict[Any, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Unknown:
    """A value that a call site gets from something that was not run."""

    reason: str


@dataclass(frozen=True)
class Pointer:
    holder: Any
    key: Any

    def get(self) -> Any:
        return self.holder[self.key]


def keyword_of(kind: Type | None) -> str:
    return "" if kind is None else kind.underlying or kind.name


def as_stored(value: Any, name: str) -> Any:
    """A number as it reads back from a place of this type."""
    if name not in INTEGERS or not isinstance(value, int):
        return value
    return Long(wrapped(value, "long")) if INTEGERS[name][0] == 64 else wrapped(wrapped(value, name), "int")


def zero_of(kind: Type | None) -> Any:
    name = keyword_of(kind)
    return as_stored(0, name) if name in INTEGERS else 0.0 if name in ("float", "double") else None


def units(text: str) -> str:
    """With each character outside the first plane as its two surrogates."""
    data = text.encode("utf-16-le", "surrogatepass")
    return "".join(chr(int.from_bytes(data[at : at + 2], "little")) for at in range(0, len(data), 2))


def joined(text: str) -> str:
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def limited(count: int) -> int:
    if not 0 <= count <= LARGEST:
        raise Stop(f"it makes an array or a text of {count:,} elements")
    return count
