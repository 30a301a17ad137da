"""A function's stack frame."""

import re
from typing import NamedTuple

from binloupe.declarations.printing import declaration
from binloupe.operations.call import Call
from binloupe.operations.pseudocode import pseudocode_of
from binloupe.store.program import StoredFunction

_STACK_KEY = re.compile(r"stack([+-]0x[0-9a-f]+)")


class Slot(NamedTuple):
    offset: int
    """From the stack pointer at the function's entry, so it does not move when the frame is edited."""
    name: str
    size: int
    type: str
    key: str
    argument: bool = False


def slot_key(offset: int) -> str:
    return f"stack{offset:+#x}"


def declared_slots(call: Call, function: int) -> list[Slot]:
    """Those that the user has named or typed. This needs no decompiler."""
    annotations, slots = call.program.annotations, []
    names, kinds = annotations.at("local_name", function), annotations.at("local_type", function)
    for key in {*names, *kinds}:
        if found := _STACK_KEY.fullmatch(key):
            offset, kind = int(found[1], 16), kinds.get(key)
            size, text = (call.program.types.size(kind), declaration(kind)) if kind else (1, "char")
            slots.append(Slot(offset, names.get(key, f"var_{abs(offset):x}"), size, text, key))
    return sorted(slots)


def frame_of(call: Call, function: StoredFunction) -> list[Slot]:
    """The decompiler's stack variables and the user's, lowest first."""
    slots = {slot.key: slot for slot in declared_slots(call, function.addr)}
    for variable in pseudocode_of(call, function).variables:
        if variable.stack_offset is not None:
            slots[variable.key] = Slot(
                variable.stack_offset,
                variable.name,
                variable.size,
                variable.type,
                variable.key,
                variable.argument,
            )
    return sorted(slots.values())
