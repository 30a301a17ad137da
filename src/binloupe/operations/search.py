"""Searches that can stop when their time is up and go on later."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.index import Instruction, Reference
from binloupe.model.notation import hex_words, number
from binloupe.model.text import one_line, quoted, shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import ListRequest, PagedResult, Row, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Table, View
from binloupe.queries.listing import instructions_in, one_line_of
from binloupe.queries.patterns import regular_expression
from binloupe.queries.pseudocode import pseudocode_of_each
from binloupe.queries.sweep import Sweep, has_pseudocode
from binloupe.queries.targets import find_function, function_holding
from binloupe.queries.xrefs import strings_of
from binloupe.store.program import StoredFunction

_CHUNK = 1 << 20
_LONGEST_MATCH = 4096
_LOOK_AHEAD = 20_000
"""Hits beyond the current page that are worth finding just to give a true total."""
_DEFAULT_SECONDS = 10
_BYTE = re.compile(r"[0-9a-f?]{2}")


class Search(ListRequest, kw_only=True, frozen=True):
    query: Annotated[str, Meta(min_length=1, max_length=_LONGEST_MATCH)]
    kind: Annotated[
        Literal["text", "bytes", "constant", "instruction", "pseudocode"],
        about(
            "text: UTF-8, UTF-16, your names and comments; bytes: 48 8b ?? 4?; pseudocode: slow the first time"
        ),
    ] = "text"
    regex: Annotated[bool, about("The query is RE2; for text, over the listed strings")] = False
    case_sensitive: bool = False
    function: Annotated[str, about("Only inside this function")] = ""
    time_limit: Annotated[float, Meta(description="Seconds, then hits so far and a cursor", ge=0)] = 0


class Match(Row, kw_only=True):
    addr: str
    where: str | None
    text: str


class Matches(PagedResult, kw_only=True):
    matches: list[Match] = []

    def present(self) -> list[View]:
        return [
            Table(
                ("addr", "where", "text"), [(match.addr, match.where, match.text) for match in self.matches]
            )
        ]


class _Hit(NamedTuple):
    addr: int
    found: str | Instruction


class _Scan:
    """A search in progress. Its steps yield hits, and None wherever it may pause."""

    def __init__(self, call: Call, request: Search) -> None:
        self.call = call
        self.request = request
        self.only = find_function(call, request.function) if request.function else None
        self.hits: list[_Hit] = []
        self.done = False
        self.fraction = 0.0
        self.failures = 0
        self.deadline = 0.0
        self._lock = threading.Lock()
        self._error: Exception | None = None
        self._steps = _SEARCHES[request.kind](self)

    def advance(self, call: Call, seconds: float, wanted: float) -> None:
        with self._lock:
            if self._error:
                raise self._error
            self.call, self.deadline = call, time.monotonic() + seconds
            while not self.done and len(self.hits) < wanted and time.monotonic() < self.deadline:
                call.control.check()
                try:
                    hit = next(self._steps)
                except StopIteration:
                    self.done = True
                except Exception as error:
                    # A generator that raised looks finished, and must not pass for one that found nothing.
                    self._error = error
                    raise
                else:
                    if hit:
                        self.hits.append(hit)
                    else:
                        call.control.report("Searching", self.fraction)

    def functions(self) -> list[StoredFunction]:
        program = self.call.program
        return [self.only, *program.fragments(self.only.addr)] if self.only else list(program.functions())

    def matcher(self) -> Callable[[str], object]:
        request = self.request
        if request.regex:
            return regular_expression(request.query, ignore_case=not request.case_sensitive)
        fold: Callable[[str], str] = str if request.case_sensitive else str.lower
        wanted = fold(request.query.replace(" ", ""))
        return lambda text: wanted in fold(text.replace(" ", ""))


def search(call: Call, request: Search) -> Matches:
    """Search the program's memory, instructions or pseudocode."""
    if request.regex and request.kind in ("bytes", "constant"):
        raise BinloupeError(Code.BAD_ARGUMENT, f"A search for {request.kind} takes no regular expression.")
    scan = call.remember(lambda: _Scan(call, request))
    unlimited = float("inf")
    seconds = request.time_limit or (_DEFAULT_SECONDS if call.paged else unlimited)
    wanted = call.offset + (_LOOK_AHEAD if call.paged else request.limit or unlimited)
    scan.advance(call, seconds, wanted)
    result = Matches()
    done = scan.done
    if not done:
        result.warnings.append(
            f"The search has covered {int(scan.fraction * 100)}%, so total counts the hits so far."
        )
    if scan.failures:
        result.warnings.append(f"{scan.failures} functions could not be decompiled, and were not searched.")

    def row(hit: _Hit) -> Match:
        text = hit.found
        if isinstance(text, Instruction):
            text = one_line_of(call, text)
        section = call.program.section_at(hit.addr)
        where = call.names.around(hit.addr) or (shorten(section.name, 100) if section else None)
        return Match(addr=hex(hit.addr), where=where, text=shorten(text, 240))

    result.matches = call.fill(result, scan.hits[:], row)
    if not done and result.next_cursor is None:
        result.next_cursor = call.cursor(call.offset + len(result.matches))
    return result


