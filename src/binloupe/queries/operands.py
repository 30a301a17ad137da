"""Showing an operand's number in the form that the user chose."""

import re
from functools import partial

from binloupe.queries.names import Names
from binloupe.store.annotated import AnnotatedProgram
from binloupe.types.c_types import Named

FORMATS = ("hex", "dec", "char", "binary", "octal", "offset")
_OPERAND = re.compile(r"(?:\[[^\]]*\]|\{[^}]*\}|[^,])+")
_NUMBER = re.compile(r"(?<![\w*])(0x[0-9a-f]+|\d+)\b")


def split_operands(operands: str) -> list[str]:
    return [operand.strip() for operand in _OPERAND.findall(operands)]


def formatted(program: AnnotatedProgram, names: Names, addr: int, operands: str) -> str:
    forms = program.annotations.at("operand", addr)
    if not forms:
        return operands

    def show(form: str, number: re.Match[str]) -> str:
        value = int(number[0], 0)
        data = value.to_bytes(max((value.bit_length() + 7) // 8, 1), "big")
        if form == "char" and data.isascii():
            return repr(data.decode())
        if form == "offset":
            return names.around(value) or f"g_{value:x}"
        if form in program.types.definitions:
            return form + program.types.path(Named(form), value)
        return {"dec": f"{value}", "binary": f"{value:#b}", "octal": f"{value:#o}"}.get(form, hex(value))

    parts = split_operands(operands)
    for position, part in enumerate(parts):
        if form := forms.get(str(position)):
            parts[position] = _NUMBER.sub(partial(show, form), part)
    return ", ".join(parts)
