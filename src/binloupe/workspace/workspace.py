"""The state that every operation works on."""

import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from msgspec import Struct

from binloupe.model.c_types import TypeHints
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.model.index import MANAGED, Overrides
from binloupe.model.pseudocode import Pseudocode
from binloupe.store.annotated import AnnotatedProgram, overrides
from binloupe.store.annotations.state import Annotations
from binloupe.store.cache import Cache, content_key, derived_path, digest, load_derived, save_derived
from binloupe.store.children import DEEPEST, Children, Lineage
from binloupe.store.folders import folders
from binloupe.store.privacy import make_folders_private
from binloupe.store.program import Program
from binloupe.store.settings import Settings, load_settings
from binloupe.store.signatures import own_signatures
from binloupe.workspace.binary import Binary
from binloupe.workspace.control import Control
from binloupe.workspace.debug_types import has_debug_types, with_debug_types
from binloupe.workspace.jobs import Jobs, SharedWork
from binloupe.workspace.paths import PathPolicy, resolve
from binloupe.workspace.prefetch import Prefetcher
from binloupe.workspace.recent import Recent
from binloupe.workspace.registry import Registry
from binloupe.workspace.source import Source, examine, naming
from binloupe.workspace.unfinished import Unfinished
from binloupe.workspace.workers.launch import DECOMPILING, PARSING
from binloupe.workspace.workers.pool import Pool
from binloupe.workspace.workers.protocol import DecompileTask, Engine, IndexTask, Original

