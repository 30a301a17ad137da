"""Cuts a program's data into pieces, at each place that code, a pointer or a symbol names."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import cached_property
from typing import Literal, NamedTuple

from binloupe.analysis.compare.fingerprints import real_strings
from binloupe.model.image import Region
from binloupe.model.index import RefKind
from binloupe.store.program import Program

_LINKERS_SECTIONS = re.compile(
    r"\.(?:note|hash|gnu\.(?:hash|version)|dyn|rel[ar]?\.|reloc$|i?got|i?plt|eh_fram|sframe|gcc_exc|ARM\.ex"
    r"|(?:preinit|init|fini)_array|[cd]tors|CRT|[pxie]data|didat|buildid|z?debug|gfids|giats|00cfg|symtab"
    r"|reginfo|MIPS\.|toc$|opd$|glink)"
    r"|__(?:(?:auth_)?(?:got|stubs)|[ln][al]_symbol_ptr|stub_helper|unwind_info|compact_unwind|eh_frame"
    r"|gcc_except_tab|init_offsets|mod_init_func)"
    r"|.*(?:gopclntab|go.buildinfo|go.module|go.fipsinfo|typelink|itablink)$"
)
"""They describe the rest of the file, so they change whenever anything does."""
_SURELY_TEXT = 4
Kind = Literal["data", "text", "other"]


class Piece(NamedTuple):
    start: int
    end: int
    kind: Kind
    """`text` is a string in use, which is compared as one. `other` has no content worth comparing."""
    section: Region


class Pieces:
    def __init__(self, program: Program) -> None:
        self.program, self.memory = program, program.memory
        self.functions = {function.addr: function for function in program.functions()}
        self.uses: dict[int, list[int]] = defaultdict(list)
        """The data that each function refers to, in the order of its instructions."""
        self.users: dict[int, set[int]] = defaultdict(set)
        self.pointers: dict[int, int] = {}
        self._distances: dict[int, int] = {}
        self.gots = [s for s in program.summary.sections if s.name.startswith((".got", "__got"))]
        self._blocks = sorted((b.start, b.end) for addr in self.functions for b in program.blocks(addr))
        self._block_starts = [start for start, _ in self._blocks]
        self.all = self._cut(self._read_references())
        self._starts = [piece.start for piece in self.all]

    def _read_references(self) -> set[int]:
        targets, by_owner = set(), defaultdict(list)
        for source, target, kind, owner in self.program.references_from(0, 1 << 64):
            if owner is None:
                self.pointers[source] = target
                targets.add(target)
            elif kind > RefKind.JUMP and (function := self.functions.get(owner)):
                by_owner[owner if function.parent is None else function.parent].append((source, target))
        for user, references in by_owner.items():
            # A distance may look like an address too.
            distances = self._distances_in(references)
            self._distances.update(distances)
            mistaken = set(distances.values())
            # A linker may or may not go through the GOT.
            reached = (self._behind_the_got(target) for _, target in references if target not in mistaken)
            for target in dict.fromkeys(addr for addr in reached if addr is not None):
                if not self._is_code(target):
                    targets.add(target)
                    self.uses[user].append(target)
                    self.users[target].add(user)
        for place in self._distances:
            self.pointers.pop(place, None)
        return targets

    def _behind_the_got(self, addr: int) -> int | None:
        is_slot = addr in self.program.import_slots or any(got.start <= addr < got.end for got in self.gots)
        return self.pointers.get(addr) if is_slot else addr

    def _distances_in(self, references: list[tuple[int, int]]) -> dict[int, int]:
        """The words of a function's literal pools that it adds to the program counter or the GOT, by place."""
        if self.memory.pointer_size != 4:
            return {}
        reached = {target - source - ahead for source, target in references for ahead in (4, 8)}
        reached |= {target - got.start for _, target in references for got in self.gots}
        words = ((at, self.memory.integer(at, 4, signed=True)) for _, at in references)
        return {at: word for at, word in words if word and word in reached and self._is_among_code(at)}

    def _is_among_code(self, addr: int) -> bool:
        section = self.program.section_at(addr)
        return bool(section and section.executable)

    def _is_code(self, addr: int) -> bool:
        position = bisect_right(self._block_starts, addr) - 1
        return position >= 0 and addr < self._blocks[position][1]

    def _marks(self, targets: set[int]) -> dict[int, Kind | None]:
        """What starts where. None goes on as the section does: data among data, and padding among code."""
        program = self.program
        symbols = [name for name in program.names() if name.kind == "data"]
        self.names = {name.addr: name.raw or name.name for name in symbols}
        marks: dict[int, Kind | None] = {name.addr + name.size: None for name in symbols}
        marks |= dict.fromkeys(targets | self.names.keys(), "data")
        used = sorted(targets)
        for string in real_strings(program):
            end = string.addr + string.size
            after = bisect_left(used, end)
            inside = used[bisect_left(used, string.addr) : after]
            # A table of numbers may start like a short string.
            rest = self.memory.view(end, min([end + 16, *used[after : after + 1]]) - end)
            if inside and (len(string.text) >= _SURELY_TEXT or not any(rest)):
                marks |= dict.fromkeys([string.addr, *inside], "text")
                marks.setdefault(end, None)
        for addr in self.functions:
            for table in program.jump_tables(addr):
                marks[table.table] = "other"
                marks.setdefault(table.table + table.entry_size * len(table.targets), None)
        return marks | dict.fromkeys(
            [*self._distances, *program.summary.bookkeeping, *program.import_slots], "other"
        )

    def _cut(self, targets: set[int]) -> list[Piece]:
        marks = self._marks(targets)
        places, pieces = sorted(marks), list[Piece]()
        summary = self.program.summary
        loaded = [section for section in summary.sections if section.perms != "---"] or summary.segments
        for section in sorted(loaded, key=lambda section: section.start):
            if pieces and section.start < pieces[-1].end:
                continue
            has_content = section.file_size and not _LINKERS_SECTIONS.match(section.name)
            inside = places[bisect_right(places, section.start) : bisect_left(places, section.end)]
            usual: Kind = "other" if section.executable or not section.offset else "data"
            for start, end in zip([section.start, *inside], [*inside, section.end], strict=True):
                following = bisect_left(self._block_starts, start)
                end = min([end, *self._block_starts[following : following + 1]])
                if start < end and not self._is_code(start):
                    # More than a constant inside a function is code that the index did not reach.
                    is_code = section.executable and end - start > 16 and self.program.function_at(start)
                    kind = (marks.get(start) or usual) if has_content and not is_code else "other"
                    pieces.append(Piece(start, end, kind, section))
        return pieces

    def at(self, addr: int) -> Piece | None:
        position = bisect_right(self._starts, addr) - 1
        return self.all[position] if position >= 0 and addr < self.all[position].end else None

    def users_of(self, piece: Piece) -> list[int]:
        """The functions that refer to it or, if none does, to what points to it."""
        holders = (self.at(source) for source, *_ in self.program.references_to(piece.start))
        further = (user for holder in holders if holder for user in self.users.get(holder.start, ()))
        return sorted(self.users.get(piece.start) or set(further))

    def content(self, piece: Piece) -> bytes:
        return bytes(self.memory.view(piece.start, piece.end - piece.start))

    @cached_property
    def _pointer_places(self) -> list[int]:
        return sorted(self.pointers.keys() | self.program.pointers.keys())

    def pointers_in(self, piece: Piece) -> list[int]:
        places = self._pointer_places
        return places[bisect_left(places, piece.start) : bisect_left(places, piece.end)]

    def outline(self, piece: Piece) -> bytes:
        """Its content, less what changes when things move: pointers, and the padding at its end."""
        content, word = bytearray(self.content(piece)), self.memory.pointer_size
        for place in self.pointers_in(piece):
            content[place - piece.start : place - piece.start + word] = b"*" * word
        return bytes(content.rstrip(b"\0"))
