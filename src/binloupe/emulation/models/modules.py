"""The PEB's lists of modules, and an image with an export table for each, for code that finds functions by itself."""

import struct
from collections import defaultdict
from functools import cache
from itertools import accumulate

from binloupe.emulation.memory import PAGE
from binloupe.emulation.models.process import MODELS, Process
from binloupe.library.windows_exports import known_exports

_IMAGE_SIZE = 1 << 16
_HEADER, _ENTRY, _THUNKS, _THUNK_SIZE, _MOST_EXPORTS = 0x80, 0x400, 0x1000, 8, 900
_LOADER_DATA, _OWN_ENTRY = 0x800, 0x900
"""From the start of the PEB."""
_FIRST = ("ntdll.dll", "kernel32.dll", "kernelbase.dll")
_MACHINES = {4: 0x14C, 8: 0x8664}
_LONGEST_NAME = 60


@cache
def _exports() -> dict[str, set[str]]:
    found = defaultdict(set)
    for library, name in known_exports():
        found[f"{library}.dll"].add(name.rstrip("-"))
    elsewhere = set().union(*found.values())
    modelled = {name for name, model in MODELS.items() if model.stdcall and name not in elsewhere}
    found["kernel32.dll"] |= modelled
    found["kernelbase.dll"] = found["kernel32.dll"]
    return found


def provide_modules(p: Process) -> None:
    """All 32-bit raw code gets them too, since its calls look the same on any system."""
    program, word, peb = p.machine.program, p.cpu.word, p.machine.peb
    if not p.windows and not (program.header.format == "raw" and p.cpu.processor.callees_may_pop):
        return
    p.put(p.machine.thread + 12 * word, peb, word)
    p.put(p.machine.thread + 6 * word, p.machine.thread, word)
    p.put(peb + 3 * word, peb + _LOADER_DATA, word)
    p.put(peb + (0xA4 if word == 4 else 0x118), 10)
    for order in range(3):
        p.put(head := _head(p, order), head, word)
        p.put(head + word, head, word)
    size = program.memory.segments[-1].end - program.header.base
    _list(p, peb + _OWN_ENTRY, program.header.base, size, "program.exe", range(2))
    imported = (entry.library for entry in program.imports if entry.library.lower() in _exports())
    for name in (*_FIRST, *imported):
        module(p, name)


def module(p: Process, name: str) -> int:
    """The handle of a library, which is loaded if need be."""
    name += ".dll" * (p.windows and "." not in name)
    plain = name.replace("/", "\\").rpartition("\\")[2].lower()
    handle = p.variable(f"module {plain}", lambda: _load(p, plain))
    p.modules[handle] = p.modules.get(handle, name) if handle not in p.machine.modules else plain
    return handle


def _load(p: Process, name: str) -> int:
    count = p.variables.get("modules", 0)
    base = p.machine.modules.start + count * _IMAGE_SIZE
    has_lists = p.memory.integer(p.machine.peb + 3 * p.cpu.word, p.cpu.word)
    if not has_lists or base + _IMAGE_SIZE > p.machine.modules.stop:
        return p.pages(PAGE)
    p.variables["modules"] = count + 1
    own = {entry.name for entry in p.machine.program.imports if entry.library.lower() == name}
    names = sorted(
        each for each in _exports().get(name, set()) | own if each.isascii() and len(each) < _LONGEST_NAME
    )
    p.memory.write(base, _image(name[:_LONGEST_NAME], names[:_MOST_EXPORTS], p.cpu.word))
    for position, each in enumerate(names[:_MOST_EXPORTS]):
        p.machine.add_stub(base + _THUNKS + position * _THUNK_SIZE, name, each)
    _list(p, base + _ENTRY, base, _IMAGE_SIZE, name[:_LONGEST_NAME], range(3))
    return base


def _image(library: str, names: list[str], word: int) -> bytes:
    count = len(names)
    directory = _THUNKS + count * _THUNK_SIZE
    functions, pointers, ordinals, texts = (directory + 40 + count * step for step in (0, 4, 8, 10))
    spelled = [f"{each}\0".encode("ascii", "replace") for each in (library, *names)]
    places = list(accumulate(map(len, spelled), initial=texts))
    tables = struct.pack("<12x7I", texts, 1, count, count, functions, pointers, ordinals)
    tables += struct.pack(
        f"<{2 * count}I{count}H", *range(_THUNKS, directory, _THUNK_SIZE), *places[1:-1], *range(count)
    )
    image = bytearray(directory) + tables + b"".join(spelled)
    optional, size = _HEADER + 24, 208 + 4 * word
    struct.pack_into("<2s58xI", image, 0, b"MZ", _HEADER)
    struct.pack_into(
        "<4sHH12xHHH", image, _HEADER, b"PE", _MACHINES[word], 1, size, 0x2002, 0x10B + 0x100 * (word == 8)
    )
    struct.pack_into("<II", image, optional + 56, _IMAGE_SIZE, _ENTRY)
    struct.pack_into("<III", image, optional + size - 132, 16, directory, len(image) - directory)
    code = _IMAGE_SIZE - _THUNKS
    struct.pack_into("<8s4I12xI", image, optional + size, b".text", code, _THUNKS, code, _THUNKS, 0x60000020)
    return bytes(image[:_IMAGE_SIZE])


def _head(p: Process, order: int) -> int:
    """The lists are in the order of loading, of memory, and of initialising."""
    return p.machine.peb + _LOADER_DATA + 8 + p.cpu.word * (1 + 2 * order)


def _list(p: Process, entry: int, base: int, size: int, name: str, orders: range) -> None:
    word, folder = p.cpu.word, "C:\\Windows\\System32\\"
    for order in orders:
        head, link = _head(p, order), entry + 2 * word * order
        last = p.memory.integer(head + word, word)
        for place, value in ((link, head), (link + word, last), (last, link), (head + word, link)):
            p.put(place, value, word)
    p.put(entry + 6 * word, base, word)
    p.put(entry + 8 * word, size, word)
    # Windows spells these in capitals.
    text = (folder + (name.upper() if name.startswith("kernel") else name)).encode("utf-16-le", "replace")
    p.memory.write(start := entry + 0x100, text + bytes(2))
    for place, skipped in ((9, 0), (11, 2 * len(folder))):
        p.put(entry + place * word, (len(text) - skipped) * 0x10001 + 0x20000)
        p.put(entry + (place + 1) * word, start + skipped, word)
