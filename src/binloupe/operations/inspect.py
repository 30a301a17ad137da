"""The parts of a file, as its format describes them."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from msgspec import UNSET, UnsetType, structs

from binloupe.model.errors import BinloupeError
from binloupe.model.image import Region
from binloupe.model.survey import Detail
from binloupe.model.text import one_line, safe_name
from binloupe.operations import learnt, survey
from binloupe.operations.base import Filter, ListRequest, PagedResult, Row
from binloupe.operations.call import Call
from binloupe.operations.patterns import name_filter
from binloupe.operations.views import Source, Table, View, facts
from binloupe.triage import indicators
from binloupe.triage.findings import Indicator
from binloupe.triage.structure import place_of

Part = Literal[
    "headers", "segments", "sections", "libraries", "imports", "exports", "symbols", "entry_points", "relocations",
    "resources", "manifest", "version", "rich", "load_config", "notes", "dynamic", "load_commands", "entitlements",
    "signature", "debug", "overlay", "runtime", "classes", "toolchain", "hashes", "entropy", "crypto", "api_hashes",
    "caves", "indicators", "annotations", "types", "history",
]  # fmt: skip
_IN_THE_HEADERS = (
    "headers",
    "segments",
    "sections",
    "libraries",
    "imports",
    "exports",
    "symbols",
    "entry_points",
)
_LONGEST_VALUE = 1000


class Inspect(ListRequest, kw_only=True, frozen=True):
    part: Part
    filter: Filter = ""

    @property
    def needs_code(self) -> bool:
        return self.part not in _IN_THE_HEADERS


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


class DetailRow(Row, kw_only=True):
    addr: str | None = None
    """A target: an address, or `file:` and an offset for what is not loaded."""
    size: int | None = None
    name: str
    value: str
    continued: bool = False


Details = list[DetailRow] | UnsetType


class Inspection(PagedResult, kw_only=True):
    part: Part
    headers: dict[str, Any] | UnsetType = UNSET
    segments: list[RegionRow] | UnsetType = UNSET
    sections: list[RegionRow] | UnsetType = UNSET
    libraries: list[LibraryRow] | UnsetType = UNSET
    imports: list[ImportRow] | UnsetType = UNSET
    exports: list[ExportRow] | UnsetType = UNSET
    symbols: list[SymbolRow] | UnsetType = UNSET
    entry_points: list[EntryRow] | UnsetType = UNSET
    relocations: list[RelocationRow] | UnsetType = UNSET
    resources: Details = UNSET
    manifest: Details = UNSET
    version: Details = UNSET
    rich: Details = UNSET
    load_config: Details = UNSET
    notes: Details = UNSET
    dynamic: Details = UNSET
    load_commands: Details = UNSET
    entitlements: Details = UNSET
    signature: Details = UNSET
    debug: Details = UNSET
    overlay: Details = UNSET
    runtime: Details = UNSET
    classes: Details = UNSET
    toolchain: Details = UNSET
    hashes: Details = UNSET
    entropy: Details = UNSET
    crypto: Details = UNSET
    api_hashes: Details = UNSET
    caves: Details = UNSET
    indicators: list[Indicator] | UnsetType = UNSET
    annotations: list[learnt.AnnotationRow] | UnsetType = UNSET
    types: list[learnt.TypeRow] | UnsetType = UNSET
    history: list[learnt.HistoryRow] | UnsetType = UNSET

    def present(self) -> list[View]:
        content = getattr(self, self.part)
        if self.part == "manifest" and content:
            return [Source("".join(row.value for row in content).replace("\r\n", "\n"), "text")]
        return [facts(content.items()) if self.part == "headers" else table_of(content)]


def table_of(rows: list[Any], title: str = "") -> Table:
    """A column for each field that some row has a value in."""
    fields = rows[0].__struct_fields__ if rows else ()
    columns = [
        name
        for name in fields
        if any(getattr(row, name) not in (None, "", []) and getattr(row, name) is not False for row in rows)
    ]
    return Table(columns, [[getattr(row, name) for name in columns] for row in rows], title)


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


def _exports(call: Call) -> Iterator[ExportRow]:
    for export in call.program.exports:
        yield ExportRow(
            addr=_address(export.addr),
            ordinal=export.ordinal,
            forward=export.forward and safe_name(export.forward),
            name=safe_name(export.name),
            mangled=_mangled(export.name, export.raw),
        )


def _symbols(call: Call) -> Iterator[SymbolRow]:
    for name in call.program.names():
        mangled = _mangled(name.name, name.raw)
        yield SymbolRow(
            addr=hex(name.addr), size=name.size, kind=name.kind, name=safe_name(name.name), mangled=mangled
        )


def _entry_points(call: Call) -> Iterator[EntryRow]:
    for entry in call.program.summary.entry_points:
        yield EntryRow(addr=hex(entry.addr), kind=entry.kind, name=call.names.at(entry.addr))


def _relocations(call: Call) -> Iterator[RelocationRow]:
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


def _rows_of(call: Call, found: list[Detail]) -> Iterator[DetailRow]:
    for detail in found:
        value, addr = detail.value, place_of(call.program, detail)
        step = _LONGEST_VALUE if call.paged else len(value) + 1
        for at in range(0, len(value) or 1, step):
            yield DetailRow(
                addr=addr,
                size=detail.size,
                name=safe_name(detail.name),
                value=value[at : at + step],
                continued=at > 0,
            )


def _hashes(call: Call, warnings: list[str]) -> Iterator[DetailRow]:
    stored = call.program.summary.file
    found = [Detail(name, getattr(stored, name)) for name in ("md5", "sha1", "sha256")]
    for part in (part for part in ("imphash", "tlsh", "ssdeep") if survey.applies(call, part)):
        try:
            found += survey.details(call, part)
        except BinloupeError as error:
            call.control.check()
            warnings.append(f"{part} is missing: {error}")
    return _rows_of(call, found)


_LISTS: dict[str, Callable[[Call], Any]] = {
    "segments": segments,
    "sections": sections,
    "libraries": libraries,
    "imports": imports,
    "exports": _exports,
    "symbols": _symbols,
    "entry_points": _entry_points,
    "relocations": _relocations,
    "indicators": lambda call: indicators.find(call.program),
    "annotations": learnt.annotations,
    "types": learnt.types,
    "history": learnt.history,
}


def inspect(call: Call, request: Inspect) -> Inspection:
    """Show one part of the file's structure, one scan of it, or your own annotations, types and history. runtime
    is .NET, Go or Rust metadata; classes are C++'s; toolchain is compiler and packer."""
    result = Inspection(part=request.part, warnings=list(call.program.summary.warnings))
    matches = name_filter(request.filter)
    if request.part == "headers":
        result.headers = {key: value for key, value in headers(call).items() if matches(key)}
        result.total = len(result.headers)
        return result

    def select() -> list[Row]:
        if request.part == "hashes":
            rows = _hashes(call, result.warnings)
        elif request.part in _LISTS:
            rows = _LISTS[request.part](call)
        else:
            rows = _rows_of(call, survey.details(call, request.part))
        if not request.filter:
            return list(rows)
        return [row for row in rows if any(isinstance(v, str) and matches(v) for v in structs.astuple(row))]

    setattr(
        result,
        request.part,
        call.fill(result, call.remember(select, reuse=request.part != "hashes"), lambda row: row),
    )
    return result
