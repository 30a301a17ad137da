"""An ELF file's notes, dynamic section and debug information."""

import struct
from collections.abc import Iterator

from lief import ELF

from binloupe.formats import elf, parts
from binloupe.formats.debug.dwarf.directory import units
from binloupe.formats.debug.dwarf.entries import Info
from binloupe.formats.debug.dwarf.sections import Sections
from binloupe.formats.demangling import text
from binloupe.formats.details.pe import label, overlay_between
from binloupe.model.survey import Detail

_LONGEST_NOTE = 512


class Details:
    """Each public method is a part."""

    def __init__(self, data: bytes, _arch: object) -> None:
        config = ELF.ParserConfig()
        config.parse_relocations = config.parse_symtab_symbols = False
        self._data = data
        self._binary = ELF.parse(data, config) or parts.damaged("ELF")

    def _content(self, name: str) -> bytes:
        section = self._binary.get_section(name)
        return bytes(section.content) if section else b""

    def notes(self) -> Iterator[Detail]:
        for note in self._binary.notes:
            content = bytes(note.description)[:_LONGEST_NOTE]
            if note.type == ELF.Note.TYPE.GNU_ABI_TAG and len(content) == 16:
                value = "system {}, kernel {}.{}.{}".format(
                    *struct.unpack(f"{'<>'[self._data[5] == 2]}4I", content)
                )
            else:
                words = content.rstrip(b"\0").decode("latin-1")
                value = words if words.isascii() and words.isprintable() else content.hex()
            yield Detail(
                f"{text(note.name).rstrip(chr(0))} {label(note.type)}", value, size=len(note.description)
            )
        for comment in dict.fromkeys(filter(None, self._content(".comment").split(b"\0"))):
            yield Detail("comment", text(comment))

    def dynamic(self) -> Iterator[Detail]:
        for entry in self._binary.dynamic_entries:
            if isinstance(entry, ELF.DynamicEntryLibrary | ELF.DynamicSharedObject):
                value = text(entry.name)
            elif isinstance(entry, ELF.DynamicEntryRunPath | ELF.DynamicEntryRpath):
                value = ":".join(entry.paths)
            elif isinstance(entry, ELF.DynamicEntryFlags):
                value = ", ".join(map(label, entry.flags))
            else:
                value = hex(entry.value)
            if entry.tag != ELF.DynamicEntry.TAG.NULL:
                yield Detail(label(entry.tag), value)

    def debug(self) -> Iterator[Detail]:
        if link := self._content(".gnu_debuglink"):
            yield Detail("debug_link", text(link.partition(b"\0")[0]))
        word = 8 if self._binary.type == ELF.Header.CLASS.ELF64 else 4
        yield from units(
            Info(
                Sections(
                    self._data,
                    elf.dwarf_sections(self._binary),
                    word,
                    "big" if self._data[5] == 2 else "little",
                )
            )
        )

    def overlay(self) -> Iterator[Detail]:
        header = self._binary.header
        held = (s for s in self._binary.sections if s.type != ELF.Section.TYPE.NOBITS)
        ends = [
            header.section_header_offset + header.numberof_sections * header.section_header_size,
            *(section.offset + section.size for section in held),
            *(segment.file_offset + segment.physical_size for segment in self._binary.segments),
        ]
        return overlay_between(self._data, max(ends), len(self._data))
