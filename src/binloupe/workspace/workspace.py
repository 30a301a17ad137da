"""The state that every operation works on."""

import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.model.index import Overrides
from binloupe.model.text import one_line, shorten
from binloupe.store import load_choices
from binloupe.store.annotated import AnnotatedProgram
from binloupe.store.annotations.state import Annotations
from binloupe.store.cache import Cache
from binloupe.store.children import DEEPEST, Children, Lineage
from binloupe.store.folders import folders
from binloupe.store.privacy import make_folders_private
from binloupe.store.program import Program
from binloupe.store.settings import Settings, load_settings
from binloupe.workers.control import Control
from binloupe.workers.pool import Pool
from binloupe.workers.tasks.decompile import DecompileTask
from binloupe.workers.tasks.index import IndexTask
from binloupe.workers.tasks.member import MemberTask
from binloupe.workspace.being_indexed import Unfinished
from binloupe.workspace.binary import Binary
from binloupe.workspace.decompiling import pseudocode
from binloupe.workspace.entries import Entries
from binloupe.workspace.files import Files
from binloupe.workspace.jobs import Jobs
from binloupe.workspace.lru import Recent
from binloupe.workspace.paths import PathPolicy, member_named, resolve
from binloupe.workspace.prefetch import Prefetcher
from binloupe.workspace.registry import Registry
from binloupe.workspace.source_file import Source, naming

_REMEMBERED_ROWS = 1_000_000
_REST_AFTER = 60


