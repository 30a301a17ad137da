"""The strings that a program builds on its stack or decodes while it runs."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from binloupe.analysis.triage import indicators
from binloupe.arch import with_code
from binloupe.model import extras
from binloupe.model.emulation import HiddenString, Recovered
from binloupe.model.text import shorten
from binloupe.queries.reader import Reader
from binloupe.store.program import Program
from binloupe.workers.tasks.hidden_strings import HiddenStringsTask

__all__ = ["HiddenString", "Recovered", "Revealed", "recovered", "revealed", "telling"]

_THOROUGH = 8


class Revealed(Struct, gc=False):
    """A hidden string of any kind, as it is listed."""

    addr: int
    size: int
    """Of the encoded bytes; 0 if `addr` is that of code."""
    kind: Literal["stack", "decoded", "base64", "xor"]
    text: str
    note: str = ""
    function: int | None = None


def recovered(reader: Reader, *, wait: float | None = None, effort: int = 1) -> Recovered:
    """Raises `TimeoutError` if it is unfinished after `wait`. `effort` multiplies the work that is allowed."""
    extras.require("emulate")
    with_code(reader.program.header)
    task = HiddenStringsTask(reader.folder, effort)
    name = f"hidden-strings-{effort}"
    return reader.derive(name, task, wait)


def telling(strings: list[HiddenString]) -> list[HiddenString]:
    """Less those that any compiler builds on the stack, unless they name a host."""
    return [s for s in strings if not s.is_spelled or indicators.names_a_host(s.text)]


def revealed(reader: Reader) -> tuple[list[Revealed], list[str]]:
    """Every kind of hidden string, and warnings. A user who asks for them is given more work than triage is."""
    found = recovered(reader)
    if found.warnings:
        found = recovered(reader, effort=_THOROUGH)
    strings = [Revealed(s.addr, 0, s.kind, s.text, _note(reader, s), s.function) for s in found.strings]
    return [*strings, *_encoded(reader.program)], found.warnings


def _note(reader: Reader, string: HiddenString) -> str:
    if string.decoder is None or string.decoder == string.function:
        return ""
    return f"by {shorten(reader.names.at(string.decoder) or hex(string.decoder), 100)}"


def _encoded(program: Program) -> Iterator[Revealed]:
    from binloupe.analysis.transforms.encoded import base64_texts, xor_texts

    for string in program.strings():
        width = 2 if string.kind == "utf-16" else 1
        for start, end, text, note in base64_texts(string.text) if string.text.isascii() else ():
            yield Revealed(string.addr + start * width, (end - start) * width, "base64", text, note)
    for segment, content in program.memory:
        for offset, text, key in xor_texts(content):
            yield Revealed(segment.start + offset, len(text), "xor", text, f"key {key:#04x}")
