"""The spellings under which a rule may ask for a function."""

import re
from functools import cache

from binloupe.model.image import Import

# What C libraries turn a call into: `__read_chk`, `__isoc99_sscanf`, `fopen64`, `stat$INODE64`.
_VARIANT = re.compile(r"__(\w+?)(?:64)?_(?:chk|2)|__isoc\d\d_(\w+)|([a-z_]+)64|(\w+)\$[A-Z\d_$]+")
_EXTENSION = re.compile(r"\.(?:dll|drv|so|exe|sys)$")


@cache
def plain_names(name: str, raw: str) -> frozenset[str]:
    names = {name, raw, raw.removeprefix("_")}
    if variant := _VARIANT.fullmatch(name):
        names.add(variant[variant.lastindex or 0])
    return frozenset(names)


def called_names(name: str, raw: str) -> set[str]:
    names = set(plain_names(name, raw))
    if len(name) > 1 and name.endswith(("A", "W")):
        names.add(name[:-1])
    return names


def api_names(entry: Import) -> set[str]:
    names = called_names(entry.name, entry.raw)
    if entry.ordinal is not None:
        names.add(f"{_module(entry)}.#{entry.ordinal}")
    return names


def import_names(entry: Import) -> set[str]:
    names = api_names(entry)
    return names | {f"{_module(entry)}.{name}" for name in names}


def _module(entry: Import) -> str:
    return _EXTENSION.sub("", entry.library.lower())
