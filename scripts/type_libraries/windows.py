"""What win32metadata adds to MinGW-w64's headers: names, constants, GUIDs, and what the headers lack."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from binloupe.library.constants import Constants
from binloupe.model.image import Arch, Header
from binloupe.types.c_types import CType, Field, Named, Pointer, Record, Signature
from binloupe.types.layout import Types
from scripts.type_libraries.merging import extent
from scripts.type_libraries.metadata import Function, metadata
from scripts.type_libraries.reading import Declarations, Unsupported, parameter_name
from scripts.type_libraries.targets import ZIG

_SCALARS = {
    "Void": "void", "VoidPtr": "PVOID", "Boolean": "BOOLEAN", "SByte": "signed char", "Byte": "BYTE",
    "Char": "WCHAR", "Int16": "SHORT", "UInt16": "WORD", "Int32": "int", "UInt32": "DWORD", "Int64": "LONGLONG",
    "UInt64": "ULONGLONG", "IntPtr": "INT_PTR", "UIntPtr": "UINT_PTR", "Single": "float", "Double": "double",
    "Guid": "GUID", "String": "PWSTR", "Bytes": "PSTR",
}  # fmt: skip
_MORE_INTERFACES = ("ClrHosting", "Antimalware")
"""Namespaces that samples use, and that MinGW-w64 has only a part of."""
_DOUBTFUL = re.compile(
    r"v?swprintf|CM_\w+Power\w+|CM_Set_ActiveScheme|SslGenerateKeyPair|DnsValidateServerStatus"
)
"""The DLLs export `swprintf` without the size that the standard's takes. The rest lack WINAPI in their header."""
_USUAL = re.compile(r"S_OK|S_FALSE|E_[A-Z]+|(?:ERROR|STATUS)_SUCCESS|MB_ICON(?:ERROR|WARNING|INFORMATION)")
"""The names that programs use, where a value has several."""
_FLAG_WORDS = re.compile(r"FLAG|RIGHTS|ACCESS(?!_TYPE)|STYLE|OPTIONS|MASK|ATTRIBUTES|FILTER", re.IGNORECASE)
_NOTHING = re.compile(r"_(?:NONE|DEFAULT|OK|NORMAL|FIXED)$")
_DEFINED_GUID = re.compile(
    r"^\s*DEFINE_(OLE|)(?:GUID|KNOWN_FOLDER)\s*\(\s*(\w+)\s*,([\s\w,]+)\)", re.MULTILINE
)


def complete(found: Declarations, header: Header) -> None:
    known, converter = metadata(), _Converter(found, header)
    for name, interface in known.interfaces.items():
        if interface.namespace in _MORE_INTERFACES and f"{name}Vtbl" not in found.types:
            found.types[name] = Record((Field("lpVtbl", Pointer(Named(f"{name}Vtbl"))),))
    for name in [
        name for name in known.interfaces if name in found.types and f"{name}Vtbl" not in found.types
    ]:
        if known.interfaces[name].namespace in _MORE_INTERFACES:
            found.types[f"{name}Vtbl"] = Record(tuple(converter.methods(name, name)))
    for name, function in known.functions.items():
        declared = found.functions.get(name)
        if declared is None:
            with suppress(Unsupported):
                found.functions[name] = converter.signature(function)
        elif len(declared.parameters) == len(function.parameters):
            pairs = zip(declared.parameters, function.parameters, strict=True)
            # The metadata makes up names such as `param0` where Microsoft's headers have none.
            named = (
                a if re.fullmatch(r"param\d+", b) else replace(a, name=parameter_name(b))
                for a, (b, _) in pairs
            )
            # MinGW-w64 forgets WINAPI on some ninety functions.
            convention = function.convention if declared.convention == "cdecl" else declared.convention
            found.functions[name] = replace(declared, parameters=tuple(named), convention=convention)
    found.functions = {name: kind for name, kind in found.functions.items() if not _DOUBTFUL.fullmatch(name)}
    found.variables = {name: kind for name, kind in found.variables.items() if name not in known.guids}


