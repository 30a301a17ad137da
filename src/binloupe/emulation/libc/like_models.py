"""Routines that only work on memory. Each candidate is called beside the emulator's model, with the same arguments."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from binloupe.emulation.libc.bench import ROOM, Bench
from binloupe.emulation.memory import Fault
from binloupe.emulation.models import Stopped, stdio

Trial = tuple[bytes | int | str, ...]
"""Bytes go into a buffer. `stdin` and `stdout` are the models' streams, and `list` holds the arguments after it."""
Trials = dict[str, Sequence[Trial]]
_TEXTS = [
    (b"one Two, two", b"one two, twelve", 9),
    (b"one Two, two", b"one Two, two!", 12),
    (b"owe two\0t", b"owe two\0z", 11),
    (b"two words", b"wo", 2),
    (b"two words", b"two ", 7),
    (b"two words", b"dr", 1),
    (b"two wOrds", b"Two", 0),
    (b"b", b"a%%", 3),
]
_LETTERS = [
    (b"one two, two\0!", ord(letter), size) for letter, size in (("t", 13), ("!", 14), ("w", 3), ("\0", 14))
]
_LENGTHS = [
    (b"one two, two", ord("t"), 13),
    (b"one two", 3, 0),
    (b"\xff, \n\t/\x01", 30, 0),
    (b"%%", 5, 1),
    (b"", 5, 1),
]
_NUMBERS: list[Trial] = [
    (b" -19f!", 0, 16),
    (b"77", 0, 8),
    (b"+012 3", b"", 0),
    (b"9" * 30, b"", 10),
    (b"x", b"", 10),
]
_CHARACTERS = [(code,) for code in b"aZ7 fG\n\t!~_\0\x7f@[`{/:\x0b\xe9"]
_FORMAT = (b"%d-%5s", 1234, b"ab")
_NO_LIMIT = 0xFFFF
ROUTINES: Trials = {
    **dict.fromkeys(
        ("strcmp", "strncmp", "memcmp", "strcasecmp", "strncasecmp", "strspn", "strcspn"), _TEXTS
    ),
    **dict.fromkeys(
        ("strstr", "strpbrk", "strcpy", "stpcpy", "strncpy", "strcat", "strncat", "mempcpy"), _TEXTS
    ),
    "memcpy": _TEXTS,
    **dict.fromkeys(("strchr", "strchrnul", "strrchr", "memchr", "memrchr", "memset"), _LETTERS),
    **dict.fromkeys(("strlen", "strnlen"), _LENGTHS),
}
"""glibc picks among versions of these as it starts, so each is reached through a stub."""
CALLED: Trials = {
    "strtol": _NUMBERS,
    "strtoul": _NUMBERS,
    "atoi": [(b" -19f!", 0, 16), (b"077", 0, 8), (b"x", 0, 0)],
    "sprintf": [(b"", *_FORMAT), (b"", b"%x|%-9s|", 0xFFFFF, b"c")],
    "snprintf": [(b"", 40, *_FORMAT), (b"", 4, *_FORMAT)],
    "__sprintf_chk": [(b"", 1, _NO_LIMIT, *_FORMAT)],
    "__snprintf_chk": [(b"", 40, 1, _NO_LIMIT, *_FORMAT), (b"", 4, 1, _NO_LIMIT, *_FORMAT)],
    "sscanf": [(b"12 ab", b"%d %s", b"", b"")],
    **dict.fromkeys(
        ("toupper", "tolower", "isalpha", "isdigit", "isxdigit", "isspace", "isprint"), _CHARACTERS
    ),
    **dict.fromkeys(("isupper", "islower", "isalnum", "ispunct", "iscntrl", "isgraph"), _CHARACTERS),
}
IN_MINGW: Trials = {
    "vfscanf": [("stdin", form, "list", b"", b"") for form in (b"%d %s", b"%*s %2s")],
    "vfprintf": [("stdout", form, "list", 1234, b"ab") for form in (b"%d-%5s", b"%x|%-9s|")],
}
"""It links these in, behind wrappers that may each be made for one format."""
_GIVE_WORDS = ("strto", "chr", "cpy", "cat", "strstr", "strpbrk", "memset")


class Comparison:
    """Many routines share their trials, and each function runs each trial once."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._outcome = cache(self._run)

    def _run(self, trial: Trial, callee: int | str) -> tuple[int, bytes] | None:
        bench, process = self._bench, self._bench.process
        bench.reset()
        bench.spare, arguments = bench.wild, list[int]()
        values = [bench.buffer(value) if isinstance(value, bytes) else value for value in trial]
        for value in reversed(values):
            if value == "list":
                arguments = [process.array(arguments)]
            else:
                arguments.insert(
                    0, stdio.stream(process, value == "stdout") if isinstance(value, str) else value
                )
        with suppress(Stopped, Fault):
            result = bench.call(
                callee if isinstance(callee, int) else bench.machine.stub("", callee), *arguments
            )
            return (
                None
                if bench.calls
                else (result, bench.memory.read(bench.buffers[0], len(trial) * ROOM) + process.output)
            )
        return None

    def agrees(self, function: int, name: str, trials: Sequence[Trial]) -> bool:
        for trial in trials:
            found, wanted = self._outcome(trial, function), self._outcome(trial, name)
            if found is None or wanted is None or found[1] != wanted[1]:
                return False
            if self._meaning(name, found[0]) != self._meaning(name, wanted[0]):
                return False
        return True

    def _meaning(self, name: str, result: int) -> int:
        if any(part in name for part in _GIVE_WORDS):
            return result
        number = self._bench.cpu.signed(result, 4)
        return max(-1, min(number, 1)) if "cmp" in name else bool(number) if name.startswith("is") else number
