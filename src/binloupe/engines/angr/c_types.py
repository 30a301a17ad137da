"""Spells angr's types in C."""

from typing import Any

from angr import sim_type as types

_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long long", 128: "__int128"}


def resolve(kind: Any) -> Any:
    return kind.type if isinstance(kind, types.TypeRef) else kind


def bits(kind: Any) -> int:
    try:
        return int(resolve(kind).size or 0)
    except (AttributeError, ValueError):  # No type at all, or one that was never given a processor.
        return 0


def is_pointer(kind: Any) -> bool:
    return isinstance(resolve(kind), types.SimTypePointer | types.SimTypeArray)


def is_array(kind: Any) -> bool:
    return isinstance(resolve(kind), types.SimTypeArray)


def is_integer(kind: Any) -> bool:
    return isinstance(resolve(kind), types.SimTypeInt | types.SimTypeChar | types.SimTypeNum)


def is_signed(kind: Any) -> bool:
    return is_integer(kind) and bool(resolve(kind).signed)


def target(kind: Any) -> Any:
    """What a pointer points to, or an array's element."""
    kind = resolve(kind)
    return resolve(getattr(kind, "pts_to", None) or getattr(kind, "elem_type", None))


def text_unit(kind: Any) -> int:
    """The size of a character, if the type is a pointer to text."""
    pointee = target(kind)
    return 2 if isinstance(pointee, types.SimTypeWideChar) else int(isinstance(pointee, types.SimTypeChar))


def integer_name(width: int, signed: bool) -> str:
    name = _INTEGERS.get(max(width, 8), f"__int{width}")
    return name if signed else f"unsigned {name}"


class TypeNames:
    """Numbers the structures that angr infers in the order in which they appear."""

    def __init__(self) -> None:
        self._structures: dict[str, str] = {}

    def spell(self, kind: Any) -> str:
        return "".join(self.around(kind)).strip()

    def around(self, kind: Any, size: int = 0) -> tuple[str, str]:
        """What goes before and after the name in a declaration. `size` stands in for a missing type."""
        kind = resolve(kind)
        label = getattr(kind, "label", None)
        if isinstance(kind, types.SimTypePointer) and not (label and label.isupper()):
            if isinstance(resolve(kind.pts_to), types.SimTypeFunction):
                return "void *", ""
            before, after = self.around(kind.pts_to)
            return (f"{before}(*", f"){after}") if after else (f"{before}*", "")
        if isinstance(kind, types.SimTypeArray):
            before, after = self.around(kind.elem_type, 1)
            return before, f"[{kind.length or ''}]{after}"
        return f"{self._base(kind, label, size)} ", ""

    def _base(self, kind: Any, label: str | None, size: int) -> str:
        if isinstance(kind, types.SimTypeWideChar):
            return "wchar_t"
        if isinstance(kind, types.SimStruct | types.SimUnion | types.SimTypeEnum | types.SimTypeBitfield):
            name = str(kind.name)
            if not name.startswith(("struct_", "st_", "<", "_Anon")):
                return name
            return self._structures.setdefault(name, f"struct_{len(self._structures)}")
        if label and label.isupper():
            return label
        if is_integer(kind):
            return integer_name(bits(kind), is_signed(kind))
        if isinstance(kind, types.SimTypeFloat):
            return {32: "float", 64: "double"}.get(bits(kind), "long double")
        if isinstance(kind, types.SimTypeBool):
            return "bool"
        return integer_name(8 * size, size == 1) if size else "void"