def _in_memory(
    scan: _Scan, patterns: list[Any], show: Callable[[int, bytes], str | None]
) -> Iterator[_Hit | None]:
    memory = scan.call.program.memory
    ranges = [(segment.start, segment.file_size) for segment in memory.segments]
    if scan.only:
        ranges = [(function.addr, function.size) for function in scan.functions()]
    chunks = [
        (at, min(_CHUNK, start + size - at))
        for start, size in ranges
        for at in range(start, start + size, _CHUNK)
    ]
    for position, (start, size) in enumerate(chunks):
        scan.fraction = position / len(chunks)
        data = bytes(memory.view(start, size + 2 * _LONGEST_MATCH))
        # The overlap is searched for the end of a match; its beginning has to be in this chunk.
        found = {
            m.start(): m[m.lastindex or 0] for p in patterns for m in p.finditer(data) if m.start() < size
        }
        for at in sorted(found):
            if found[at] and (text := show(start + at, found[at])):
                yield _Hit(start + at, text)
        yield None


def _overlapping(pattern: bytes) -> re.Pattern[bytes]:
    return re.compile(b"(?=(" + pattern + b"))", re.DOTALL)


def _bytes(scan: _Scan) -> Iterator[_Hit | None]:
    words = hex_words(scan.request.query)
    digits = "".join("??" if word == "?" else word.zfill(2) for word in words)
    pairs = _BYTE.findall(digits)
    if (
        len(pairs) * 2 != len(digits)
        or any(len(word) % 2 for word in words if len(word) > 1)
        or not digits.strip("?")
    ):
        hint = "Write pairs of hex digits, with ? for any digit: 48 8b ?? 4?."
        raise BinloupeError(
            Code.BAD_ARGUMENT, f"{quoted(shorten(scan.request.query, 80))} is no byte pattern.", hint
        )
    classes = (
        bytes(b for b in range(256) if re.fullmatch(pair.replace("?", "."), f"{b:02x}")) for pair in pairs
    )
    pattern = _overlapping(b"".join(b"[" + re.escape(allowed) + b"]" for allowed in classes))
    return _in_memory(scan, [pattern], lambda _, data: data[:64].hex(" "))


def _text(scan: _Scan) -> Iterator[_Hit | None]:
    request = scan.request

    def literal(encoding: str) -> re.Pattern[bytes]:
        cases = ({c} if request.case_sensitive else {c, c.lower(), c.upper()} for c in request.query)
        options = (b"|".join(re.escape(case.encode(encoding)) for case in sorted(each)) for each in cases)
        return re.compile(b"".join(b"(?:" + option + b")" for option in options))

    def show(addr: int, data: bytes) -> str:
        string = scan.call.program.string_at(addr)
        if string is None:
            return quoted(data[:200].replace(b"\0", b"").decode(errors="replace"))
        before = (addr - string.addr) // (2 if string.kind == "utf-16" else 1)
        return quoted(shorten(string.text if before < 60 else "…" + string.text[before - 40 :], 200))

    if not request.regex:
        return chain(_in_annotations(scan), _in_memory(scan, [literal("utf-8"), literal("utf-16-le")], show))
    matches = scan.matcher()
    strings = list(scan.call.program.strings())
    if scan.only:
        strings = strings_of(scan.call.program, scan.only.addr)
    hits = (_Hit(s.addr, quoted(shorten(s.text, 200))) if matches(s.text) else None for s in strings)
    return chain(_in_annotations(scan), hits)


