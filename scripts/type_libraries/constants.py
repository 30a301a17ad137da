"""Which constants each parameter and member takes, from `constants/SYSTEM.toml`, with each target's own values.

A table there has `names`, which are patterns over macros and enumerators, and `uses`, which are patterns too:
`open:2` is a function's second parameter, `signal:0` its result, and `stat.st_mode` a member or a parameter by name.
`flags` says that they are joined with `|`, and `choice` gives the bits among flags that hold one of several values.
A table without `names` gives more uses to the enum of win32metadata that has its name.
"""

import fnmatch
import re
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from binloupe.library.constants import Constants
from binloupe.library.type_library import named_members
from binloupe.types.c_types import Named, Record
from scripts.type_libraries.reading import Declarations

_VARIANT = re.compile(r"^__(?=\w+(?:64|_2|_chk)$|[fl]?xstat)|(?:64)?(?:_time64|_inode32|_2|_chk|64|\$.*)$")


@cache
def tables(system: str) -> dict[str, Any]:
    name = "windows" if system == "windows" else "posix"
    return tomllib.loads((Path(__file__).with_name("constants") / f"{name}.toml").read_text(encoding="utf-8"))


def matching(patterns: str, names: list[str]) -> list[str]:
    """In the order of the patterns. One that starts with `!` takes names out again."""
    found: dict[str, None] = {}
    for pattern in patterns.split():
        if pattern.startswith("!"):
            found = {name: None for name in found if not fnmatch.fnmatchcase(name, pattern[1:])}
        else:
            found |= dict.fromkeys(filter(re.compile(fnmatch.translate(pattern)).match, names))
    return list(found)


def wanted(system: str, names: list[str]) -> list[str]:
    return sorted(
        {name for table in tables(system).values() for name in matching(table.get("names", ""), names)}
    )


def constant_sets(system: str, values: dict[str, int]) -> Iterator[tuple[str, Constants]]:
    for name, table in tables(system).items():
        if chosen := {each: values[each] for each in matching(table.get("names", ""), list(values))}:
            yield name, Constants(chosen, table.get("flags", False), table.get("choice", 0))


def constant_uses(system: str, found: Declarations, unused: set[str]) -> Iterator[tuple[str, str, str]]:
    """Each owner and member, with the name of its table. Patterns that match are taken out of `unused`."""
    owners: dict[str, list[tuple[str, list[str]]]] = {}
    for name, signature in found.functions.items():
        members = ["", *(parameter.name or "?" for parameter in signature.parameters)]
        owners.setdefault(name if system == "windows" else _VARIANT.sub("", name), []).append((name, members))
    for name in found.types:
        if isinstance(record := found.types.get(tag_of(found, name)), Record):
            members = [member.name for member in named_members(record)]
            owners.setdefault(name if system == "windows" else _VARIANT.sub("", name), []).append(
                (name, members)
            )
    stems = list(owners)
    for name, table in tables(system).items():
        for use in table["uses"].split():
            pattern, mark, member = re.split("([:.])", use)
            for owner, members in (each for stem in matching(pattern, stems) for each in owners[stem]):
                if mark == ".":
                    members = matching(member, members)
                else:
                    positions = [str(n) for n in range(len(members))] if members[:1] == [""] else []
                    members = [members[int(n)] for n in matching(member, positions)]
                for each in set(members) - {"?"}:
                    unused.discard(use)
                    yield owner, each, name


def tag_of(found: Declarations, name: str) -> str:
    """The name under which the struct behind a typedef is defined."""
    while isinstance(kind := found.types.get(name), Named) and kind.name != name:
        name = kind.name
    return name
