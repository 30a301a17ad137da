"""Models of input and output. No file can be opened, so every stream is a standard one."""

from collections.abc import Callable

from binloupe.emulation.models.formats import Arguments, printed, scanned
from binloupe.emulation.models.process import MODELS, Model, Process, constant, model
from binloupe.emulation.models.strings import decode_wide

NO_SUCH_FILE, BAD_DESCRIPTOR = 2, 9
LONGEST_LINE = 1 << 20
_EOF, _PIPE = -1, 0o10600

# For each function: the position of its format, and of its va_list if it takes one.
PRINTERS: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(["printf", "printf_s", "__mingw_printf"], (0, None)),
    **dict.fromkeys(["fprintf", "fprintf_s", "dprintf", "__printf_chk", "__mingw_fprintf"], (1, None)),
    "__fprintf_chk": (2, None),
    "vprintf": (0, 1),
    **dict.fromkeys(["vfprintf", "vdprintf", "__vprintf_chk", "__mingw_vfprintf"], (1, 2)),
    "__vfprintf_chk": (2, 3),
}
# The same, then the position of the buffer's size.
FORMATTERS: dict[str, tuple[int, int | None, int | None]] = {
    **dict.fromkeys(["sprintf", "wsprintfA"], (1, None, None)),
    **dict.fromkeys(["snprintf", "_snprintf", "sprintf_s"], (2, None, 1)),
    "vsprintf": (1, 2, None),
    **dict.fromkeys(["vsnprintf", "_vsnprintf", "__ms_vsnprintf", "vsprintf_s"], (2, 3, 1)),
    "__sprintf_chk": (3, None, None),
    "__snprintf_chk": (4, None, 1),
    "__vsprintf_chk": (3, 4, None),
    "__vsnprintf_chk": (4, 5, 1),
}
SCANNERS: dict[str, tuple[int, int | None]] = {
    **{f"{edition}scanf": (0, None) for edition in ("", "__isoc99_", "__isoc23_")},
    **{f"{edition}fscanf": (1, None) for edition in ("", "__isoc99_", "__isoc23_")},
    "vfscanf": (1, 2),
}
_WIDE_PRINTERS = {"wprintf": (0, None), "fwprintf": (1, None), "vfwprintf": (1, 2)}
_WIDE_FORMATTERS = {"wsprintfW": (1, None, None), "swprintf_s": (2, None, 1), "_snwprintf": (2, None, 1)}


def format_call(p: Process, form: int, va_list: int | None) -> tuple[int, Arguments]:
    rest = Arguments.after(p, form + 1) if va_list is None else Arguments.listed(p, p.cpu.argument(va_list))
    return p.cpu.argument(form), rest


def universal_call(p: Process, before: int) -> tuple[int, Arguments]:
    """The Universal C Runtime takes 64 bits of options, `before` arguments, a format, a locale and a list."""
    form = 8 // p.cpu.word + before
    return format_call(p, form, form + 2)


def _text(p: Process, form: int, rest: Arguments, wide: bool = False) -> bytes:
    text = decode_wide(p, p.memory.text(form, p.wide)).encode() if wide else p.memory.text(form)
    return printed(p, text, rest, wide=wide)


def fill(p: Process, buffer: int, room: int | None, text: bytes, wide: bool = False) -> int:
    width = p.wide if wide else 1
    data = text.decode(errors="replace").encode(f"utf-{8 * width}-le") if wide else text
    if room != 0:
        p.memory.write(buffer, data[: None if room is None else (room - 1) * width] + bytes(width))
    return len(data) // width


def _scan(p: Process, form: int, rest: Arguments) -> int:
    result, used = scanned(p, p.stdin[p.consumed :], p.memory.text(form), rest)
    p.take(used)
    return result


def _printer(form: int, va_list: int | None, wide: bool) -> Callable[..., int]:
    return lambda p, *_: p.print(_text(p, *format_call(p, form, va_list), wide))


def _formatter(form: int, va_list: int | None, room: int | None, wide: bool) -> Callable[..., int]:
    def run(p: Process, *given: int) -> int:
        text = _text(p, *format_call(p, form, va_list), wide)
        return fill(p, given[0], None if room is None else given[room], text, wide)

    return run


def _scanner(form: int, va_list: int | None) -> Callable[..., int]:
    return lambda p, *_: _scan(p, *format_call(p, form, va_list))


