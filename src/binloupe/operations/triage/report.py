"""The result of `triage`."""

from msgspec import UNSET, UnsetType

from binloupe.analysis.triage.findings import Finding, Indicator
from binloupe.model.capabilities import LONG_TITLE, titled
from binloupe.operations.framework.messages import Result, Row
from binloupe.operations.framework.views import Table, View, facts, table_of
from binloupe.operations.inspect.tables import RegionRow
from binloupe.operations.open_binary import Origin
from binloupe.operations.triage.suspect_text import SuspectText


class Imported(Row, kw_only=True):
    library: str
    count: int
    names: list[str]


class Lead(Row, kw_only=True):
    addr: str
    name: str
    reason: str


class Ability(Row, kw_only=True):
    addr: str | None
    name: str
    term: str = ""
    area: str
    attack: list[str] = []


class Triage(Result, kw_only=True):
    summary: str
    path: str
    format: str
    arch: str
    type: str
    size: int
    sha256: str
    sha1: str
    md5: str
    entropy: float
    packed: bool
    origin: Origin | UnsetType = UNSET
    details: dict[str, str]
    mitigations: dict[str, bool]
    findings: list[Finding]
    suspect_text: list[SuspectText] = []
    capabilities: list[Ability] = []
    indicators: list[Indicator]
    sections: list[RegionRow]
    imports: list[Imported]
    function_count: int
    string_count: int
    start_at: list[Lead]
    not_examined: list[str]
    more: list[str] = []
    """Which lists show only their first rows, and where the rest is."""
    job: str | UnsetType = UNSET
    """Gives the report again, with its slow parts."""

    def identity(self) -> Table:
        rows = {
            "file": self.path,
            "taken from": self.origin and f"{self.origin.parent or 'given bytes'} ({self.origin.how})",
            "kind": f"{self.format.upper()} {self.arch} {self.type}, {self.size:,} bytes",
            "contents": f"{self.function_count:,} functions, {self.string_count:,} strings",
            "sha256": self.sha256,
            "sha1": self.sha1,
            "md5": self.md5,
            "entropy": self.entropy,
            "packed": self.packed,
            **self.details,
            "mitigations": [name for name, present in self.mitigations.items() if present],
            "lacks": [name for name, present in self.mitigations.items() if not present],
        }
        return facts(((key, value) for key, value in rows.items() if value is not UNSET), "Identity")

    def present(self) -> list[View]:
        imports = [(i.library, i.count, i.names + ["…"] * (i.count > len(i.names))) for i in self.imports]
        findings = [(f.severity, titled(f.id, f.term), f.addr, f.evidence) for f in self.findings]
        abilities = [(a.area, titled(a.name, a.term), a.addr, a.attack) for a in self.capabilities]
        suspects = [(s.addr, s.reason, f'"{s.text}"') for s in self.suspect_text]
        return [
            self.summary,
            Table(("severity", "finding", "addr", "evidence"), findings, "Findings", LONG_TITLE),
            *[Table(("addr", "reason", "text"), suspects, "Suspect text")] * bool(suspects),
            table_of(self.start_at, "Where to start reading"),
            *[Table(("area", "capability", "addr", "ATT&CK"), abilities, "Capabilities", LONG_TITLE)]
            * ("rule_set" in self.details),
            table_of(self.indicators, "Indicators (IOCs)"),
            self.identity(),
            table_of(self.sections, "Sections"),
            Table(("library", "count", "names"), imports, "Imports"),
            Table((), [[line] for line in self.not_examined], "Not examined"),
            *self.more,
        ]
