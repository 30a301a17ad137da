"""What a worker and the front process say to each other: one line of JSON a message, never a pickle."""

from msgspec import Raw, Struct

from binloupe.model.errors import Code


class Order(Struct):
    kind: str
    """The task's class, as `module:Name`."""
    task: Raw
    memory_mb: int
    seconds: float
    require_sandbox: bool = False
    verbose: int = 0


class Report(Struct, tag=True):
    stage: str
    fraction: float | None = None


class Done(Struct, tag=True):
    result: Raw


class Failed(Struct, tag=True):
    code: Code
    message: str
    hint: str = ""
