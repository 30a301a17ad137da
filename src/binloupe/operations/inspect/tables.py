"""The parts that the index holds: headers, regions, imports, exports, symbols and relocations."""

from collections.abc import Iterator
from typing import Any

from binloupe.model.image import Region
from binloupe.model.text import one_line, safe_name
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import Row


class RegionRow(Row, kw_only=True):
    addr: str | None
    size: int
    file_offset: str | None
    file_size: int
    perms: str
    entropy: float | None = None
    name: str


class LibraryRow(Row, kw_only=True):
    imports: int
    name: str


class ImportRow(Row, kw_only=True):
    addr: str | None
    """Of the slot that the loader fills."""
    stub: str | None = None
    library: str
    ordinal: int | None = None
    delayed: bool = False
    name: str
    mangled: str | None = None


class ExportRow(Row, kw_only=True):
    addr: str | None
    ordinal: int | None = None
    forward: str | None = None
    name: str
    mangled: str | None = None


class SymbolRow(Row, kw_only=True):
    addr: str
    size: int
    kind: str
    name: str
    mangled: str | None = None


class EntryRow(Row, kw_only=True):
    addr: str
    kind: str
    name: str | None


class RelocationRow(Row, kw_only=True):
    addr: str
    value: str
    name: str | None


def _address(addr: int | None) -> str | None:
    return None if addr is None else hex(addr)


def _mangled(name: str, raw: str | None) -> str | None:
    return safe_name(raw) if raw and raw.removeprefix("_") != name and raw != name else None


def _region(region: Region, entropy: float | None) -> RegionRow:
    in_file = region.file_size and region.offset != Region.NOT_IN_FILE
    return RegionRow(
        addr=None if region.perms == "---" else hex(region.start),
        size=region.size,
        file_offset=hex(region.offset) if in_file else None,
        file_size=region.file_size,
        perms=region.perms,
        entropy=round(entropy, 2) if in_file and entropy is not None else None,
        name=safe_name(region.name),
    )


def sections(call: Call) -> list[RegionRow]:
    summary = call.program.summary
    return list(map(_region, summary.sections, summary.file.section_entropy))


def segments(call: Call) -> list[RegionRow]:
    summary = call.program.summary
    entropies = [None] * len(summary.segments) if summary.sections else summary.file.section_entropy
    return list(map(_region, summary.segments, entropies))


def libraries(call: Call) -> list[LibraryRow]:
    counts = dict.fromkeys(call.program.header.libraries, 0)
    for library, _ in {(entry.library, entry.raw) for entry in call.program.imports if entry.library}:
        counts[library] = counts.get(library, 0) + 1
    return [LibraryRow(imports=count, name=safe_name(name)) for name, count in counts.items()]


def imports(call: Call) -> list[ImportRow]:
    """One row for each name, however many slots it has."""
    rows: dict[tuple[str, str], ImportRow] = {}
    for entry in call.program.imports:
        stubs = [] if entry.addr is None else call.program.thunks_to(entry.addr)
        if stubs or (entry.library, entry.raw) not in rows:
            rows[entry.library, entry.raw] = ImportRow(
                addr=_address(entry.addr),
                stub=hex(stubs[0].addr) if stubs else None,
                library=safe_name(entry.library),
                ordinal=entry.ordinal,
                delayed=entry.delayed,
                name=safe_name(entry.name),
                mangled=_mangled(entry.name, entry.raw),
            )
    return list(rows.values())


def exports(call: Call) -> Iterator[ExportRow]:
    for export in call.program.exports:
        yield ExportRow(
            addr=_address(export.addr),
            ordinal=export.ordinal,
            forward=export.forward and safe_name(export.forward),
            name=safe_name(export.name),
            mangled=_mangled(export.name, export.raw),
        )


def symbols(call: Call) -> Iterator[SymbolRow]:
    for name in call.program.names():
        mangled = _mangled(name.name, name.raw)
        yield SymbolRow(
            addr=hex(name.addr), size=name.size, kind=name.kind, name=safe_name(name.name), mangled=mangled
        )


def entry_points(call: Call) -> Iterator[EntryRow]:
    for entry in call.program.summary.entry_points:
        yield EntryRow(addr=hex(entry.addr), kind=entry.kind, name=call.names.at(entry.addr))


def relocations(call: Call) -> Iterator[RelocationRow]:
    for place, value in sorted(call.program.pointers.items()):
        yield RelocationRow(addr=hex(place), value=hex(value), name=call.names.at(value))


def headers(call: Call) -> dict[str, Any]:
    summary = call.program.summary
    header = summary.header
    entry = next((point.addr for point in summary.entry_points if point.kind in ("entry", "main")), None)
    return {
        "path": one_line(str(call.binary.source.path)),
        "size": summary.file.size,
        "format": header.format,
        "arch": header.arch,
        "bits": header.arch.pointer_size * 8,
        "type": header.type,
        "base": hex(header.base),
        "entry": _address(entry),
        **({"slices": header.slices} if header.slices else {}),
        **{key: safe_name(value) for key, value in header.details.items()},
        **header.mitigations,
    }
