"""What every tool works with: its call, addresses as IDA's clients write them, and soft errors."""

import re
import time
from collections.abc import Callable, Hashable, Iterable, Sized
from functools import cached_property, partial
from typing import TypeVar

from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.annotate.draft import Edit
from binloupe.operations.annotate.tool import Annotate, annotate
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import BinaryRequest
from binloupe.queries.address_notations import made_up_name
from binloupe.queries.items import Listing, listing_of
from binloupe.queries.targets import find_address, function_holding
from binloupe.server.ida.sessions import Session, Sessions
from binloupe.server.ida.tool import Json
from binloupe.store.program import StoredFunction
from binloupe.workers.control import Control
from binloupe.workspace.workspace import Workspace

T = TypeVar("T")
_NUMBER = re.compile(r"0x[0-9a-f]{1,16}|0o[0-7]{1,22}|0b[01]{1,64}|[0-9]{1,20}", re.IGNORECASE)
_AUTOMATIC = re.compile(r"(?:sub|g|loc|label)_[0-9a-f]{1,16}|entry|_?start", re.IGNORECASE)
_BARE_HEX = re.compile(r"[0-9a-f]+", re.IGNORECASE)


def refusal(message: str) -> BinloupeError:
    return BinloupeError(Code.BAD_ARGUMENT, message)


class IdaCall(Call):
    def __init__(
        self,
        workspace: Workspace,
        sessions: Sessions,
        session: Session | None,
        control: Control,
        seconds: float,
    ) -> None:
        super().__init__(BinaryRequest(), workspace, control)
        self.sessions = sessions
        self.edit_warnings: list[str] = []
        # A search stops ahead of the call's own limit, so that it can answer with what it has.
        self._deadline = time.monotonic() + seconds * 0.75
        if session:
            self.session, self.binary = session, session.binary

    @property
    def seconds_left(self) -> float:
        self.control.check()
        return max(self._deadline - time.monotonic(), 0)

    @cached_property
    def listing(self) -> Listing:
        return listing_of(self)

    def kept(self, key: Hashable, compute: Callable[[], T]) -> T:
        """A whole list, worked out once for all of its pages."""
        key = ("ida", self.binary.id, self.program.annotations.revision, key)
        whole: T | None = self.workspace.results.get(key)
        if whole is None:
            whole = compute()
            self.workspace.results.put(key, whole, 10_000 + (len(whole) if isinstance(whole, Sized) else 0))
        return whole

    def each(self, items: Iterable[T], row: Callable[[T], Json], failed: Callable[[T], Json]) -> list[Json]:
        """A row for each item. One that fails gets its `failed` fields and the error."""
        return [self.soft(partial(row, item), failed(item)) for item in items]

    def soft(self, work: Callable[[], Json], failed: Json) -> Json:
        self.control.check()
        try:
            return work()
        except BinloupeError as error:
            self.control.check()
            return {**failed, "error": str(error)}

    # Addresses

    def address(self, text: str) -> int:
        """A number need not be mapped."""
        text = text.strip()
        if _NUMBER.fullmatch(text):
            return int(text, 10 if text.isdecimal() else 0)
        if self.program.named(text) or _AUTOMATIC.fullmatch(text) or made_up_name(self.program.header, text):
            try:
                return find_address(self, text)
            except BinloupeError as error:
                if error.code == Code.AMBIGUOUS:
                    raise
        elif _BARE_HEX.fullmatch(text):
            raise refusal(f"Failed to parse address (missing 0x prefix): {text}")
        raise refusal(f"Not found: {text!r}")

    def mapped(self, text: str) -> int:
        if (addr := self.address(text)) not in self.program.memory:
            raise refusal(f"Address not mapped: {text}")
        return addr

    def function(self, text: str) -> StoredFunction:
        """The function that holds an address. A cold part stands for its parent."""
        addr = self.address(text)
        if function := function_holding(self.program, addr):
            return function
        raise refusal(f"No function found at {addr:#x}")

    def segment_name(self, addr: int) -> str:
        section = self.program.section_at(addr)
        return section.name if section else ""

    # Edits

    def edit(self, *edits: Edit, dry_run: bool = False) -> None:
        """All of them or, with an error, none."""
        for error in filter(None, self.try_edits(edits, atomic=True, dry_run=dry_run)):
            raise refusal(error)

    def try_edits(self, edits: Iterable[Edit], *, atomic: bool = False, dry_run: bool = False) -> list[str]:
        """The error of each, which is empty if it was made. Later reads in this call see the edits."""
        outcomes = annotate(self, Annotate(edits=tuple(edits), atomic=atomic, dry_run=dry_run))
        self.edit_warnings = outcomes.warnings[: len(outcomes.warnings) - bool(outcomes.failed)]
        for stale in ("program", "names", "listing"):
            vars(self).pop(stale, None)
        return [str(outcome.error or "") for outcome in outcomes.results]

    def edit_each(
        self, items: Iterable[T], plan: Callable[[T], Json], failed: Callable[[T], Json]
    ) -> list[Json]:
        """One batch, and so one write and at most one new index. `plan` gives a row with its `edit` in it."""
        items = list(items)
        rows = self.each(items, plan, failed)
        planned = [position for position, row in enumerate(rows) if "edit" in row]
        errors = self.try_edits([rows[position].pop("edit") for position in planned]) if planned else []
        for position, error in zip(planned, errors, strict=True):
            if error:
                rows[position] = {**failed(items[position]), "error": error}
        return rows
