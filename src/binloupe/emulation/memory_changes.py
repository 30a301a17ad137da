"""What a run has changed in memory, and the text that has appeared there."""

import re
from collections.abc import Iterator
from itertools import groupby, islice

from binloupe.emulation.memory import PAGE
from binloupe.emulation.session import Session
from binloupe.model.emulation import Change

MOST_BYTES, MOST_STRINGS = 64 << 10, 2000
_DIFFERENT = re.compile(rb"[^\0]+(?:\0{1,8}+[^\0]+)*+")
_TEXT = re.compile(rb"[\t\n\r -~](?:[\t\n\r -~]{3,}|\0(?:[\t\n\r -~]\0){3,})")
_ROW = 256
_LONGEST_TEXT = 1000


def _spans(session: Session) -> Iterator[tuple[int, bytes, bytes]]:
    """For each run of written pages: its address, its bytes, and those XORed with what was there."""
    memory = session.memory
    for _, group in groupby(enumerate(sorted(memory.originals)), lambda pair: pair[1] - pair[0] * PAGE):
        pages = [page for _, page in group]
        if pages[0] not in session.machine.own:
            now, before = b"".join(map(memory.page, pages)), b"".join(memory.originals[p] for p in pages)
            yield pages[0], now, (int.from_bytes(now) ^ int.from_bytes(before)).to_bytes(len(now))


def _is_private(session: Session, addr: int) -> bool:
    return addr in session.machine.heap and any(addr in span for span in session.process.private)


def changes(session: Session, buffers: dict[str, range]) -> tuple[list[Change], list[str]]:
    """The stack counts only where it is still in use."""
    machine, sp = session.machine, session.cpu.sp

    def where(addr: int) -> str:
        named = (f"{name}+{addr - span.start:#x}" for name, span in buffers.items() if addr in span)
        if addr in machine.stack:
            return f"sp+{addr - sp:#x}"
        return next(named, "" if addr in session.program.memory else "heap").removesuffix("+0x0")

    found, room = list[Change](), MOST_BYTES
    for base, now, difference in _spans(session):
        for match in _DIFFERENT.finditer(difference, max(sp - base, 0) if base in machine.stack else 0):
            if _is_private(session, base + match.start()):
                continue
            for start in range(match.start(), match.end(), _ROW):
                if (room := room - max(min(_ROW, match.end() - start), 32)) < 0:
                    return found, [f"Changed memory is listed only up to {base + start:#x}."]
                found.append(
                    Change(base + start, now[start : min(start + _ROW, match.end())], where(base + start))
                )
    return found, []


def _texts(session: Session) -> Iterator[tuple[int | None, str]]:
    for base, now, difference in _spans(session):
        for match in _TEXT.finditer(now):
            start, end = match.span()
            # A pointer or a number can have four letters in it, but seldom a terminator on each side too.
            stands_out = end - start >= 7 or not any(now[max(start - 1, 0) : start] + now[end : end + 1])
            if stands_out and any(difference[start:end]) and not _is_private(session, base + start):
                yield base + start, match[0].replace(b"\0", b"").decode()[:_LONGEST_TEXT]


def new_strings(session: Session) -> tuple[list[tuple[int | None, str]], list[str]]:
    found = list(islice(_texts(session), MOST_STRINGS + 1))
    return found[:MOST_STRINGS], [f"Only {MOST_STRINGS} new strings are listed."] * (
        len(found) > MOST_STRINGS
    )
