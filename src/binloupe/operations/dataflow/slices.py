"""Slices and dependences inside one function."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from binloupe.analysis.dataflow.def_use import Function, Thing
from binloupe.model.flow import ENTRY, EXIT
from binloupe.operations.dataflow.functions import LineRow, Reader


class Subject(NamedTuple):
    function: Function
    steps: list[int]
    """Those of the chosen line; none if it is the whole function."""
    variable: Thing | None

    def is_meant(self, thing: Thing) -> bool:
        return self.variable is None or str(thing).lstrip("*") == str(self.variable)

    def all_steps(self) -> list[int]:
        return self.steps or list(range(len(self.function.steps)))


def _rows(reader: Reader, function: Function, steps: Iterable[int]) -> dict[int, LineRow]:
    numbers = sorted({reader.number(function, step) for step in steps} - {0})
    return {number: reader.row(function, number) for number in numbers}


def _closure(start: Iterable[int], edges: dict[int, set[int]]) -> set[int]:
    found = set(start)
    waiting = list(found)
    while waiting:
        more = edges.get(waiting.pop(), set()) - found
        found |= more
        waiting += more
    return found


def _definitions(subject: Subject, step: int) -> dict[int, set[Thing]]:
    function, variable = subject.function, subject.variable
    found = {
        source: {t for t in things if subject.is_meant(t)}
        for source, things in function.sources(step).items()
    }
    if variable is not None and subject.steps and not any(found.values()):
        # The line need not mention the variable.
        return {write.step: {variable} for write in function.reaching(step, function.place_of(variable))}
    return {source: things for source, things in found.items() if things}


def slice_of(reader: Reader, subject: Subject, *, forward: bool) -> list[LineRow]:
    """Lines that are in it only through a test are marked."""
    function, variable = subject.function, subject.variable
    every = range(len(function.steps))
    data = {step: set(function.sources(step)) for step in every}
    both = {step: data[step] | function.deciders.get(step, set()) for step in every}
    writers = {w.step for w in function.writes if subject.is_meant(function.thing_of(w.place))}
    writers &= set(subject.all_steps())
    if forward:
        data, both = _reversed(data), _reversed(both)
        shown = set(subject.steps or [ENTRY])
        if variable is None:
            start = shown
        elif subject.steps:
            start = writers or shown
        else:
            start = {step for step in every if _definitions(subject, step)}
            shown = writers | {s for step in start for s in _definitions(subject, step)}
    elif variable is None:
        shown = start = set(subject.steps or [n for n in every if function.steps[n].returns] or [EXIT])
    else:
        shown = set(subject.steps)
        start = writers or {source for step in subject.all_steps() for source in _definitions(subject, step)}
    rows = _rows(reader, function, shown | _closure(start, both))
    for number in rows.keys() - _rows(reader, function, shown | _closure(start, data)):
        rows[number].note = "control"
    return list(rows.values())


def _reversed(edges: dict[int, set[int]]) -> dict[int, set[int]]:
    turned = defaultdict(set)
    for step, others in edges.items():
        for other in others:
            turned[other].add(step)
    return turned


def definitions(reader: Reader, subject: Subject) -> list[LineRow]:
    """Each is noted with what it sets."""
    function, things = subject.function, defaultdict[int, set[Thing]](set)
    for step in subject.all_steps():
        for source, found in _definitions(subject, step).items():
            things[source] |= found
    rows = _rows(reader, function, things)
    for number, row in rows.items():
        own = (found for step, found in things.items() if reader.number(function, step) == number)
        row.note = ", ".join(sorted({reader.name(function.addr, thing) for found in own for thing in found}))
    return list(rows.values())


def dependences(reader: Reader, subject: Subject, *, control: bool) -> list[LineRow]:
    function = subject.function
    edges = {
        step: function.deciders.get(step, set()) if control else set(_definitions(subject, step))
        for step in subject.all_steps()
    }
    shown = {step for step, sources in edges.items() if sources}.union(subject.steps, *edges.values())
    rows = _rows(reader, function, shown)
    for step, sources in edges.items():
        if row := rows.get(reader.number(function, step)):
            row.depends_on = sorted({*row.depends_on, *(reader.number(function, s) for s in sources)} - {0})
    return list(rows.values())
