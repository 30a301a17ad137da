"""The library functions whose results are terms. All others are the emulator's own."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from typing import Any

from binloupe.emulation.models import MODELS, Model, Process, cpp, linux, runtime, stdio, strings
from binloupe.emulation.symbolic import formats
from binloupe.emulation.symbolic.process import PathProcess
from binloupe.emulation.symbolic.terms import (
    FALSE,
    Cell,
    Number,
    Term,
    among,
    binary,
    chosen,
    equal,
    made,
    ordering,
    resized,
    select,
    sliced,
    term,
    within,
)

_LONGEST_COMPARISON = 4096
_TRANSPARENT = """memcpy realloc memchr strlen strnlen strcpy stpcpy strncpy strcat strncat strdup strrchr strstr
    strspn strcspn strtok puts fputs fwrite write getchar fgets __fgets_chk gets getline read fread ReadFile
    WriteFile MessageBoxA mempcpy memrchr strchrnul reallocarray __fread_chk getdelim
    getpass strtok_r strpbrk strndup"""
_SEES_CELLS = {
    *cpp.MOVERS,
    *(MODELS[name].run for name in _TRANSPARENT.split()),
    *(linux.SYSTEM_CALLS[name].run for name in ("readv", "writev")),
}
_OWN: dict[Callable[..., Any], Callable[[PathProcess], Any]] = {}


def _instead_of(names: str, run: Callable[[PathProcess], Any]) -> None:
    _OWN.update(dict.fromkeys((MODELS[name].run for name in names.split()), run))


def make_tables(p: Process) -> None:
    for make in (strings.ctype_classes, strings.ctype_upper, strings.ctype_lower, runtime.errno):
        make(p)


def sees_cells(found: Model | None) -> bool:
    return found is not None and (found.run in _SEES_CELLS or found.run in _OWN)


def call(p: PathProcess, found: Model) -> Number | None:
    return _OWN[found.run](p) if found.run in _OWN else p.call(found)


def _cells(p: PathProcess, position: int) -> Iterator[Cell]:
    return map(p.path.cell, count(p.cpu.argument(position)))


def _shifted(letter: Term, first: int, by: int) -> Term:
    return select(within(letter, first, first + 25), binary("Add", letter, by), letter)


def _compare(p: PathProcess, *, counted: bool, ends: bool = True, fold: bool = False) -> Term:
    """With no fork: the result is one term over all the bytes."""
    pairs = []
    limit = p.cpu.argument(2) if counted else _LONGEST_COMPARISON
    for cells in islice(zip(_cells(p, 0), _cells(p, 1), strict=True), min(limit, 1 << 20)):
        first, second = (_shifted(term(cell), 0x41, 32) if fold else term(cell) for cell in cells)
        pairs.append((first, second))
        if equal(first, second) is FALSE or (ends and any(isinstance(c, int) and c == 0 for c in cells)):
            break
    return ordering(pairs, p.cpu.word, ends=ends)


_instead_of("memcmp", partial(_compare, counted=True, ends=False))
_instead_of("strcmp", partial(_compare, counted=False))
_instead_of("strncmp", partial(_compare, counted=True))
_instead_of("strcasecmp", partial(_compare, counted=False, fold=True))
_instead_of("strncasecmp", partial(_compare, counted=True, fold=True))


def _find(p: PathProcess, in_text: bool) -> Number:
    """Looking an unknown letter up in an alphabet gives a term. Looking for a known one forks."""
    start, wanted = p.cpu.argument(0), p.raw_argument(1, 1)
    if isinstance(wanted, int):
        return (
            strings.strchr(p, start, wanted)
            if in_text
            else strings.memchr(p, start, wanted, p.cpu.argument(2))
        )
    cells = p.memory.text(start) + b"\0" if in_text else p.memory.read(start, p.cpu.argument(2))
    found = p.path.word(0)
    for addr, cell in reversed(list(enumerate(cells, start))):
        found = select(equal(wanted, cell), p.path.word(addr), found)
    return found


def _put_letter(p: PathProcess) -> Number:
    p.print([letter := p.raw_argument(0, 1)])
    return letter


def _put_back(p: PathProcess) -> Number:
    """An unknown letter is taken to be the one that was read."""
    if isinstance(letter := p.raw_argument(0), int):
        return stdio.ungetc(p, letter, 0)
    p.consumed -= bool(p.consumed)
    return letter


def _is_one_of(members: set[int], p: PathProcess) -> Term:
    return resized(among(term(p.raw_argument(0), 4), frozenset(members)), 4)


def _rune_classes(p: PathProcess) -> Term:
    letter, mask = term(p.raw_argument(0), 4), p.cpu.argument(1)
    return chosen(letter, [(n, term(strings.rune_classes(n) & mask, 4)) for n in range(129)])


def _absolute(p: PathProcess) -> Term:
    number = term(p.raw_argument(0), 4)
    return select(binary("SLess", number, 0), made("Neg", 4, number), number)


def _fill(p: PathProcess) -> int:
    target, value, size = p.cpu.argument(0), p.raw_argument(1, 1), p.cpu.argument(2)
    cells: Any = [value] * min(size, 2 << 20)
    p.memory.write(target, cells)
    return target


_instead_of("strchr", partial(_find, in_text=True))
_instead_of("memchr", partial(_find, in_text=False))
_instead_of("memset", _fill)
_instead_of("__maskrune", _rune_classes)
_instead_of("putchar", _put_letter)
_instead_of("ungetc", _put_back)
_instead_of("toupper", lambda p: _shifted(term(p.raw_argument(0), 4), 0x61, -32))
_instead_of("tolower", lambda p: _shifted(term(p.raw_argument(0), 4), 0x41, 32))
_instead_of("abs", _absolute)
for _name, _members in strings.CLASSES.items():
    _instead_of(f"is{_name}", partial(_is_one_of, _members))


def _to_number(p: PathProcess, *, has_end: bool, wide: bool = False) -> Term:
    start = p.cpu.argument(0)
    end, base = (p.cpu.argument(1), p.cpu.argument(2) & 0xFF) if has_end else (0, 10)
    reader = formats.Reader(p, start)
    value = reader.number(base, 1000)
    p.put(end, start if value is None else start + reader.used, p.cpu.word)
    value = term(0, 8) if value is None else value
    if wide and p.cpu.word == 4:
        p.cpu[p.cpu.convention.results[1]] = sliced(value, 4, 4)
    return value


_instead_of("atoi", partial(_to_number, has_end=False))
_instead_of("atoll", partial(_to_number, has_end=False, wide=True))
_instead_of("strtol strtoul", partial(_to_number, has_end=True))
_instead_of("strtoll strtoull", partial(_to_number, has_end=True, wide=True))


def _print(p: PathProcess, form: int, va_list: int | None) -> int:
    return p.print(formats.printed(p, *stdio.format_call(p, form, va_list), shown=True))


def _format(p: PathProcess, form: int, va_list: int | None, room: int | None) -> int:
    text = formats.printed(p, *stdio.format_call(p, form, va_list))
    return stdio.fill(p, p.cpu.argument(0), None if room is None else p.cpu.argument(room), text)


def _scan(p: PathProcess, form: int, va_list: int | None, text: int | None = None) -> int:
    reader = formats.Reader(p, None if text is None else p.cpu.argument(text))
    return reader.scan(*stdio.format_call(p, form, va_list))


def _with(run: Callable[..., int], p: PathProcess, **ways: object) -> int | None:
    found = next(each for each in MODELS.values() if each.run is run)
    return p.call(found._replace(run=partial(run, **ways)))


for _run in cpp.FORMATTERS:
    _OWN[_run] = partial(_with, _run, formatted=partial(formats.printed, shown=True))
for _run in cpp.SCANNERS:
    _OWN[_run] = partial(_with, _run, scanned=lambda p, *given: formats.Reader(p, None).scan(*given))
for _name, (_form, _list) in stdio.PRINTERS.items():
    _instead_of(_name, partial(_print, form=_form, va_list=_list))
for _name, (_form, _list, _room) in stdio.FORMATTERS.items():
    _instead_of(_name, partial(_format, form=_form, va_list=_list, room=_room))
for _name, (_form, _list) in stdio.SCANNERS.items():
    _instead_of(_name, partial(_scan, form=_form, va_list=_list))
_instead_of("sscanf", partial(_scan, form=1, va_list=None, text=0))
_instead_of("__stdio_common_vfprintf", lambda p: _print(p, (n := 8 // p.cpu.word) + 1, n + 3))
_instead_of("__stdio_common_vfscanf", lambda p: _scan(p, (n := 8 // p.cpu.word) + 1, n + 3))
_instead_of("__stdio_common_vsprintf", lambda p: _format_universal(p, 8 // p.cpu.word))
_instead_of("__stdio_common_vsscanf", lambda p: _scan(p, (n := 8 // p.cpu.word) + 2, n + 4, n))


def _format_universal(p: PathProcess, first: int) -> int:
    text = formats.printed(p, *stdio.universal_call(p, 2))
    return stdio.fill(p, p.cpu.argument(first), p.cpu.argument(first + 1), text)


_COMPUTE = "memcmp strcmp strncmp strcasecmp strncasecmp strlen strchr memchr toupper tolower abs"
_COMPUTE += " __maskrune __ctype_b_loc __ctype_toupper_loc __ctype_tolower_loc __errno_location"
PURE = {MODELS[name].run for name in (*_COMPUTE.split(), *(f"is{kind}" for kind in strings.CLASSES))}
"""They change nothing but their result, once `make_tables` has run."""
_READING = "getchar fgets __fgets_chk gets getline getdelim getpass read fread __fread_chk ReadFile"
_READING += " __stdio_common_vfscanf"
READERS: set[Callable[..., Any]] = {
    *(MODELS[name].run for name in (*_READING.split(), *stdio.SCANNERS)),
    *cpp.READERS,
    linux.SYSTEM_CALLS["readv"].run,
}
"""The models that take standard input."""
