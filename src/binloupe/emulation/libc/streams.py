"""How stdio's routines behave. What they print is seen once `main` has returned, and the buffers are flushed."""

from binloupe.emulation.libc.bench import OPENED, Argument, Bench, Check
from binloupe.emulation.models import Stopped

CHECKS: dict[str, Check] = {}
_FORMAT, _TEXT = (b"%d-%5s", 1234, b"ab"), b"1234-   ab"
_INPUT = b"-71 next\nmore\n"
_GLIBC_FLAGS = {0xFBAD2088: 0, 0xFBAD2084: 1, 0xFBAD2086: 2}
_MUSL_INPUT, _MUSL_OUTPUT = 9, 5
_MUSL_CLOSE, _MUSL_BUFFER_SIZE = 3, 12
"""Positions of members, in words."""
_STREAM, _LIST = -1, -2
"""Stand for the stream among a call's arguments, and for a `va_list` of the format's."""
_MOST_DATA = 1 << 22


def find_streams(b: Bench) -> dict[int, int]:
    """By the first members of glibc's and of musl's FILE."""
    memory, word, found = b.program.memory, b.cpu.word, dict[int, int]()
    for segment in (segment for segment in memory.segments if segment.writable):
        for addr in range(segment.start + -segment.start % word, segment.start + segment.file_size, word)[
            -_MOST_DATA:
        ]:
            flags = memory.integer(addr, 4)
            if flags in _GLIBC_FLAGS:
                found[_GLIBC_FLAGS[flags]] = addr
            elif flags in (_MUSL_INPUT, _MUSL_OUTPUT) and _is_musl_file(b, addr):
                is_buffered = memory.pointer(addr + _MUSL_BUFFER_SIZE * word)
                found[0 if flags == _MUSL_INPUT else 1 if is_buffered else 2] = addr
    return found


def _is_musl_file(b: Bench, addr: int) -> bool:
    memory, word = b.program.memory, b.cpu.word
    close = b.cpu.without_mode(memory.pointer(addr + _MUSL_CLOSE * word) or 0)
    return not any(memory.read(addr + word, 2 * word)) and b.program.function(close) is not None


def _output(b: Bench, *standard: int) -> tuple[int, int]:
    """A stream and its descriptor."""
    descriptor = next((each for each in standard if each in b.streams), OPENED)
    return b.streams.get(descriptor) or b.call("fopen", b"a", b"w"), descriptor


def _input(b: Bench) -> int:
    b.input = _INPUT
    return b.streams.get(0) or b.call("fopen", b"a", b"r")


def _filled(b: Bench, arguments: tuple[Argument, ...], stream: int) -> list[Argument]:
    return [
        stream if each == _STREAM else b.va_list(*_FORMAT[1:]) if each == _LIST else each
        for each in arguments
    ]


def _prints(name: str, arguments: tuple[Argument, ...], result: int | None, text: bytes = _TEXT) -> None:
    """To the stream that it is given, or else to the standard output."""

    def check(b: Bench, f: int) -> object:
        # A routine that ignores its stream would pass with the standard output.
        stream, descriptor = (
            _output(b, 2) if _STREAM in arguments and _has_other(b) else (b.streams.get(1, 0), 1)
        )
        found = b.integer(f, *_filled(b, arguments, stream))
        return (found >= 0 if result is None else found == result) and b.flushed() == {descriptor: text}

    CHECKS[name] = check


def _has_other(b: Bench) -> bool:
    return 2 in b.streams or "fopen" in b.known


def _opens(b: Bench, f: int) -> object:
    if b.call(f, path := b.buffer(b"a"), b"w") < 0x1000 or not any(
        path in call[:2] for call in b.made("open", "openat")
    ):
        return False
    b.forced = -2
    return b.call(f, b"a", b"r") == 0 and not b.written


