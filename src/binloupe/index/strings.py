"""Finds text: ASCII, UTF-8 and UTF-16."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from binloupe.index.data_pointers import data_regions
from binloupe.index.space import Space
from binloupe.model.image import ByteOrder
from binloupe.model.index import String

_SHORTEST = 4
_SHORTEST_UNUSED = {(False, True): _SHORTEST, (False, False): 6, (True, True): 6, (True, False): 18}
"""For a string that nothing refers to, by whether it lies among code and whether it is terminated."""
_LONGEST = 1 << 16
# Tables for the loader and the unwinder, in which any text is chance, and debugging information.
_NO_TEXT = (
    *(".rel.", ".rela.", ".reloc", ".gnu.hash", ".gnu.version", ".hash", ".dynsym", ".got"),
    *(
        ".eh_fram",
        ".pdata",
        ".ARM.ex",
        ".gcc_except_table",
        "__eh_frame",
        "__unwind_info",
        "__gcc_except_tab",
    ),
    *(".debug", ".zdebug"),
)

_ASCII = rb"[\t\n\r\x1b\x20-\x7e]"
_MULTIBYTE = (
    rb"\xc2[\xa0-\xbf]|[\xc3-\xdf][\x80-\xbf]|\xe0[\xa0-\xbf][\x80-\xbf]|[\xe1-\xec][\x80-\xbf]{2}"
    rb"|\xed[\x80-\x9f][\x80-\xbf]|\xef[\xa4-\xbf][\x80-\xbf]|\xf0[\x9f-\xaf][\x80-\xbf]{2}"
)
_UTF8 = re.compile(rb"(?:%b++|%b)++" % (_ASCII, _MULTIBYTE))
_PLAIN = re.compile(rb"%b{%d,}" % (_ASCII, _SHORTEST))
_MAY_BE_TEXT = re.compile(rb"%b(?:%b{5}|(?:\0%b){3})" % (_ASCII, _ASCII, _ASCII))
_SHORT = re.compile(rb"%b{1,%d}(?=\0)" % (_ASCII, _SHORTEST - 1))
_WIDE = re.compile(rb"(?:%b\0|[\xa0-\xff]\0|[\0-\xff][\x01\x03\x04])++" % _ASCII)
_ANY_WIDE = re.compile(rb"(?:%b\0|[\xa0-\xff]\0|[\0-\xff][\x01-\xff]){2,512}+(?=\0\0)" % _ASCII)
# Scripts that are written without ASCII letters: Greek to Arabic, and those of China, Japan and Korea.
_ONE_SCRIPT = re.compile(
    r"[\u0370-\u06ff -@\n\r\t]{4,}|[\u3000-\u30ff\u4e00-\u9fff\uff01-\uff5e -~\n\r\t]{3,}"
    r"|[\uac00-\ud7a3 -~\n\r\t]{3,}"
)
_PRINTABLE = np.zeros(256, bool)
_PRINTABLE[[9, 10, 13, 27, *range(0x20, 0x7F)]] = True
_TEXTUAL = _PRINTABLE.copy()
_TEXTUAL[0x80:0xF1] = True
_NARROW_BYTES = re.compile(rb"(?:%b|\0)*" % _ASCII)


def find_strings(space: Space, taken: Sequence[int], targets: Sequence[int]) -> list[String]:
    """Both lists are sorted: the addresses that are taken, and those referred to in any way."""
    regions = [region for region in data_regions(space.image) if not region.name.startswith(_NO_TEXT)]
    found: list[String] = []
    for region in regions:
        for start, end, area in space.outside_functions(region):
            if end - start > 1 and (
                not area
                or _MAY_BE_TEXT.search(area.code, start - area.start, end - area.start)
                or _between(taken, start, end)
            ):
                scanner = _Scanner(
                    start,
                    bytes(space.memory.view(start, end - start)),
                    space.memory.byte_order,
                    in_code=area is not None,
                )
                found += scanner.scan(_between(taken, start, end), set(_between(targets, start, end)))
    return found


def _between(addresses: Sequence[int], start: int, end: int) -> Sequence[int]:
    return addresses[bisect_left(addresses, start) : bisect_left(addresses, end)]


def _runs(flags: NDArray[np.bool_], shortest: int) -> Iterator[tuple[int, int]]:
    """The ranges of at least `shortest` flags in a row."""
    count = max(len(flags) - shortest + 1, 0)
    enough = np.zeros(count + 2, bool)
    enough[1:-1] = True
    for shift in range(shortest):
        enough[1:-1] &= flags[shift : shift + count]
    edges = np.flatnonzero(enough[1:] != enough[:-1])
    return zip(edges[::2].tolist(), (edges[1::2] + shortest - 1).tolist(), strict=True)


def _past_number(string: String, targets: set[int]) -> String:
    """The low bytes of a big-endian number come last, and may pass for the start of the text that follows it."""
    skip = -string.addr % 4
    if string.addr in targets or string.addr + skip not in targets or not string.text[: skip + 1].isascii():
        return string
    return String(string.addr + skip, string.size - skip, string.kind, string.text[skip:])


def _swapped(data: bytes, skip: int) -> bytes:
    end = len(data) - (len(data) - skip) % 2
    return data[:skip] + np.frombuffer(data[skip:end], np.uint16).byteswap().tobytes() + data[end:]


class _Scanner:
    """Works in offsets into one range of bytes."""

    def __init__(self, base: int, data: bytes, order: ByteOrder, *, in_code: bool) -> None:
        self._base = base
        self._data = data
        self._in_code = in_code
        self._wide_data = data if order == "little" else _swapped(data, base % 2)
        """With the low byte of each wide letter first."""

    def scan(self, taken: Sequence[int], targets: set[int]) -> list[String]:
        base = self._base
        codes = np.frombuffer(self._data, np.uint8)
        wide = (string for string in self._wide(targets) if not self._is_narrow(string, taken))
        narrow = self._narrow(codes)
        found = [
            *(narrow if self._wide_data is self._data else (_past_number(s, targets) for s in narrow)),
            *wide,
        ]
        found = [string for string in found if string.addr in targets or self._stands_alone(string)]
        found = _without_overlaps(found)
        starts = [string.addr for string in found]
        for addr in taken:
            position = bisect_right(starts, addr) - 1
            inside = position >= 0 and addr < found[position].addr + found[position].size
            if not inside and (string := self._pointed_at(addr - base, taken)):
                found.append(string)
        return _without_overlaps(found)

    def _stands_alone(self, string: String) -> bool:
        """Tables, pictures and untraced code have runs of letters too, but short and rarely terminated ones."""
        end = string.addr - self._base + string.size
        terminated = self._data[end : end + 1] in (b"\0", b"")
        return len(string.text) >= _SHORTEST_UNUSED[self._in_code, terminated]

    def _narrow(self, codes: NDArray[np.uint8]) -> Iterator[String]:
        data, base = self._data, self._base
        for start, end in _runs(_TEXTUAL[codes], _SHORTEST):
            run = data[start:end]
            if run.isascii():
                yield String(base + start, end - start, "ascii", run.decode())
                continue
            for match in _UTF8.finditer(data, start, end):
                text = match[0].decode()
                if len(match[0]) < _SHORTEST:
                    continue
                # Any two bytes in thirty make a valid character, so short runs must be whole strings.
                whole = match.span() == (start, end) and data[end : end + 1] in (b"\0", b"")
                if not text.isascii() and ((whole and len(text) > 2) or len(text) > 16):
                    yield String(base + match.start(), len(match[0]), "utf-8", text)
                    continue
                for plain in _PLAIN.finditer(data, *match.span()):
                    yield String(base + plain.start(), len(plain[0]), "ascii", plain[0].decode())

    def _wide(self, targets: set[int]) -> Iterator[String]:
        data, base = self._wide_data, self._base
        codes, skip = np.frombuffer(data, np.uint8), base % 2
        low, high = codes[skip:-1:2], codes[skip + 1 :: 2]
        for first, stop in _runs(_PRINTABLE[low] & (high == 0), _SHORTEST):
            start = skip + 2 * first
            # The last letter of a narrow string and its terminator look like one more wide letter.
            if data is self._data and start and _PRINTABLE[data[start - 1]] and base + start not in targets:
                start += 2
            end = skip + 2 * stop
            longer = _WIDE.match(data, start, start + _LONGEST)
            if longer and longer.end() > end and data[longer.end() : longer.end() + 2] == b"\0\0":
                end = longer.end()
            if end - start >= 2 * _SHORTEST:
                yield String(base + start, end - start, "utf-16", data[start:end].decode("utf-16-le"))

    def _is_narrow(self, wide: String, taken: Sequence[int]) -> bool:
        """Whether what reads as UTF-16 is short narrow strings side by side, such as "n" and "4Tile"."""
        inside = _between(taken, wide.addr + 1, wide.addr + wide.size)
        start = wide.addr - self._base
        # Linkers do let one wide string's tail serve as another, but not at every other letter.
        follows_one = wide.addr - 2 in _between(taken, wide.addr - 2, wide.addr)
        crowded = 2 * (len(inside) + follows_one) > max(len(wide.text), 2)
        if crowded or max(wide.text) < "\u0100":
            return crowded
        if _NARROW_BYTES.fullmatch(self._data, start, start + wide.size):
            return bool(inside) or 0 in self._data[start : start + wide.size]
        return any(
            self._data[addr - self._base - 1] == 0 and _PLAIN.match(self._data, addr - self._base)
            for addr in inside
        )

    def _pointed_at(self, offset: int, taken: Sequence[int]) -> String | None:
        """Text too short or too foreign to be believed, if code or data did not take its address."""
        data, addr = self._data, self._base + offset
        if addr % 2 == 0 and (wide := _ANY_WIDE.match(self._wide_data, offset)):
            text = wide[0].decode("utf-16-le", "replace")
            latin = sum(letter < "\u0100" for letter in text)
            if text.isprintable() and (2 * latin > len(text) or _ONE_SCRIPT.fullmatch(text)):
                string = String(addr, len(wide[0]), "utf-16", text)
                if not self._is_narrow(string, taken):
                    return string
        short = _SHORT.match(data, offset)
        # A small number and its high zero bytes look the same as one letter and padding.
        if short and (len(short[0]) > 1 or data[offset + 1 : offset + 8] != bytes(7)):
            return String(addr, len(short[0]), "ascii", short[0].decode())
        return None


def _without_overlaps(strings: list[String]) -> list[String]:
    """In address order. Of two that overlap, the longer stays."""
    kept: list[String] = []
    end = 0
    for string in sorted(strings, key=lambda string: string.addr):
        if string.addr < end:
            if string.size <= kept[-1].size:
                continue
            kept.pop()
        kept.append(string)
        end = string.addr + string.size
    return kept
