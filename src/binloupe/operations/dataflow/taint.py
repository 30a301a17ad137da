"""Paths from input to sinks, as rows."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from binloupe.analysis.dataflow.callees import callee_at
from binloupe.analysis.taint.linking import Linker
from binloupe.analysis.taint.numbering import Numbering
from binloupe.analysis.taint.paths import Path, Paths, Stop
from binloupe.analysis.taint.summary import NONE, Sink
from binloupe.model.text import shorten
from binloupe.operations.dataflow.functions import LineRow, OutOfTime, Reader
from binloupe.operations.dataflow.summaries import Summaries
from binloupe.operations.framework.messages import Row

_MOST_LINES, _MOST_GUARDS = 24, 6
_SHARE_FOR_LOADING = 0.7


class PathRow(Row, kw_only=True):
    source: str
    also_from: list[str] = []
    sink: str
    argument: int
    """0 for a store, a load or a loop."""
    risk: str = ""
    size: int | None = None
    """The room in the destination, in bytes."""
    most: int | None = None
    """The bytes that it may reach, if anything limits them."""
    guards: list[LineRow] = []
    safe: str = ""
    note: str = ""
    unknown: bool = False
    """It starts at something that could not be followed, and `source` says what."""
    lines: list[LineRow]

    def __str__(self) -> str:
        source = f"unknown ({self.source})" if self.unknown else self.source
        sink = self.sink + f", argument {self.argument}" * bool(self.argument)
        return f"{source} -> {sink}" + f" ({self.risk})" * bool(self.risk)

    def evidence(self) -> list[tuple[str, str]]:
        facts = [
            ("room", "" if self.size is None else f"{self.size} bytes"),
            ("reaches", "" if self.most is None else f"at most {self.most} bytes"),
            ("safe", self.safe),
            ("note", self.note),
            *(("guard", f"{guard.function}, line {guard.line}: {guard.text}") for guard in self.guards),
            ("also from", ", ".join(self.also_from)),
        ]
        return [fact for fact in facts if fact[1]]


class Question(NamedTuple):
    target: int | None
    argument: int
    depth: int | None
    all: bool


def paths(reader: Reader, question: Question, warnings: list[str]) -> Iterator[PathRow]:
    """Out of time, it gives what it has found, and then raises `OutOfTime`."""
    callee = (
        None if question.target is None else callee_at(reader.program, question.target, reader.pointers.at)
    )
    is_risky = callee and ((callee.known and callee.known.is_risky) or callee.marked("sink"))
    loader = Summaries(reader, callee.name if callee and (question.argument or not is_risky) else "")
    linker = Linker(reader.program, loader, question.depth, reader.check)
    end, now = reader.deadline, time.monotonic()
    holders = loader.everything() if question.target is None else loader.callers(question.target)
    sinks: list[tuple[int, Sink, int]] = []
    is_complete = False
    reader.deadline = now + _SHARE_FOR_LOADING * (end - now)
    with suppress(OutOfTime):
        linker.load(holders)
    for summary in filter(None, map(linker.summaries.get, holders)):
        for sink in summary.sinks:
            if sink.value != NONE and (
                not callee or (sink.name == callee.name and question.argument in (0, sink.argument + 1))
            ):
                sinks.append((summary.addr, sink, linker.graph.ask(summary.addr, sink.value, sink.grade)))
    reader.deadline = (reader.deadline + end) / 2
    with suppress(OutOfTime):
        reader.call.control.report("Joining the functions")
        linker.solve()
        is_complete = all(addr in linker.summaries for addr in holders)
    reader.deadline = end
    found: list[Path] = []
    try:
        _judge(reader, linker, sinks, question, found, warnings)
    except OutOfTime:
        is_complete = False
    reader.deadline = float("inf")
    rows = (_row(reader, path) for path in sorted(found, key=lambda path: path.rank))
    yield from {(str(row), *((line.function, line.line) for line in row.lines)): row for row in rows}.values()
    if linker.graph.was_cut:
        warnings.append(f"Some data was followed only {question.depth} calls deep. Raise depth.")
    if (hops := linker.graph.gave_up_at) is not None:
        hint = " Give a target to go further." * (question.target is None)
        warnings.append(f"The search grew too large, and stopped {hops} calls away from the sinks.{hint}")
    if crowded := sorted(map(loader.label, linker.graph.crowded)):
        warnings.append(
            f"Some members of structures were not followed through {shorten(', '.join(crowded), 200)}."
        )
    if not is_complete:
        raise OutOfTime


def _judge(
    reader: Reader,
    linker: Linker,
    sinks: list[tuple[int, Sink, int]],
    question: Question,
    found: list[Path],
    warnings: list[str],
) -> None:
    numberings: dict[int, Numbering | None] = {}

    def numbering_at(addr: int) -> Numbering | None:
        if addr not in numberings:
            function = reader.function(addr)
            numberings[addr] = Numbering(function) if function else None
        return numberings[addr]

    search, is_narrow, hidden = Paths(linker, numbering_at, reader.check), question.target is not None, 0
    for done, (function, sink, node) in enumerate(sinks):
        reader.call.control.report("Weighing the paths", done / len(sinks))
        if search.is_open(node) and not (is_narrow or question.all):
            hidden += 1
        elif search.is_open(node) or search.is_tainted(node):
            each = search.to(function, sink, node, each_source=is_narrow)
            found += (path for path in each if question.all or question.argument or not path.verdict.safe)
    if hidden:
        warnings.append(
            f"No input was found for {hidden} more sinks, but their data has an unknown origin. Add all to see them."
        )
    elif any(path.is_open for path in found):
        warnings.append("Some paths start at something that could not be followed. Each says what.")


def _lines(reader: Reader, stops: list[Stop]) -> list[LineRow]:
    functions = ((reader.function(addr), step) for addr, step in stops)
    numbered = [(function, reader.number(function, step)) for function, step in functions if function]
    last = numbered[-1:]
    places = [*dict.fromkeys(place for place in numbered if [place] != last), *last]
    return [reader.row(function, number, named=True) for function, number in places if number]


def _row(reader: Reader, path: Path) -> PathRow:
    lines, verdict = _lines(reader, path.stops), path.verdict
    for stop, addr in path.through.items():
        for shown in _lines(reader, [stop]):
            for line in (
                line for line in lines if (line.function, line.line) == (shown.function, shown.line)
            ):
                line.note = f"through {reader.call.names.around(addr) or f'g_{addr:x}'}"
    if (extra := len(lines) - _MOST_LINES) > 0 and reader.call.paged:
        del lines[_MOST_LINES // 2 : _MOST_LINES // 2 + extra]
        lines[_MOST_LINES // 2].note = f"after {extra} lines that only the command shows"
    return PathRow(
        source=path.source,
        also_from=path.others,
        sink=path.sink.name,
        argument=path.sink.argument + 1,
        risk=path.sink.risk,
        size=verdict.size,
        most=verdict.most,
        guards=_lines(reader, list(verdict.guards))[-_MOST_GUARDS:],
        safe=verdict.safe,
        note=verdict.note,
        unknown=path.is_open,
        lines=lines,
    )
