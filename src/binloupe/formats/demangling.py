"""Readable names for the symbols of C++ and Rust programs."""

import re

from pydemumble import demangle

from binloupe.arch import PROCESSORS
from binloupe.model.image import Arch

# Demangling can expand a hostile name enormously, and real ones are far shorter than this.
_LONGEST = 4096
_MANGLED = ("_Z", "__Z", "_R", "?")
_FORMATTING = re.compile(r"(?:__([a-z]*(?:printf|scanf|syslog))|(__\w+(?:_chk|scanf)))ieee128")
"""glibc's second names for these, where a `long double` can have two formats."""
_CLONE = re.compile(r" \((\.[\w.]+)\)$")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}\b")
"""Only some versions of the demangler leave it out, and only those undo Rust's escapes."""
_RUST_ESCAPE = re.compile(r"(?:(?<![^:])_)?\$(SP|BP|RF|LT|GT|LP|RP|C|u[2-7][0-9a-f])\$")
_RUST_MARKS = {"SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")", "C": ","}
_QUALIFIERS = re.compile(r"\)(?: ?(?:const|volatile|noexcept|&&|&))+$")
_SPECIAL = re.compile(r"[\w -]+? (?:for|to) ")
_OPERATOR = re.compile(r"\boperator\b")
_X86_DECORATION = re.compile(r"^[_@]|@\d+$")
_MARKS = re.compile(r"[ <>()`']")


def text(value: str | bytes) -> str:
    """A name as LIEF gives it: bytes if it is not UTF-8."""
    return value if isinstance(value, str) else value.decode("utf-8", "backslashreplace")


def full_name(raw: str) -> str:
    """Demangled, with parameter and return types."""
    mangled = raw.startswith(_MANGLED) and len(raw) <= _LONGEST and raw.isascii()
    name, is_rust = _RUST_HASH.subn("", demangle(raw) if mangled else "")
    if is_rust:
        name = _RUST_ESCAPE.sub(lambda code: _RUST_MARKS.get(code[1]) or chr(int(code[1][1:], 16)), name)
        name = name.replace("..", "::")
    return name[:_LONGEST] or raw


def short_name(raw: str) -> str:
    """Demangled, without parameter and return types: `Shape::area`."""
    name = full_name(raw)
    if name is raw:
        found = _FORMATTING.fullmatch(raw)
        return (found[1] or found[2]) if found else raw
    suffix = ""
    if clone := _CLONE.search(name):
        name, suffix = name[: clone.start()], clone[1]
    prefix = ""
    if special := _SPECIAL.match(name):
        prefix, name = special[0], name[special.end() :]
    name = _QUALIFIERS.sub(")", name)
    if name.endswith(")"):
        name = _without_type(_without_parameters(name))
    elif raw.startswith("?"):
        name = _without_type(name)
    return prefix + name + suffix if name else raw


def coff_name(raw: str, arch: Arch) -> str:
    """The short name of a symbol from a Windows object file."""
    decorated = PROCESSORS[arch].files.pe_decorates and not raw.startswith("?")
    return short_name(_X86_DECORATION.sub("", raw) if decorated else raw) or raw


def _without_parameters(name: str) -> str:
    depth = 0
    for position in range(len(name) - 1, -1, -1):
        depth += (name[position] == ")") - (name[position] == "(")
        if depth == 0:
            return name[:position]
    return name


def _without_type(name: str) -> str:
    """Cut at the last space that no bracket or quote encloses, ahead of any operator's own symbols."""
    operator = _OPERATOR.search(name)
    depth = start = 0
    quoted = False
    for mark in _MARKS.finditer(name, 0, operator.start() if operator else len(name)):
        if mark[0] in "`'":
            quoted = mark[0] == "`"
        elif mark[0] != " ":
            depth += 1 if mark[0] in "<(" else -1
        elif depth == 0 and not quoted and not name.startswith("const::", mark.end()):
            start = mark.end()
    return name[start:].lstrip("*&")
