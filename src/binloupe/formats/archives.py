"""Static libraries."""

import io
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import safe_name, shorten

_MOST_SHOWN = 20


def members(data: bytes) -> Iterator[tuple[str, bytes]]:
    import arpy

    try:
        for member in arpy.Archive(fileobj=io.BytesIO(data)):
            # Microsoft's librarian ends each long name with a zero.
            yield member.header.name.partition(b"\0")[0].decode(errors="replace"), member.read()
    except (arpy.ArchiveFormatError, OSError, ValueError, LookupError, TypeError) as error:
        raise BinloupeError(Code.DAMAGED, f"The archive is damaged: {str(error)[:200]}.") from None


def _file_name(member: str) -> str:
    return member.replace("\\", "/").rpartition("/")[2]


def _listed(names: list[str]) -> str:
    shown = [shorten(safe_name(name), 60) for name in islice(names, _MOST_SHOWN)]
    return ", ".join(shown) + f" and {len(names) - len(shown)} more" * (len(names) > len(shown))


def not_a_program(data: bytes) -> BinloupeError:
    names = [_file_name(name) for name, _ in members(data)]
    hint = f"Open one as LIBRARY.a(MEMBER): {_listed(names)}." if names else ""
    return BinloupeError(Code.UNKNOWN_FORMAT, f"It is a static library, with {len(names)} members.", hint)


def member(data: bytes, wanted: str) -> bytes:
    """By its path or its file name. Several may have one name, and `name#2` is the second."""
    everything = list(members(data))
    name, _, number = wanted.rpartition("#") if wanted.rpartition("#")[2].isdecimal() else (wanted, "", "")
    found = [content for path, content in everything if name in (path, _file_name(path))]
    if len(found) > 1 and not number:
        hint = f"Write {name}#1 to {name}#{len(found)}."
        raise BinloupeError(Code.AMBIGUOUS, f"It has {len(found)} members named {name}.", hint)
    if not 0 < (position := int(number[:9] or 1)) <= len(found):
        names = [_file_name(path) for path, _ in everything]
        hint = f"It has {_listed(get_close_matches(name, names) or names)}."
        raise BinloupeError(Code.FILE_NOT_FOUND, f"It has no member {wanted}.", hint)
    return found[position - 1]
