"""The result of `triage`."""

from msgspec import UNSET, UnsetType

from binloupe.analysis.triage.findings import Finding, Indicator
from binloupe.model.capabilities import LONG_TITLE, titled
from binloupe.model.text import shorten
from binloupe.operations.extract import Item
from binloupe.operations.framework.messages import Result, Row
from binloupe.operations.framework.views import Table, View, facts, table_of
from binloupe.operations.inspect.tables import RegionRow
from binloupe.operations.open_binary import Origin
from binloupe.operations.triage.suspect_text import SuspectText

_BRIEF = {
    "Members": 40, "Notes": 8, "Bookmarks": 5, "Named functions": 5, "Findings": 8, "Where to start reading": 7,
    "Capabilities": 10, "Indicators (IOCs)": 8, "Sections": 0, "Imports": 0,
}  # fmt: skip
"""The rows of each table that fit two screens."""
_MINOR = ("sha1", "tlsh", "ssdeep", "subsystem", "linker", "mitigations")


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


class Note(Row, kw_only=True):
    title: str
    text: str


class Marked(Row, kw_only=True):
    addr: str
    name: str
    text: str = ""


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
    packed: bool = False
    origin: Origin | UnsetType = UNSET
    members: list[Item] = []
    """Of the archive that was given. If it has only one, the report is on that."""
    details: dict[str, str] = {}
    mitigations: dict[str, bool] = {}
    notes: list[Note] = []
    bookmarks: list[Marked] = []
    named_functions: list[Marked] = []
    findings: list[Finding] = []
    suspect_text: list[SuspectText] = []
    capabilities: list[Ability] = []
    indicators: list[Indicator]
    sections: list[RegionRow] = []
    imports: list[Imported] = []
    function_count: int = 0
    string_count: int = 0
    start_at: list[Lead] = []
    not_examined: list[str]
    more: list[str] = []
    """Which lists show only their first rows, and where the rest is."""
    job: str | UnsetType = UNSET
    """Gives the report again, with its slow parts."""

    def identity(self) -> Table:
        rows = {
            "file": self.path,
            "taken from": self.origin and f"{self.origin.parent or 'given bytes'} ({self.origin.how})",
            "kind": " ".join(f"{self.format.upper()} {self.arch} {self.type}, {self.size:,} bytes".split()),
            "contents": self.arch and f"{self.function_count:,} functions, {self.string_count:,} strings",
            "sha256": self.sha256,
            "sha1": self.sha1,
            "md5": self.md5,
            "entropy": self.entropy,
            "packed": self.packed if self.arch else None,
            **self.details,
            "mitigations": [name for name, present in self.mitigations.items() if present],
            "lacks": [name for name, present in self.mitigations.items() if not present],
        }
        return facts(((key, value) for key, value in rows.items() if value is not UNSET), "Identity")

    def tables(self) -> list[Table]:
        """All of the report but its summary."""
        imports = [(i.library, i.count, i.names + ["…"] * (i.count > len(i.names))) for i in self.imports]
        findings = [(f.severity, titled(f.id, f.term), f.addr, f.evidence) for f in self.findings]
        abilities = [(a.area, titled(a.name, a.term), a.addr, a.attack) for a in self.capabilities]
        suspects = [(s.addr, s.reason, f'"{s.text}"') for s in self.suspect_text]
        notes = [
            ("" if number else note.title, line)
            for note in self.notes
            for number, line in enumerate(filter(str.strip, note.text.split("\n")))
        ]
        clues = [(i.kind, i.source, i.addr, i.value) for i in self.indicators]
        is_program = bool(self.arch)
        # Each with whether it is shown when it is empty.
        tables = [
            (table_of(self.members, "Members"), self.type == "archive"),
            (Table(("title", "note"), notes, "Notes"), False),
            (
                Table(("severity", "finding", "addr", "evidence"), findings, "Findings", LONG_TITLE),
                is_program,
            ),
            (Table(("addr", "reason", "text"), suspects, "Suspect text"), False),
            (table_of(self.bookmarks, "Bookmarks"), False),
            (table_of(self.named_functions, "Named functions"), False),
            (table_of(self.start_at, "Where to start reading"), is_program),
            (
                Table(("area", "capability", "addr", "ATT&CK"), abilities, "Capabilities", LONG_TITLE),
                "rule_set" in self.details,
            ),
            (Table(("kind", "source", "addr", "value"), clues, "Indicators (IOCs)"), self.type != "archive"),
            (self.identity(), True),
            (table_of(self.sections, "Sections"), is_program),
            (Table(("library", "count", "names"), imports, "Imports"), is_program),
            (Table((), [[line] for line in self.not_examined], "Not examined"), True),
        ]
        return [table for table, always in tables if always or table.rows]

    def present(self) -> list[View]:
        views: list[View] = [self.summary]
        left_out = []
        # These come first in both of their tables, and are never left out.
        serious = sum(finding.severity in ("high", "medium") for finding in self.findings)
        for table in self.tables():
            most = _BRIEF.get(table.title, len(table.rows))
            if table.title in ("Findings", "Capabilities"):
                most = max(most, serious)
            elif table.title == "Identity":
                most = len((table := self._brief_identity(table)).rows)
            if most:
                views.append(table._replace(rows=table.rows[:most]))
            if 0 < most < len(table.rows):
                left_out.append(f"{len(table.rows) - most} of {table.title}")
        rest = f"Rows left out: {', '.join(left_out)}. The structured result has them, and so has --all."
        return [*views, *[rest] * bool(left_out), *self.more]

    def _brief_identity(self, whole: Table) -> Table:
        summed_up = {
            "sections": " ".join(section.name for section in self.sections),
            "imports": ", ".join(f"{row.library} ({row.count})" for row in self.imports),
        }
        rows = [row for row in whole.rows if row[0] not in _MINOR]
        return whole._replace(
            rows=rows + [(key, shorten(text, 100)) for key, text in summed_up.items() if text]
        )
