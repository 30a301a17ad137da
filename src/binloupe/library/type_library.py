"""The prototypes, types and constants of a program's system, read as they are asked for.

`scripts/type_libraries` makes the files in `data`.
"""

import re
from collections.abc import Iterator, Mapping
from enum import StrEnum
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from msgspec import msgpack, structs

from binloupe.arch import ALL, PROCESSORS
from binloupe.library.archive import Archive
from binloupe.library.constants import Constants
from binloupe.model.image import Header
from binloupe.types.c_types import CType, Enumeration, Field, Named, Record, Signature
from binloupe.types.layout import Types

DATA = Path(__file__).with_name("data")
_DECORATED = re.compile(r"[_@](\w+)@\d+")
_PREFIX = re.compile(r"^(?:__imp_|__isoc\d\d_|_o_)")


class Section(StrEnum):
    """What a key of the archive starts with."""

    FUNCTION = "f"
    VARIABLE = "v"
    TYPE = "t"
    SPELLING = "s"
    GUID = "g"
    CONSTANTS = "c"
    USE = "u"
    """For a function or a struct, the name of the constants that each member takes."""


@cache
def _archive(system: str) -> Archive:
    return Archive(DATA / f"{system}.bin")


@cache
def _decoder(kind: Any) -> "msgpack.Decoder[Any]":
    return msgpack.Decoder(kind)


class _Table(Mapping[str, Any]):
    """One section, for one target."""

    def __init__(self, library: "TypeLibrary", section: Section, kind: Any) -> None:
        self._library, self._section, self._kind = library, section, kind
        # `Types` remembers layouts by identity, so a name always gives the same object.
        self._read: dict[str, Any] = {}

    def get(self, name: str, default: Any = None) -> Any:
        if name not in self._read:
            archive, target = self._library.source
            raw = archive.get(self._section + name, target)
            self._read[name] = None if raw is None else _decoder(self._kind).decode(raw)
        return default if self._read[name] is None else self._read[name]

    def __getitem__(self, name: str) -> Any:
        if (value := self.get(name)) is None:
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        archive, target = self._library.source
        return (name for name, _ in archive.items(self._section, target))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True


