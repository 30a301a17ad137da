"""One consistent look at an open binary, with the means to ask workers about it."""

from functools import cached_property
from typing import TypeVar

from binloupe.model.errors import BinloupeError
from binloupe.model.image import NO_BASE
from binloupe.model.resolved import Resolved
from binloupe.queries.gaps import Gaps
from binloupe.queries.names import Names
from binloupe.queries.resolved import Pointers
from binloupe.store.annotated import AnnotatedProgram
from binloupe.workers.control import Control
from binloupe.workers.task import Original, Task
from binloupe.workspace.binary import Binary
from binloupe.workspace.decompiling import inferred_pointers
from binloupe.workspace.workspace import Workspace

T = TypeVar("T")


class Reader:
    def __init__(self, workspace: Workspace, control: Control, binary: Binary | None = None) -> None:
        """Only a subclass that finds its own binary may leave it out."""
        if binary:
            self.binary = binary
        self.workspace = workspace
        self.control = control
        self.gaps = Gaps()
        self.member_remarks: dict[int, dict[int, str]] = {}
        """By function and instruction, for as long as this look lasts."""
        self._subject = ""

    @cached_property
    def binary(self) -> Binary:
        raise NotImplementedError

    @property
    def uses_binary(self) -> bool:
        return "binary" in vars(self)

    @cached_property
    def program(self) -> AnnotatedProgram:
        """Fixed from its first use, whatever others edit meanwhile."""
        program = self.workspace.current(self.binary, self.control)
        self.gaps.note(self._subject, (text for text in program.summary.warnings if NO_BASE not in text))
        return program

    @cached_property
    def names(self) -> Names:
        return Names(self.program, Pointers(self.program, self._infer_pointers))

    def apart(self) -> "Reader":
        """The same look, for work that is cancelled on its own."""
        other = Reader(self.workspace, Control(), self.binary)
        other.program, other.gaps = self.program, self.gaps
        return other

    def _infer_pointers(self) -> list[Resolved]:
        try:
            return inferred_pointers(self.workspace.entries, self.binary, self.program, self.control)
        except BinloupeError as error:
            self.control.check()
            self.gaps.note("Calls that are resolved at run time", [f"They have no names. {error.message}"])
            return []

    @property
    def folder(self) -> bytes:
        """The program's cache entry, for a task."""
        return bytes(self.program.folder)

    def original(self) -> Original:
        """The user's file, for a task."""
        return self.workspace.files.original(self.binary)

    def run(self, task: Task[T], seconds: float = 0) -> T:
        return self.workspace.pool.run(task, self.control, seconds)

    def derive(self, name: str, task: Task[T], wait: float | None = None) -> T:
        """A task's result, cached under a name that changes with any input other than the program."""
        return self.workspace.entries.derive(self.binary, self.program, name, task, self.control, wait=wait)
