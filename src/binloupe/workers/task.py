"""What every task has in common. A task is a message whose `run` method is called in a worker."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, ClassVar, Generic, Protocol, Self, TypeVar, get_args, get_type_hints

from msgspec import Struct, structs

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import one_line
from binloupe.store.program import Program

T = TypeVar("T")

# Paths travel as bytes, because not every file name is text. A worker can use only those that its task marks so.
Readable = Annotated[bytes, "read"]
Writable = Annotated[bytes, "write"]


class Reporter(Protocol):
    def __call__(self, stage: str, fraction: float | None = None, /) -> None: ...


class Task(Struct, Generic[T]):
    """The front process imports a task's module too, so `run` imports the parser or the engine that it needs."""

    activity: ClassVar[str]
    """For progress and errors: "Decompiling"."""
    preloads: ClassVar[tuple[str, ...]] = ()
    """Modules to import once, before forking. Tasks that name the same ones share a parent process."""
    in_background: ClassVar[bool] = False
    """It is part of a long job, so it neither takes a worker nor the processor from a request that someone awaits."""

    def run(self, report: Reporter) -> T:
        raise NotImplementedError

    @classmethod
    def result_type(cls) -> type[T]:
        found: type[T] = get_type_hints(cls.run)["return"]
        return found


class ProgramTask(Task[T]):
    """A task about a program that is indexed."""

    folder: Readable

    def program(self) -> Program:
        return Program(path_of(self.folder))


def path_of(path: bytes) -> Path:
    return Path(os.fsdecode(path))


def paths_in(task: Struct, marked: object) -> Iterator[bytes]:
    for field in structs.fields(task):
        value = getattr(task, field.name)
        if isinstance(value, Struct):
            yield from paths_in(value, marked)
        elif field.type == marked:
            yield value
        elif get_args(field.type) == (marked,):
            yield from value
        elif isinstance(value, list):
            yield from (path for item in value if isinstance(item, Struct) for path in paths_in(item, marked))


class Original(Struct):
    """A user's file as it was when it was opened."""

    path: Readable
    sha256: str
    size: int

    def read(self) -> bytes:
        try:
            with path_of(self.path).open("rb") as file:
                data = file.read(self.size + 1)
        except OSError as error:
            message = f"The file cannot be read any more: {error.strerror}."
            raise BinloupeError(Code.UNREADABLE, message, "Open it where it is now.") from None
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise BinloupeError(
                Code.UNREADABLE, "The file has changed since it was opened.", "Open it again."
            )
        return data


class DebugFile(Struct, frozen=True):
    """A file that may hold a program's debug information. It can be far larger than that, so it is not hashed."""

    path: Readable
    stamp: str
    """Changes whenever the file does."""

    @classmethod
    def at(cls, path: Path) -> Self:
        status = path.stat()
        return cls(
            os.fsencode(path), f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        )

    @property
    def name(self) -> str:
        return one_line(self.path.decode(errors="replace"))

    def is_current(self) -> bool:
        with suppress(OSError):
            return self == self.at(path_of(self.path))
        return False

    def read(self) -> bytes:
        with suppress(OSError):
            if self.is_current():
                return path_of(self.path).read_bytes()
        raise BinloupeError(Code.UNREADABLE, "The debug file has changed or gone.", "Open the program again.")
