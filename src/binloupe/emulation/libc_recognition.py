"""Names the C library's functions that are linked into a stripped program, by what they do.

A solver cannot follow their vector instructions, and loses its way in their scanf. So each candidate is called
beside the models with the same arguments, and one that always agrees with a model is taken for it.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice

from binloupe.emulation import entry_state
from binloupe.emulation.memory import Fault
from binloupe.emulation.models import Stopped, stdio
from binloupe.emulation.session import Session
from binloupe.model.emulation import Setup
from binloupe.model.index import RefKind
from binloupe.store.program import Program

_Trial = tuple[bytes | int | str, ...]
"""Bytes go into a buffer. `stdin` and `stdout` are those streams, and `list` holds the arguments after it."""
_ROOM = 64
_TEXTS = [
    (b"one Two, two", b"one two, twelve", 9),
    (b"one Two, two", b"one Two, two!", 12),
    (b"owe two\0t", b"owe two\0z", 11),
    (b"two words", b"wo", 2),
    (b"two words", b"two ", 7),
]
_LETTERS = [(b"one two, two\0!", ord(letter), size) for letter, size in (("t", 13), ("!", 14), ("w", 3))]
_ROUTINES: dict[str, Sequence[_Trial]] = {
    **dict.fromkeys(
        ("strcmp", "strncmp", "memcmp", "strcasecmp", "strncasecmp", "strspn", "strcspn"), _TEXTS
    ),
    **dict.fromkeys(("strstr", "strcpy", "stpcpy", "strncpy", "strcat", "memcpy", "mempcpy"), _TEXTS),
    **dict.fromkeys(("strchr", "strchrnul", "strrchr", "memchr", "memrchr", "memset"), _LETTERS),
    **dict.fromkeys(("strlen", "strnlen"), ((b"one two", 3, 0), (b"one two", 30, 0))),
}
"""The library picks among versions of these as it starts, so each is reached through a stub."""
_STDIN = b"-71 next\n"
_CALLED: dict[str, Sequence[_Trial]] = {
    "scanf": [(b"%d %s", b"", b""), (b"%*s %2s", b"", 0)],
    "printf": [(b"%d-%5s", 1234, b"ab"), (b"%x|%-9s|", 0xFFFFF, b"c")],
    "puts": [(b"%d a line", 0, 0), (b"and one more %s", 0, 0)],
    "sprintf": [(b"", b"%d-%s", 1234, b"ab")],
    "sscanf": [(b"12 ab", b"%d %s", b"", b"")],
    "strtol": [(b" -1f9!", 0, 16), (b"77", 0, 8)],
}
"""These are looked for among what `main` calls."""
_IN_MINGW: dict[str, Sequence[_Trial]] = {
    "vfscanf": [("stdin", form, "list", b"", b"") for form in (b"%d %s", b"%*s %2s")],
    "vfprintf": [("stdout", form, "list", 1234, b"ab") for form in (b"%d-%5s", b"%x|%-9s|")],
}
"""It links these in, behind wrappers that may each be made for one format."""
_MOST_CANDIDATES = 100
_SECONDS_EACH = 0.1


def _near_main(program: Program, main: int, depth: int) -> Iterator[int]:
    found = {main: 0}
    for addr in (waiting := [main]):
        for _, target, kind, _ in program.references_of(addr) if found[addr] < depth else ():
            function = program.function(target) if kind in (RefKind.CALL, RefKind.JUMP) else None
            if function and function.kind != "thunk" and target not in found:
                found[target] = found[addr] + 1
                waiting.append(target)
                yield target | function.thumb


def recognise(program: Program) -> dict[int, str]:
    main = entry_state.main_of(program)
    is_windows = program.header.format == "pe"
    if main is None or not (is_windows or program.header.details.get("linking") == "static"):
        return {}
    session = Session(program, Setup(stdin=_STDIN))
    process, memory = session.process, session.memory
    # Nothing is mapped past the stack, so a routine that is given the wrong kind of argument soon faults.
    buffers = range(session.machine.stack.stop - 6 * _ROOM, session.machine.stack.stop - _ROOM, _ROOM)

    @cache
    def outcome(trial: _Trial, callee: int | str) -> tuple[int, bytes] | None:
        process.reset()
        session.deadline = time.monotonic() + _SECONDS_EACH
        arguments: list[int] = []
        for place, value in reversed(list(zip(buffers, trial, strict=False))):
            if value == "list":
                arguments = [process.array(arguments)]
            elif isinstance(value, str):
                arguments.insert(0, stdio.stream(process, value == "stdout"))
            else:
                arguments.insert(0, place if isinstance(value, bytes) else value)
        for place, value in zip(buffers, trial, strict=False):
            memory.write(place, (value if isinstance(value, bytes) else b"").ljust(_ROOM, b"\0"))
        with suppress(Stopped, Fault):
            code = callee if isinstance(callee, int) else session.machine.stub("", callee)
            result = process.invoke(code, arguments)
            # A static library keeps its output in a buffer, where it cannot be compared.
            return result, memory.read(buffers[0], len(trial) * _ROOM) + process.output * is_windows
        return None

    def agrees(addr: int, name: str, trial: _Trial) -> bool:
        found, wanted = outcome(trial, addr), outcome(trial, name)
        if found is None or wanted is None or found[1] != wanted[1]:
            return False
        results = {session.cpu.signed(result, 4) for result, _ in (found, wanted)}
        return len({max(-1, min(result, 1)) for result in results} if "cmp" in name else results) == 1

    thunks = (function.addr | function.thumb for function in program.functions() if function.kind == "thunk")
    names = {}
    with session.timed(), suppress(Stopped):
        entry_state.reach_main(session)
        process.settle()
        near = _near_main(program, main.addr, 3 if is_windows else 2)
        for candidates, trials in (
            [(near, _IN_MINGW)] if is_windows else [(thunks, _ROUTINES), (near, _CALLED)]
        ):
            for addr in islice(candidates, _MOST_CANDIDATES):
                matching = (
                    name for name in trials if all(agrees(addr, name, trial) for trial in trials[name])
                )
                if name := next(matching, None):
                    names[session.cpu.without_mode(addr)] = name
    return names
