"""What every kind of container has in common: unique names, the limit of size, and passwords."""

from collections import Counter
from collections.abc import Callable
from difflib import get_close_matches
from functools import cached_property
from typing import ClassVar, TypeVar

from msgspec import structs

from binloupe.model.containers import LARGEST, USUAL_PASSWORDS, Member
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import quoted, safe_name, shorten

T = TypeVar("T")
_MOST_SHOWN = 20


class WrongPassword(Exception):
    pass


class Container:
    kind: ClassVar[str]

    def __init__(self, data: bytes, password: str = "") -> None:
        self.data, self._password = data, password

    def entries(self) -> list[Member]:
        raise NotImplementedError

    def unpack(self, position: int) -> bytes:
        raise NotImplementedError

    @cached_property
    def stored(self) -> list[Member]:
        """Under the names that the file gives them."""
        return self._guarded(self.entries)

    @cached_property
    def members(self) -> list[Member]:
        """Several may have one name, and then `name#2` is the second."""
        counts, seen = Counter(entry.name for entry in self.stored), Counter[str]()
        members = []
        for entry in self.stored:
            seen[entry.name] += 1
            is_alone = counts[entry.name] == 1
            members.append(
                entry if is_alone else structs.replace(entry, name=f"{entry.name}#{seen[entry.name]}")
            )
        return members

    def read(self, position: int) -> bytes:
        if (size := self.members[position].size) > LARGEST:
            raise too_large(f"The member unpacks to {size >> 20:,} MB,")
        return self._guarded(lambda: self.unpack(position))

    def find(self, wanted: str) -> int:
        """By its path or its file name."""
        names = [member.name for member in self.members]
        if wanted in names:
            return names.index(wanted)
        name, _, number = (
            wanted.rpartition("#") if wanted.rpartition("#")[2].isdecimal() else (wanted, "", "")
        )
        found = [n for n, entry in enumerate(self.stored) if name in (entry.name, file_name(entry.name))]
        if len(found) > 1 and not number:
            hint = f"Write {name}#1 to {name}#{len(found)}."
            raise BinloupeError(Code.AMBIGUOUS, f"It has {len(found)} members named {name}.", hint)
        if not 0 < (position := int(number[:9] or 1)) <= len(found):
            names = [file_name(entry.name) for entry in self.stored]
            hint = f"It has {listed(get_close_matches(name, names) or names)}."
            raise BinloupeError(Code.FILE_NOT_FOUND, f"It has no member {wanted}.", hint)
        return found[position - 1]

    def unlocked(self, attempt: Callable[[str], T]) -> T:
        passwords = [self._password] if self._password else USUAL_PASSWORDS
        for password in passwords:
            try:
                return attempt(password)
            except WrongPassword:
                continue
        if self._password:
            raise BinloupeError(
                Code.WRONG_PASSWORD, "The password is wrong, or the encrypted data is damaged."
            )
        message = f"It is encrypted, and the password is not {' or '.join(map(quoted, passwords))}."
        raise BinloupeError(Code.WRONG_PASSWORD, message, "Give password.")

    def slice(self, start: int, size: int) -> bytes:
        if not 0 <= start <= start + size <= len(self.data):
            raise EOFError("a member lies past the end")
        return self.data[start : start + size]

    def _guarded(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except (BinloupeError, MemoryError):
            raise
        except NotImplementedError as error:
            message = f"The {self.kind} archive cannot be unpacked: {_cause(error)}."
            raise BinloupeError(Code.UNSUPPORTED, message) from None
        except Exception as error:  # Each library raises kinds of its own, and the built-in ones too.
            message = f"The {self.kind} archive is damaged or cut short: {_cause(error)}."
            raise BinloupeError(Code.DAMAGED, message) from None


def _cause(error: Exception) -> str:
    return shorten(safe_name(str(error)), 200).rstrip(".") or type(error).__name__


def too_large(subject: str = "It unpacks to a size") -> BinloupeError:
    return BinloupeError(Code.TOO_LARGE, f"{subject} past the limit of {LARGEST >> 20} MB.")


def file_name(member: str) -> str:
    return member.replace("\\", "/").rpartition("/")[2]


def listed(names: list[str]) -> str:
    shown = [shorten(safe_name(name), 60) for name in names[:_MOST_SHOWN]]
    return ", ".join(shown) + f" and {len(names) - len(shown)} more" * (len(names) > len(shown))
