"""Takes what a user has learnt about one build over to the next."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache

from msgspec import structs

from binloupe.model.comparison import Comparison
from binloupe.operations.annotate.draft import Edit
from binloupe.operations.annotate.exporting import as_edits
from binloupe.operations.annotate.naming import usable_name
from binloupe.operations.annotate.tool import Annotate, annotate
from binloupe.operations.framework.call import Call
from binloupe.queries.function_metrics import instructions_of
from binloupe.queries.targets import function_holding

_ADDRESS_IN_KEY = re.compile(r"(?<=@)0x[0-9a-f]+")
_ALIKE, _DISTINCTIVE = 0.5, 100
"""A symbol goes to changed code only if that is this alike, and has this many bytes: short functions all look alike."""
_KINDS = {"map": "region", "rename": "name", "type": "type", "format": "operand"}


class _Places:
    """Where an address of the old build is in the new one, if that is certain enough to write on."""

    def __init__(self, old: Call, new: Call, comparison: Comparison) -> None:
        self._old, self._new = old.program, new.program
        self._pairs = {pair.old: pair for pair in comparison.pairs}
        self._imports = {entry.raw: slot for slot, entry in self._new.import_slots.items()}
        self._instructions = cache(self._instructions_of)

    def is_unchanged(self, function: int) -> bool:
        return function in self._pairs and "code" not in self._pairs[function].differs

    def _instructions_of(self, function: int) -> dict[int, int]:
        sides = [
            [i.addr for i in instructions_of(program, found) if not i.mnemonic.startswith("nop")]
            for program, addr in ((self._old, function), (self._new, self._pairs[function].new))
            if (found := program.function(addr))
        ]
        return dict(zip(*sides, strict=True)) if len(sides[0]) == len(sides[1]) else {}

    def _in_code(self, addr: int) -> int | None:
        holder = function_holding(self._old, addr)
        return (
            self._instructions(holder.addr).get(addr) if holder and self.is_unchanged(holder.addr) else None
        )

    def find(self, addr: int) -> int | None:
        if addr in self._pairs:
            return self._pairs[addr].new
        for place in self._old.import_places.get(addr, ()):
            if place in self._old.import_slots:
                return self._imports.get(self._old.import_slots[place].raw)
        if (segment := self._old.memory.segment_at(addr)) and segment.kind == "peripheral":
            return addr
        if self._old.function_at(addr):
            return self._in_code(addr)
        # Data is wherever the unchanged instructions that used it now point.
        votes = Counter(
            target
            for source, _, _, owner in self._old.references_to(addr)
            if owner is not None and (moved := self._in_code(source)) is not None
            for _, target, _, _ in self._new.references_from(moved)
        )
        return next((target for target, count in votes.items() if 2 * count > votes.total()), None)

    def moved(self, edit: Edit) -> Edit | None:
        if edit.action in ("declare", "note") or (
            edit.action == "map" and not (edit.value or "").startswith("copy")
        ):
            return edit
        addr, variable = int(edit.target, 16), edit.variable
        if edit.action in ("patch", "map") or (target := self.find(addr)) is None:
            return None
        if variable and not variable.startswith("key:arg") and not self.is_unchanged(addr):
            return None
        if inner := _ADDRESS_IN_KEY.search(variable):
            if (setter := self._in_code(int(inner[0], 16))) is None:
                return None
            variable = variable.replace(inner[0], hex(setter))
        return structs.replace(edit, target=hex(target), variable=variable)


def _is_taken(new: Call, edit: Edit) -> bool:
    annotations = new.program.annotations
    if edit.action == "declare":
        return False
    if edit.action == "note":
        return bool(annotations.get("note", 0, edit.target))
    kind = "local_" * bool(edit.variable) + _KINDS.get(edit.action, edit.action.removeprefix("un"))
    key = str(edit.operand) if edit.action == "format" else edit.variable.removeprefix("key:")
    return bool(annotations.get(kind, int(edit.target, 16), key))


def _symbols(old: Call, new: Call, comparison: Comparison, places: _Places) -> Iterator[Edit]:
    """The old build's own names, for what has none in the new one."""
    sizes = {function.addr: function.size for function in old.program.functions()}
    sure = {
        pair.old
        for pair in comparison.pairs
        if "code" not in pair.differs or (pair.similarity >= _ALIKE and sizes[pair.old] >= _DISTINCTIVE)
    }
    used = {name.name for name in new.program.names()} | {
        name for _, _, name in old.program.annotations.all("name")
    }
    seen = set[int]()
    for name in old.program.indexed.names():
        old.control.check()
        is_wanted = name.addr in sure if old.program.function(name.addr) else name.kind == "data"
        if is_wanted and name.addr not in seen and not old.program.given_name(name.addr):
            seen.add(name.addr)
            target = places.find(name.addr)
            if target is not None and target in new.program.memory and not new.program.name_at(target):
                text = usable_name(name.name)
                text = f"{text}_{target:x}"[:255] if text in used else text
                used.add(text)
                yield Edit(action="rename", target=hex(target), value=text)


def carry(old: Call, new: Call, comparison: Comparison) -> tuple[int, list[tuple[Edit, str]]]:
    """How many were carried, and those that were not, with the reason. The new build's own are left alone."""
    places, left, edits = _Places(old, new, comparison), [], []
    ours, theirs = (call.program.annotations.at("declaration") for call in (old, new))
    for edit in as_edits(old.program):
        old.control.check()
        if (moved := places.moved(edit)) is None:
            reason = "patches are not carried" if edit.action == "patch" else "it has no certain place"
            left.append((edit, reason))
        elif edit.action == "declare" and any(theirs.get(name, kind) != kind for name, kind in ours.items()):
            left.append((edit, "the new build declares one of these types differently"))
        elif not _is_taken(new, moved):
            edits.append((edit, moved))
    named = {moved.target for _, moved in edits if moved.action == "rename" and not moved.variable}
    for edit in _symbols(old, new, comparison, places):
        if edit.target not in named:
            named.add(edit.target)
            edits.append((edit, edit))
    outcomes = annotate(new, Annotate(edits=tuple(moved for _, moved in edits))).results if edits else []
    left += [
        (edit, str(outcome.error))
        for (edit, _), outcome in zip(edits, outcomes, strict=True)
        if outcome.error
    ]
    return sum(outcome.entry is not None for outcome in outcomes), left
