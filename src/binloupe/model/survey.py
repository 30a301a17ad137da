"""What a closer look at a file finds: the parts of its structure, and the results of scans."""

from msgspec import Struct


class Detail(Struct, omit_defaults=True):
    """One row of a part."""

    name: str
    value: str
    addr: int | None = None
    offset: int | None = None
    """In the file, for what is not loaded into memory."""
    size: int | None = None


class Survey(Struct):
    parts: dict[str, list[Detail]]
    failures: dict[str, str]
    """For each part that could not be read, why."""


class YaraString(Struct, array_like=True):
    identifier: str
    offset: int
    data: bytes


class YaraMatch(Struct):
    rule: str
    source: str
    tags: list[str]
    meta: dict[str, str]
    strings: list[YaraString]
    count: int
    """Of all matching strings, of which `strings` has the first."""
