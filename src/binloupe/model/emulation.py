"""What emulation is asked, and what it finds."""

from typing import Literal

from msgspec import Struct


class HiddenString(Struct, frozen=True):
    """Text that is not in the file, and that the program makes while it runs."""

    addr: int
    """The instruction at which the text is ready: the call that decodes it, or the first to use it."""
    function: int
    kind: Literal["stack", "decoded"]
    text: str
    decoder: int | None = None
    """The function that decodes it, which may be `function` itself."""


class Recovered(Struct):
    strings: list[HiddenString]
    warnings: list[str]
