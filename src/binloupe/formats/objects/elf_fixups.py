"""The relocations of an ELF object file or kernel module, for the processors whose records describe them."""

from collections.abc import Iterator
from typing import NamedTuple

from lief import ELF

from binloupe.arch import PROCESSORS
from binloupe.arch.facts import Fixup
from binloupe.formats.demangling import short_name
from binloupe.formats.elf_linking import entries, has_descriptors
from binloupe.formats.image import Image
from binloupe.formats.objects.elf import is_crel, target_of
from binloupe.formats.objects.fields import Field
from binloupe.formats.objects.stubs import Outside
from binloupe.model.image import Region

_RELA, _REL = 4, 9
_GLOBAL_POINTERS, _GP_DISTANCE = (".TOC.", "__gnu_local_gp", "_gp"), "_gp_disp"
_MIPS_LOW, _PPC_CALL_BY_TABLE = 6, 18


class _Relocation(NamedTuple):
    place: int
    type: int
    symbol: int
    addend: int | None


def link(binary: ELF.Binary, data: bytes, image: Image, sections: list[Region]) -> None:
    tables = [*_tables(binary, data, image, sections)]
    outside = Outside(image, sum(map(len, tables)), short_name)
    outside.skipped.update("CREL" for table in binary.sections if is_crel(table))
    linker = _Linker(image, outside, [*binary.symtab_symbols], sections)
    relocations = [each for table in tables for each in linker.with_addends(table)]
    # A call may go by way of a descriptor, and a lower part takes its value from the upper one.
    for relocation in sorted(relocations, key=linker.depends_on_others):
        if not linker.apply(relocation):
            outside.skipped[f"type {relocation.type}"] += 1
    outside.finish(".plt", ".got")


def _tables(
    binary: ELF.Binary, data: bytes, image: Image, sections: list[Region]
) -> Iterator[list[_Relocation]]:
    for table in binary.sections:
        kind = getattr(table.type, "value", table.type)
        if kind in (_RELA, _REL) and table.information < len(sections):
            host, content = (
                sections[table.information],
                memoryview(data)[table.offset : table.offset + table.size],
            )
            if host.perms != "---" and host.file_size:
                found = entries(image, content, kind == _RELA)
                yield [
                    _Relocation(host.start + at, number, symbol, addend)
                    for at, number, symbol, addend in found
                ]


class _Linker:
    def __init__(
        self, image: Image, outside: Outside, symbols: list[ELF.Symbol], sections: list[Region]
    ) -> None:
        self._image, self._outside, self._symbols, self._sections = image, outside, symbols, sections
        self._files = files = PROCESSORS[image.header.arch].files
        self._values: dict[int, int] = {}
        """What was worked out for each place."""
        self._built: set[int] = set()
        """The symbols whose upper halves are in the code. Any other's lower half is an offset from a slot's page."""
        if files.got_bias:
            own = image.section(".toc")
            image.header.global_pointer = own.start + files.got_bias if own else outside.got

    def depends_on_others(self, relocation: _Relocation) -> bool:
        return any(
            each.target in ("callee", "partner") for each in self._files.fixups.get(relocation.type, ())
        )

    def _is_local(self, number: int) -> bool:
        return number < len(self._symbols) and self._symbols[number].binding == ELF.Symbol.BINDING.LOCAL

    def with_addends(self, table: list[_Relocation]) -> list[_Relocation]:
        """Where they are in the code, that of an upper half goes on in the next lower half for the same symbol."""
        memory, lows, done = self._image.memory, dict[int, int](), []
        for relocation in reversed(table):
            place, number, symbol, addend = relocation
            for fixup in self._files.fixups.get(number, ()) if addend is None else ():
                addend = Field(fixup.size, fixup.runs).read(memory, place)
                if fixup.target == "local page" and self._is_local(symbol):
                    addend = (addend << 16) + lows.get(symbol, 0)
                elif fixup.carry:
                    addend += lows.get(symbol, 0)
                elif number == _MIPS_LOW:
                    lows[symbol] = addend
            done.append(relocation._replace(addend=addend))
        return done[::-1]

    def apply(self, relocation: _Relocation) -> bool:
        place, number, symbol, addend = relocation
        fixups, memory = self._files.fixups.get(number), self._image.memory
        if not fixups or symbol >= len(self._symbols):
            return fixups == ()
        gp, first = self._image.header.global_pointer or self._outside.got, fixups[0]
        target = target_of(self._symbols[symbol], self._sections, self._outside)
        if target == _GP_DISTANCE:
            target = gp - place + 4 * (number == _MIPS_LOW)
        # That addend says where the caller's table is, for a stub.
        addend = 0 if number == _PPC_CALL_BY_TABLE and first.target == "callee" else addend or 0
        target = gp if target in _GLOBAL_POINTERS or first.target == "gp" else target
        if target is None or (addr := self._address(first, target, addend, symbol)) is None:
            return False
        value = self._values[place] = first.sign * (
            addr - {"zero": 0, "place": place, "gp": gp}[first.origin]
        )
        is_near = (
            self._files.lists_got and first.origin == "gp" and first.runs == ((0, 0, 16),) and first.sign > 0
        )
        if is_near and not -0x8000 <= value < 0x8000:
            return False
        if first.origin == "zero" and first.target == "symbol" and not first.accumulates:
            if first.runs == ((0, 0, 8 * memory.pointer_size),):
                self._image.pointers[place] = addr % (1 << 8 * memory.pointer_size)
            elif first.carry or symbol in self._built:
                self._built.add(symbol)
                self._image.built_addresses.add(addr)
        for fixup in fixups:
            field, at = Field(fixup.size, fixup.runs), place + fixup.offset
            if not field.write(memory, at, value + fixup.carry + field.read(memory, at) * fixup.accumulates):
                return False
        return True

    def _address(self, fixup: Fixup, target: str | int, addend: int, symbol: int) -> int | None:
        outside, memory = self._outside, self._image.memory
        if fixup.target == "partner":
            return self._values.get(target) if isinstance(target, int) else None
        if fixup.target == "callee":
            addr = outside.callee(target) + addend
            is_descriptor = (
                has_descriptors(self._image) and (home := memory.segment_at(addr)) and not home.executable
            )
            return memory.pointer(addr) if is_descriptor else addr
        if fixup.target in ("symbol", "gp"):
            return outside.address(target) + addend
        if isinstance(target, str):
            return outside.slot(target)
        is_page = fixup.target == "page" or (fixup.target == "local page" and self._is_local(symbol))
        return outside.slot(target + addend + 0x8000 & ~0xFFFF if is_page else target + addend)
