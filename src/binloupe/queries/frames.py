"""A function's stack frame."""

import re
from typing import NamedTuple

from binloupe.arch import PROCESSORS
from binloupe.arch.record import Processor
from binloupe.model.stack import StackUse
from binloupe.queries.pseudocode import pseudocode_of
from binloupe.queries.reader import Reader
from binloupe.store.program import StoredFunction
from binloupe.types.printing import declaration
from binloupe.workers.tasks.stack_slots import StackSlotsTask

_PLAIN = {1: "_BYTE", 2: "_WORD", 4: "_DWORD", 8: "_QWORD"}
_STACK_KEY = re.compile(r"stack([+-]0x[0-9a-f]+)")


class Slot(NamedTuple):
    offset: int
    """From the stack pointer at the function's entry, so it does not move when the frame is edited."""
    name: str
    size: int
    type: str
    key: str
    argument: bool = False
    special: bool = False
    """The return address or saved registers, which are no variable."""


def slot_key(offset: int) -> str:
    return f"stack{offset:+#x}"


def declared_slots(reader: Reader, function: int) -> list[Slot]:
    """Those that the user has named or typed. This needs no decompiler."""
    annotations, slots = reader.program.annotations, []
    names, kinds = annotations.at("local_name", function), annotations.at("local_type", function)
    for key in {*names, *kinds}:
        if found := _STACK_KEY.fullmatch(key):
            offset, kind = int(found[1], 16), kinds.get(key)
            size, text = (reader.program.types.size(kind), declaration(kind)) if kind else (1, "char")
            slots.append(Slot(offset, names.get(key, f"var_{abs(offset):x}"), size, text, key))
    return sorted(slots)


def _stack_uses(reader: Reader, function: int) -> list[StackUse]:
    task = StackSlotsTask(reader.folder, function)
    return reader.derive(f"frame-{function:x}", task)


def _plain_slot(offset: int, name: str, size: int, *, argument: bool = False) -> Slot:
    return Slot(offset, name, size, _PLAIN.get(size, f"_BYTE[{size}]"), slot_key(offset), argument)


def _special_slots(processor: Processor, uses: list[StackUse]) -> list[Slot]:
    """The return address and the saved registers. As in IDA, the highest run of those is one member."""
    saved = list({use.offset: use for use in uses if use.saved}.values())
    links = [use.offset for use in saved if use.saved == processor.link] if processor.link else [0]
    slots = [_plain_slot(offset, "__return_address", processor.word) for offset in links[-1:]]
    others = [use for use in saved if use.saved != processor.link]
    run: list[StackUse] = []
    for use in reversed(others):
        if use.offset < 0 and (not run or use.offset + use.size == run[-1].offset):
            run.append(use)
    if run:
        slots.append(_plain_slot(run[-1].offset, "__saved_registers", sum(use.size for use in run)))
    slots += [_plain_slot(use.offset, f"__saved_{use.saved}", use.size) for use in others if use not in run]
    return [slot._replace(special=True) for slot in slots]


def frame_of(reader: Reader, function: StoredFunction) -> list[Slot]:
    """The user's stack variables, the decompiler's, and whatever else the instructions use, lowest first."""
    named = {slot.key: slot for slot in declared_slots(reader, function.addr)}
    untyped = named.keys() - reader.program.annotations.at("local_type", function.addr).keys()
    for variable in pseudocode_of(reader, function).variables:
        if variable.stack_offset is not None:
            untyped.discard(variable.key)
            named[variable.key] = Slot(
                variable.stack_offset,
                variable.name,
                variable.size,
                variable.type,
                variable.key,
                variable.argument,
            )
    processor, uses = PROCESSORS[reader.program.header.arch], _stack_uses(reader, function.addr)
    # The uses are sorted, so the widest at each offset is the one that stays.
    sizes = {use.offset: use.size or 1 for use in uses}
    for key in untyped:
        named[key] = _plain_slot(named[key].offset, named[key].name, sizes.get(named[key].offset, 1))
    slots = sorted([*named.values(), *_special_slots(processor, uses)])
    for offset, size in sizes.items():
        if not any(slot.offset <= offset < slot.offset + slot.size for slot in slots):
            size = min([size, *(slot.offset - offset for slot in slots if slot.offset > offset)])
            name = f"var_{-offset:x}" if offset < 0 else f"arg_{offset - processor.return_address:x}"
            slots.append(_plain_slot(offset, name, size, argument=offset >= 0))
    return sorted(slots)
