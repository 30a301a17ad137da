"""The prototypes of imported functions, and the arguments that a format string asks for."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

from angr import sim_type as types
from angr.procedures import definitions
from angr.utils.types import dereference_simtype_by_lib

from binloupe.engines.angr import compat
from binloupe.engines.angr.machine import Machine
from binloupe.model.image import Import

_DECLARATION = re.compile(r"(.*?)(\w+)\((.*)\)")
_C_RUNTIME = re.compile(r"msvc|ucrt|vcruntime|api-ms-win-crt|cyg|lib", re.IGNORECASE)
# An API set or a driver's import names no file of definitions, so these are tried in turn.
_COMMON_WINDOWS = ("kernel32", "advapi32", "ntdll", "user32", "ole32", "ws2_32", "shlwapi", "ntoskrnl")
_VARIANT = re.compile(r"^(?:__isoc\d\d_|__|_)|(?:_unlocked|64|\$.*)$")
_CONVERSION = re.compile(
    r"%(?:\d+\$)?[-+ #0']*(?P<width>\*)?\d*(?:\.(?P<precision>\*)?\d*)?"
    r"(?P<length>hh|h|ll|l|q|j|z|t|L|I64|I32|I|w)?(?P<kind>\[\^?\]?[^]]*\]|[%a-zA-Z])"
)


def integer(size: int, *, signed: bool = True) -> Any:
    kinds = {1: types.SimTypeChar, 2: types.SimTypeShort, 4: types.SimTypeInt}
    return kinds.get(size, types.SimTypeLongLong)(signed=signed)


def floating(size: int) -> Any:
    return types.SimTypeFloat() if size == 4 else types.SimTypeDouble()


def void() -> Any:
    return types.SimTypeBottom(label="void")


def is_c_runtime(entry: Import) -> bool:
    """On 32-bit Windows these leave their arguments on the stack, and the system's functions do not."""
    return bool(_C_RUNTIME.match(entry.library))


def prototype_of(entry: Import, machine: Machine) -> Any:
    """A `SimTypeFunction`, or None if the import is not known."""
    for name in (entry.name, entry.raw):
        if found := declared(name, machine):
            return found
    if machine.program.header.os == "windows" and not is_c_runtime(entry):
        return _windows(entry)
    if found := _c_library(entry.name, machine):
        return found
    plain = _VARIANT.sub("", entry.name)
    found = _c_library(plain.removesuffix("_chk"), machine)
    if found and plain.endswith("_chk"):
        # A fortified function also takes the size of its buffer.
        size = integer(machine.abi.word, signed=False)
        return types.SimTypeFunction([*found.args, size], found.returnty)
    return found


def declared(name: str, machine: Machine) -> Any:
    """A prototype from `prototypes.txt`."""
    if name not in _declarations():
        return None
    result, parameters = _declarations()[name]
    fixed = [parameter for parameter in parameters if parameter != "..."]
    return types.SimTypeFunction(
        [_parse_type(parameter, machine) for parameter in fixed],
        _parse_type(result, machine),
        arg_names=[re.split(r"\W", parameter)[-1] for parameter in fixed],
        variadic=fixed != parameters,
    )


@cache
def _declarations() -> dict[str, tuple[str, list[str]]]:
    text = files("binloupe.engines.angr").joinpath("prototypes.txt").read_text(encoding="utf-8")
    matches = filter(None, map(_DECLARATION.fullmatch, text.splitlines()))
    return {match[2]: (match[1], match[3].split(", ") if match[3] else []) for match in matches}


def _parse_type(text: str, machine: Machine) -> Any:
    word, on_windows = machine.abi.word, machine.program.header.os == "windows"
    base = text.split()[0]
    sizes = {"char": 1, "short": 2, "int": 4, "unsigned": 4, "int64_t": 8, "uint64_t": 8}
    sizes |= {"long": 4 if on_windows else word, "intptr_t": word, "size_t": word}
    if base in sizes:
        result = integer(sizes[base], signed=base not in ("unsigned", "uint64_t", "size_t"))
    elif base == "wchar_t":
        result = types.SimTypeWideChar()
    else:
        result = types.SimStruct({}, name=base) if base == "FILE" else void()
    for _ in range(text.count("*")):
        result = types.SimTypePointer(result)
    return result


def _c_library(name: str, machine: Machine) -> Any:
    if found := declared(name, machine):
        return found
    found = definitions.SIM_LIBRARIES["libc.so"][0].get_prototype(name, deref=True)
    if found is None:
        return None
    arguments = [_portable(argument, machine) for argument in found.args]
    return types.SimTypeFunction(arguments, _portable(found.returnty, machine), variadic=found.variadic)


def _portable(kind: Any, machine: Machine) -> Any:
    """angr's structures follow glibc's manual, not any platform's layout, so their fields would mislead."""
    if isinstance(kind, types.SimTypePointer):
        target = kind.pts_to
        if isinstance(target, types.SimStruct):
            return _parse_type("FILE *" if "FILE" in target.name else "void *", machine)
        return types.SimTypePointer(_portable(target, machine))
    if isinstance(kind, types.SimStruct | types.SimTypeArray):  # A `va_list`, which travels as a pointer.
        return _parse_type("void *", machine)
    if type(kind) is types.SimTypeLong and machine.program.header.os == "windows":
        return integer(4, signed=kind.signed)
    if isinstance(kind, types.SimTypeLength):
        return integer(machine.abi.word, signed=kind.signed)
    return kind


def _windows(entry: Import) -> Any:
    own = entry.library.lower().rpartition(".")[0]
    for library in (own, *_COMMON_WINDOWS):
        for candidate in _windows_library(library):
            if found := candidate.get_prototype(entry.name):
                definitions.load_win32_type_collections()
                return dereference_simtype_by_lib(found, candidate.name)
    return None


@cache
def _windows_library(stem: str) -> list[Any]:
    """Reads one library's definitions. angr's own loader reads all 370."""
    for folder in compat.windows_definition_folders():
        definitions._load_definitions(str(folder), only={stem})
    return [
        found
        for suffix in ("dll", "exe", "sys")
        for found in definitions.SIM_LIBRARIES.get(f"{stem}.{suffix}", ())
    ]


def format_arguments(text: str, machine: Machine, *, scanning: bool) -> list[Any]:
    """The types of the arguments that follow a `printf` or `scanf` format."""
    arguments = []
    for conversion in _CONVERSION.finditer(text):
        kind, length = conversion["kind"], conversion["length"]
        if kind in "%m" or (scanning and conversion["width"]):
            continue
        arguments += [integer(4) for star in ("width", "precision") if conversion[star]]
        if kind[0] in "sS[":
            narrow = kind != "S" and not length and text.isascii()
            arguments.append(_parse_type("char *" if narrow else "void *", machine))
        elif scanning or kind in "pn":
            arguments.append(_parse_type("void *", machine))
        elif kind in "aAeEfFgG":
            arguments.append(floating(8))
        else:
            names = {"l": "long", "z": "size_t", "t": "intptr_t", "I": "size_t"}
            wide = length in ("ll", "q", "j", "I64")
            arguments.append(_parse_type("int64_t" if wide else names.get(length, "int"), machine))
    return arguments
