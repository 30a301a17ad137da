"""The relocations of an ELF object file or kernel module, whose sections are laid out from address 0."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from lief import ELF
from msgspec.structs import replace

from binloupe.arch import PROCESSORS
from binloupe.formats.demangling import short_name, text
from binloupe.formats.image import Image
from binloupe.formats.memory import Memory
from binloupe.formats.objects import fields
from binloupe.formats.objects.fields import QUAD, WORD, Field
from binloupe.formats.objects.stubs import Outside, align
from binloupe.formats.unwind.cursor import Cursor
from binloupe.model.image import Region

_ABSOLUTE, _COMMON = 0xFFF1, 0xFFF2
_CREL = 0x4000_0014
_GOT = "_GLOBAL_OFFSET_TABLE_"


class _Kind(NamedTuple):
    field: Field
    target: Literal["symbol", "callee", "slot", "got"] = "symbol"
    origin: Literal["zero", "place", "page", "got"] = "zero"
    shift: int = 0
    """The field takes the value's upper half, though it holds the whole addend."""


_KINDS = {
    name: kind
    for names, kind in {
        "X86_64_64 AARCH64_ABS64": _Kind(QUAD),
        "X86_32 X86_64_32 X86_64_32S AARCH64_ABS32 ARM_ABS32 ARM_TARGET1": _Kind(WORD),
        "X86_64_PC64 AARCH64_PREL64": _Kind(QUAD, "symbol", "place"),
        "X86_PC32 X86_64_PC32 AARCH64_PREL32 ARM_REL32": _Kind(WORD, "symbol", "place"),
        "X86_PLT32 X86_64_PLT32": _Kind(WORD, "callee", "place"),
        "X86_64_GOTPCREL X86_64_GOTPCRELX X86_64_REX_GOTPCRELX": _Kind(WORD, "slot", "place"),
        "ARM_GOT_PREL ARM_TARGET2": _Kind(WORD, "slot", "place"),
        "X86_GOT32 X86_GOT32X X86_64_GOT32 ARM_GOT_BREL": _Kind(WORD, "slot", "got"),
        "X86_GOTOFF ARM_GOTOFF32": _Kind(WORD, "symbol", "got"),
        "X86_GOTPC X86_64_GOTPC32 ARM_BASE_PREL": _Kind(WORD, "got", "place"),
        "X86_64_GOT64": _Kind(QUAD, "slot", "got"),
        "X86_64_GOTOFF64": _Kind(QUAD, "symbol", "got"),
        "X86_64_PLTOFF64": _Kind(QUAD, "callee", "got"),
        "X86_64_GOTPC64": _Kind(QUAD, "got", "place"),
        "AARCH64_CALL26 AARCH64_JUMP26": _Kind(fields.BRANCH_26, "callee", "place"),
        "AARCH64_CONDBR19": _Kind(fields.BRANCH_19, "callee", "place"),
        "AARCH64_TSTBR14": _Kind(fields.BRANCH_14, "callee", "place"),
        "AARCH64_LD_PREL_LO19": _Kind(fields.BRANCH_19, "symbol", "place"),
        "AARCH64_GOT_LD_PREL19": _Kind(fields.BRANCH_19, "slot", "place"),
        "AARCH64_ADR_PREL_LO21": _Kind(fields.ADR, "symbol", "place"),
        "AARCH64_ADR_PREL_PG_HI21 AARCH64_ADR_PREL_PG_HI21_NC": _Kind(fields.ADRP, "symbol", "page"),
        "AARCH64_ADR_GOT_PAGE": _Kind(fields.ADRP, "slot", "page"),
        "AARCH64_LD64_GOT_LO12_NC": _Kind(fields.low_12(3), "slot"),
        "AARCH64_LD64_GOTPAGE_LO15": _Kind(Field(4, ((3, 10, 12),)), "slot", "got"),
        "AARCH64_ADD_ABS_LO12_NC": _Kind(fields.low_12(0)),
        **{f"AARCH64_LDST{8 << n}_ABS_LO12_NC": _Kind(fields.low_12(n)) for n in range(5)},
        **{f"AARCH64_MOVW_UABS_G{n} AARCH64_MOVW_UABS_G{n}_NC": _Kind(fields.move_wide(n)) for n in range(4)},
        "ARM_PREL31": _Kind(fields.PREL_31, "symbol", "place"),
        "ARM_CALL ARM_JUMP24 ARM_PC24 ARM_PLT32": _Kind(fields.ARM_BRANCH, "callee"),
        "ARM_THM_CALL ARM_THM_JUMP24": _Kind(fields.THUMB_CALL, "callee"),
        "ARM_THM_JUMP19": _Kind(fields.THUMB_BRANCH, "callee"),
        "ARM_THM_JUMP11": _Kind(fields.THUMB_JUMP, "callee"),
        "ARM_MOVW_ABS_NC": _Kind(fields.ARM_MOVE),
        "ARM_MOVT_ABS": _Kind(fields.ARM_MOVE, shift=16),
        "ARM_MOVW_PREL_NC": _Kind(fields.ARM_MOVE, "symbol", "place"),
        "ARM_MOVT_PREL": _Kind(fields.ARM_MOVE, "symbol", "place", 16),
        "ARM_THM_MOVW_ABS_NC": _Kind(fields.THUMB_MOVE),
        "ARM_THM_MOVT_ABS": _Kind(fields.THUMB_MOVE, shift=16),
        "ARM_THM_MOVW_PREL_NC": _Kind(fields.THUMB_MOVE, "symbol", "place"),
        "ARM_THM_MOVT_PREL": _Kind(fields.THUMB_MOVE, "symbol", "place", 16),
    }.items()
    for name in names.split()
}
_UNNAMED_BY_LIEF = {("X86", 43): "X86_GOT32X"}
_WITHOUT_EFFECT = ("_NONE", "_V4BX")
_X86_CALL = (b"\xe8", b"\xe9", *(bytes([0x0F, 0x80 + condition]) for condition in range(16)))