for _name, (_form, _list) in (PRINTERS | _WIDE_PRINTERS).items():
    MODELS[_name] = Model(_printer(_form, _list, _name in _WIDE_PRINTERS), _form + 1, False, False)
for _name, (_form, _list, _room) in (FORMATTERS | _WIDE_FORMATTERS).items():
    MODELS[_name] = Model(_formatter(_form, _list, _room, _name in _WIDE_FORMATTERS), _form + 1, False, False)
for _name, (_form, _list) in SCANNERS.items():
    MODELS[_name] = Model(_scanner(_form, _list), _form + 1, False, False)


@model("sscanf __isoc99_sscanf __isoc23_sscanf")
def sscanf(p: Process, text: int, form: int) -> int:
    return scanned(p, p.memory.text(text), p.memory.text(form), Arguments.after(p, 2))[0]


@model("__stdio_common_vfprintf __stdio_common_vfprintf_s")
def universal_printf(p: Process) -> int:
    return p.print(_text(p, *universal_call(p, 1)))


@model("__stdio_common_vfwprintf")
def universal_wprintf(p: Process) -> int:
    return p.print(_text(p, *universal_call(p, 1), wide=True))


@model("__stdio_common_vsprintf __stdio_common_vsprintf_s")
def universal_sprintf(p: Process) -> int:
    buffer, room = (p.cpu.argument(8 // p.cpu.word + n) for n in (0, 1))
    return fill(p, buffer, room, _text(p, *universal_call(p, 2)))


@model("__stdio_common_vfscanf")
def universal_scanf(p: Process) -> int:
    return _scan(p, *universal_call(p, 1))


@model("__stdio_common_vsscanf")
def universal_sscanf(p: Process) -> int:
    form, rest = universal_call(p, 2)
    return scanned(p, p.memory.text(p.cpu.argument(8 // p.cpu.word)), p.memory.text(form), rest)[0]


# Streams


def _stream_size(p: Process) -> int:
    return (32 if p.cpu.word == 4 else 48) if p.windows else 256


@model("__iob_func __p__iob")
def streams(p: Process) -> int:
    """They hold zeros, so a macro that looks inside one finds no buffer and calls the library."""
    return p.variable("streams", lambda: p.allocate(3 * _stream_size(p)))


@model("__acrt_iob_func")
def stream(p: Process, descriptor: int) -> int:
    return streams(p) + descriptor % 3 * _stream_size(p)


@model("fileno _fileno fileno_unlocked")
def fileno(p: Process, file: int) -> int:
    return (file - streams(p)) // _stream_size(p)


@model("fopen fopen64 popen")
def fopen(p: Process, path: int, _mode: int, *, wide: bool = False) -> int:
    open_file(p, path, wide=wide)
    return 0


@model("_wfopen")
def fopen_wide(p: Process, path: int, mode: int) -> int:
    return fopen(p, path, mode, wide=True)


@model("open open64 __open_2 __open64_2 _open access _access stat stat64 lstat unlink remove")
def open_file(p: Process, path: int, *, wide: bool = False) -> int:
    p.miss("file", path, p.wide if wide else 1)
    return p.fail(NO_SUCH_FILE)


@model("fstat fstat64")
def fstat(p: Process, descriptor: int, status: int) -> int:
    """The standard streams are pipes. The fields past the size of a block are left as they are."""
    if descriptor % (1 << 32) > 2 or p.cpu.os != "linux":
        return p.fail(BAD_DESCRIPTOR)
    p.memory.write(status, bytes(64))
    p.put(status + p.cpu.emulation.stat_mode, _PIPE)
    return 0


constant(0, "fflush:1 fflush_unlocked:1 fclose:1 close:1 _close:1 setvbuf:4 setbuf:2 ferror:1 clearerr:1")
constant(0, "ferror_unlocked:1 isatty:1 _isatty:1 _setmode:2 _lock:1 _unlock:1 _lock_file:1 _unlock_file:1")
constant(-1, "lseek:3 lseek64:3 fseek:3 fseeko:3 ftell:1 ftello:1")
constant(
    0,
    "posix_fadvise:4 clearerr_unlocked:1 __fsetlocking:2 flockfile:1 funlockfile:1 __fpending:1 __freading:1",
)

# Output


@model("puts")
def puts(p: Process, text: int) -> int:
    return p.print(p.memory.text(text) + b"\n")


@model("fputs fputs_unlocked")
def fputs(p: Process, text: int, _file: int) -> int:
    return p.print(p.memory.text(text))


@model("perror")
def perror(p: Process, text: int) -> None:
    p.print(p.memory.text(text) + b": error %d\n" % p.memory.integer(p.errno, 4))


@model("putchar putchar_unlocked fputc putc fputc_unlocked putc_unlocked _IO_putc _putch")
def putchar(p: Process, letter: int) -> int:
    p.print(bytes([letter & 0xFF]))
    return letter & 0xFF


@model("__overflow")
def overflow(p: Process, _file: int, letter: int) -> int:
    return putchar(p, letter)


@model("fwrite fwrite_unlocked")
def fwrite(p: Process, data: int, size: int, count: int, _file: int) -> int:
    p.print(p.memory.read(data, size * count))
    return count


@model("write _write")
def write(p: Process, descriptor: int, data: int, size: int) -> int:
    descriptor, size = p.cpu.signed(descriptor, 4), size % (1 << 32)
    if descriptor in p.files:
        p.files[descriptor] += p.memory.read(data, size)
        return size
    return p.print(p.memory.read(data, size)) if descriptor in (1, 2) else p.fail(BAD_DESCRIPTOR)


# Input


@model("getchar getchar_unlocked getc fgetc getc_unlocked fgetc_unlocked _IO_getc __uflow _getch")
def getchar(p: Process) -> int:
    return next(iter(p.take(1)), _EOF)


@model("ungetc")
def ungetc(p: Process, letter: int, _file: int) -> int:
    if p.cpu.signed(letter, 4) != _EOF and p.consumed:
        p.consumed -= 1
        if p.stdin[p.consumed : p.consumed + 1] not in (b"", back := bytes([letter & 0xFF])):
            p.stdin = p.stdin[: p.consumed] + back + p.stdin[p.consumed + 1 :]
    return letter


@model("feof feof_unlocked")
def feof(p: Process, _file: int) -> int:
    return p.variables.get("end of input", 0)


@model("fgets fgets_unlocked")
def fgets(p: Process, buffer: int, size: int, _file: int) -> int:
    line = p.take_line(p.cpu.signed(size, 4) - 1)
    if line:
        p.memory.write(buffer, line + b"\0")
    return buffer if line else 0


@model("__fgets_chk")
def fgets_checked(p: Process, buffer: int, _room: int, size: int, file: int) -> int:
    return fgets(p, buffer, size, file)


@model("gets gets_s __gets_chk")
def gets(p: Process, buffer: int) -> int:
    return buffer * line_into(p, buffer, LONGEST_LINE)


def line_into(p: Process, buffer: int, size: int) -> bool:
    line = p.take_line(size)
    p.memory.write(buffer, line.removesuffix(b"\n")[: size - 1] + b"\0")
    return bool(line)


@model("getpass")
def getpass(p: Process, prompt: int) -> int:
    fputs(p, prompt, 0)
    return p.store(p.take_line(LONGEST_LINE).removesuffix(b"\n"))


@model("getline")
def getline(p: Process, buffer: int, size: int, file: int) -> int:
    return getdelim(p, buffer, size, ord("\n"), file)


@model("getdelim __getdelim")
def getdelim(p: Process, buffer: int, size: int, ending: int, _file: int) -> int:
    line = p.take_line(LONGEST_LINE, bytes([ending & 0xFF]))
    p.put(buffer, p.store(line), p.cpu.word)
    p.put(size, len(line) + 1, p.cpu.word)
    return len(line) or _EOF


@model("read _read __read_chk")
def read(p: Process, descriptor: int, buffer: int, size: int) -> int:
    if descriptor % (1 << 32):
        return p.fail(BAD_DESCRIPTOR)
    p.memory.write(buffer, data := p.take(size % (1 << 32)))
    return len(data)


@model("__fread_chk __fread_unlocked_chk")
def fread_checked(p: Process, buffer: int, _room: int, size: int, count: int, file: int) -> int:
    return fread(p, buffer, size, count, file)


@model("fread fread_unlocked")
def fread(p: Process, buffer: int, size: int, count: int, _file: int) -> int:
    return read(p, 0, buffer, size * count) // max(size, 1)
