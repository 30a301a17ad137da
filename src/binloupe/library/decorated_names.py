"""Prototypes from Microsoft's decorated C++ names, which give the convention and every type."""

import re

from binloupe.formats.demangling import full_name
from binloupe.types.c_types import CType, Field, Named, Pointer, Signature

_NESTED = re.compile(r"<[^<>]*>")
_FUNCTION_POINTER = re.compile(r"[^,()]*\([^()]*[*&][^()]*\)\([^()]*\)")
_OPERATOR = re.compile(r"operator(?:\(\)|[^(]*)(?=\()")
_DECLARATION = re.compile(
    r"(?P<access>\w+: )?(?P<static>static )?(?:virtual )?(?P<returns>[^()]*?) ?"
    r"__(?P<convention>cdecl|stdcall|fastcall|thiscall) [^()]+\((?P<parameters>.*)\)[ \w&]*"
)
_SPELLINGS = {"__int64": "long long", "unsigned __int64": "unsigned long long", "bool": "unsigned char"}
_SCALAR = re.compile(r"(?:(?:un)?signed )?(?:char|short|int|long|long long)|void|float|double|wchar_t")
_OBJECT = Pointer(Named("void"))


def decorated_prototype(raw: str) -> Signature | None:
    """None if a class is passed by value, since its size is not in the name."""
    text = _OPERATOR.sub("operator", full_name(raw))
    while (shorter := _NESTED.sub("", text)) != text:
        text = shorter
    if not (found := _DECLARATION.fullmatch(text)):
        return None
    listed = [part.strip() for part in _FUNCTION_POINTER.sub("void *", found["parameters"]).split(",")]
    kinds = [_type(part) for part in listed if part not in ("void", "...")]
    fields = [Field("", kind) for kind in kinds if kind]
    is_method = bool(found["access"]) and not found["static"]
    returns = _type(found["returns"]) if found["returns"] else Named("void") if "~" in text else _OBJECT
    # A constructor may take a hidden flag for its virtual bases, and a class may come back in a register.
    if len(fields) < len(kinds) or raw.startswith("??0") or not (returns or is_method):
        return None
    hidden = [Field("this", _OBJECT)] * is_method + [Field("result", _OBJECT)] * (returns is None)
    return Signature(returns or _OBJECT, (*hidden, *fields), listed[-1] == "...", found["convention"])


def _type(text: str) -> CType | None:
    text = re.sub(r"\s*\b(?:const|volatile|__ptr64)\b", "", text).strip()
    if text.endswith(("*", "&")):
        return Pointer(Named(text[:-2])) if text in ("char *", "wchar_t *") else _OBJECT
    text = "int" if text.startswith("enum ") else _SPELLINGS.get(text, text)
    return Named(text) if _SCALAR.fullmatch(text) else None
