"""Questions about angr's types, and their spelling in C."""

from collections.abc import Iterator
from typing import Any

from angr import sim_type as types

_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long long"}


class Types:
    """Makes types for one processor."""

    def __init__(self, arch: Any) -> None:
        self._arch = arch
        self._integers: dict[tuple[int, bool], Any] = {}
        self.void_pointer = self.pointer(types.SimTypeBottom(label="void"))

    def integer(self, width: int, signed: bool = True) -> Any:
        if (width, signed) not in self._integers:
            self._integers[width, signed] = types.SimTypeNum(max(width, 8), signed).with_arch(self._arch)
        return self._integers[width, signed]

    def floating(self, width: int) -> Any:
        return (types.SimTypeFloat() if width == 32 else types.SimTypeDouble()).with_arch(self._arch)

    def pointer(self, kind: Any) -> Any:
        return types.SimTypePointer(kind).with_arch(self._arch)

    def text(self, *, wide: bool) -> Any:
        return self.pointer(types.SimTypeWideChar() if wide else self.integer(8))

    def complete(self, kind: Any) -> Any:
        return kind.with_arch(self._arch)


def bits(kind: Any) -> int:
    return 0 if kind is None or is_void(kind) else int(kind.size or 0)


def is_void(kind: Any) -> bool:
    return isinstance(kind, types.SimTypeBottom | types.SimTypeFunction)


def is_pointer(kind: Any) -> bool:
    return isinstance(kind, types.SimTypePointer)


def is_array(kind: Any) -> bool:
    return isinstance(kind, types.SimTypeArray)


def is_float(kind: Any) -> bool:
    return isinstance(kind, types.SimTypeFloat)


def is_scalar(kind: Any) -> bool:
    return bool(bits(kind)) and not isinstance(kind, types.SimStruct | types.SimUnion | types.SimTypeArray)


def is_signed(kind: Any) -> bool:
    return (
        not is_pointer(kind)
        and not isinstance(kind, types.SimTypeWideChar)
        and bool(getattr(kind, "signed", False))
    )


def is_handle(kind: Any) -> bool:
    """Windows describes each as a pointer, but nothing is read through one."""
    return is_pointer(kind) and (kind.label or "").startswith("H")


def stride(kind: Any) -> int:
    """The bytes that adding one to a pointer moves it by. For `void *` that is one, as in GNU C."""
    return max(bits(kind.pts_to) // 8, 1)


def text_unit(kind: Any) -> int:
    """The size of a character, if the type is a pointer to text."""
    if not is_pointer(kind):
        return 0
    return 2 if isinstance(kind.pts_to, types.SimTypeWideChar) else int(_base(kind.pts_to) == "char")


def member(kind: Any, offset: int, width: int) -> tuple[str, Any] | None:
    """The name and type of the scalar at an offset in a structure."""
    return next(
        (
            (path, inner)
            for path, inner in members_at(kind, offset)
            if is_scalar(inner) and bits(inner) == width
        ),
        None,
    )


def members_at(kind: Any, offset: int, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each part of a structure that starts at an offset, the outer ones first, with a path such as `a.b[2]`."""
    if path and offset == 0:
        yield path, kind
    if is_record(kind):
        for name, start in kind.offsets.items():
            if start <= offset < start + max(bits(kind.fields[name]) // 8, 1):
                yield from members_at(kind.fields[name], offset - start, f"{path}.{name}" if path else name)
    elif path and is_array(kind) and (size := bits(kind.elem_type) // 8):
        yield from members_at(kind.elem_type, offset % size, f"{path}[{offset // size}]")


def is_record(kind: Any) -> bool:
    return isinstance(kind, types.SimStruct)


def constant_name(kind: Any, value: int) -> str | None:
    """The name of an enumeration's member, or of flags joined by `|`."""
    if isinstance(kind, types.SimTypeEnum):
        return kind.resolve(value)  # type: ignore[no-any-return]
    return str(kind.render(value)) if isinstance(kind, types.SimTypeBitfield) and value else None


def spell(kind: Any) -> str:
    return "".join(around(kind)).strip()


def around(kind: Any) -> tuple[str, str]:
    """What goes before and after the name in a declaration."""
    if spelling := getattr(kind, "spelling", ""):
        return f"{spelling} ", ""
    label = getattr(kind, "label", None) or ""
    if label.isupper():
        return f"{label} ", ""
    if is_pointer(kind):
        before, after = around(kind.pts_to)
        return (f"{before}(*", f"){after}") if after else (f"{before}*", "")
    if is_array(kind):
        before, after = around(kind.elem_type)
        return before, f"[{kind.length or ''}]{after}"
    return f"{_base(kind)} ", ""


def _base(kind: Any) -> str:
    if kind is None or is_void(kind):
        return "void"
    if isinstance(kind, types.SimTypeWideChar):
        return "wchar_t"
    if isinstance(kind, types.SimStruct | types.SimUnion | types.SimTypeEnum | types.SimTypeBitfield):
        return str(kind.name)
    if is_float(kind):
        return {32: "float", 64: "double"}.get(bits(kind), "long double")
    name = _INTEGERS.get(bits(kind), f"__int{bits(kind)}")
    return name if is_signed(kind) else f"unsigned {name}"
