"""Turns an emulated process into a file that can be analysed: its memory, its entry point and its imports."""

import re
from collections.abc import Iterator
from itertools import groupby

from binloupe.emulation.memory import EXECUTE, MOST_MEMORY, PAGE, READ, WRITE
from binloupe.emulation.session import Session
from binloupe.formats.rebuild import Piece, Slot, declared_regions, elf_from, pe_from
from binloupe.model.errors import BinloupeError, Code


def dump(session: Session, entry: int) -> tuple[bytes, int]:
    """The file, and how many imports it names."""
    header, memory = session.program.header, session.memory
    span = _extent(session, entry)
    if len(span) > MOST_MEMORY // 2:
        raise BinloupeError(Code.TOO_LARGE, f"The unpacked program would take {len(span) >> 20} MB.")
    ran = {*session.pages_run, entry & -PAGE}
    is_own = entry in session.program.memory
    # Memory that a stub has asked for has one set of rights, but the headers in it know better.
    declared = [] if is_own else declared_regions(memory.read(span.start, PAGE), span.start, session.cpu.word)

    def kind(page: int) -> tuple[str, int]:
        if regions := [region for region in declared if region.start < page + PAGE and page < region.end]:
            writes, runs = any(r.writable for r in regions), any(r.executable for r in regions)
            return regions[0].name, READ | WRITE * writes | EXECUTE * runs
        section = session.program.section_at(page) if is_own and header.format == "pe" else None
        return section.name if section else ".dump", READ if declared else memory.rights(page)

    pieces = []
    for (name, rights), group in groupby(span[::PAGE], kind):
        pages = list(group)
        if rights:
            runs = bool(rights & EXECUTE) or not ran.isdisjoint(pages)
            data = memory.read(pages[0], len(pages) * PAGE)
            pieces.append(Piece(name, pages[0], data, bool(rights & WRITE), runs))
    slots = [slot for piece in pieces for slot in _slots(session, piece)]
    build = pe_from if header.os == "windows" else elf_from
    return build(session.cpu.arch, pieces, entry, slots), len({(slot.library, slot.name) for slot in slots})


def _extent(session: Session, entry: int) -> range:
    """The program's own pages, or else the memory that it has got for the code."""
    memory, segments = session.memory, session.program.memory.segments
    if entry in session.program.memory:
        return range(segments[0].start & -PAGE, segments[-1].end + -segments[-1].end % PAGE)
    for start, size in sorted(session.process.sizes.items(), reverse=True):
        if start <= entry < start + size:
            return range(start & -PAGE, start + size + -(start + size) % PAGE)
    start = end = entry & -PAGE
    on_stack = entry in session.machine.stack
    while start and (start - PAGE in memory.originals if on_stack else memory.rights(start - PAGE)):
        start -= PAGE
    while end in memory.originals if on_stack else memory.rights(end):
        end += PAGE
    return range(start, end)


def _slots(session: Session, piece: Piece) -> Iterator[Slot]:
    """Each import has an address of its own, so any word that holds one is a slot."""
    word, stubs = session.cpu.word, session.machine.stubs
    order = session.cpu.order
    for high in {(addr >> 16).to_bytes(word - 2, order) for addr in stubs}:
        for match in re.finditer(re.escape(high), piece.data):
            at = match.start() - 2 * (order == "little")
            if at >= 0 and (found := stubs.get(int.from_bytes(piece.data[at : at + word], order))):
                yield Slot(piece.start + at, *found)
