"""Gives every file of a source exactly one row, and analyses each content once."""

import hashlib
import io
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from typing import NamedTuple

from msgspec import msgpack

from binloupe.corpus.executors import Executor, scheduler_lost
from binloupe.corpus.one_file import Outcome, Plan, verdict
from binloupe.corpus.rows import Row, Rows
from binloupe.corpus.sources import Item
from binloupe.formats.sniff import ARCHIVE, choose_format
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.store.corpus import writing

_MOST_BYTES_IN_FLIGHT = 1 << 30
_ATTEMPTS = 2
_HEAD = 1 << 16


class _Task(NamedTuple):
    sha256: str
    data: bytes
    items: list[Item]
    attempt: int = 1


def name_of(plan: Plan) -> str:
    """Rows of runs with the same name can stand in one file."""
    rules = msgpack.encode(
        [plan.rules and plan.rules.digest, [[text for _, text in files] for files in plan.yara]]
    )
    return plan.depth + f"-{hashlib.sha256(rules).hexdigest()[:8]}" * bool(plan.rules or plan.yara)


class Batch:
    def __init__(
        self,
        plan: Plan,
        rows: Rows,
        executor: Executor,
        corpus: sqlite3.Connection | None,
        advance: Callable[[], object],
    ) -> None:
        self._plan, self._rows, self._executor, self._corpus, self._advance = (
            plan,
            rows,
            executor,
            corpus,
            advance,
        )
        self._name, self._packed_plan = name_of(plan), msgpack.encode(plan)
        self._flying: dict[Future[bytes], _Task] = {}
        self.counts = Counter[str]()
        """Of files that were `analysed`, were `copies` of others, or had a row from an `earlier` run."""

    def run(self, items: Iterable[Item]) -> None:
        for item in items:
            self._take(item)
        while self._flying:
            self._collect()

    def _is_complete(self, row: Row) -> bool:
        return not self._corpus or row["status"] != "ok" or writing.has_content(self._corpus, row["sha256"])

    def _take(self, item: Item) -> None:
        if (row := self._rows.of_path(item.path, _stamp(item))) and self._is_complete(row):
            self.counts["earlier"] += 1
            self._advance()
            return
        try:
            data = self._read(item)
        except BinloupeError as error:
            self._finish(item, verdict(error))
            return
        sha256 = hashlib.sha256(data).hexdigest()
        if task := next((task for task in self._flying.values() if task.sha256 == sha256), None):
            task.items.append(item)
        elif (row := self._rows.of_content(sha256)) and self._is_complete(row):
            self._finish_copy(item, row)
        else:
            while self._flying and self._is_full(len(data)):
                self._collect()
            self._submit(_Task(sha256, data, [item]))

    def _read(self, item: Item) -> bytes:
        if item.problem or not item.read:
            raise item.problem or BinloupeError(Code.UNREADABLE, "Cannot read it.")
        if not (head := item.read(_HEAD)):
            raise BinloupeError(Code.EMPTY_FILE, "The file is empty.")
        # A PE header can lie anywhere, so only the whole file can show that there is none.
        if not head.startswith((ARCHIVE, b"MZ")):
            choose_format(io.BytesIO(head), LoadOptions())
        limit = self._plan.max_file_mb << 20
        if item.size > limit or len(data := item.read(limit + 1)) > limit:
            raise BinloupeError(Code.TOO_LARGE, f"It is past the size limit of {self._plan.max_file_mb} MB.")
        return data

    def _is_full(self, size: int) -> bool:
        held = size + sum(len(task.data) for task in self._flying.values())
        return len(self._flying) >= self._executor.slots or held > _MOST_BYTES_IN_FLIGHT

    def _submit(self, task: _Task) -> None:
        self._flying[self._executor.submit(self._packed_plan, task.data)] = task

    def _collect(self) -> None:
        for future in wait(self._flying, 1, FIRST_COMPLETED).done:
            task = self._flying.pop(future)
            try:
                outcome = msgpack.decode(future.result(), type=Outcome)
            except (Exception, CancelledError) as error:
                if not self._executor.is_lost_worker(error):
                    raise scheduler_lost(error) from None
                if task.attempt < _ATTEMPTS:
                    self._submit(task._replace(attempt=task.attempt + 1))
                    continue
                outcome = Outcome(
                    verdict(BinloupeError(Code.WORKER_CRASHED, "Each process that analysed it died."))
                )
            # The corpus comes first: a file with a row is never looked at again.
            if self._corpus and outcome.record:
                writing.add_record(self._corpus, outcome.record)
            self.counts["analysed"] += 1
            first = self._finish(task.items[0], outcome.row | {"sha256": task.sha256})
            for item in task.items[1:]:
                self._finish_copy(item, first)

    def _finish_copy(self, item: Item, first: Row) -> None:
        self.counts["copies"] += 1
        original = first.get("same_as", first["path"])
        self._finish(
            item,
            {k: v for k, v in first.items() if k != "same_as"}
            | ({"same_as": original} if original != item.path else {}),
        )

    def _finish(self, item: Item, found: Row) -> Row:
        row = (
            {"path": item.path}
            | found
            | {"path": item.path, "size": item.size, "stamp": _stamp(item), "plan": self._name}
        )
        if self._corpus and row["status"] == "ok":
            writing.add_path(self._corpus, item.path, found["sha256"])
        self._rows.add(row)
        self._advance()
        return row


def _stamp(item: Item) -> str:
    return f"{item.size}:{item.stamp}"