CHECKS["fopen"] = _opens
_prints("printf", _FORMAT, len(_TEXT))
# With 1 for its flag it would be dprintf.
_prints("__printf_chk", (2, *_FORMAT), len(_TEXT))
_prints("fprintf", (_STREAM, *_FORMAT), len(_TEXT))
_prints("__fprintf_chk", (_STREAM, 1, *_FORMAT), len(_TEXT))
_prints("vprintf", (_FORMAT[0], _LIST), len(_TEXT))
_prints("vfprintf", (_STREAM, _FORMAT[0], _LIST), len(_TEXT))
_prints("__vfprintf_chk", (_STREAM, 1, _FORMAT[0], _LIST), len(_TEXT))
_prints("puts", (b"%d a\tline",), None, b"%d a\tline\n")
_prints("fputs", (b"%d a\tline", _STREAM), None, b"%d a\tline")
_prints("fwrite", (b"a\0cdefgh", 2, 3, _STREAM), 3, b"a\0cdef")
_prints("putchar", (0x109,), 9, b"\t")
_prints("fputc", (0x109, _STREAM), 9, b"\t")
_prints("__overflow", (_STREAM, 9), 9, b"\t")
CHECKS["dprintf"] = lambda b, f: b.integer(f, OPENED, *_FORMAT) == len(_TEXT) and b.written == {OPENED: _TEXT}


def _formats(name: str, *arguments: Argument) -> None:
    def check(b: Bench, f: int) -> object:
        result = b.integer(f, place := b.buffer(), *_filled(b, arguments, 0))
        if "asprintf" in name:
            return result == len(_TEXT) and b.memory.text(b.memory.integer(place, b.cpu.word)) == _TEXT
        return result == len(_TEXT) and b.memory.text(place) == _TEXT[:5]

    CHECKS[name] = check


_formats("vsnprintf", 6, _FORMAT[0], _LIST)
_formats("__vsnprintf_chk", 6, 1, 40, _FORMAT[0], _LIST)
_formats("asprintf", *_FORMAT)
_formats("vasprintf", _FORMAT[0], _LIST)


def _complains(b: Bench, f: int) -> object:
    b.call(f, b"%s a")
    text = b.written[2]
    return text.startswith(b"%s a: ") and text.count(b"\n") == 1 and text.endswith(b"\n")


def _warns(name: str, leading: tuple[int, ...], *, has_reason: bool = False) -> None:
    """With the program's name in front. One whose first argument is a status exits with that."""

    def check(b: Bench, f: int) -> object:
        status = leading[0] if leading else 0
        if b.never_returns(f, *leading, *_FORMAT) != bool(status):
            return False
        start, text = b"program: " + _TEXT + (b": " if has_reason else b"\n"), b.written[2]
        return text.startswith(start) and [call[0] for call in b.made("exit_group")] == [status] * bool(
            status
        )

    CHECKS[name] = check


_warns("warnx", ())
_warns("warn", (), has_reason=True)
_warns("errx", (3,))
_warns("err", (3,), has_reason=True)
_warns("error", (3, 2), has_reason=True)


def _with_pending_text(b: Bench) -> tuple[int, int]:
    """A stream that has text in its buffer."""
    stream, descriptor = _output(b, 1)
    writers: dict[str, tuple[Argument, ...]] = {
        "fputs": (b"a", stream), "fwrite": (b"a", 1, 1, stream), "fputc": (97, stream), "fprintf": (stream, b"a"),
        "__fprintf_chk": (stream, 1, b"a"), "printf": (b"a",), "__printf_chk": (1, b"a"), "putchar": (97,),
    }  # fmt: skip
    name = next((name for name in writers if name in b.known), "")
    b.call(name, *writers.get(name, ()))
    b.calls.clear()
    return stream, descriptor


def _flushes(b: Bench, f: int) -> object:
    if b.integer(f, 0) != 0:
        return False
    stream, descriptor = _with_pending_text(b)
    is_flushed = b.integer(f, stream) == 0 and b.written == {descriptor: b"a"} and not b.made("close")
    # One that flushes every stream ignores its argument.
    return is_flushed and b.never_returns(f, b.wild)


def _closes(b: Bench, f: int) -> object:
    stream, descriptor = (b.call("fopen", b"a", b"w"), OPENED) if "fopen" in b.known else _output(b, 1, 2)
    if b.integer(f, stream) != 0 or [call[0] for call in b.made("close")] != [descriptor]:
        return False
    stream = b.call("fopen", b"a", b"w") if "fopen" in b.known else b.streams.get(0, 0)
    b.forced = -5
    return not stream or b.integer(f, stream) == -1


