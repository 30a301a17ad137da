"""What a worker and the front process say to each other: one line of JSON a message, never a pickle."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Generic, NamedTuple, TypeVar, get_args

from msgspec import Raw, Struct, structs

from binloupe.model.c_types import TypeHints
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.model.index import Overrides

T = TypeVar("T")


class Order(Struct):
    task: Raw
    memory_mb: int
    seconds: float
    require_sandbox: bool = False


class Report(Struct, tag=True):
    stage: str
    fraction: float | None = None


class Done(Struct, tag=True):
    result: Raw


class Failed(Struct, tag=True):
    code: Code
    message: str
    hint: str = ""


# Paths travel as bytes, because not every file name is text. A worker can use only those that its task marks so.
Readable = Annotated[bytes, "read"]
Writable = Annotated[bytes, "write"]


def paths_in(task: Struct, marked: object) -> Iterator[bytes]:
    for field in structs.fields(task):
        value = getattr(task, field.name)
        if isinstance(value, Struct):
            yield from paths_in(value, marked)
        elif field.type == marked:
            yield value
        elif get_args(field.type) == (marked,):
            yield from value


class Original(Struct):
    """A user's file as it was when it was opened."""

    path: Readable
    sha256: str
    size: int

    def read(self) -> bytes:
        try:
            with Path(os.fsdecode(self.path)).open("rb") as file:
                data = file.read(self.size + 1)
        except OSError as error:
            message = f"The file cannot be read any more: {error.strerror}."
            raise BinloupeError(Code.UNREADABLE, message, "Open it where it is now.") from None
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise BinloupeError(
                Code.UNREADABLE, "The file has changed since it was opened.", "Open it again."
            )
        return data


class Engine(NamedTuple, Generic[T]):
    """A kind of worker whose results are cached."""

    module: str
    """It has `TASK`, `preload()` and `run(task, report)`."""
    result: type[T]
    activity: str
    """For messages: "Decompiling"."""
    sources: tuple[str, ...]
    """Globs, inside the package, of the code that a result depends on."""


class IndexTask(Struct, tag=True):
    original: Original
    options: LoadOptions
    overrides: Overrides
    folder: Writable
    signatures: list[Readable] = []
    """The user's FLIRT files."""
    may_fork: bool = True
    outline: bool = False
    """Leave the code alone."""


class DecompileTask(Struct):
    folder: Readable
    addr: int
    hints: TypeHints
    standalone: bool = False
