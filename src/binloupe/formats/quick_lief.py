"""Imports LIEF without making attributes of its 58,000 opcodes, which are for an assembler that it lacks.

The architecture page has what this saves.
"""

import enum


def _set_unless_opcode(enumeration: type, name: str, value: object) -> None:
    if type(value) is not enumeration or enumeration.__name__ != "OPCODE":
        type.__setattr__(enumeration, name, value)


_guard = enum.EnumType.__setattr__
enum.EnumType.__setattr__ = _set_unless_opcode  # type: ignore[method-assign, assignment]
try:
    import lief  # noqa: F401
finally:
    enum.EnumType.__setattr__ = _guard  # type: ignore[method-assign]