T = TypeVar("T")
_DECOMPILER = Engine(
    DECOMPILING,
    Pseudocode,
    "Decompiling",
    (
        "model/pseudocode.py",
        "model/flow.py",
        "decompiler/**/*.py",
        "ir/**/*.py",
        "ir/*.txt",
        "arch/*.py",
        "library/*.py",
        "declarations/*.py",
    ),
)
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
        self._shared = SharedWork()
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
        resolved = self.children.locate(resolve(path))
        with naming(os.fspath(path)):
            source = examine(resolved, options, self._policy_for(resolved), self.settings.max_file_mb)
            program = self.cache.load(content_key(source.sha256, options))
            if program is None:
                if to_decompile:
                    self.pool.warm(PARSING)
                    self.pool.warm(DECOMPILING)
                with self._unfinished.holding(source, options):
                    program = self._index(source, options, Overrides(), control)
            control.check()
        return self.binaries.add(
            Binary(source, options, program, Path(path).name, self.settings.idle_seconds)
        ).used_by(control.client)

    def outline(self, reference: str, control: Control) -> Binary | None:
        """A large file that is being indexed, with what can be known before its code is."""
        if not (found := self._unfinished.find(reference)):
            return None
        source, options = found
        with naming(source.path):
            program = self._index(source, options, Overrides(), control, outline=True)
        return Binary(source, options, program, source.path.name, 0, is_outline=True)

    def _policy_for(self, path: Path) -> PathPolicy:
        return PathPolicy() if self.may_read_child(path) else self.policy

    def may_read_child(self, path: Path) -> bool:
        """Wherever it is stored, if this workspace took it out or may read the file that it came from."""
        for _ in range(DEEPEST):
            if (sha256 := self.children.hash_at(path)) is None:
                return False
            if sha256 in self.children.made:
                return True
            if (lineage := self.children.lineage(sha256)) is None or not lineage.parent:
                return False
            if self.policy.allows(path := Path(lineage.parent)):
                return True
        return False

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
        source = examine(resolve(path), options, self.policy, self.settings.max_file_mb)
        return self.cache.load(content_key(source.sha256, options))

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
        if Path(reference).name == reference and not os.path.lexists(reference):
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
        view = binary.latest = self.annotated(binary, annotations, control)
        if latest and latest.folder not in (view.folder, binary.program.folder):
            self.cache.remove(latest.folder)
        return view

    def annotated(self, binary: Binary, annotations: Annotations, control: Control) -> AnnotatedProgram:
        """Patches and definitions of code have an index of their own; all else is laid over one."""
        wanted = overrides(binary.program, annotations)
        if not wanted:
            return AnnotatedProgram(binary.program, annotations)
        key = content_key(binary.source.sha256, binary.options, wanted)
        if binary.latest and binary.latest.folder == self.cache.folder(key):
            return AnnotatedProgram(binary.latest.indexed, annotations)
        return AnnotatedProgram(
            self.cache.load(key) or self._index_again(binary, wanted, control), annotations
        )

    def discard(self, binary: Binary, control: Control) -> None:
        """Replace a binary's cache entries, because one has turned out to be broken."""
        for program in filter(None, (binary.program, binary.latest)):
            self.cache.remove(program.folder)
        binary.program, binary.latest = self._index_again(binary, Overrides(), control), None

    def _index_again(self, binary: Binary, wanted: Overrides, control: Control) -> Program:
        with naming(binary.source.path):
            path = self.children.locate(binary.source.path)
            source = examine(path, binary.options, self._policy_for(path), self.settings.max_file_mb)
            return self._index(source._replace(sha256=binary.source.sha256), binary.options, wanted, control)

    def _index(
        self,
        source: Source,
        options: LoadOptions,
        wanted: Overrides,
        control: Control,
        *,
        outline: bool = False,
    ) -> Program:
        key = content_key(source.sha256, options, wanted) + "~outline" * outline
        seconds = self.settings.index_seconds

        def build(control: Control) -> Program:
            if program := self.cache.load(key):
                return program
            with self.cache.building(key, source.path) as folder:
                original = Original(os.fsencode(source.path), source.sha256, source.size)
                signatures = list(map(os.fsencode, own_signatures()))
                task = IndexTask(
                    original, options, wanted, os.fsencode(folder), signatures, not self._scratch, outline
                )
                try:
                    self.pool.run(PARSING, task, type(None), seconds, control)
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

    # Engines

    def original(self, binary: Binary) -> Original:
        """The user's file, for a worker that needs more of it than is loaded into memory."""
        with naming(binary.source.path):
            path = self.children.locate(resolve(binary.source.path))
            self._policy_for(path).check(path, program=not binary.source.raw)
        return Original(os.fsencode(path), binary.source.sha256, binary.source.size)

    def derive(
        self,
        binary: Binary,
        program: AnnotatedProgram,
        engine: Engine[T],
        name: str,
        task: Struct,
        control: Control,
        limit: float = 0,
        wait: float | None = None,
    ) -> T:
        """A worker's result, made once and then kept in the program's cache entry under `name`.

        `name` must change with any input other than the program. `limit` bounds the work. After `wait`,
        `TimeoutError` is raised and the work goes on for a later call to pick up.
        """
        seconds = limit or self.settings.analysis_seconds
        path = derived_path(program, name, engine.sources)

        def work(control: Control) -> T:
            if not program.folder.is_dir():
                self._index_again(binary, overrides(binary.program, program.annotations), control)
            try:
                result = self.pool.run(engine.module, task, engine.result, seconds, control)
            except TimeoutError:
                hint = (
                    "Give a higher time_limit."
                    if limit
                    else "Raise it with `binloupe config set analysis_seconds`."
                )
                raise BinloupeError(
                    Code.TIMEOUT, f"{engine.activity} took more than {seconds:g} s.", hint
                ) from None
            save_derived(path, result)
            return result

        cached = load_derived(path, engine.result)
        return self._shared.run((path, seconds), work, control, wait) if cached is None else cached

    def pseudocode(
        self,
        binary: Binary,
        program: AnnotatedProgram,
        addr: int,
        hints: TypeHints,
        control: Control,
        limit: float = 0,
        wait: float | None = None,
        *,
        standalone: bool = False,
    ) -> Pseudocode:
        """As the decompiler wrote it, without the user's names."""
        if (function := program.function(addr)) and function.source == MANAGED:
            raise BinloupeError(Code.UNSUPPORTED, "It is a .NET method, and only native code is decompiled.")
        if has_debug_types(program):
            # Damaged debug information costs its types, not the function.
            with suppress(BinloupeError):
                hints = with_debug_types(self, binary, program, addr, hints, control)
            control.check()
        name = f"{'standalone' if standalone else 'c'}-{addr:x}" + (f"-{digest(hints)}" if hints else "")
        task = DecompileTask(os.fsencode(program.folder), addr, hints, standalone)
        return self.derive(
            binary, program, _DECOMPILER, name, task, control, limit or self.settings.decompile_seconds, wait
        )

    def _prefetch(self, binary: Binary, addr: int, control: Control) -> None:
        program = self.current(binary, control)
        self.pseudocode(binary, program, addr, program.hints(addr), control)

    def expect(self, binary: Binary, addrs: Iterable[int]) -> None:
        """Say which functions are likely to be decompiled next."""
        if self._prefetching:
            self.pool.warm(DECOMPILING)
            self._prefetcher.suggest(binary, addrs)

    def quieten(self) -> None:
        """Stop guessing: a user who cancels wants the machine back."""
        self._prefetcher.drop()
