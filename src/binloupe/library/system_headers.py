"""The macros of the system's headers, for a header of the user's that includes them."""

from functools import cache, lru_cache

from msgspec import Struct, msgpack

from binloupe.library.archive import Archive
from binloupe.library.type_library import DATA
from binloupe.types.scope import EVERY_HEADER


class SystemHeader(Struct, array_like=True):
    includes: list[str]
    macros: dict[str, str]
    """For each name, the rest of its `#define`."""


@cache
def _archive(system: str) -> Archive:
    return Archive(DATA / f"{system}-macros.bin")


@cache
def _header(system: str, target: str, name: str) -> SystemHeader | None:
    raw = _archive(system).get(name, _archive(system).targets.index(target))
    return None if raw is None else msgpack.decode(raw, type=SystemHeader)


def macros_of(system: str, target: str, name: str) -> dict[str, str] | None:
    """With those of all that it includes. None if the system has no such header."""
    archive = _archive(system)
    position = archive.targets.index(target)
    if name == EVERY_HEADER:
        return _closure(system, target, *(key for key, _ in archive.items("", position)))
    name = name.lower() if system == "windows" else name
    return None if archive.get(name, position) is None else _closure(system, target, name)


@lru_cache(maxsize=32)
def _closure(system: str, target: str, *names: str) -> dict[str, str]:
    macros: dict[str, str] = {}
    waiting, seen = list(names), set(names)
    for name in waiting:
        if header := _header(system, target, name):
            macros |= header.macros
            waiting += [each for each in header.includes if each not in seen]
            seen.update(header.includes)
    return macros
