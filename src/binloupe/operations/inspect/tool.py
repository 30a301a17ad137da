"""The parts of a file, as its format describes them."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import UNSET, UnsetType, structs

from binloupe.analysis.triage import indicators
from binloupe.analysis.triage.findings import Indicator
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import Filter, ListRequest, PagedResult, Row
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Source, View, facts, table_of
from binloupe.operations.inspect import user_data
from binloupe.operations.inspect.details import DetailRow, hashes, rows_of
from binloupe.operations.inspect.tables import (
    EntryRow,
    ExportRow,
    ImportRow,
    LibraryRow,
    RegionRow,
    RelocationRow,
    SymbolRow,
    entry_points,
    exports,
    headers,
    imports,
    libraries,
    relocations,
    sections,
    segments,
    symbols,
)
from binloupe.queries import file_details
from binloupe.queries.patterns import name_filter

Part = Literal[
    "headers", "segments", "sections", "libraries", "imports", "exports", "symbols", "entry_points", "relocations",
    "resources", "manifest", "version", "rich", "load_config", "notes", "dynamic", "load_commands", "entitlements",
    "signature", "debug", "overlay", "runtime", "classes", "toolchain", "hashes", "entropy", "crypto", "api_hashes",
    "caves", "modinfo", "operations", "indicators", "annotations", "types", "history",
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


class Inspect(ListRequest, kw_only=True, frozen=True):
    part: Part
    filter: Filter = ""

    @property
    def needs_code(self) -> bool:
        return self.part not in _IN_THE_HEADERS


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
    modinfo: Details = UNSET
    operations: Details = UNSET
    indicators: list[Indicator] | UnsetType = UNSET
    annotations: list[user_data.AnnotationRow] | UnsetType = UNSET
    types: list[user_data.TypeRow] | UnsetType = UNSET
    history: list[user_data.HistoryRow] | UnsetType = UNSET

    def present(self) -> list[View]:
        content = getattr(self, self.part)
        if self.part == "manifest" and content:
            return [Source("".join(row.value for row in content).replace("\r\n", "\n"), "text")]
        return [facts(content.items()) if self.part == "headers" else table_of(content)]


_LISTS: dict[str, Callable[[Call], Any]] = {
    "segments": segments,
    "sections": sections,
    "libraries": libraries,
    "imports": imports,
    "exports": exports,
    "symbols": symbols,
    "entry_points": entry_points,
    "relocations": relocations,
    "indicators": lambda call: indicators.find(call.program),
    "annotations": user_data.annotations,
    "types": user_data.types,
    "history": user_data.history,
}


def inspect(call: Call, request: Inspect) -> Inspection:
    """Show headers, imports, IOCs or another part. runtime is .NET, Go or Rust metadata; classes are
    C++ RTTI and vtables; toolchain is compiler and packer; hashes has imphash; indicators are IOCs; operations
    are a driver's callbacks; annotations, types and history are your own."""
    result = Inspection(part=request.part, warnings=list(call.program.summary.warnings))
    matches = name_filter(request.filter)
    if request.part == "headers":
        result.headers = {key: value for key, value in headers(call).items() if matches(key)}
        result.total = len(result.headers)
        return result

    def select() -> list[Row]:
        if request.part == "hashes":
            rows = hashes(call, result.warnings)
        elif request.part in _LISTS:
            rows = _LISTS[request.part](call)
        else:
            rows = rows_of(call, file_details.details(call, request.part))
        if not request.filter:
            return list(rows)
        return [row for row in rows if any(isinstance(v, str) and matches(v) for v in structs.astuple(row))]

    setattr(
        result,
        request.part,
        call.fill(result, call.remember(select, reuse=request.part != "hashes"), lambda row: row),
    )
    return result


OPERATION = Operation(inspect, "inspect", ("part",))