class _Relocation(NamedTuple):
    section: int
    """The file offset of the section that it changes."""
    offset: int
    type: int
    symbol: ELF.Symbol | None
    addend: int | None


def place_sections(sections: list[Region], alignments: list[int]) -> list[Region]:
    """Give the loaded sections addresses, code first, so that `.text` has those that objdump prints."""
    placed = list(sections)
    cursor = 0
    for position in sorted(range(len(sections)), key=lambda position: not sections[position].executable):
        if sections[position].perms != "---":
            placed[position] = replace(sections[position], start=align(cursor, alignments[position]))
            cursor = placed[position].end
    return placed


def _relocations(binary: ELF.Binary, data: bytes, warnings: list[str]) -> Iterator[_Relocation]:
    for found in binary.object_relocations:
        if found.section:
            number, addend = getattr(found.type, "value", found.type), found.addend if found.is_rela else None
            yield _Relocation(found.section.offset, found.address, number & 0xFFFF, found.symbol, addend)  # type: ignore[operator]
    sections = list(binary.sections)
    tables = [section for section in sections if is_crel(section) and section.information < len(sections)]
    symbols = list(binary.symtab_symbols) if tables else []
    for table in tables:
        try:
            for offset, number, symbol, addend in _compact(data[table.offset : table.offset + table.size]):
                yield _Relocation(sections[table.information].offset, offset, number, symbols[symbol], addend)
        except (IndexError, ValueError):
            warnings.append(f"The relocations in {text(table.name)} are damaged: some targets are wrong.")


def is_crel(section: ELF.Section) -> bool:
    return getattr(section.type, "value", section.type) == _CREL


def _compact(table: bytes) -> Iterator[tuple[int, int, int, int | None]]:
    """CREL, which LIEF does not read: each entry has only what differs from the one before."""
    cursor = Cursor(Memory([Region("", 0, len(table), 0, len(table), "r--")], [memoryview(table)], 8), 0)
    header = cursor.leb()
    has_addends, offset, symbol, number, addend = bool(header & 4), 0, 0, 0, 0
    for _ in range(header >> 3):
        step = cursor.leb()
        offset += step >> 2 + has_addends
        symbol += cursor.leb(signed=True) if step & 1 else 0
        number += cursor.leb(signed=True) if step & 2 else 0
        addend += cursor.leb(signed=True) if step & 4 and has_addends else 0
        yield (offset << (header & 3)) % (1 << 32), number, symbol, addend if has_addends else None


