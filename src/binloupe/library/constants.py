"""The named values that a parameter or a member takes."""

from msgspec import Struct


class Constants(Struct, frozen=True, omit_defaults=True):
    values: dict[str, int]
    """In the order in which they are written. Of two names for one value, the first is the usual one."""
    flags: bool = False
    """Whether several are joined with `|`."""
    choice: int = 0
    """The bits among flags that hold one of several values, such as `O_RDONLY`, `O_WRONLY` or `O_RDWR`."""
    bits: int = 32
    """The width of what holds the value."""

    def spell(self, value: int) -> str | None:
        """Names that come to exactly this value, which may be given as signed or as unsigned."""
        limit = 1 << self.bits
        if not -limit // 2 <= value < limit:
            return None
        value %= limit
        names: dict[int, str] = {}
        for name, meaning in self.values.items():
            names.setdefault(meaning % limit, name)
        if not self.flags or (value in names and not self.choice):
            return names.get(value)
        chosen = self._cover(value & ~self.choice, list(names))
        if self.choice and value & self.choice in names:
            chosen.append(value & self.choice)
        if not chosen or _union(chosen) != value:
            return None
        return " | ".join(name for meaning, name in names.items() if meaning in chosen)

    @staticmethod
    def _cover(value: int, known: list[int]) -> list[int]:
        """The widest first, so that `KEY_READ` is not spelt as its four parts."""
        chosen: list[int] = []
        for part in sorted(known, key=int.bit_count, reverse=True):
            if not part & ~value and part & ~_union(chosen):
                chosen.append(part)
        return chosen


def _union(parts: list[int]) -> int:
    total = 0
    for part in parts:
        total |= part
    return total
