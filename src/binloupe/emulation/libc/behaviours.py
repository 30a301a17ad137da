"""How the routines that have state behave: the heap, errors, and the process. A later one may use an earlier one."""

from collections.abc import Callable

from binloupe.emulation.libc.bench import OPENED, VALUE, VARIABLE, Bench, Check

CHECKS: dict[str, Check] = {}
_LARGE, _ABORT, _BAD_DESCRIPTOR = 1 << 20, 6, 9


def behaviour(name: str) -> Callable[[Check], Check]:
    return lambda check: CHECKS.setdefault(name, check)


def _too_much(b: Bench) -> int:
    return b.cpu.mask - 0xFFFF


def _are_blocks(b: Bench, first: int, second: int, size: int) -> bool:
    is_writable = all(b.memory.rights(addr) & 2 and addr % 8 == 0 for addr in (first, second))
    return is_writable and size <= abs(first - second) and (first | second) % 0x1000 != 0


@behaviour("malloc")
def _(b: Bench, f: int) -> object:
    first = b.call(f, 1000)
    return first > 0x1000 and _are_blocks(b, first, b.call(f, 1000), 1000) and b.call(f, _too_much(b)) == 0


@behaviour("calloc")
def _(b: Bench, f: int) -> object:
    first = b.call(f, 64, 50)
    if first < 0x1000 or not _are_blocks(b, first, b.call(f, 64, 50), 3200):
        return False
    return b.call(f, 0x1000, _too_much(b)) == b.call(f, _too_much(b), 0x1000) == 0


@behaviour("realloc")
def _(b: Bench, f: int) -> object:
    first = b.call(f, 0, 40)
    b.memory.write(first, b"kept")
    second = b.call(f, first, 5000)
    return (
        _are_blocks(b, second, b.call(f, 0, 5000), 5000)
        and b.memory.read(second, 4) == b"kept"
        and (b.call(f, second, _too_much(b)) == 0)
    )


@behaviour("free")
def _(b: Bench, f: int) -> object:
    """A large block has pages of its own."""
    b.call(f, 0)
    block = b.call("malloc", _LARGE) if "malloc" in b.known else b.call("calloc", 1, _LARGE)
    b.calls.clear()
    b.call(f, block)
    return [call.name for call in b.calls] == ["munmap"] and 0 <= block - b.calls[0].arguments[0] < 0x2000


@behaviour("strdup")
def _(b: Bench, f: int) -> object:
    copy = b.call(f, text := b.buffer(b"/a b/ \n"))
    is_copy = copy not in range(text, text + 9) and b.memory.text(copy) == b"/a b/ \n"
    return is_copy and b.memory.text(b.call(f, b"")) == b"" and _fails_on_null(b, f)


def _fails_on_null(b: Bench, f: int) -> bool:
    """A program's own version often lets it through."""
    return b.never_returns(f, 0, 4)


@behaviour("strndup")
def _(b: Bench, f: int) -> object:
    copy = b.call(f, text := b.buffer(b"one two"), 5)
    return (
        copy != text
        and b.memory.text(copy) == b"one t"
        and b.memory.text(b.call(f, b"a\0b", 3), limit=3) == b"a"
    )


@behaviour("strtok")
def _(b: Bench, f: int) -> object:
    text = b.buffer(b",a;b")
    return b.call(f, text, b",;") == text + 1 and b.call(f, 0, b",;") == text + 3


@behaviour("strtok_r")
def _(b: Bench, f: int) -> object:
    text, rest = b.buffer(b",a;b"), b.buffer()
    return b.call(f, text, b",;", rest) == text + 1 and b.memory.integer(rest, b.cpu.word) == text + 3


@behaviour("strerror")
def _(b: Bench, f: int) -> object:
    return b.memory.text(b.call(f, 2)) == b"No such file or directory"


@behaviour("getenv")
def _(b: Bench, f: int) -> object:
    return b.memory.text(b.call(f, VARIABLE)) == VALUE and b.call(f, VARIABLE[:-1]) == 0


@behaviour("__errno_location")
def _(b: Bench, f: int) -> object:
    place = b.call(f)
    if b.calls or b.memory.integer(place, 4) == _BAD_DESCRIPTOR or b.call(f) != place:
        return False
    b.forced = -_BAD_DESCRIPTOR
    failing = next((name for name in ("close", "munmap", "lseek", "mmap") if name in b.known), "fopen")
    b.call(failing, *((b"a", b"r") if failing == "fopen" else (OPENED, 0x1000, 0, 0, 0, 0)))
    return b.memory.integer(place, 4) == _BAD_DESCRIPTOR


def _table_of(size: int, probe: dict[int, Callable[[int], object]]) -> Check:
    def check(b: Bench, f: int) -> object:
        table = b.memory.integer(b.call(f), b.cpu.word)
        return all(fits(b.memory.integer(table + size * code, size)) for code, fits in probe.items())

    return check


CHECKS["__ctype_toupper_loc"] = _table_of(4, {ord("a"): ord("A").__eq__, ord("Z"): ord("Z").__eq__})
CHECKS["__ctype_tolower_loc"] = _table_of(4, {ord("A"): ord("a").__eq__, ord("z"): ord("z").__eq__})
CHECKS["__ctype_b_loc"] = _table_of(
    2, {ord("7"): (0xD808, 0x8D8).__contains__, ord(" "): (0x6001, 0x160).__contains__}
)


