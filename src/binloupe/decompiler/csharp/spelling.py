"""Types, names and literals as C# writes them."""

import math
import re
import struct
from collections import defaultdict

from binloupe.decompiler.c.text import Mark, Text, join
from binloupe.model.managed import INTEGERS, Type, wrapped

_RESERVED = {
    "abstract", "as", "base", "bool", "break", "byte", "case", "catch", "char", "checked", "class", "const",
    "continue", "decimal", "default", "delegate", "do", "double", "else", "enum", "event", "explicit", "extern",
    "false", "finally", "fixed", "float", "for", "foreach", "goto", "if", "implicit", "in", "int", "interface",
    "internal", "is", "lock", "long", "namespace", "new", "null", "object", "operator", "out", "override", "params",
    "private", "protected", "public", "readonly", "ref", "return", "sbyte", "sealed", "short", "sizeof",
    "stackalloc", "static", "string", "struct", "switch", "this", "throw", "true", "try", "typeof", "uint", "ulong",
    "unchecked", "unsafe", "ushort", "using", "virtual", "void", "volatile", "while",
}  # fmt: skip
_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", "\0": "\\0", "\\": "\\\\"}
_ENDINGS = {"uint": "u", "long": "L", "ulong": "UL"}
_LONGEST_NAME = 200


def identifier(name: str) -> str:
    """Obfuscators use names that cannot be seen or told apart, so all but ASCII is escaped."""
    plain = re.sub(r"[<>$.=|{}`,\-]", "_", name[:_LONGEST_NAME])
    plain = re.sub(r"[^A-Za-z0-9_]", lambda found: f"_u{ord(found[0]):04x}", plain)
    return f"@{plain}" if plain in _RESERVED else plain if plain[:1].isidentifier() else f"_{plain}"


def _escaped(unit: str, quote: str) -> str:
    if unit in (quote, *_ESCAPES):
        return _ESCAPES.get(unit, f"\\{unit}")
    return (
        unit
        if unit.isprintable()
        else f"\\u{ord(unit):04x}"
        if ord(unit) <= 0xFFFF
        else f"\\U{ord(unit):08x}"
    )


def string(data: bytes) -> str:
    return '"' + "".join(_escaped(unit, '"') for unit in data.decode("utf-16-le", "surrogatepass")) + '"'


def integer(value: int, name: str) -> str:
    value = wrapped(value, name)
    if name == "bool":
        return "true" if value else "false"
    if name == "char":
        return "'" + _escaped(chr(value), "'") + "'"
    is_mask = value > 0xFF and len(set(f"{value:x}") - {"0", "f"}) <= 1 and value % 100 != 0
    return (f"{value:#x}" if is_mask or (value > 1 << 24 and value % 100) else str(value)) + _ENDINGS.get(
        name, ""
    )


def real(value: float, name: str) -> str:
    if not math.isfinite(value):
        return f"{name}.{'NaN' if math.isnan(value) else 'PositiveInfinity' if value > 0 else 'NegativeInfinity'}"
    if name == "double":
        return repr(value)
    tries = (f"{value:.{digits}g}" for digits in range(1, 10))
    return (
        next(
            text
            for text in tries
            if (abs(float(text)) < 3.4028235e38 and struct.pack("f", float(text)) == struct.pack("f", value))
            or text == f"{value:.9g}"
        )
        + "f"
    )


def elements(data: bytes, name: str) -> list[str] | None:
    """An array's initial bytes."""
    if name in ("float", "double"):
        return [real(value, name) for (value,) in struct.iter_unpack(f"<{name[0]}", data)]
    size = INTEGERS[name][0] // 8 if name in INTEGERS else 0
    return (
        [integer(int.from_bytes(data[at : at + size], "little"), name) for at in range(0, len(data), size)]
        if size
        else None
    )


class TypeNames:
    """Leaves namespaces out, unless two types of one method would then look alike."""

    def __init__(self) -> None:
        self._namespaces: dict[str, set[str]] = defaultdict(set)
        self.hidden: set[str] = set()
        """Names that a variable has."""

    @property
    def usings(self) -> list[str]:
        return sorted(
            {".".join(map(identifier, n.split("."))) for each in self._namespaces.values() for n in each if n}
        )

    def spell(self, kind: Type) -> Text:
        if kind.kind in ("primitive", "parameter"):
            if kind.name in ("IntPtr", "UIntPtr", "TypedReference"):
                self._namespaces[kind.name].add("System")
            return [
                identifier(kind.name)
                if kind.kind == "parameter"
                else "object"
                if kind.name == "null"
                else kind.name
            ]
        if kind.kind == "array":
            ranks = ""
            while kind.kind == "array":
                ranks, kind = f"{ranks}[{',' * (kind.rank - 1)}]", kind.arguments[0]
            return [*self.spell(kind), ranks]
        if kind.kind in ("reference", "pointer"):
            inner = self.spell(kind.arguments[0])
            return ["ref ", *inner] if kind.kind == "reference" else [*inner, "*"]
        return self._named(kind)

    def _named(self, kind: Type) -> Text:
        *outer, _ = parts = kind.name.split("/")
        (known := self._namespaces[parts[0]]).add(kind.namespace)
        is_full = kind.namespace and (len(known) > 1 or parts[0] in self.hidden)
        text: Text = [".".join(map(identifier, kind.namespace.split("."))) + "."] if is_full else []
        left = list(kind.arguments)
        for position, part in enumerate(parts):
            name, _, count = part.rpartition("`") if re.search(r"`\d{1,2}$", part) else (part, "", "0")
            word = identifier(name)
            text += [word] if position < len(outer) or not kind.addr else [Mark(word, "global", kind.addr)]
            own, left = left[: int(count)], left[int(count) :]
            listed = join(", ", list(map(self.spell, own))) if own else ["," * (int(count) - 1)]
            text += ["<", *listed, ">"] if int(count) else []
            text += ["."] * (position < len(outer))
        return text
