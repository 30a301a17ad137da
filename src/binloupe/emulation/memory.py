"""The memory of an emulated process.

Unicorn asks for each page when it is first read and again when it is first written. So a program of any size
loads in no time, and what has changed is known without watching every store.
"""

import ctypes
import mmap
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from unicorn import unicorn_const as const

from binloupe.formats.memory import Memory

PAGE = 0x1000
READ, WRITE, EXECUTE = const.UC_PROT_READ, const.UC_PROT_WRITE, const.UC_PROT_EXEC
MOST_MEMORY = 256 << 20
_LONGEST_TEXT = 1 << 20
_MOST_WILD_PAGES = 96
_BLANK = bytes(PAGE)
_ENCODINGS = {1: "utf-8", 2: "utf-16-le", 4: "utf-32-le"}
_NEEDS = {const.UC_MEM_READ: READ, const.UC_MEM_WRITE: WRITE, const.UC_MEM_FETCH: EXECUTE}
_VERBS = {READ: "read", WRITE: "write", EXECUTE: "run"}

Pages = dict[int, bytes]


class Fault(Exception):
    """An access that a real process would die of."""

    def __init__(self, addr: int, need: int, cause: str) -> None:
        super().__init__(f"Cannot {_VERBS[need]} {addr:#x}: {cause}")
        self.addr, self.need, self.cause = addr, need, cause


