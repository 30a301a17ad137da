"""Go's function table, which stripping leaves in place. It names every function and gives its extent."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise

from binloupe.formats.image import Image
from binloupe.formats.unwind.extent import DamagedTable, Extent

_GO_1_2, _GO_1_16, _GO_1_18, _GO_1_20 = 0xFB, 0xFA, 0xF0, 0xF1
# The header after its first byte, which gives the version. A fixed prefix makes the search fast.
_HEADER = re.compile(rb"\xff\xff\xff\0\0[\x01\x02\x04][\x04\x08]")
_RUNTIME = re.compile(rb"runtime\.goexit\0")
_NAME = re.compile(rb"[^\0]{0,1024}")
_MOST_TRIES = 64
_SAMPLE = 500
_TEXT_FIELD = 22
"""In `runtime.moduledata`: after the header, six slices, the table of buckets, and the bounds of the code."""


def read(image: Image) -> Iterator[Extent]:
    problem = "its header makes no sense" * any(s.name.endswith("gopclntab") for s in image.sections)
    for addr, table in candidates(image):
        try:
            functions = _Table(image, addr, table)
        except _Misplaced as error:
            problem = str(error)
        except (DamagedTable, struct.error):
            continue
        else:
            yield from functions
            return
    if problem:
        raise DamagedTable(problem)


class _Misplaced(DamagedTable):
    pass


def candidates(image: Image) -> Iterator[tuple[int, memoryview]]:
    """Only some formats and link modes give the table a section, so it is found by its header."""
    for segment, data in image.memory:
        if _RUNTIME.search(data):
            headers = (m.start() - 1 for m in _HEADER.finditer(data, 1))
            versioned = (at for at in headers if data[at] in (_GO_1_2, _GO_1_16, _GO_1_18, _GO_1_20))
            for _try, at in zip(range(_MOST_TRIES), versioned, strict=False):
                yield segment.start + at, data[at:]


class _Table:
    def __init__(self, image: Image, addr: int, data: memoryview) -> None:
        self._data, self._memory = data, image.memory
        word = "Q" if data[7] == 8 else "I"
        fields = struct.unpack_from(f"<8{word}", data, 8)
        self._count = fields[0]
        self._names = self._records = 0
        origins = [0]
        if data[0] == _GO_1_2:
            self._entries = 8 + data[7]
        elif data[0] == _GO_1_16:
            self._names, self._records = fields[2], fields[6]
            self._entries = self._records
        else:
            self._names, self._records = fields[3], fields[7]
            module = struct.pack(f"<2{word}", addr, (addr + self._names) % (1 << 8 * data[7]))
            origins = list(filter(None, dict.fromkeys([fields[2], *_text_starts(image, module)])))
            self._entries, word = self._records, "I"
        self._entry = struct.Struct(f"<2{word}")
        if not 0 < self._count < (len(data) - self._entries) // self._entry.size:
            raise DamagedTable("it has no room for its functions")
        entries = data[self._entries : self._entries + self._count * self._entry.size]
        starts = [start for start, _ in self._entry.iter_unpack(entries)]
        origins = [
            o for o in origins if (segment := self._memory.segment_at(o + starts[0])) and segment.executable
        ]
        if not origins:
            raise DamagedTable("its first function is not code")
        # Older tables hold whole addresses, which cannot be off.
        text = next((origin for origin in origins if not origin or self._fits(origin, starts)), None)
        if text is None:
            raise _Misplaced("it does not fit the code")
        self._text = text

    def _fits(self, origin: int, starts: list[int]) -> bool:
        """Most of Go's functions open with the same check of the stack, and on x86 follow `int3` padding."""
        sample = [origin + start for start in starts[:: len(starts) // _SAMPLE + 1]]
        openings = Counter(
            self._memory.read(addr, 3) for addr in sample if self._memory.read(addr, 1) not in b"\0\xcc"
        )
        padded = sum(self._memory.read(addr - 1, 2).rstrip(b"\xcc")[:1] == b"\xcc" for addr in sample)
        return 4 * max(openings.values(), default=0) > len(sample) or 2 * padded > len(sample)

    def __iter__(self) -> Iterator[Extent]:
        entries = self._data[self._entries : self._entries + (self._count + 1) * self._entry.size]
        for (start, record), (end, _) in pairwise(self._entry.iter_unpack(entries)):
            if record + self._records >= len(self._data):
                raise DamagedTable(f"the function at {self._text + start:#x} has no record")
            (name,) = struct.unpack_from("<I", self._data, self._records + record + self._entry.size // 2)
            match = _NAME.match(self._data, self._names + name)
            text = match[0].decode(errors="replace") if match else ""
            # The linker's markers, such as `go:textfipsstart`, hold no code.
            if not text.startswith(("go:text", "go:buildid", "go.buildid")):
                yield Extent(self._text + start, self._text + end, text or None)


def _text_starts(image: Image, module: bytes) -> Iterator[int]:
    """Since Go 1.26 the table leaves the start of the code to the module data, which opens with pointers into it.

    With cgo, C code comes first in the section, so that is only the last resort.
    """
    word = len(module) // 2
    for segment, data in image.memory:
        for found in islice(re.finditer(re.escape(module), data), _MOST_TRIES):
            yield image.memory.integer(segment.start + found.start() + _TEXT_FIELD * word, word) or 0
    yield from (symbol.addr for symbol in image.symbols if symbol.name == "runtime.text")
    yield from islice((section.start for section in image.sections if section.name.endswith("text")), 1)
