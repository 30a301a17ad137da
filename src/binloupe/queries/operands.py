"""Showing an operand's number in the form that the user chose."""

import re
from functools import partial

from binloupe.queries.names import Names
from binloupe.store.annotated import AnnotatedProgram
from binloupe.types.c_types import Enumeration, Named
from binloupe.types.layout import Types

FORMATS = ("hex", "dec", "char", "binary", "octal", "offset")
_OPERAND = re.compile(r"(?:\[[^\]]*\]|\{[^}]*\}|[^,])+")
_NUMBER = re.compile(r"(?<![\w*])(0x[0-9a-f]+|\d+)\b")
_SIGNED = re.compile(r"(?<![\w*])(-?(?:0x[0-9a-f]+|\d+))\b")


def split_operands(operands: str) -> list[str]:
    return [operand.strip() for operand in _OPERAND.findall(operands)]


def number_in(operand: str) -> int | None:
    """The one number in an operand, with its sign."""
    found = _SIGNED.findall(operand)
    return int(found[0], 0) if len(found) == 1 else None


def enum_names(types: Types, enum: Enumeration, value: int) -> str | None:
    """Several are joined only if the enum is of single bits, apart from a few that stand for their unions."""
    from binloupe.library.constants import Constants

    single = sum(number >= 0 and number.bit_count() <= 1 for _, number in enum.members)
    is_flags = single == len(enum.members) or (single > 4 and 2 * single > len(enum.members))
    bits = 8 * types.size(enum)
    # A 64-bit instruction shows a negative number with all of its bits.
    value -= value >> 63 << 64 if value > 0 else 0
    return Constants(dict(enum.members), is_flags, bits=bits).spell(value)


def formatted(program: AnnotatedProgram, names: Names, addr: int, operands: str) -> str:
    forms = program.annotations.at("operand", addr)
    if not forms:
        return operands

    def show(form: str, number: re.Match[str]) -> str:
        value = int(number[0], 0)
        data = abs(value).to_bytes(max((value.bit_length() + 7) // 8, 1), "big")
        if form == "char" and data.isascii():
            return repr(data.decode())
        if form == "offset":
            return names.around(value) or f"g_{value:x}"
        if form not in FORMATS and isinstance(enum := program.types.resolve(Named(form)), Enumeration):
            return enum_names(program.types, enum, value) or number[0]
        if form in program.types.definitions:
            return form + program.types.path(Named(form), value)
        return {"dec": f"{value}", "binary": f"{value:#b}", "octal": f"{value:#o}"}.get(form, hex(value))

    parts = split_operands(operands)
    for position, part in enumerate(parts):
        if form := forms.get(str(position)):
            is_enum = form not in FORMATS and isinstance(program.types.resolve(Named(form)), Enumeration)
            parts[position] = (_SIGNED if is_enum else _NUMBER).sub(partial(show, form), part)
    return ", ".join(parts)
