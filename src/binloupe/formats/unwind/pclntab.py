"""Go's function table, which stripping leaves in place. It names every function and gives its extent."""

import re
import struct
from collections.abc import Iterator
from itertools import pairwise

from binloupe.formats.image import Image
from binloupe.formats.unwind.extent import DamagedTable, Extent

_GO_1_2, _GO_1_16, _GO_1_18, _GO_1_20 = 0xFB, 0xFA, 0xF0, 0xF1
# The header after its first byte, which gives the version. A fixed prefix makes the search fast.
_HEADER = re.compile(rb"\xff\xff\xff\0\0[\x01\x02\x04][\x04\x08]")
_RUNTIME = re.compile(rb"runtime\.goexit\0")
_NAME = re.compile(rb"[^\0]{0,1024}")
_MOST_TRIES = 64


def read(image: Image) -> Iterator[Extent]:
    for table in _candidates(image):
        try:
            functions = _Table(image, table)
        except (DamagedTable, struct.error):
            continue
        yield from functions
        return
    if any(section.name.endswith("gopclntab") for section in image.sections):
        raise DamagedTable("its header makes no sense")


def _candidates(image: Image) -> Iterator[memoryview]:
    """Only some formats and link modes give the table a section, so it is found by its header."""
    for _, data in image.memory:
        if _RUNTIME.search(data):
            headers = (m.start() - 1 for m in _HEADER.finditer(data, 1))
            versioned = (at for at in headers if data[at] in (_GO_1_2, _GO_1_16, _GO_1_18, _GO_1_20))
            for _try, at in zip(range(_MOST_TRIES), versioned, strict=False):
                yield data[at:]


class _Table:
    def __init__(self, image: Image, data: memoryview) -> None:
        self._data = data
        word = "Q" if data[7] == 8 else "I"
        fields = struct.unpack_from(f"<8{word}", data, 8)
        self._count = fields[0]
        self._text = self._names = self._records = 0
        if data[0] == _GO_1_2:
            self._entries = 8 + data[7]
        elif data[0] == _GO_1_16:
            self._names, self._records = fields[2], fields[6]
            self._entries = self._records
        else:
            self._text, self._names, self._records = fields[2] or _text_start(image), fields[3], fields[7]
            self._entries, word = self._records, "I"
        self._entry = struct.Struct(f"<2{word}")
        if not 0 < self._count < (len(data) - self._entries) // self._entry.size:
            raise DamagedTable("it has no room for its functions")
        segment = image.memory.segment_at(self._text + self._entry.unpack_from(data, self._entries)[0])
        if segment is None or not segment.executable:
            raise DamagedTable("its first function is not code")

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


def _text_start(image: Image) -> int:
    """For tables that leave the start of the code to the runtime."""
    named = (symbol.addr for symbol in image.symbols if symbol.name == "runtime.text")
    sections = (section.start for section in image.sections if section.name.endswith("text"))
    return next(named, None) or next(sections, 0)
