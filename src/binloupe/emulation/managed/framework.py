"""Models of the framework's texts, arrays and conversions."""

import base64
import re
from collections.abc import Callable
from typing import Any, TypeVar

from binloupe.emulation.managed.values import (
    Array,
    Instance,
    Long,
    Pointer,
    Stop,
    as_stored,
    joined,
    limited,
    units,
)
from binloupe.model.managed import INTEGERS, Member

Model = Callable[..., Any]
"""It takes the member that is called, and then the arguments. A constructor gives the new object."""
MODELS: dict[tuple[str, str], Model] = {}
M = TypeVar("M", bound=Model)
_ENCODINGS = {
    "UTF8": "utf-8", "ASCII": "ascii", "Unicode": "utf-16-le", "BigEndianUnicode": "utf-16-be", "UTF32": "utf-32-le",
    "Latin1": "latin-1", "Default": "cp1252",
}  # fmt: skip
_NUMBERS = {
    "Byte": "byte",
    "Char": "char",
    "Int16": "short",
    "UInt16": "ushort",
    "Int32": "int",
    "UInt32": "uint",
    "Int64": "long",
    "UInt64": "ulong",
}


def model(owners: str, names: str) -> Callable[[M], M]:
    def add(function: M) -> M:
        MODELS.update({(owner, name): function for owner in owners.split() for name in names.split()})
        return function

    return add


def plain(owners: str, **functions: Model) -> None:
    """For those that need not know which overload is called."""
    for name, function in functions.items():
        model(owners, name)(lambda _, *given, function=function: function(*given))


def part(whole: Any, start: int = 0, count: int | None = None) -> Any:
    end = len(whole) if count is None else start + count
    if not 0 <= start <= end <= len(whole):
        raise Stop("it throws ArgumentOutOfRangeException")
    return whole[start:end]


def _text(value: Any, kind: str = "") -> str:
    if isinstance(value, Instance) and "boxed" in value.fields:
        return _text(value.fields["boxed"], value.type)
    if isinstance(value, Instance) and value.type == "StringBuilder":
        return "".join(value.fields["units"])
    if isinstance(value, Array) and value.element == "char":
        return "".join(map(chr, value.items))
    if isinstance(value, int) and kind in INTEGERS:
        bits, signed = INTEGERS[kind]
        return (
            chr(value)
            if kind == "char"
            else str(bool(value))
            if kind == "bool"
            else str(value if signed else value % (1 << bits))
        )
    if value is None or isinstance(value, str):
        return value or ""
    raise Stop("it makes a text of an object that has no model")


def _texts(member: Member, given: tuple[Any, ...]) -> list[str]:
    return [_text(value, kind.name) for value, kind in zip(given, member.parameters or (), strict=True)]


# Texts

plain(
    "string",
    get_Length=len,
    get_Chars=lambda text, at: ord(part(text, at, 1)),
    ToCharArray=lambda text, *span: Array("char", list(map(ord, part(text, *span)))),
    Substring=part,
    Remove=lambda text, at, count=None: part(text, 0, at) + ("" if count is None else part(text, at + count)),
    ToUpper=str.upper,
    ToLower=str.lower,
    Intern=str,
    Trim=lambda text, these=None: text.strip(chr(these) if isinstance(these, int) else _text(these) or None),
    IsNullOrEmpty=lambda text: not text,
    op_Equality=lambda first, second: first == second,
    op_Inequality=lambda first, second: first != second,
    Join=lambda between, texts: _checked(
        [between.join(map(_text, texts.items))] if limited(len(between) * len(texts.items)) >= 0 else []
    ),
)


def _checked(parts: list[str]) -> str:
    limited(sum(map(len, parts)))
    return "".join(parts)


@model("string", "Concat")
def _concat(member: Member, *given: Any) -> str:
    is_list = len(given) == 1 and isinstance(given[0], Array)
    return _checked(list(map(_text, given[0].items)) if is_list else _texts(member, given))


@model("string", "Replace")
def _replace(member: Member, text: str, *given: Any) -> str:
    old, new = _texts(member, given)
    limited(len(text) + text.count(old) * max(len(new) - len(old), 0))
    return text.replace(old, new)


@model("string", "IndexOf")
def _index_of(member: Member, text: str, wanted: Any) -> int:
    return text.find(_texts(member, (wanted,))[0])


@model("string", "Split")
def _split(_: Member, text: str, marks: Array) -> Array:
    return Array("string", re.split("|".join(map(re.escape, _text(marks))) or r"\s", text))


@model("string", ".ctor")
def _new_text(_: Member, given: Any, *span: int) -> str:
    return str(part(_text(given), *span)) if isinstance(given, Array) else chr(given) * limited(*span)


@model("object string char int uint long byte StringBuilder", "ToString")
def _to_text(member: Member, value: Any) -> str:
    return _text(value.get() if isinstance(value, Pointer) else value, member.owner.name)


@model("StringBuilder", ".ctor")
def _new_builder(_: Member, first: Any = None, *_room: int) -> Instance:
    return Instance("StringBuilder", {"units": list(first) if isinstance(first, str) else []})


