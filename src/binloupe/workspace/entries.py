"""Fills the cache: each program's index, and the results of tasks. Callers who want the same thing share the work."""

import os
import sqlite3
from pathlib import Path
from typing import TypeVar

from binloupe.model import extras
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.model.index import Overrides
from binloupe.store.annotated import AnnotatedProgram, overrides
from binloupe.store.annotations.state import Annotations
from binloupe.store.cache import (
    Cache,
    cannot_write,
    content_key,
    derived_path,
    digest,
    load_derived,
    save_derived,
)
from binloupe.store.finishing import finish_entry
from binloupe.store.program import Program
from binloupe.store.settings import Settings
from binloupe.store.signatures import own_signatures
from binloupe.workers.control import Control
from binloupe.workers.pool import Pool
from binloupe.workers.task import Original, Task
from binloupe.workers.tasks.index import IndexTask
from binloupe.workers.tasks.name_library import NameLibraryTask
from binloupe.workspace.binary import Binary
from binloupe.workspace.files import Files
from binloupe.workspace.jobs import SharedWork
from binloupe.workspace.registry import Registry
from binloupe.workspace.source_file import Source, naming

T = TypeVar("T")


def _key(source: Source, options: LoadOptions, wanted: Overrides, *, outline: bool = False) -> str:
    debug = f"~debug-{digest(source.debug_files)}" if source.debug_files else ""
    return content_key(source.sha256, options, wanted) + debug + "~outline" * outline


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

    def cached(self, source: Source, options: LoadOptions) -> tuple[Source, Program | None]:
        """The source with its debug files, and its index, as far as the cache can tell."""
        plain = self._cache.load(_key(source, options, Overrides()))
        if not (known := plain or self._cache.load(_key(source, options, Overrides(), outline=True))):
            return source, None
        source = self._with_debug_files(source, options, known)
        return source, self._cache.load(_key(source, options, Overrides())) if source.debug_files else plain

    def first_index(self, source: Source, options: LoadOptions, control: Control) -> tuple[Source, Program]:
        """Only a worker can learn what a program calls its debug file, so one that has any is read twice.

        Where that looks likely, the first reading leaves the code alone.
        """
        if not source.debug_files:
            is_likely = bool(options.debug_file) or self.files.debug.are_likely(source.path)
            known = self.index(source, options, Overrides(), control, outline=is_likely)
            source = self._with_debug_files(source, options, known)
            if not is_likely and not source.debug_files:
                return source, known
        try:
            return source, self.index(source, options, Overrides(), control)
        except BinloupeError as error:
            if error.code == Code.CANCELLED or not source.debug_files:
                raise
            # A debug file that ends the worker must not cost the program.
            warning = f"The debug file {source.debug_files[0].name} is not used: {error.message}"
        source = source._replace(debug_files=())
        program = self.index(source, options, Overrides(), control)
        program.summary.warnings.append(warning)
        return source, program

    def _with_debug_files(self, source: Source, options: LoadOptions, known: Program) -> Source:
        if source.raw and options.debug_file:
            raise BinloupeError(Code.BAD_ARGUMENT, "Raw code has no id to check a debug file by.")
        # A program that has its own DWARF needs no other.
        if source.raw or (known.summary.debug and not options.debug_file):
            return source
        found = self.files.debug.find(source.path, known.summary.debug_link, options.debug_file)
        return source._replace(debug_files=tuple(found))

    def index(
        self,
        source: Source,
        options: LoadOptions,
        wanted: Overrides,
        control: Control,
        *,
        outline: bool = False,
    ) -> Program:
        key, cache = _key(source, options, wanted, outline=outline), self._cache

        def build(control: Control) -> Program:
            if program := cache.load(key):
                return program
            with cache.building(key, source.path) as folder:
                original = Original(os.fsencode(source.path), source.sha256, source.size)
                signatures = list(map(os.fsencode, own_signatures()))
                task = IndexTask(
                    original,
                    options,
                    wanted,
                    bytes(folder),
                    signatures,
                    self._may_fork,
                    outline,
                    list(source.debug_files),
                )
                hint = "Raise the limit with `binloupe config set index_seconds`."
                if self._pool.run(task, control, self.settings.index_seconds, hint):
                    self._name_library(folder, control)
            if (program := cache.load(key)) is None:
                raise BinloupeError(
                    Code.STORAGE, "The index could not be read back from the cache.", "Try again."
                )
            cache.trim(keep={program.folder, *(binary.program.folder for binary in self._binaries.all())})
            return program

        return self._shared.run(key, build, control)

    def _name_library(self, folder: Path, control: Control) -> None:
        if not extras.is_installed("emulate"):
            return
        names, warnings = {}, []
        try:
            names = self._pool.run(NameLibraryTask(bytes(folder)), control, self.settings.index_seconds)
        except BinloupeError as error:
            control.check()
            warnings.append(f"The C library's functions have no names. {error.message}")
        try:
            finish_entry(folder, names, warnings)
        except sqlite3.OperationalError as error:
            raise cannot_write(folder.parent, error) from None

    def _index_again(self, binary: Binary, wanted: Overrides, control: Control) -> Program:
        with naming(binary.source.path):
            source = self.files.examine(binary.source.path, binary.options)
            source = source._replace(sha256=binary.source.sha256, debug_files=binary.source.debug_files)
            return self.index(source, binary.options, wanted, control)

    def annotated(self, binary: Binary, annotations: Annotations, control: Control) -> AnnotatedProgram:
        """Patches and definitions of code have an index of their own; all else is laid over one."""
        wanted = overrides(binary.program, annotations)
        if not wanted:
            return AnnotatedProgram(binary.program, annotations)
        key = _key(binary.source, binary.options, wanted)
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
            result = self._run(binary, program, task, control, limit)
            save_derived(path, result)
            return result

        cached = load_derived(path, task.result_type())
        return self._shared.run((path, limit), work, control, wait) if cached is None else cached

    def derive_each(
        self,
        binary: Binary,
        program: AnnotatedProgram,
        names: list[str],
        task: Task[list[T]],
        control: Control,
        limit: float = 0,
    ) -> list[T]:
        """Runs a task that gives one result for each name, and keeps those that are not None."""
        paths = tuple(derived_path(program, name) for name in names)

        def work(control: Control) -> list[T]:
            results = self._run(binary, program, task, control, limit)
            for path, result in zip(paths, results, strict=True):
                if result is not None:
                    save_derived(path, result)
            return results

        return self._shared.run((paths, limit), work, control)

    def _run(
        self, binary: Binary, program: AnnotatedProgram, task: Task[T], control: Control, limit: float
    ) -> T:
        if not program.folder.is_dir():
            self._index_again(binary, overrides(binary.program, program.annotations), control)
        return self._pool.run(task, control, limit, "Give a higher time_limit.")