def _read_a_little(b: Bench, stream: int) -> None:
    readers: dict[str, tuple[Argument, ...]] = {
        "fgetc": (stream,), "__uflow": (stream,), "fread": (b"", 1, 1, stream), "fgets": (b"", 2, stream),
    }  # fmt: skip
    name = next((name for name in readers if name in b.known), "")
    b.call(name, *readers.get(name, ()))


def _reports(failure: int) -> Check:
    """Whether the last read gave this result: 0 at the end, or an error."""

    def check(b: Bench, f: int) -> object:
        for result in (failure, -5 - failure):
            b.reset()
            stream = _input(b)
            b.calls.clear()
            if b.integer(f, stream) != 0 or b.calls:
                return False
            b.forced = result
            _read_a_little(b, stream)
            if (b.integer(f, stream) == 1) != (result == failure):
                return False
        return True

    return check


def _gets_line(b: Bench, f: int) -> object:
    place, stream = b.buffer(), _input(b)
    lines = [b.call(f, place, size, stream) == place and b.memory.text(place) for size in (4, 30)]
    return lines == [b"-71", b" next\n"]


def _gets_any_line(b: Bench, f: int) -> object:
    place = b.buffer()
    return (
        b.call(f, place, b"", _input(b)) == 9
        and b.memory.text(b.memory.integer(place, b.cpu.word)) == _INPUT[:9]
    )


def _scans(has_stream: bool) -> Check:
    def check(b: Bench, f: int) -> object:
        if not has_stream and 0 not in b.streams:
            raise Stopped("unmodelled")
        stream, place = _input(b), b.buffer()
        return (
            b.integer(f, *[stream] * has_stream, b"%d %2s", b"", place) == 2 and b.memory.text(place) == b"ne"
        )

    return check


def _gets_characters(b: Bench, f: int) -> object:
    stream = b.call("fopen", b"a", b"r") if "fopen" in b.known else _input(b)
    b.input = b"-\n"
    is_right = [b.integer(f, stream) for _ in range(3)] == [45, 10, -1]
    return is_right and b.never_returns(f, b.wild)


def _refills(b: Bench, f: int) -> object:
    """glibc's slow path of `getc` behaves as that does, but calls nothing else that does."""
    if not b.is_glibc or not _gets_characters(b, f):
        return False
    return not any(b.passes(_gets_characters, b.code_address(callee)) for callee in b.callees(f))


def _puts_back(b: Bench, f: int) -> object:
    stream = _input(b)
    return b.integer(f, 0x17A, stream) == 0x7A and not b.calls[2:] and b.integer("fgetc", stream) == 0x7A


def _seeks(b: Bench, f: int) -> object:
    stream = _input(b)
    b.forced = 0x4000
    return b.integer(f, stream, 0x4000, 0) == 0 and any(0x4000 in call[1:3] for call in b.made("lseek"))


def _tells(b: Bench, f: int) -> object:
    stream = _input(b)
    b.calls.clear()
    b.forced = 0x4321
    return b.integer(f, stream) == 0x4321 and len(b.made("lseek")) == len(b.calls) == 1


def _gives_descriptor(b: Bench, f: int) -> object:
    streams = dict(b.streams) | ({OPENED: b.call("fopen", b"a", b"r")} if "fopen" in b.known else {})
    return len(streams) > 1 and all(
        b.integer(f, stream) == descriptor for descriptor, stream in streams.items()
    )


CHECKS |= {
    "perror": _complains,
    "fflush": _flushes,
    "fclose": _closes,
    "__uflow": _refills,
    "fgetc": _gets_characters,
    "getchar": lambda b, f: _input(b) and [b.integer(f) for _ in range(2)] == [45, 55],
    "fread": lambda b, f: (
        b.call(f, place := b.buffer(), 4, 9, _input(b)) == 3 and b.memory.text(place) == _INPUT
    ),
    "fgets": _gets_line,
    "getline": _gets_any_line,
    "scanf": _scans(has_stream=False),
    "fscanf": _scans(has_stream=True),
    "ungetc": _puts_back,
    "feof": _reports(0),
    "ferror": _reports(-5),
    "fseek": _seeks,
    "ftell": _tells,
    "fileno": _gives_descriptor,
}
