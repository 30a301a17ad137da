"""Names the string routines of a stripped static program by what they do.

A C library writes them with vector instructions that a solver cannot follow, and picks among versions through a
table as it starts. So each entry of that table is tried beside the models.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from binloupe.engines.unicorn.library import MODELS, Stopped
from binloupe.engines.unicorn.memory import Fault
from binloupe.engines.unicorn.session import Session

_Trial = tuple[bytes, bytes | int, int]
_ROOM = 64
_TEXTS = [
    (b"one Two, two", b"one two, twelve", 9),
    (b"one Two, two", b"one Two, two!", 12),
    (b"owe two\0t", b"owe two\0z", 11),
    (b"two words", b"wo", 2),
    (b"two words", b"two ", 7),
]
_LETTERS = [(b"one two, two\0!", ord(letter), size) for letter, size in (("t", 13), ("!", 14), ("w", 3))]
_SIZES = [(b"one two", 3, 0), (b"one two", 30, 0)]
_TRIALS: dict[str, Sequence[_Trial]] = {
    **dict.fromkeys(
        ("strcmp", "strncmp", "memcmp", "strcasecmp", "strncasecmp", "strspn", "strcspn"), _TEXTS
    ),
    **dict.fromkeys(("strstr", "strcpy", "stpcpy", "strncpy", "strcat", "memcpy", "mempcpy"), _TEXTS),
    **dict.fromkeys(("strchr", "strchrnul", "strrchr", "memchr", "memrchr", "memset"), _LETTERS),
    **dict.fromkeys(("strlen", "strnlen"), _SIZES),
}
_MOST_CANDIDATES = 200


def recognise(session: Session) -> None:
    """Once the start-up code has run. The session's models then stand in for what is recognised."""
    program, memory, process = session.program, session.memory, session.process
    thunks = (function for function in program.functions() if function.kind == "thunk")
    candidates = [thunk.addr | thunk.thumb for thunk in islice(thunks, _MOST_CANDIDATES)]
    # Nothing is mapped past the stack, so a routine that is given the wrong kind of argument soon faults.
    buffers = [session.machine.stack.stop - 4 * _ROOM, session.machine.stack.stop - 2 * _ROOM]
    before, halt, stops, output = (
        session.machine.snapshot(),
        session.halt,
        session.stops,
        process.output.copy(),
    )

    def outcome(name: str, trial: _Trial, addr: int | None) -> tuple[int, bytes] | None:
        session.machine.restore(before)
        arguments = [buffers[n] if isinstance(value, bytes) else value for n, value in enumerate(trial)]
        for place, value in zip(buffers, trial, strict=False):
            memory.write(place, value if isinstance(value, bytes) else b"")
        with suppress(Stopped, Fault):
            found = MODELS[name]
            result = (
                process.invoke(addr, arguments)
                if addr
                else found.run(process, *arguments[: found.parameters])
            )
            result = result or 0
            if "cmp" in name:
                result = max(-1, min(session.cpu.signed(result, 4), 1))
            return result, memory.read(buffers[0], _ROOM)
        return None

    session.stops = set()
    expected = {name: [outcome(name, trial, None) for trial in trials] for name, trials in _TRIALS.items()}
    for addr in candidates:
        for name, trials in _TRIALS.items():
            if all(
                outcome(name, trial, addr) == wanted
                for trial, wanted in zip(trials, expected[name], strict=True)
            ):
                session.recognised[session.cpu.without_mode(addr)] = name
                break
    session.machine.restore(before)
    session.halt, session.stops, process.output = halt, stops, output