def _instructions(scan: _Scan) -> Iterator[tuple[Instruction, Sequence[Reference]] | None]:
    program = scan.call.program
    functions = scan.functions()
    for position, function in enumerate(functions):
        scan.fraction = position / len(functions)
        references: dict[int, list[Reference]] = {}
        for reference in program.references_of(function.addr):
            references.setdefault(reference[0], []).append(reference)
        for block in program.blocks(function.addr):
            for instruction in instructions_in(program, block.start, block.end, function):
                yield instruction, references.get(instruction.addr, ())
        yield None


def _instruction(scan: _Scan) -> Iterator[_Hit | None]:
    """Both as the listing shows it and with plain addresses."""
    matches = scan.matcher()
    annotations = scan.call.program.annotations
    for step in _instructions(scan):
        if step is None:
            yield None
            continue
        instruction, references = step
        addr = instruction.addr
        dressed = (
            references
            or scan.call.program.comment_on(addr, instruction.size)
            or annotations.at("operand", addr)
        )
        if matches(f"{instruction.mnemonic} {instruction.operands}".rstrip()) or (
            dressed and matches(one_line_of(scan.call, instruction, references))
        ):
            yield _Hit(addr, instruction)


def _in_annotations(scan: _Scan) -> Iterator[_Hit]:
    matches, program = scan.matcher(), scan.call.program
    for kind in ("name", "local_name", "comment", "bookmark"):
        for addr, _, text in program.annotations.all(kind):
            if matches(text) and (scan.only is None or function_holding(program, addr) == scan.only):
                yield _Hit(addr, f"{kind.replace('_', ' ')}: {one_line(text)}")


def _constant(scan: _Scan) -> Iterator[_Hit | None]:
    """In operands and, if it is too large to be there by chance, in aligned data."""
    value = number(scan.request.query.strip(), "constant")
    widths = [width for width in (4, 8) if -(1 << 8 * width - 1) <= value < 1 << 8 * width]
    if not widths:
        raise BinloupeError(Code.BAD_ARGUMENT, "The constant is wider than 64 bits.", "Search for its bytes.")
    forms = {value % (1 << 8 * width) for width in widths}
    program = scan.call.program
    for step in _instructions(scan):
        if step is None:
            yield None
        elif not forms.isdisjoint(step[0].constants) or (
            value > 0xFFFF and any(r[1] == value for r in step[1])
        ):
            yield _Hit(step[0].addr, step[0])
    if abs(value) > 0xFFFF:
        packed = (value % (1 << 8 * widths[0])).to_bytes(widths[0], program.memory.byte_order)

        def show(addr: int, data: bytes) -> str | None:
            function = program.function_at(addr)
            in_code = function and any(b.start <= addr < b.end for b in program.blocks(function.addr))
            return None if addr % 4 or in_code else f"data: {data.hex(' ')}"

        yield from _in_memory(scan, [_overlapping(re.escape(packed))], show)


def _pseudocode(scan: _Scan) -> Iterator[_Hit | None]:
    matches = scan.matcher()
    sweep = Sweep(scan.call, list(filter(has_pseudocode, scan.functions())), pseudocode_of_each)
    while True:
        try:
            if not (batch := sweep.take(scan.call.control, "Searching", scan.deadline)):
                return
        except TimeoutError:
            batch = []
        except BinloupeError:
            # The next page takes a cancelled search up again.
            if not scan.call.control.cancelled:
                raise
            batch = []
        for function, found in batch:
            if isinstance(found, BinloupeError):
                scan.failures += 1
                continue
            for line in found.lines:
                if matches(line.text):
                    yield _Hit(line.addrs[0] if line.addrs else function.addr, line.text.strip())
        scan.fraction = sweep.fraction
        yield None


_SEARCHES = {
    "text": _text,
    "bytes": _bytes,
    "constant": _constant,
    "instruction": _instruction,
    "pseudocode": _pseudocode,
}


OPERATION = Operation(search, "search", ("query",))
