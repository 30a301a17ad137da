"""What emulation is asked, and what it finds."""

from typing import Literal

from msgspec import Struct, field

Stop = Literal["returned", "exited", "reached", "budget", "fault", "unmodelled"]
Spot = int | str
"""An address of code, or the name of an import or a system call."""
EVERY_OTHER = "*"
"""As the spot of a hook: whatever has no model."""


class HiddenString(Struct, frozen=True):
    """Text that is not in the file, and that the program makes while it runs."""

    addr: int
    """The instruction at which the text is ready: the call that decodes it, or the first to use it."""
    function: int
    kind: Literal["stack", "decoded"]
    text: str
    decoder: int | None = None
    """The function that decodes it, which may be `function` itself."""
    is_spelled: bool = False
    """The code holds it in large pieces, as it does when a compiler copies a literal inline."""


class Recovered(Struct):
    strings: list[HiddenString]
    warnings: list[str]


class Value(Struct, frozen=True):
    """A buffer is passed as a pointer to a copy of `data`. Only `solve` takes the unknown kinds."""

    kind: Literal["number", "buffer", "float", "unknown number", "unknown text"]
    number: int = 0
    data: bytes = b""


class Watch(Struct, frozen=True):
    kind: Literal["read", "write", "access", "at", "register"]
    addr: int = 0
    size: int = 0
    register: str = ""
    argument: int | None = None
    """If set, `addr` counts from the start of this argument's buffer."""


class Setup(Struct, kw_only=True):
    start: int | None = None
    """None for the whole program."""
    first: int | None = None
    """A function to call beforehand. If it is the entry point, it runs until `main`."""
    arguments: list[Value] = []
    argv: list[bytes] = []
    stdin: bytes = b""
    registers: list[tuple[str, Value]] = []
    memory: list[tuple[int, bytes]] = []
    hooks: list[tuple[Spot, Value]] = []
    models: list[tuple[int, str]] = []
    """Functions of the program, each with the library function whose model stands in for it."""
    watches: list[Watch] = []
    until: list[Spot] = []
    seconds: float = 10
    dump: tuple[int | None, int] | None = None
    """An address, or None for the result; and a size, or 0 for all that was allocated there."""


class Stretch(Struct):
    """Some memory of an emulated process."""

    addr: int
    data: bytes
    is_code: bool = False


class Offer(Struct, frozen=True):
    """A program that has appeared in memory."""

    kind: str
    addr: int
    size: int


class Memories(Struct):
    written: list[Stretch] = []
    """Only until the task has looked through it for `offers`."""
    offers: list[Offer] = []
    dump: Stretch | None = None


class Called(Struct):
    source: int | None
    depth: int
    callee: Spot
    arguments: list[str] = []
    result: str = ""
    hooked: bool = False


class Hit(Struct):
    """What a watchpoint saw."""

    source: int
    access: str
    addr: int | None
    value: str


class Change(Struct):
    addr: int
    data: bytes
    where: str
    """Empty in the program's own memory."""


class Run(Struct, kw_only=True):
    stop: Stop
    pc: int | None = None
    detail: str = ""
    result: int | None = None
    """What was returned, or the exit status."""
    result_text: str | None = None
    result_float: str | None = None
    output: bytes = b""
    registers: dict[str, str] = {}
    changes: list[Change] = []
    strings: list[tuple[int | None, str]] = []
    calls: list[Called] = []
    hits: list[Hit] = []
    warnings: list[str] = []
    memories: Memories = field(default_factory=Memories)


class SiteResult(Struct):
    site: int
    arguments: list[str] = []
    result: int | None = None
    text: str | None = None
    problem: str = ""


class Sites(Struct):
    results: list[SiteResult]
    warnings: list[str]
    memories: Memories = field(default_factory=Memories)


class Unpacked(Struct):
    run: Run
    layers: list[tuple[int | None, int]]
    """The source and the target of each jump into newly written code."""
    entry: int | None = None
    dump: bytes = b""
    imports: int = 0


class Goal(Struct, kw_only=True):
    find: list[Spot] = []
    output: bytes = b""
    result: int | None = None
    avoid: list[Spot] = []
    channel: Literal["auto", "stdin", "argv"] = "auto"
    lengths: tuple[int, int] = (1, 64)
    letters: bytes = b""


class Solution(Struct, kw_only=True):
    outcome: Literal["found", "no_path", "budget", "inconclusive"]
    paths: int = 0
    stdin: bytes | None = None
    argv: list[bytes] = []
    arguments: list[Value] = []
    output: bytes = b""
    """What the program printed when the answer was replayed."""
    doubts: list[str] = []
    """Why some paths were not followed."""
