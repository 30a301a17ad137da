"""Fills the cache: each program's index, and the results of tasks. Callers who want the same thing share the work."""

import os
from typing import TypeVar

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.model.index import Overrides
from binloupe.store.annotated import AnnotatedProgram, overrides
from binloupe.store.annotations.state import Annotations
from binloupe.store.cache import Cache, content_key, derived_path, load_derived, save_derived
from binloupe.store.program import Program
from binloupe.store.settings import Settings
from binloupe.store.signatures import own_signatures
from binloupe.workers.control import Control
from binloupe.workers.pool import Pool
from binloupe.workers.task import Original, Task
from binloupe.workers.tasks.index import IndexTask
from binloupe.workspace.binary import Binary
from binloupe.workspace.files import Files
from binloupe.workspace.jobs import SharedWork
from binloupe.workspace.registry import Registry
from binloupe.workspace.source_file import Source, naming

T = TypeVar("T")


class Entries:
    def __init__(
        self,
        cache: Cache,
        pool: Pool,
        files: Files,
        binaries: Registry,
        settings: Settings,
        *,
        may_fork: bool,
    ) -> None:
        self.files = files
        self.settings = settings
        self._cache = cache
        self._pool = pool
        self._binaries = binaries
        self._may_fork = may_fork
        self._shared = SharedWork()

    def cancel_all(self) -> None:
        self._shared.cancel_all()

    def index(
        self,
        source: Source,
        options: LoadOptions,
        wanted: Overrides,
        control: Control,
        *,
        outline: bool = False,
    ) -> Program:
        key, cache = content_key(source.sha256, options, wanted) + "~outline" * outline, self._cache

        def build(control: Control) -> Program:
            if program := cache.load(key):
                return program
            with cache.building(key, source.path) as folder:
                original = Original(os.fsencode(source.path), source.sha256, source.size)
                signatures = list(map(os.fsencode, own_signatures()))
                task = IndexTask(
                    original, options, wanted, bytes(folder), signatures, self._may_fork, outline
                )
                hint = "Raise the limit with `binloupe config set index_seconds`."
                self._pool.run(task, control, self.settings.index_seconds, hint)
            if (program := cache.load(key)) is None:
                raise BinloupeError(
                    Code.STORAGE, "The index could not be read back from the cache.", "Try again."
                )
            cache.trim(keep={program.folder, *(binary.program.folder for binary in self._binaries.all())})
            return program

        return self._shared.run(key, build, control)

    def _index_again(self, binary: Binary, wanted: Overrides, control: Control) -> Program:
        with naming(binary.source.path):
            source = self.files.examine(binary.source.path, binary.options)
            return self.index(source._replace(sha256=binary.source.sha256), binary.options, wanted, control)

    def annotated(self, binary: Binary, annotations: Annotations, control: Control) -> AnnotatedProgram:
        """Patches and definitions of code have an index of their own; all else is laid over one."""
        wanted = overrides(binary.program, annotations)
        if not wanted:
            return AnnotatedProgram(binary.program, annotations)
        key = content_key(binary.source.sha256, binary.options, wanted)
        if binary.latest and binary.latest.folder == self._cache.folder(key):
            return AnnotatedProgram(binary.latest.indexed, annotations)
        return AnnotatedProgram(
            self._cache.load(key) or self._index_again(binary, wanted, control), annotations
        )

    def discard(self, binary: Binary, control: Control) -> None:
        """Replace a binary's entries, because one has turned out to be broken."""
        for program in filter(None, (binary.program, binary.latest)):
            self._cache.remove(program.folder)
        binary.program, binary.latest = self._index_again(binary, Overrides(), control), None

    def derive(
        self,
        binary: Binary,
        program: AnnotatedProgram,
        name: str,
        task: Task[T],
        control: Control,
        limit: float = 0,
        wait: float | None = None,
    ) -> T:
        """A task's result, made once and then kept in the program's entry under `name`.

        `name` must change with any input other than the program. `limit` bounds the work. After `wait`,
        `TimeoutError` is raised and the work goes on for a later call to pick up.
        """
        path = derived_path(program, name)

        def work(control: Control) -> T:
            if not program.folder.is_dir():
                self._index_again(binary, overrides(binary.program, program.annotations), control)
            result = self._pool.run(task, control, limit, "Give a higher time_limit.")
            save_derived(path, result)
            return result

        cached = load_derived(path, task.result_type())
        return self._shared.run((path, limit), work, control, wait) if cached is None else cached
