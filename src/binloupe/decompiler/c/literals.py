"""Writes what comes from the file as C that cannot break a line or pose as code."""

import re
from typing import NamedTuple

from binloupe.store.program import Program

_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t", "\a": "\\a", "\b": "\\b"}
_ESCAPES |= {"\f": "\\f", "\v": "\\v"}
_LONGEST_READ = 4096
_LONGEST_NAME = 200
_OPERATOR = re.compile(r"operator ?(?:new|delete|[-+*/%^&|~!=<>]{1,3}|\(\)|\[\])(?:\[\])?$")
_OTHER_LANGUAGES = re.compile(
    r"(?:type:[*\[\]\d]*)?[a-z][\w.]*(?:/\w[\w.-]*)*\.(?:\(\*\w+\)\.)?\w[\w.]*"
    r"|[-+]\[\w+(?:\(\w+\))? [\w:.]+\]|objc_msgSend\$[\w:]+",
    re.ASCII,
)
"""Go's and Objective-C's names stay as their readers know them, so that they can be looked up."""
_KEYWORDS = frozenset({
    "break", "case", "char", "const", "continue", "default", "do", "double", "else", "enum", "extern", "float",
    "for", "goto", "if", "int", "long", "return", "short", "signed", "sizeof", "static", "struct", "switch",
    "typedef", "union", "unsigned", "void", "while", "NULL",
})  # fmt: skip


class Literal(NamedTuple):
    text: str
    unit: int
    """The size of a character."""


def text_at(program: Program, addr: int, *, unit: int = 0) -> Literal | None:
    """The whole terminated string at an address.

    The index leaves out short and odd strings, so give `unit` where the type says that it is text.
    """
    indexed = program.string_at(addr)
    order = program.memory.byte_order
    if indexed and (unit == 0 or unit == 1 + (indexed.kind == "utf-16")):
        unit = 2 if indexed.kind == "utf-16" else 1
        if (addr - indexed.addr) % unit:
            return None
    else:
        indexed = None
        region = program.section_at(addr)
        if not unit or region is None or (region.writable and not region.executable):
            return None
    data = bytes(program.memory.view(addr, _LONGEST_READ + (indexed.size if indexed else 0)))
    end = next((i for i in range(0, len(data), unit) if data[i : i + unit] == bytes(unit)), None)
    if end is None:
        return None
    try:
        # Bytes that are not UTF-8 are in some code page, and stay as they are.
        text = data[:end].decode(
            "utf-8" if unit == 1 else f"utf-{8 * unit}-{order[0]}e",
            "surrogateescape" if unit == 1 else "strict",
        )
    except UnicodeDecodeError:
        return None
    return Literal(text, unit)


def quote(text: str, *, wide: bool = False) -> str:
    return f'{"L" if wide else ""}"{"".join(map(_escape, text))}"'


def character(value: int) -> str:
    return "'" + {"'": "\\'", '"': '"'}.get(chr(value), _escape(chr(value))) + "'"


def _escape(char: str) -> str:
    if char in _ESCAPES or char.isprintable():
        return _ESCAPES.get(char, char)
    code = ord(char)
    if 0xDC80 <= code <= 0xDCFF:
        return f"\\{code & 0xFF:03o}"
    # Unlike a hexadecimal escape, these have a fixed length and cannot swallow the next character.
    return f"\\{code:03o}" if code < 0x80 else f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def identifier(name: str) -> str:
    """A name that reads as one word of C or C++."""
    if len(name) <= _LONGEST_NAME and _OTHER_LANGUAGES.fullmatch(name):
        return name
    scope, separator, last = name.rpartition("::")
    operator = last if _OPERATOR.fullmatch(last) else ""
    name = (scope + separator if operator else name)[:_LONGEST_NAME]
    while (shorter := re.sub(r"(?<=\w)<[^<>]*>", "", name)) != name:
        name = shorter
    words = [re.sub(r"(?<=.)~|[^\w$.~]+", "_", word, flags=re.ASCII) for word in name.split("::")]
    name = "::".join(words) + operator
    return f"_{name}" if not name or name in _KEYWORDS or name[0] in "0123456789.:" else name
