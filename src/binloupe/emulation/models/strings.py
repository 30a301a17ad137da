"""Models of the functions for memory and text, in the C library and in Windows."""

import re

from binloupe.emulation.memory import MOST_MEMORY, PAGE, WRITE, Fault
from binloupe.emulation.models.process import MODELS, Process, model

_STEP = 16 * PAGE
_OUT_OF_MEMORY, _OUT_OF_RANGE = 12, 34

# The heap


@model("malloc valloc _Znwm _Znam _Znwj _Znaj ??2@YAPAXI@Z ??2@YAPEAX_K@Z", inert=True)
def malloc(p: Process, size: int) -> int:
    return p.allocate(size)


MODELS["operator new"] = MODELS["operator new[]"] = MODELS["malloc"]


@model("aligned_alloc memalign", inert=True)
def aligned_alloc(p: Process, alignment: int, size: int) -> int:
    return p.allocate(size, max(alignment, 16))


@model("posix_memalign", inert=True)
def posix_memalign(p: Process, place: int, alignment: int, size: int) -> int:
    p.put(place, block := aligned_alloc(p, alignment, size), p.cpu.word)
    return 0 if block else _OUT_OF_MEMORY


@model("calloc", inert=True)
def calloc(p: Process, count: int, size: int) -> int:
    return p.allocate(count * size)


@model("realloc", inert=True)
def realloc(p: Process, old: int, size: int) -> int:
    if new := p.allocate(size):
        memcpy(p, new, old, min(size, p.sizes.get(old, 0)))
    return new


@model("reallocarray", inert=True)
def reallocarray(p: Process, old: int, count: int, size: int) -> int:
    return realloc(p, old, count * size)


@model("free", inert=True)
def free(p: Process, _block: int) -> None:
    return None


MODELS["operator delete"] = MODELS["operator delete[]"] = MODELS["free"]


@model("HeapAlloc RtlAllocateHeap", stdcall=True, inert=True)
def heap_alloc(p: Process, _heap: int, _flags: int, size: int) -> int:
    return p.allocate(size)


@model("HeapReAlloc", stdcall=True, inert=True)
def heap_realloc(p: Process, _heap: int, _flags: int, old: int, size: int) -> int:
    return realloc(p, old, size)


@model("LocalAlloc GlobalAlloc", stdcall=True, inert=True)
def local_alloc(p: Process, _flags: int, size: int) -> int:
    return p.allocate(size)


# Bytes


@model("memcpy memmove __memcpy_chk __memmove_chk", inert=True)
@model("__aeabi_memcpy __aeabi_memcpy4 __aeabi_memcpy8 __aeabi_memmove", inert=True)
@model("RtlMoveMemory RtlCopyMemory", stdcall=True, inert=True)
def memcpy(p: Process, target: int, source: int, size: int) -> int:
    _check_size(p, target, size)
    p.memory.write(target, p.memory.read(source, size))
    return target


@model("mempcpy __mempcpy_chk", inert=True)
def mempcpy(p: Process, target: int, source: int, size: int) -> int:
    return memcpy(p, target, source, size) + size


def _check_size(p: Process, target: int, size: int) -> None:
    if size > (MOST_MEMORY if p.memory.filler is None else _STEP):
        raise Fault(target, WRITE, f"{size:#x} bytes are more than there is")


@model("memset __memset_chk", inert=True)
def memset(p: Process, target: int, value: int, size: int) -> int:
    _check_size(p, target, size)
    p.memory.write(target, bytes([value & 0xFF]) * size)
    return target


@model("bzero __bzero explicit_bzero __aeabi_memclr __aeabi_memclr4 __aeabi_memclr8", inert=True)
@model("RtlZeroMemory", stdcall=True, inert=True)
def bzero(p: Process, target: int, size: int) -> None:
    memset(p, target, 0, size)


def _order(first: bytes, second: bytes) -> int:
    return next((a - b for a, b in zip(first + b"\0", second + b"\0", strict=False) if a != b), 0)


@model("memcmp bcmp")
def memcmp(p: Process, first: int, second: int, size: int) -> int:
    return _order(p.memory.read(first, size), p.memory.read(second, size))


@model("memchr", inert=True)
def memchr(p: Process, start: int, value: int, size: int) -> int:
    return _place(start, p.memory.peek(start, min(size, 16 * _STEP)).find(value & 0xFF))


@model("memrchr", inert=True)
def memrchr(p: Process, start: int, value: int, size: int) -> int:
    return _place(start, p.memory.peek(start, min(size, 16 * _STEP)).rfind(value & 0xFF))


def _place(start: int, offset: int) -> int:
    return 0 if offset < 0 else start + offset


# Text


@model("strlen", inert=True)
@model("lstrlenA lstrlen", stdcall=True, inert=True)
def strlen(p: Process, text: int) -> int:
    return len(p.memory.text(text))


@model("strnlen", inert=True)
def strnlen(p: Process, text: int, limit: int) -> int:
    return len(p.memory.text(text, 1, limit))