def link(binary: ELF.Binary, data: bytes, image: Image, sections: list[Region]) -> None:
    starts = {s.offset: s.start for s in sections if s.perms != "---" and s.file_size}
    relocations = [found for found in _relocations(binary, data, image.warnings) if found.section in starts]
    outside = Outside(image, len(relocations), short_name)
    prefix, members = PROCESSORS[image.header.arch].engines.lief, ELF.Relocation.TYPE.__members__
    names = {kind.value - members[f"{prefix}_NONE"].value: name for name, kind in members.items() if prefix}
    for relocation in relocations:
        number = relocation.type
        name = names.get(number) or _UNNAMED_BY_LIEF.get((prefix, number), f"type {number}")
        if not name.endswith(_WITHOUT_EFFECT):
            place, kind = starts[relocation.section] + relocation.offset, _KINDS.get(name)
            target = target_of(relocation.symbol, sections, outside)
            if kind is None or target is None or not _apply(image, outside, kind, place, target, relocation):
                outside.skipped[name] += 1
    outside.finish(".plt", ".got")


def target_of(symbol: ELF.Symbol | None, sections: list[Region], outside: Outside) -> str | int | None:
    """An address, or the name of what is missing."""
    if symbol is None:
        return None
    if symbol.shndx in (0, _COMMON):
        return outside.got if symbol.name == _GOT else text(symbol.name) or 0
    if symbol.shndx == _ABSOLUTE:
        return symbol.value
    return sections[symbol.shndx].start + symbol.value if symbol.shndx < len(sections) else None


def _apply(
    image: Image, outside: Outside, kind: _Kind, place: int, target: str | int, found: _Relocation
) -> bool:
    memory, field = image.memory, kind.field
    addend = field.read(memory, place) if found.addend is None else found.addend
    if field is fields.ARM_BRANCH or field in fields.THUMB_BRANCHES:
        # With CREL, clang leaves a branch's addend in the instruction.
        addend = addend or field.read(memory, place)
        from_thumb = field is not fields.ARM_BRANCH
        is_call = field is fields.THUMB_CALL and (memory.integer(place, 4) or 0) >> 30 == 3
        addr = outside.callee(target, thumb_jump=from_thumb and not is_call)
        # Only a function's symbol says which kind of code is there.
        is_label = isinstance(target, int) and found.symbol and found.symbol.type != ELF.Symbol.TYPE.FUNC
        return fields.write_arm_branch(memory, field, place, addr + addend | bool(is_label and from_thumb))
    before = bytes(memory.view(place - 2, 2)) or bytes(memory.view(place - 1, 1))
    is_x86_word = field is WORD and PROCESSORS[image.header.arch].encodings.has_whole_addresses
    if kind.target == "callee" or (is_x86_word and kind.origin == "place" and before.endswith(_X86_CALL)):
        addr = outside.callee(target)
    else:
        addr = (
            outside.got
            if kind.target == "got"
            else (outside.slot if kind.target == "slot" else outside.address)(target)
        )
    origin = {"zero": 0, "place": place, "page": place & ~0xFFF, "got": outside.got}[kind.origin]
    if is_x86_word and kind[1:3] == ("slot", "got") and before[-1:] and before[-1] & 0xC7 == 5:
        origin = 0  # The operand has no register to hold the GOT.
    if "got" in (kind.target, kind.origin):
        image.tables["got"] = (outside.got, 0)
    written = field.write(memory, place, addr + addend - origin >> kind.shift)
    if written and field in (WORD, QUAD) and (kind.origin == "zero" or (kind.origin == "got" and not origin)):
        image.pointers[place] = (addr + addend) % (1 << 8 * memory.pointer_size)
    elif field in (fields.ARM_MOVE, fields.THUMB_MOVE) and kind.origin == "zero":
        image.built_addresses.add(addr + addend)
    return written