class Workspace:
    """Safe to share between threads.

    A `resident` workspace is a server's: it prefetches while idle, and closes binaries that go unused.
    One with a `scratch` folder is a batch's: it keeps its cache there, ignores annotations, and indexes on one core.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        policy: PathPolicy | None = None,
        *,
        resident: bool = False,
        author: str = "python",
        scratch: Path | None = None,
    ) -> None:
        self.settings = settings or load_settings()
        self.policy = policy or PathPolicy()
        self.author = author
        """Who the history says made this workspace's edits."""
        self._scratch = scratch
        make_folders_private()
        self.cache = Cache(scratch or folders().cache, self.settings.cache_mb << 20)
        self.children = Children(folders(), self.cache.limit // 4)
        self.binaries = Registry(self.settings.max_binaries)
        self.jobs = Jobs()
        self.results: Recent[Any] = Recent(_REMEMBERED_ROWS)
        """Whole results, so that later pages need not work them out again."""
        self.pool = Pool(self.settings)
        self.files = Files(self.policy, self.children, self.settings.max_file_mb)
        self.entries = Entries(
            self.cache, self.pool, self.files, self.binaries, self.settings, may_fork=not scratch
        )
        self._unfinished = Unfinished()
        self._prefetching = resident and self.settings.prefetch
        self._prefetcher = Prefetcher(self._prefetch, lambda: self.pool.busy)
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
        self.entries.cancel_all()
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
        if member := member_named(os.fspath(path)):
            return self._open_member(*member, options, control)
        with naming(os.fspath(path)):
            chosen = load_choices.Choice(options.arch, options.base)
            if not self._scratch:
                options = self.files.as_last_chosen(resolve(path), options)
            source, program = self.entries.cached(self.files.examine(resolve(path), options), options)
            if program is None:
                if to_decompile:
                    self.pool.warm(IndexTask.preloads)
                    self.pool.warm(DecompileTask.preloads)
                with self._unfinished.holding(source, options):
                    source, program = self.entries.first_index(source, options, control)
            control.check()
        if source.raw and chosen != load_choices.Choice() and not self._scratch:
            load_choices.remember(source.size, source.sha256, chosen)
        return self.binaries.add(
            Binary(source, options, program, Path(path).name, self.settings.idle_seconds)
        ).used_by(control.client)

    def _open_member(self, archive: str, name: str, options: LoadOptions, control: Control) -> Binary:
        binary = self.open_child(*self._member(archive, name, control), options, control)
        binary.name = f"{Path(archive).name}({name})"
        return binary

    def _member(self, archive: str, name: str, control: Control) -> tuple[bytes, Lineage]:
        source = self.data_file(archive, control)
        with naming(archive):
            data = self.pool.run(MemberTask(source.original, name), control, self.settings.index_seconds)
            return data, self.lineage_below(source, f"the member {name}")

    def data_file(self, path: str, control: Control) -> Source:
        """Any file, or a member of one, as bytes that are not indexed."""
        if member := member_named(path):
            path = str(self.keep_data(*self._member(*member, control)))
        with naming(path):
            return self.files.examine(resolve(path), None)

    def lineage_below(self, parent: Source | None, how: str) -> Lineage:
        above = parent and self.children.lineage(parent.sha256)
        if (depth := above.depth + 1 if above else 1) > DEEPEST:
            raise BinloupeError(Code.TOO_LARGE, f"Children nest at most {DEEPEST} deep.")
        path, sha256 = (one_line(str(parent.path)), parent.sha256) if parent else ("", "")
        return Lineage(path, sha256, shorten(one_line(how), 300), depth)

    def keep_data(self, data: bytes, lineage: Lineage) -> Path:
        """A child that is not opened as a program."""
        path, _ = self.children.add(data, lineage)
        self.children.trim({path.stem, *(binary.source.sha256 for binary in self.binaries.all())})
        return path

    def outline(self, reference: str, control: Control) -> Binary | None:
        """A large file that is being indexed, with what can be known before its code is."""
        if not (found := self._unfinished.find(reference)):
            return None
        source, options = found
        with naming(source.path):
            program = self.entries.index(source, options, Overrides(), control, outline=True)
        return Binary(source, options, program, source.path.name, 0, is_outline=True)

    def open_child(self, data: bytes, lineage: Lineage, options: LoadOptions, control: Control) -> Binary:
        """One that cannot be opened leaves nothing behind."""
        path, is_new = self.children.add(data, lineage)
        try:
            child = self.open(path, options, control)
        except BaseException:
            if is_new:
                self.children.remove(path)
            raise
        self.children.trim({binary.source.sha256 for binary in self.binaries.all()})
        return child

    def keep_child(self, binary: Binary) -> None:
        """Called before an edit is stored: annotations can be reached only through their file."""
        path = self.children.locate(binary.source.path)
        if self.children.hash_at(path) and not path.exists():
            message = f"This child binary has been removed from the cache ({path})."
            raise BinloupeError(
                Code.FILE_NOT_FOUND, message, "Take it out of its parent again, then edit it."
            )
        self.children.keep(binary.source.sha256)

    def cached_program(self, path: Path, options: LoadOptions) -> Program | None:
        """A file's index, only if it is already there."""
        options = self.files.as_last_chosen(resolve(path), options)
        return self.entries.cached(self.files.examine(resolve(path), options), options)[1]

    def binary(self, reference: str | None, control: Control, *, to_decompile: bool = False) -> Binary:
        """An open binary by id, file name or path. A file that is not open, or has changed, is opened."""
        if found := self.binaries.find(reference):
            return found.used_by(control.client)
        if not reference:
            earlier = self.binaries.only()
            return self._reopen(earlier, earlier.source.path, control, to_decompile)
        if unfinished := self._unfinished.find(reference):
            return self.open(unfinished[0].path, unfinished[1], control)
        if changed := self.binaries.places(reference):
            return self._reopen(*changed[-1], control, to_decompile)
        if Path(reference).name == reference and not (os.path.lexists(reference) or member_named(reference)):
            raise BinloupeError(
                Code.UNKNOWN_BINARY,
                f"{reference!r} is not the id or name of an open binary, nor a file.",
                "list_binaries shows what is open and what can be opened.",
            )
        return self.open(reference, LoadOptions(), control, to_decompile=to_decompile)

    def _reopen(self, earlier: Binary, path: Path, control: Control, to_decompile: bool) -> Binary:
        binary = self.open(path, earlier.options, control, to_decompile=to_decompile)
        binary.idle_seconds = max(binary.idle_seconds, earlier.idle_seconds)
        if binary is not earlier and len(earlier.paths) == 1:
            # The old build still answers to its id, but need no longer stay open for good.
            earlier.idle_seconds = min(earlier.idle_seconds, self.settings.idle_seconds)
        return binary

    def close_binary(self, binary: Binary) -> None:
        self.binaries.remove(binary, "on request")
        self._prefetcher.drop(binary)

    def current(self, binary: Binary, control: Control) -> AnnotatedProgram:
        """A binary with every edit that any process has made so far."""
        if self._scratch or binary.is_outline:
            return AnnotatedProgram(binary.program, Annotations())
        annotations, latest = binary.database.current(), binary.latest
        if latest and latest.annotations is annotations:
            return latest
        view = binary.latest = self.entries.annotated(binary, annotations, control)
        if latest and latest.folder not in (view.folder, binary.program.folder):
            self.cache.remove(latest.folder)
        return view

    def _prefetch(self, binary: Binary, addr: int, control: Control) -> None:
        program = self.current(binary, control)
        pseudocode(self.entries, binary, program, addr, program.hints(addr), control)

    def expect(self, binary: Binary, addrs: Iterable[int]) -> None:
        """Say which functions are likely to be decompiled next."""
        if self._prefetching:
            self.pool.warm(DecompileTask.preloads)
            self._prefetcher.suggest(binary, addrs)

    def quieten(self) -> None:
        """Stop guessing: a user who cancels wants the machine back."""
        self._prefetcher.drop()
