"""The state that every operation works on."""

import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.model.pseudocode import Pseudocode
from binloupe.store.cache import Cache, content_key, load_pseudocode, save_pseudocode
from binloupe.store.folders import folders
from binloupe.store.program import Program
from binloupe.store.settings import Settings, load_settings
from binloupe.workspace.binary import Binary
from binloupe.workspace.control import Control
from binloupe.workspace.jobs import Jobs, SharedWork
from binloupe.workspace.paths import PathPolicy, resolve
from binloupe.workspace.prefetch import Prefetcher
from binloupe.workspace.recent import Recent
from binloupe.workspace.registry import Registry
from binloupe.workspace.source import Source, examine, naming
from binloupe.workspace.workers.pool import DECOMPILING, INDEXING, Pool
from binloupe.workspace.workers.protocol import DecompileTask, IndexTask

_REMEMBERED_ROWS = 1_000_000
_REST_AFTER = 60


class Workspace:
    """Safe to share between threads.

    A `resident` workspace is a server's: it prefetches while idle, and closes binaries that go unused.
    """

    def __init__(
        self, settings: Settings | None = None, policy: PathPolicy | None = None, *, resident: bool = False
    ) -> None:
        self.settings = settings or load_settings()
        self.policy = policy or PathPolicy()
        self.cache = Cache(folders().cache, self.settings.cache_mb << 20)
        self.binaries = Registry(self.settings.max_binaries)
        self.jobs = Jobs()
        self.results: Recent[Any] = Recent(_REMEMBERED_ROWS)
        """Whole results, so that later pages need not work them out again."""
        self.pool = Pool(self.settings)
        self._shared = SharedWork()
        self._prefetching = resident and self.settings.prefetch
        self._prefetcher = Prefetcher(self.pseudocode, lambda: self.pool.busy)
        self._closed = threading.Event()
        if resident:
            threading.Thread(target=self._keep_house, name="housekeeping", daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed.set()
        self._prefetcher.drop()
        self.jobs.cancel_all()
        self._shared.cancel_all()
        self.pool.close()

    def _keep_house(self) -> None:
        last_open = time.monotonic()
        while not self._closed.wait(1):
            self.binaries.expire()
            self.jobs.expire()
            if self.binaries.all():
                last_open = time.monotonic()
            elif time.monotonic() - last_open > min(_REST_AFTER, self.settings.idle_seconds):
                self.results.clear()
                self.pool.rest()

    # Binaries

    def open(
        self,
        path: str | os.PathLike[str],
        options: LoadOptions,
        control: Control,
        *,
        to_decompile: bool = False,
    ) -> Binary:
        """With `to_decompile`, the decompiler starts on another core while the file is being indexed."""
        resolved = resolve(path)
        with naming(os.fspath(path)):
            source = examine(resolved, options, self.policy, self.settings.max_file_mb)
            program = self.cache.load(content_key(source.sha256, options))
            if program is None:
                if to_decompile:
                    self.pool.warm(INDEXING)
                    self.pool.warm(DECOMPILING)
                program = self._index(source, options, control)
            control.check()
        return self.binaries.add(
            Binary(source, options, program, Path(path).name, self.settings.idle_seconds)
        )

    def cached_program(self, path: Path, options: LoadOptions) -> Program | None:
        """A file's index, only if it is already there."""
        source = examine(resolve(path), options, self.policy, self.settings.max_file_mb)
        return self.cache.load(content_key(source.sha256, options))

    def binary(self, reference: str | None, control: Control, *, to_decompile: bool = False) -> Binary:
        """An open binary by id, file name or path. A file that is not open, or has changed, is opened."""
        if found := self.binaries.find(reference):
            return found
        assert reference
        if changed := self.binaries.places(reference):
            earlier, path = changed[-1]
            return self.open(path, earlier.options, control, to_decompile=to_decompile)
        if Path(reference).name == reference and not os.path.lexists(reference):
            raise BinloupeError(
                Code.UNKNOWN_BINARY,
                f"{reference!r} is not the id or name of an open binary, nor a file.",
                "list_binaries shows what is open and what can be opened.",
            )
        return self.open(reference, LoadOptions(), control, to_decompile=to_decompile)

    def close_binary(self, binary: Binary) -> None:
        self.binaries.remove(binary, "on request")
        self._prefetcher.drop(binary)

    def rebuild(self, binary: Binary, control: Control) -> None:
        """Index a binary again, because its cache entry is gone or broken."""
        with naming(binary.source.path):
            source = examine(binary.source.path, binary.options, self.policy, self.settings.max_file_mb)
            binary.program = self._index(
                source._replace(sha256=binary.source.sha256), binary.options, control
            )

    def _index(self, source: Source, options: LoadOptions, control: Control) -> Program:
        key, seconds = content_key(source.sha256, options), self.settings.index_seconds

        def build(control: Control) -> Program:
            if program := self.cache.load(key):
                return program
            with self.cache.building(key, source.path) as folder:
                task = IndexTask(
                    os.fsencode(source.path), source.sha256, source.size, options, os.fsencode(folder)
                )
                try:
                    self.pool.run(INDEXING, task, type(None), seconds, control)
                except TimeoutError:
                    hint = "Raise the limit with `binloupe config set index_seconds`."
                    raise BinloupeError(
                        Code.TIMEOUT, f"Indexing took more than {seconds:g} s.", hint
                    ) from None
            if (program := self.cache.load(key)) is None:
                raise BinloupeError(
                    Code.STORAGE, "The index could not be read back from the cache.", "Try again."
                )
            self.cache.trim(keep={program.folder, *(binary.program.folder for binary in self.binaries.all())})
            return program

        return self._shared.run(key, build, control)

    # Pseudocode

    def cached_pseudocode(self, binary: Binary, addr: int) -> Pseudocode | None:
        return load_pseudocode(binary.program, f"{addr:x}")

    def pseudocode(
        self,
        binary: Binary,
        addr: int,
        control: Control,
        *,
        limit: float | None = None,
        wait: float | None = None,
    ) -> Pseudocode:
        """`limit` bounds the work. After `wait`, `TimeoutError` is raised and the work goes on."""
        seconds = limit or self.settings.decompile_seconds

        def decompile(control: Control) -> Pseudocode:
            if not binary.program.folder.is_dir():
                self.rebuild(binary, control)
            task = DecompileTask(os.fsencode(binary.program.folder), addr)
            try:
                result = self.pool.run(DECOMPILING, task, Pseudocode, seconds, control)
            except TimeoutError:
                hint = "Give a higher time_limit."
                raise BinloupeError(
                    Code.TIMEOUT, f"Decompiling took more than {seconds:g} s.", hint
                ) from None
            save_pseudocode(binary.program, f"{addr:x}", result)
            return result

        cached = self.cached_pseudocode(binary, addr)
        return cached or self._shared.run((binary.key, addr, seconds), decompile, control, wait)

    def expect(self, binary: Binary, addrs: Iterable[int]) -> None:
        """Say which functions are likely to be decompiled next."""
        if self._prefetching:
            self.pool.warm(DECOMPILING)
            self._prefetcher.suggest(binary, addrs)

    def quieten(self) -> None:
        """Stop guessing: a user who cancels wants the machine back."""
        self._prefetcher.drop()