class _Converter:
    def __init__(self, found: Declarations, header: Header) -> None:
        self._types, self._has_conventions = Types(header, found.types), header.arch == Arch.X86

    def signature(self, function: Function, *first: Field) -> Signature:
        parameters = (Field(parameter_name(name), self._type(kind)) for name, kind in function.parameters)
        convention = function.convention * self._has_conventions
        return Signature(self._type(function.returns), (*first, *parameters), function.variadic, convention)

    def methods(self, name: str, owner: str) -> Iterator[Field]:
        interface = metadata().interfaces[name]
        if interface.base in metadata().interfaces:
            yield from self.methods(interface.base, owner)
        for method, function in interface.methods.items():
            try:
                yield Field(method, Pointer(self.signature(function, Field("This", Pointer(Named(owner))))))
            except Unsupported:
                yield Field(method, Named("PVOID"))

    def _type(self, text: str) -> CType:
        known = metadata()
        if pointer := re.fullmatch(r"POINTER\((.*)\)", text):
            with suppress(Unsupported):
                return Pointer(self._type(pointer[1]))
            return Named("PVOID")
        if text in _SCALARS:
            return Named(_SCALARS[text])
        size = extent(self._types, text)
        if text in known.interfaces:
            return Pointer(Named(text if size else "IUnknown"))
        if text in known.aliases:
            plain = self._type(known.aliases[text])
            return Named(text) if size and size[0] == self._types.size(plain) else plain
        if text in known.callbacks:
            return Named(text if size else "PVOID")
        if not size:
            raise Unsupported
        return Named(text)


def constant_sets(in_headers: set[str]) -> dict[str, Constants]:
    sets = {}
    for name, values in metadata().enums.items():
        flags = _are_flags(name, set(values.values()))
        # Some names are the metadata's own, such as FILE_SHARE_NONE, and no C program has them.
        real = {key: value for key, value in values.items() if key in in_headers}
        values = real if 2 * len(real) >= len(values) else values
        if flags:
            values = {key: value for key, value in values.items() if value or _NOTHING.search(key)}
        usual = {value: key for key, value in values.items() if _USUAL.fullmatch(key)}
        sets[name] = Constants(
            {key: value for key, value in values.items() if usual.get(value, key) == key}, flags
        )
    return sets


def _are_flags(name: str, values: set[int]) -> bool:
    """`win32more` leaves out the attribute that says so."""
    values = {value % (1 << 64) if value >= 0 else value % (1 << 32) for value in values} - {0}
    single = sum(value.bit_count() == 1 for value in values)
    is_counting = len(values) > 2 and max(values) - min(values) == len(values) - 1
    if is_counting or single < 2:
        return False
    return bool(_FLAG_WORDS.search(name)) or (single >= 3 and 3 * single > 2 * len(values))


def constant_uses(found: Declarations) -> Iterator[tuple[str, str, str]]:
    """Each owner and member for which the metadata names an enum, with that name."""
    known = metadata()
    for name, function in known.functions.items():
        if (declared := found.functions.get(name)) and len(declared.parameters) == len(function.parameters):
            names = ["", *(parameter.name for parameter in declared.parameters)]
            kinds = [function.returns, *(kind for _, kind in function.parameters)]
            for position, (member, kind) in enumerate(zip(names, kinds, strict=True)):
                if kind in known.enums and (member or not position):
                    yield name, member, kind
    for name, members in known.structs.items():
        yield from ((name, member, kind) for member, kind in members if kind in known.enums)


@cache
def guids() -> dict[bytes, str]:
    found = dict(metadata().guids)
    for path in sorted((ZIG / "lib/libc/include/any-windows-any").rglob("*.h")):
        for ole, name, text in _DEFINED_GUID.findall(path.read_text(encoding="latin-1")):
            with suppress(ValueError, struct.error):
                numbers = [int(number.strip().rstrip("lLuU"), 0) for number in text.split(",")]
                found.setdefault(
                    name, struct.pack("<IHH8B", *numbers, *[0xC0, 0, 0, 0, 0, 0, 0, 0x46] * bool(ole))
                )
    # Of several names for one value, an interface's comes first, and then a class's.
    ranked = sorted(found, key=lambda name: (not name.startswith("IID_I"), not name.startswith("CLSID_")))
    names = {found[name]: name for name in reversed(ranked)}
    return names | {bytes(16): "GUID_NULL"}