class AddressSpace:
    def __init__(self, uc: Any, image: Memory) -> None:
        self._uc = uc
        self._image, self.byte_order = image, image.byte_order
        self._frames = mmap.mmap(-1, MOST_MEMORY)
        host = ctypes.addressof(ctypes.c_char.from_buffer(self._frames))
        uc.mem_map_ptr(0, MOST_MEMORY, const.UC_PROT_ALL, host)
        uc.hook_add(const.UC_HOOK_TLB_FILL, self._fill)
        self._frame_of: dict[int, int] = {}
        self._page_of: list[int] = []
        self._free: list[int] = []
        self._rights: dict[int, int] = {}
        self._regions = [
            (s.start & -PAGE, s.end, READ | WRITE * s.writable | EXECUTE * s.executable)
            for s in image.segments
        ]
        self._protected: list[tuple[int, int, int]] = []
        self._wild: list[int] = []
        self._executed: set[int] = set()
        self._stale_code = self._stale_rights = False
        self.originals: Pages = {}
        """Each page that has been written since `settle`, as it was then."""
        self.filler: bytes | None = None
        """If set, any address can be used, and a page that is not mapped starts out with these bytes."""
        self.never_run = range(0)
        self.faults: list[Fault] = []
        self.after_access: Callable[[], None] | None = None
        self.inspect_code: Callable[[int, bytes], None] | None = None
        self.on_first_run: Callable[[int], None] | None = None
        """Called with each page before any code in it is translated."""

    # Mapping

    def map(self, start: int, size: int, rights: int = READ | WRITE) -> None:
        """Add zeroed memory, or change what may be done with memory that is there."""
        first, end = start & -PAGE, start + size
        self._protected.append((first, end, rights))
        pages = range(first, end, PAGE)
        known = pages if size < PAGE * len(self._rights) else [page for page in self._rights if page in pages]
        for page in known:
            self._rights.pop(page, None)
        self._stale_rights = True

    def clear(self, start: int, size: int) -> None:
        """Zero whole pages, without spending memory on those that nothing has used."""
        for page in range(start, start + size, PAGE):
            if page in self._frame_of or page in self._image:
                self.write(page, _BLANK, force=True)

    def rights(self, addr: int) -> int:
        page = addr & -PAGE
        if (found := self._rights.get(page)) is None:
            found = next((r for start, end, r in reversed(self._protected) if start <= page < end), None)
            if found is None:
                found = 0
                for start, end, rights in self._regions:
                    found |= rights * (start <= page < end)
            if found:
                self._rights[page] = found
        return found

    def _frame(self, addr: int, need: int, *, force: bool = False) -> int:
        page = addr & -PAGE
        rights, lenient = self.rights(page), self.filler is not None
        if not rights and (not lenient or need == EXECUTE):
            raise Fault(addr, need, "it is not mapped")
        # Packers count on being able to run data, but nothing means to run a null pointer.
        if need == EXECUTE and (page in self.never_run or ((lenient or not page) and not rights & EXECUTE)):
            raise Fault(addr, need, "it is not code")
        if need == WRITE and not (rights & WRITE or force or (lenient and not rights & EXECUTE)):
            raise Fault(addr, need, "it is read-only")
        if (frame := self._frame_of.get(page)) is None:
            frame = self._load(addr, need, wild=not rights)
        if need == WRITE and page not in self.originals:
            self.originals[page] = self._frames[frame : frame + PAGE]
        return frame

    def _load(self, addr: int, need: int, *, wild: bool) -> int:
        page = addr & -PAGE
        if len(self._page_of) * PAGE == MOST_MEMORY or (wild and len(self._wild) == _MOST_WILD_PAGES):
            raise Fault(addr, need, f"the emulated process has used its {MOST_MEMORY >> 20} MB")
        if wild and self._free:
            frame = self._free.pop()
            self._page_of[frame // PAGE] = page
        else:
            frame = len(self._page_of) * PAGE
            self._page_of.append(page)
        self._frame_of[page] = frame
        if wild:
            self._wild.append(page)
            self._frames[frame : frame + PAGE] = self.filler or _BLANK
            return frame
        for segment, content in self._image:
            start = max(page, segment.start)
            if piece := content[start - segment.start : max(page + PAGE - segment.start, 0)]:
                self._frames[frame + start - page : frame + start - page + len(piece)] = piece
        return frame

    def _fill(self, _uc: object, addr: int, access: int, entry: Any, _data: object) -> bool:
        need, page = _NEEDS[access], addr & -PAGE
        try:
            entry.paddr = self._frame(addr, need) + addr - page
        except Fault as fault:
            self.faults.append(fault.with_traceback(None))
            return False
        if need == EXECUTE and page not in self._executed:
            self._executed.add(page)
            if self.inspect_code:
                self.inspect_code(page, self.page(page))
            if self.on_first_run:
                self.on_first_run(page)
        if need != EXECUTE and self.after_access:
            self.after_access()
        # Unicorn checks each store to a page that may run for changes to code, which is slow.
        may_write = need == WRITE or (page in self.originals and self.rights(page) & WRITE)
        entry.perms = READ | (WRITE if may_write else 0) | (EXECUTE if page in self._executed else 0)
        return True

    def prepare(self) -> None:
        """Make Unicorn forget what has been changed behind its back."""
        if self._stale_code:
            self._uc.ctl_flush_tb()
        if self._stale_rights:
            self._uc.ctl(const.UC_CTL_TLB_FLUSH, const.UC_CTL_IO_WRITE)
        self._stale_code = self._stale_rights = False
        self.faults.clear()

    def address_of(self, physical: int) -> int:
        """Unicorn's memory hooks speak of frames, not of pages."""
        return self._page_of[physical // PAGE] + physical % PAGE

    def frames_of(self, start: int, size: int) -> Iterator[tuple[int, int]]:
        """The physical ranges behind some addresses."""
        return self._pieces(start, size, READ)

    # Reading and writing

    def _pieces(self, addr: int, size: int, need: int, force: bool = False) -> Iterator[tuple[int, int]]:
        end = addr + size
        while addr < end:
            length = min(end - addr, PAGE - addr % PAGE)
            start = self._frame(addr, need, force=force) + addr % PAGE
            yield start, start + length
            addr += length

    def read(self, addr: int, size: int) -> bytes:
        return b"".join([self._frames[start:end] for start, end in self._pieces(addr, size, READ)])

    def peek(self, addr: int, size: int) -> bytes:
        """As much as is mapped."""
        pieces = []
        with suppress(Fault):
            for start, end in self._pieces(addr, size, READ):
                pieces.append(self._frames[start:end])
        return b"".join(pieces)

    def write(self, addr: int, data: bytes, *, force: bool = False) -> None:
        done = 0
        for start, end in self._pieces(addr, len(data), WRITE, force):
            self._frames[start:end] = data[done : done + end - start]
            self._stale_code |= (addr + done) & -PAGE in self._executed
            done += end - start

    def integer(self, addr: int, size: int) -> int:
        return int.from_bytes(self.read(addr, size), self.byte_order)

    def write_integer(self, addr: int, value: int, size: int, *, force: bool = False) -> None:
        self.write(addr, (value % (1 << 8 * size)).to_bytes(size, self.byte_order), force=force)

    def text(self, addr: int, width: int = 1, limit: int = _LONGEST_TEXT) -> bytes:
        """Up to the terminator, or `limit` characters."""
        data, limit, at = bytearray(), min(limit, _LONGEST_TEXT) * width, 0
        while len(data) < limit:
            data += self.read(addr + len(data), min(limit - len(data), 256 - (addr + len(data)) % 256))
            while (end := data.find(bytes(width), at)) >= 0:
                if end % width == 0:
                    return bytes(data[:end])
                at = end + 1
            at = max(len(data) - width, 0)
        return bytes(data)

    def text_at(self, addr: int, limit: int = 4096) -> str | None:
        """What a pointer leads to, if that is narrow or wide text."""
        data = self.peek(addr, limit) if self.rights(addr) else b""
        width = 1 if data[1:2] != b"\0" else 2 if data[2:3] != b"\0" else 4
        data = data[: len(data) - len(data) % width]
        text = data.decode(_ENCODINGS[width], "replace").partition("\0")[0]
        if width > 1 and not text[:3].isascii():
            text = text[:1]
        if len(text) < 3 and not text.isascii():
            return None
        visible = "".join(text.replace("\x1b", "").split())
        return text if text and visible.isprintable() and "\ufffd" not in visible else None

    # What has changed

    def page(self, page: int) -> bytes:
        frame = self._frame_of[page]
        return self._frames[frame : frame + PAGE]

    def snapshot(self) -> Pages:
        return {page: self.page(page) for page in self.originals}

    def restore(self, snapshot: Pages) -> None:
        for page in [page for page in self.originals if page not in snapshot]:
            self._put(page, self.originals.pop(page))
            self._stale_rights = True
        for page, content in snapshot.items():
            self._frame(page, WRITE, force=True)
            self._put(page, content)

    def _put(self, page: int, content: bytes) -> None:
        self._stale_code |= page in self._executed and content != self.page(page)
        frame = self._frame_of[page]
        self._frames[frame : frame + PAGE] = content

    def settle(self) -> None:
        """Take memory as it is now for the original."""
        self.originals.clear()
        self._stale_rights = True

    def reset(self) -> None:
        self.restore({})
        self._free += [self._frame_of.pop(page) for page in self._wild]
        self._wild.clear()
        self._stale_rights = True