@model("StringBuilder", "Append")
def _append(member: Member, builder: Instance, value: Any) -> Instance:
    builder.fields["units"] += _texts(member, (value,))[0]
    limited(len(builder.fields["units"]))
    return builder


plain(
    "StringBuilder",
    get_Length=lambda builder: len(builder.fields["units"]),
    get_Chars=lambda builder, at: ord(part(builder.fields["units"], at, 1)[0]),
    set_Chars=lambda builder, at, unit: builder.fields["units"].__setitem__(limited(at), chr(unit)),
)
for _name, _codec in _ENCODINGS.items():
    model("Encoding", f"get_{_name}")(lambda _, codec=_codec: Instance(codec))
    model(f"{_name}Encoding", ".ctor")(lambda _, codec=_codec: Instance(codec))
plain(
    "Encoding",
    GetEncoding=lambda name: Instance(
        {65001: "utf-8", 28591: "latin-1"}.get(name) or (f"cp{name}" if isinstance(name, int) else name)
    ),
    GetBytes=lambda codec, text: Array.of(joined(_text(text)).encode(codec.type, "replace")),
    GetString=lambda codec, data, *span: units(part(data.data, *span).decode(codec.type, "replace")),
)

# Conversions

plain(
    "Convert",
    FromBase64String=lambda text: Array.of(base64.b64decode("".join(text.split()), validate=True)),
    ToBase64String=lambda data, *span: base64.b64encode(part(data.data, *span)).decode(),
    FromHexString=lambda text: Array.of(bytes.fromhex(text)),
)
plain("char", ConvertFromUtf32=lambda point: units(chr(point)))
plain(
    "Strings",
    Chr=int,
    ChrW=int,
    Asc=lambda given: _code(given),
    AscW=lambda given: _code(given),
    StrReverse=lambda text: text[::-1],
    Len=len,
    Mid=lambda text, at, count=None: text[at - 1 :][:count],
)
plain("Math", Abs=abs, Min=min, Max=max)


def _code(given: Any) -> int:
    return ord(given[0]) if isinstance(given, str) else int(given)


@model("Convert", " ".join(f"To{name}" for name in _NUMBERS))
@model("int byte uint long", "Parse")
def _to_number(member: Member, value: Any, base: int = 10) -> Any:
    if member.name == "Parse" and base != 10:
        base = 16 if base & 0x200 else 10
    if isinstance(value, str):
        value = ord(value) if member.type.name == "char" else int(value, base)
    return as_stored(int(value), member.type.name)


@model("BitConverter", " ".join(f"To{name}" for name in _NUMBERS))
def _from_bytes(member: Member, data: Array, at: int) -> Any:
    size = INTEGERS[member.type.name][0] // 8
    return as_stored(int.from_bytes(part(data.data, at, size), "little"), member.type.name)


@model("BitConverter", "GetBytes")
def _to_bytes(member: Member, value: int) -> Array:
    return Array.of(Array((member.parameters or ())[0].name, [value]).data)


# Arrays


@model("Array", "Copy ConstrainedCopy")
def _copy(_: Member, source: Array, *given: Any) -> None:
    start, target, at, count = (0, given[0], 0, given[1]) if len(given) == 2 else given
    part(target.items, at, count)
    target.items[at : at + count] = part(source.items, start, count)


@model("Buffer", "BlockCopy")
def _block_copy(_: Member, source: Array, start: int, target: Array, at: int, count: int) -> None:
    data = target.data
    target.load(part(data, 0, at) + part(source.data, start, count) + part(data, at + count))


plain(
    "Array",
    Reverse=lambda array: array.items.reverse(),
    get_Length=lambda array: len(array.items),
    get_LongLength=lambda array: Long(len(array.items)),
    Clone=lambda array: Array(array.element, list(array.items)),
    CopyTo=lambda array, target, at: MODELS["Array", "Copy"](None, array, 0, target, at, len(array.items)),
)
plain("RuntimeHelpers", InitializeArray=lambda array, data: array.load(data))
plain("Enumerable", ToArray=lambda given: MODELS["Array", "Clone"](None, given))
plain(
    "Enumerable",
    Reverse=lambda given: (
        Array("char", list(map(ord, given[::-1])))
        if isinstance(given, str)
        else Array(given.element, given.items[::-1])
    ),
)
model("List`1", ".ctor")(lambda member, *_: Array(member.owner.arguments[0].name, []))
plain(
    "List`1",
    Add=lambda listed, item: listed.items.append(item),
    get_Item=lambda listed, at: part(listed.items, at, 1)[0],
    get_Count=lambda listed: len(listed.items),
    ToArray=lambda listed: Array(listed.element, list(listed.items)),
)
model("object", ".ctor")(lambda *_: Instance("object"))
model("IDisposable Stream HashAlgorithm SymmetricAlgorithm TextReader", "Dispose Close Clear")(
    lambda _, given: close(given)
)


plain("Stream", Flush=lambda _: None)


def close(given: Any) -> None:
    if isinstance(given, Instance) and (finish := given.fields.pop("finish", None)):
        finish()
