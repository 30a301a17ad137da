"""An edit as users write it, and the draft that a batch of them is checked against."""

from typing import Annotated, Any, Literal

from msgspec import Struct

from binloupe.model.annotations import Change, Entry
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import one_line, shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import about
from binloupe.queries.targets import find_address
from binloupe.store.annotated import AnnotatedProgram
from binloupe.store.annotations.state import Annotations
from binloupe.types.layout import Types

Action = Literal[
    "rename",
    "comment",
    "type",
    "declare",
    "struct",
    "bookmark",
    "note",
    "define",
    "undefine",
    "patch",
    "map",
    "format",
    "taint",
    "indicator",
    "undo",
]


class Edit(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    action: Action
    target: str = ""
    variable: Annotated[str, about("A local or argument of the target function")] = ""
    value: str | None = None
    size: Annotated[int, about("Bytes, for define, undefine and map")] = 0
    operand: int = 0
    argument: Annotated[int, about("For taint: from 1, or 0 for the result")] = 0


class Draft:
    """The annotations with the edits so far. `call` sees them too, so a later edit can use an earlier name."""

    def __init__(self, call: Call, annotations: Annotations) -> None:
        self.annotations = annotations
        self.call = Call(call.request, call.workspace, call.control, paged=call.paged)
        self.call.binary = call.binary
        self.call.program = AnnotatedProgram(call.program.indexed, annotations)
        self.entries: list[Entry] = []
        self.undone_from = 1 << 62
        """The first entry of the last batch that a plain undo took back."""
        self.warnings: list[str] = []
        self.is_map_stale = False
        """Regions have been edited since `program` was made."""
        self._changes: list[Change] = []

    @property
    def program(self) -> AnnotatedProgram:
        return self.call.program

    @property
    def types(self) -> Types:
        return self.program.types

    def reanalyse(self) -> None:
        """Bring the index up to date with the draft's patches and definitions. Few edits need that."""
        self.is_map_stale = False
        vars(self.call).pop("names", None)
        self.call.program = self.call.workspace.entries.annotated(
            self.call.binary, self.annotations, self.call.control
        )

    def address(self, edit: Edit) -> int:
        if not edit.target:
            raise BinloupeError(Code.BAD_ARGUMENT, f"{edit.action} needs a target.")
        return find_address(self.call, edit.target)

    def value(self, edit: Edit) -> str:
        if edit.value is None:
            raise BinloupeError(Code.BAD_ARGUMENT, f"{edit.action} needs a value.", "An empty one removes.")
        return edit.value

    def label(self, addr: int) -> str:
        return self.call.names.around(addr) or hex(addr)

    def set(self, kind: str, addr: int, value: Any, key: str = "") -> None:
        change = self.annotations.set(kind, addr, key, value)
        if change.old != change.new:
            self._changes.append(change)
            vars(self.call).pop("names", None)

    def keep(self, summary: str, addr: int | None, undoes: int | None = None) -> str:
        """End one entry of the journal. One that changed nothing is not recorded."""
        summary = shorten(one_line(summary), 200)
        if self._changes:
            self.entries.append(Entry(summary=summary, addr=addr, changes=self._changes, undoes=undoes))
        self._changes = []
        return summary

    def roll_back(self, entries: int) -> None:
        """Forget everything since there were this many entries."""
        changes = [change for entry in self.entries[entries:] for change in entry.changes] + self._changes
        for change in reversed(changes):
            self.set(change.kind, change.addr, change.old, change.key)
        self._changes = []
        del self.entries[entries:]
