"""The one interface between the workbench and whatever analyses the binary."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from binloupe.operations.annotate.draft import Edit
from binloupe.tui.lines import Line
from binloupe.workers.control import Control

TableName = Literal["functions", "strings", "linkage", "symbols", "activity", "types", "paths"]
EdgeKind = Literal["taken", "not-taken", "always", "case"]


class Area(NamedTuple):
    start: int
    end: int
    offset: int | None
    """In the file."""
    name: str


class Overview(NamedTuple):
    name: str
    kind: str
    start: int
    """Where to begin reading."""
    areas: list[Area]
    lacks: frozenset[str] = frozenset()
    """The workbench's actions that this backend cannot serve."""


class Row(NamedTuple):
    addr: int | None
    cells: Sequence[str | int]
    key: str = ""
    """An activity's number, or a type's definition."""


class Table(NamedTuple):
    columns: Sequence[str]
    rows: list[Row]


class Code(NamedTuple):
    function: int
    lines: list[Line]


class Block(NamedTuple):
    start: int
    end: int
    successors: list[tuple[int, EdgeKind]]


class Report(NamedTuple):
    summary: str
    entropy: list[tuple[float, int | None]]
    """Through the file in even steps, each with its address if it is loaded."""
    tables: dict[str, Table]


class Backend(Protocol):
    """Methods are called off the screen's thread, several at once. They fail with `BinloupeError`."""

    label: str
    poll_seconds: float
    unsaved: bool

    def connect(self, control: Control) -> Overview: ...

    def revision(self, control: Control) -> int:
        """Changes when what is on the screen may be out of date."""

    def resolve(self, control: Control, target: str) -> int: ...

    def listing(self, control: Control, area: Area, addr: int, count: int, back: bool) -> list[Line]:
        """Up to `count` whole items of one area: from the one that holds `addr`, or those below `addr`."""

    def read(self, control: Control, addr: int, size: int) -> bytes: ...

    def pseudocode(self, control: Control, addr: int) -> Code: ...

    def blocks(self, control: Control, addr: int) -> list[Block]:
        """Of the function that holds an address, its entry first."""

    def table(self, control: Control, name: TableName) -> Table: ...

    def references(self, control: Control, addr: int, variable: str = "") -> Table:
        """`variable` is one of the function at `addr` or, after a dot, a member that it uses."""

    def triage(self, control: Control, full: bool) -> Report: ...

    def present_value(self, control: Control, edit: Edit) -> str:
        """The name, type or comment that an edit would replace."""

    def edit(self, control: Control, edit: Edit) -> str:
        """Returns what was done."""

    def save(self, control: Control) -> str: ...

    def close(self) -> None: ...