@behaviour("qsort")
def _(b: Bench, f: int) -> object:
    rows = b.buffer(b"c\0\0\0a\0\0\0b\0\0\0")
    b.call(f, rows, 3, 4, b.known.get("strcmp") or b.machine.stub("", "strcmp"))
    return b.memory.read(rows, 12)[::4] == b"abc"


@behaviour("signal")
def _(b: Bench, f: int) -> object:
    b.call(f, 10, handler := b.buffer())
    return _sets_handler(b, handler) and b.cpu.signed(b.call(f, 999, handler)) == -1


@behaviour("sigaction")
def _(b: Bench, f: int) -> object:
    b.memory.write_integer(action := b.process.allocate(256), handler := b.buffer(), b.cpu.word)
    return (
        b.integer(f, 10, action, 0) == 0 and _sets_handler(b, handler) and b.integer(f, 999, action, 0) == -1
    )


def _sets_handler(b: Bench, handler: int) -> bool:
    made = b.made("rt_sigaction")
    return len(b.calls) == len(made) == 1 and made[0][0] == 10 and handler in b.handlers


@behaviour("isatty")
def _(b: Bench, f: int) -> object:
    if b.integer(f, OPENED) != 0 or [call[0] for call in b.made("ioctl")] != [OPENED]:
        return False
    b.forced = 0
    return b.integer(f, OPENED) == 1


@behaviour("time")
def _(b: Bench, f: int) -> object:
    b.memory.write_integer(place := b.buffer(), 7, 8)
    return (
        b.call(f, place) == b.memory.integer(place, b.cpu.word) != 7
        and len(b.made("time", "clock_gettime")) == 1
    )


@behaviour("fork")
def _(b: Bench, f: int) -> object:
    b.forced = 77
    if b.integer(f) != 77 or len(b.calls) != 1 or b.calls[0].name not in ("fork", "clone"):
        return False
    b.forced = -11
    return b.integer(f) == -1 and (b.calls[0].name == "fork" or not b.calls[0].arguments[0] & 0x100)


@behaviour("setlocale")
def _(b: Bench, f: int) -> object:
    return b.memory.text(b.call(f, 1, b"POSIX")) in (b"C", b"POSIX") and b.call(f, 99, b"C") == 0


@behaviour("opendir")
def _(b: Bench, f: int) -> object:
    b.forced = -2
    if b.call(f, path := b.buffer(b"a")) != 0 or len(b.calls) != 1 or b.written:
        return False
    arguments = b.calls[0].arguments
    # O_DIRECTORY is one of these, by the processor.
    return (
        b.calls[0].name in ("open", "openat")
        and path in arguments[:2]
        and arguments[arguments.index(path) + 1] & 0x14000
    )


@behaviour("abort")
def _(b: Bench, f: int) -> object:
    return (
        b.never_returns(f)
        and not b.written
        and any(_ABORT in call[1:3] for call in b.made("tgkill", "tkill"))
    )


def _complains(words: bytes, *arguments: int | bytes) -> Check:
    return lambda b, f: b.never_returns(f, *arguments) and words in b.written[2]


CHECKS["__stack_chk_fail"] = _complains(b"stack smashing detected")
CHECKS["__assert_fail"] = lambda b, f: (
    b.never_returns(f, b"a < b", b"x.c", 4711, b"lookup")
    and all(word in b.written[2] for word in (b"ssertion", b"a < b", b"x.c", b"4711", b"lookup"))
)


def _checked(name: str, good: tuple[int | bytes, ...], bad: tuple[int | bytes, ...], result: bytes) -> None:
    """What `_FORTIFY_SOURCE` calls."""

    def check(b: Bench, f: int) -> object:
        place = b.buffer(b"0123456")
        is_right = b.call(f, place, *good) == place and b.memory.read(place, len(result)) == result
        return is_right and _complains(b"buffer overflow detected", place, *bad)(b, f)

    CHECKS[name] = check


_checked("__memcpy_chk", (b"a\0cd", 3, 9), (b"abcd", 3, 2), b"a\0c3")
_checked("__memset_chk", (ord("x"), 3, 9), (0, 3, 2), b"xxx3")
_checked("__strncpy_chk", (b"a\0cd", 3, 9), (b"abcd", 3, 2), b"a\x00\x003")
_checked("__strcpy_chk", (b"ab", 9), (b"abcd", 2), b"ab\x003")
_checked("__strcat_chk", (b"ab", 20), (b"abcd", 9), b"0123456ab\0")


def exits(b: Bench, f: int) -> bool:
    return (
        b.never_returns(f, 77) and [call[0] & 0xFF for call in b.made("exit_group")] == [77] and not b.written
    )


def is_safe_for_overlap(b: Bench, f: int) -> bool:
    for size in (9, 300):
        b.memory.write(place := b.process.allocate(size + 8), text := bytes(n % 251 for n in range(size)))
        b.call(f, place + 3, place, size)
        if b.memory.read(place + 3, size) != text:
            return False
    return True