@model("wcslen", inert=True)
@model("lstrlenW", stdcall=True, inert=True)
def wcslen(p: Process, text: int) -> int:
    return len(p.memory.text(text, p.wide)) // p.wide


@model("strcpy __strcpy_chk", inert=True)
@model("lstrcpyA", stdcall=True, inert=True)
def strcpy(p: Process, target: int, source: int) -> int:
    stpcpy(p, target, source)
    return target


@model("stpcpy __stpcpy_chk", inert=True)
def stpcpy(p: Process, target: int, source: int) -> int:
    text = p.memory.text(source)
    p.memory.write(target, text + b"\0")
    return target + len(text)


@model("wcscpy", inert=True)
@model("lstrcpyW", stdcall=True, inert=True)
def wcscpy(p: Process, target: int, source: int) -> int:
    p.memory.write(target, p.memory.text(source, p.wide) + bytes(p.wide))
    return target


@model("strncpy __strncpy_chk", inert=True)
def strncpy(p: Process, target: int, source: int, size: int) -> int:
    _check_size(p, target, size)
    p.memory.write(target, p.memory.text(source, 1, size).ljust(size, b"\0"))
    return target


@model("strcat __strcat_chk", inert=True)
@model("lstrcatA", stdcall=True, inert=True)
def strcat(p: Process, target: int, source: int) -> int:
    strcpy(p, target + strlen(p, target), source)
    return target


@model("strncat __strncat_chk", inert=True)
def strncat(p: Process, target: int, source: int, size: int) -> int:
    p.memory.write(target + strlen(p, target), p.memory.text(source, 1, size) + b"\0")
    return target


@model("strdup _strdup __strdup", inert=True)
def strdup(p: Process, text: int) -> int:
    return p.store(p.memory.text(text))


@model("strndup __strndup", inert=True)
def strndup(p: Process, text: int, limit: int) -> int:
    return p.store(p.memory.text(text, 1, limit))


@model("strcmp strcoll")
@model("lstrcmpA", stdcall=True)
def strcmp(p: Process, first: int, second: int) -> int:
    return _order(p.memory.text(first), p.memory.text(second))


@model("strncmp")
def strncmp(p: Process, first: int, second: int, size: int) -> int:
    return _order(p.memory.text(first, 1, size), p.memory.text(second, 1, size))


@model("strcasecmp _stricmp stricmp")
@model("lstrcmpiA", stdcall=True)
def strcasecmp(p: Process, first: int, second: int) -> int:
    return _order(p.memory.text(first).lower(), p.memory.text(second).lower())


@model("strncasecmp _strnicmp")
def strncasecmp(p: Process, first: int, second: int, size: int) -> int:
    return _order(p.memory.text(first, 1, size).lower(), p.memory.text(second, 1, size).lower())


@model("wcscmp")
@model("lstrcmpW", stdcall=True)
def wcscmp(p: Process, first: int, second: int) -> int:
    one, other = (decode_wide(p, p.memory.text(text, p.wide)) for text in (first, second))
    return (one > other) - (one < other)


def decode_wide(p: Process, data: bytes) -> str:
    return data.decode(f"utf-{8 * p.wide}-le", "replace")


@model("strchr index", inert=True)
def strchr(p: Process, text: int, letter: int) -> int:
    return _place(text, (p.memory.text(text) + b"\0").find(letter & 0xFF))


@model("strchrnul", inert=True)
def strchrnul(p: Process, text: int, letter: int) -> int:
    return strchr(p, text, letter) or text + strlen(p, text)


@model("strrchr rindex", inert=True)
def strrchr(p: Process, text: int, letter: int) -> int:
    return _place(text, (p.memory.text(text) + b"\0").rfind(letter & 0xFF))


@model("strstr", inert=True)
def strstr(p: Process, text: int, wanted: int) -> int:
    return _place(text, p.memory.text(text).find(p.memory.text(wanted)))


@model("strspn", inert=True)
def strspn(p: Process, text: int, letters: int) -> int:
    data = p.memory.text(text)
    return len(data) - len(data.lstrip(p.memory.text(letters)))


@model("strcspn", inert=True)
def strcspn(p: Process, text: int, letters: int) -> int:
    data = p.memory.text(text)
    return min(
        (at for letter in set(p.memory.text(letters)) if (at := data.find(letter)) >= 0), default=len(data)
    )


@model("strpbrk", inert=True)
def strpbrk(p: Process, text: int, letters: int) -> int:
    found = text + strcspn(p, text, letters)
    return found if p.memory.read(found, 1) != b"\0" else 0


@model("strtok")
def strtok(p: Process, text: int, separators: int) -> int:
    return strtok_r(p, text, separators, p.variable("strtok", lambda: p.array([])))


@model("strtok_r __strtok_r strtok_s")
def strtok_r(p: Process, text: int, separators: int, rest: int) -> int:
    start = text or p.memory.integer(rest, p.cpu.word)
    start += strspn(p, start, separators)
    end = start + strcspn(p, start, separators)
    p.put(rest, end + (p.memory.read(end, 1) != b"\0"), p.cpu.word)
    p.memory.write(end, b"\0")
    return start if end > start else 0


# Numbers and letters


