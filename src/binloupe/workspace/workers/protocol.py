"""What a worker and the front process say to each other: one line of JSON a message, never a pickle."""

from msgspec import Raw, Struct

from binloupe.model.c_types import TypeHints
from binloupe.model.errors import Code
from binloupe.model.image import LoadOptions
from binloupe.model.index import Overrides


class Order(Struct):
    task: Raw
    memory_mb: int
    seconds: float


class Report(Struct, tag=True):
    stage: str
    fraction: float | None = None


class Done(Struct, tag=True):
    result: Raw


class Failed(Struct, tag=True):
    code: Code
    message: str
    hint: str = ""


# Paths travel as bytes, because not every file name is text.


class IndexTask(Struct):
    path: bytes
    sha256: str
    size: int
    options: LoadOptions
    overrides: Overrides
    folder: bytes


class DecompileTask(Struct):
    folder: bytes
    addr: int
    hints: TypeHints