class TypeLibrary:
    """Nothing is read until something is asked for."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self.definitions: Mapping[str, CType] = _Table(self, Section.TYPE, CType)
        """Structs, unions, enums and typedefs. `DWORD` and other plain integers that `Types` knows are left to it."""
        self.spellings: Mapping[str, CType] = _Table(self, Section.SPELLING, CType)
        """The system's meaning of the few names to which `Types` gives another size, such as Windows' `time_t`."""
        self.functions: Mapping[str, Signature] = _Table(self, Section.FUNCTION, Signature)
        """By their exact symbol."""
        self._variables: Mapping[str, CType] = _Table(self, Section.VARIABLE, CType)
        self._guids: Mapping[str, str] = _Table(self, Section.GUID, str)
        self._constants: Mapping[str, Constants] = _Table(self, Section.CONSTANTS, Constants)
        self._uses: Mapping[str, dict[str, str]] = _Table(self, Section.USE, dict[str, str])
        self._types = Types(header, self.definitions)

    @cached_property
    def source(self) -> tuple[Archive, int]:
        archive = _archive(system_name(self._header))
        return archive, archive.targets.index(target_name(self._header))

    def prototype(self, name: str) -> Signature | None:
        """`name` is the symbol as the file has it, less Mach-O's underscore.

        A parameter of the type `va_list` is one pointer-sized value on every processor.
        """
        return next(filter(None, map(self.functions.get, _symbols(name))), None)

    def variable(self, name: str) -> CType | None:
        return next(filter(None, map(self._variables.get, _symbols(name))), None)

    def constants(self, owner: str, member: str) -> Constants | None:
        """What a function's parameter, its result (`""`) or a struct's member takes."""
        for name, fields in self._owners(owner):
            if field := next((field for field in fields if field.name == member), None):
                resolved = self._types.resolve(field.type)
                if use := self._uses.get(name, {}).get(member):
                    return structs.replace(
                        self._constants[use], bits=field.bits or 8 * self._types.size(resolved)
                    )
                if isinstance(resolved, Enumeration):
                    return Constants(dict(resolved.members), bits=8 * self._types.size(resolved))
        return None

    def enum_of(self, name: str) -> Enumeration | None:
        """A set of constants as a type: `PAGE_PROTECTION_FLAGS`, or `signal_constants` for the set `signal`."""
        own = name.removesuffix("_constants")
        found = self._constants.get(own) if name.isidentifier() and own.islower() == (own != name) else None
        return Enumeration(tuple(found.values.items())) if found else None

    def _owners(self, owner: str) -> Iterator[tuple[str, tuple[Field, ...]]]:
        """`stat` and `sigaction` each name both a function and a struct."""
        for name in _symbols(owner):
            if signature := self.functions.get(name):
                yield name, (Field("", signature.returns), *signature.parameters)
                break
        kind = self.definitions.get(owner)
        while isinstance(kind, Named) and kind.name != owner:
            owner, kind = kind.name, self.definitions.get(kind.name)
        if isinstance(kind, Record):
            yield owner, tuple(named_members(kind))

    @cached_property
    def enumerators(self) -> dict[str, int]:
        """Of every enum. This reads all of the types."""
        archive, target = self.source
        kinds = (_decoder(CType).decode(raw) for _, raw in archive.items(Section.TYPE, target))
        return {
            name: value for kind in kinds if isinstance(kind, Enumeration) for name, value in kind.members
        }

    def system_call(self, number: int) -> str | None:
        """Windows numbers its own anew in each release, and a raw file does not say whose it makes."""
        prototype = self.prototype("syscall") if self._header.os in ("linux", "macos") else None
        names = prototype and self.constants("syscall", prototype.parameters[0].name)
        name = names and names.spell(number)
        return name.removeprefix("SYS_") if name else None

    def guid(self, data: bytes) -> str | None:
        """The name of a GUID, from its 16 bytes as they lie in memory: `CLSID_ShellLink`."""
        return self._guids.get(data.hex())

    def interface(self, data: bytes) -> str | None:
        """The COM interface that an IID stands for, as a name in `definitions`."""
        prefix, _, name = (self.guid(data) or "").partition("_")
        return name if prefix in ("IID", "DIID") and f"{name}Vtbl" in self.definitions else None


def named_members(record: Record) -> Iterator[Field]:
    """With those of its anonymous structs and unions, as C sees them."""
    for member in record.members:
        if member.name:
            yield member
        elif isinstance(member.type, Record):
            yield from named_members(member.type)


def _symbols(name: str) -> Iterator[str]:
    """A symbol, and then the ones that have the same prototype."""
    yield name
    name = _PREFIX.sub("", name)
    name = decorated[1] if (decorated := _DECORATED.fullmatch(name)) else name
    # After `@` comes an ELF version, except in Microsoft's C++ names.
    name = name if name.startswith("?") else name.partition("@")[0]
    yield name
    while "$" in name:
        name = name.rpartition("$")[0]
        yield name
    if re.match(r"(?:Nt|Zw)[A-Z]", name):
        yield ("Zw" if name.startswith("Nt") else "Nt") + name[2:]


def system_name(header: Header) -> str:
    return "linux" if header.os == "unknown" else header.os


def target_name(header: Header) -> str:
    """The processor, and which of a system's two sets of declarations the program was built with."""
    record = PROCESSORS[header.arch]
    # One whose code cannot be read borrows from the first with pointers of its size.
    processor = str(
        (record if record.language else next(each for each in ALL if each.word == record.word)).name
    )
    if header.os == "windows":
        return f"{processor} driver" if header.type == "driver" else processor
    linked = [header.details.get("interpreter", ""), *header.libraries]
    is_musl = system_name(header) == "linux" and any(
        re.search(r"\b(?:ld-|libc\.)musl-", name) for name in linked
    )
    return f"{processor} musl" if is_musl else processor


_LIBRARIES: dict[tuple[str, str], TypeLibrary] = {}


def type_library(header: Header) -> TypeLibrary:
    """A raw file, or one for an unknown system, gets the GNU C library's."""
    key = system_name(header), target_name(header)
    if key not in _LIBRARIES:
        _LIBRARIES[key] = TypeLibrary(header)
    return _LIBRARIES[key]