def parse_integer(data: bytes, base: int) -> tuple[int, int]:
    """The number that some text starts with, and its length: 0 if there is none."""
    head = re.match(rb"\s*([+-]?)(0[xX](?=[0-9a-fA-F]))?" if base in (0, 16) else rb"\s*([+-]?)()", data)
    assert head is not None
    base = base or (16 if head[2] else 8 if data[head.end() :].startswith(b"0") else 10)
    alphabet = b"0123456789abcdefghijklmnopqrstuvwxyz"[:base]
    rest = data[head.end() : head.end() + 1000].lower()
    digits = rest[: len(rest) - len(rest.lstrip(alphabet))] if 2 <= base <= 36 else b""
    return (int(head[1] + digits, base), head.end() + len(digits)) if digits else (0, 0)


def _convert(p: Process, text: int, end: int, base: int, size: int, *, signed: bool) -> int:
    value, length = parse_integer(p.memory.text(text), base & 0xFF)
    if end:
        p.memory.write_integer(end, text + length, p.cpu.word)
    limit = 1 << 8 * size - signed
    if not -limit - signed < value < limit:
        p.fail(_OUT_OF_RANGE)
    value = max(-limit, min(value, limit - 1)) if signed else value if abs(value) < limit else limit - 1
    if size > p.cpu.word:
        p.cpu[p.cpu.convention.results[1]] = value >> 32
    return value


@model("strtol __isoc23_strtol")
def strtol(p: Process, text: int, end: int, base: int) -> int:
    return _convert(p, text, end, base, p.long, signed=True)


@model("strtoul __isoc23_strtoul")
def strtoul(p: Process, text: int, end: int, base: int) -> int:
    return _convert(p, text, end, base, p.long, signed=False)


@model("strtoll strtoimax __isoc23_strtoimax __isoc23_strtoll _strtoi64")
def strtoll(p: Process, text: int, end: int, base: int) -> int:
    return _convert(p, text, end, base, 8, signed=True)


@model("strtoull strtoumax __isoc23_strtoumax __isoc23_strtoull _strtoui64")
def strtoull(p: Process, text: int, end: int, base: int) -> int:
    return _convert(p, text, end, base, 8, signed=False)


@model("atoi atol")
def atoi(p: Process, text: int) -> int:
    return strtol(p, text, 0, 10)


@model("atoll _atoi64")
def atoll(p: Process, text: int) -> int:
    return strtoll(p, text, 0, 10)


@model("toupper __toupper", inert=True)
def toupper(p: Process, letter: int) -> int:
    return letter - 32 if 0x61 <= letter % (1 << 32) <= 0x7A else letter


@model("tolower __tolower", inert=True)
def tolower(p: Process, letter: int) -> int:
    return letter + 32 if 0x41 <= letter % (1 << 32) <= 0x5A else letter


# In the order of their bits in glibc's table.
_CLASSES = {
    "upper": "A-Z", "lower": "a-z", "alpha": "A-Za-z", "digit": "0-9", "xdigit": "0-9A-Fa-f",
    "space": r"\t-\r ", "print": " -~", "graph": "!-~", "blank": r"\t ", "cntrl": r"\0-\x1f\x7f",
    "punct": r"!-/:-@\[-`{-~", "alnum": "0-9A-Za-z",
}  # fmt: skip
_MEMBERS = [{n for n in range(128) if re.match(f"[{letters}]", chr(n))} for letters in _CLASSES.values()]
CLASSES = dict(zip(_CLASSES, _MEMBERS, strict=True))
for _name, _members in CLASSES.items():
    model(f"is{_name}", inert=True)(lambda p, letter, *, members=_members: int(letter % (1 << 32) in members))


def _table(p: Process, name: str, entries: list[bytes]) -> int:
    """A pointer to the middle of a table, which glibc's macros index from -128."""
    return p.variable(name, lambda: p.array([p.store(b"".join(entries)) + 128 * len(entries[0])]))


@model("__ctype_b_loc")
def ctype_classes(p: Process) -> int:
    masks = [sum(1 << bit for bit, members in enumerate(_MEMBERS) if n in members) for n in range(-128, 256)]
    return _table(p, "classes", [mask.to_bytes(2, "big") for mask in masks])


@model("__ctype_toupper_loc")
def ctype_upper(p: Process) -> int:
    return _table(p, "upper", [toupper(p, n).to_bytes(4, p.cpu.order, signed=True) for n in range(-128, 256)])


@model("__ctype_tolower_loc")
def ctype_lower(p: Process) -> int:
    return _table(p, "lower", [tolower(p, n).to_bytes(4, p.cpu.order, signed=True) for n in range(-128, 256)])


@model("__maskrune")
def maskrune(p: Process, letter: int, mask: int) -> int:
    return rune_classes(letter % (1 << 32)) & mask


def rune_classes(letter: int) -> int:
    """As macOS numbers them."""
    bits = (15, 12, 8, 10, 16, 14, 18, 11, 17, 9, 13)
    return sum(1 << bit for bit, members in zip(bits, _MEMBERS, strict=False) if letter in members)
