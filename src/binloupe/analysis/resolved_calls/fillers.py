"""The functions that may fill a pointer with an API's address, as far as the index alone can tell."""

from bisect import bisect_right
from collections import Counter
from functools import cached_property

from binloupe.model.index import Reference, RefKind
from binloupe.store.program import Program

LOOK_UPS = {
    **dict.fromkeys(("GetProcAddress", "dlsym", "dlvsym", "vkGetInstanceProcAddr", "vkGetDeviceProcAddr"), 1),
    **dict.fromkeys(
        ("wglGetProcAddress", "glXGetProcAddress", "glXGetProcAddressARB", "eglGetProcAddress"), 0
    ),
}
"""With the position of the name among their arguments."""
LARGEST_TABLE = 1 << 18
_DEEPEST_WRAPPER = 2
_LARGEST_WRAPPER = 150
"""In instructions."""
_FEWEST_HASHES = 3


class Fillers:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.may_hash = program.header.os == "windows" or program.header.format == "raw"
        self._repeats: dict[int, bool] = {}

    def owner(self, part: int) -> int:
        function = self._program.function(part)
        return part if function is None or function.parent is None else function.parent

    def _references(self, function: int) -> list[Reference]:
        parts = [function, *(fragment.addr for fragment in self._program.fragments(function))]
        return [reference for part in parts for reference in self._program.references_of(part)]

    @cached_property
    def by_name(self) -> set[int]:
        """Those that use a look-up, or a function that is small enough to be a wrapper of one."""
        program, found = self._program, set[int]()
        waiting = [(name.addr, 0) for look_up in LOOK_UPS for name in program.named(look_up)]
        for addr, depth in waiting:
            for user in {self.owner(ref[3]) for ref in program.references_to(addr) if ref[3] is not None}:
                if user not in found and (function := program.function(user)):
                    found.add(user)
                    if function.kind == "thunk":
                        waiting.append((user, depth))
                    elif depth < _DEEPEST_WRAPPER and function.instructions <= _LARGEST_WRAPPER:
                        waiting.append((user, depth + 1))
        return found

    def by_hash(self, function: int) -> bool:
        """Whether it writes a global after each of several calls of one function of the program's own."""
        if self.may_hash and function not in self._repeats:
            followed, callee = Counter[int](), None
            for _, target, kind, _ in self._references(function):
                if kind == RefKind.CALL:
                    callee = target
                elif kind == RefKind.WRITE and callee is not None:
                    followed[callee] += 1
                    callee = None
            often = (self._program.function(addr) for addr, n in followed.items() if n >= _FEWEST_HASHES)
            self._repeats[function] = any(each and each.kind != "thunk" for each in often)
        return self._repeats.get(function, False)

    def is_variable(self, addr: int) -> bool:
        region = self._program.section_at(addr)
        return bool(region and region.writable) and addr not in self._program.import_slots

    @cached_property
    def _touched(self) -> dict[int, set[int]]:
        """For each of `by_name`, the globals that it writes or takes the address of."""
        pointers = self._program.pointers if self.by_name else {}
        return {
            function: {
                addr
                for _, target, kind, _ in self._references(function)
                for addr in ((target,) if kind >= RefKind.WRITE else ()) + (pointers.get(target, -1),)
                if self.is_variable(addr)
            }
            for function in self.by_name
        }

    @cached_property
    def _all_touched(self) -> set[int]:
        return set().union(*self._touched.values())

    @cached_property
    def tables(self) -> list[int]:
        """Where the tables may start that are filled through a register, which leaves no reference to each slot."""
        references = self._program.references_to
        return sorted(a for a in self._all_touched if any(ref[2] == RefKind.ADDRESS for ref in references(a)))

    def may_fill(self, addr: int) -> bool:
        """A pointer at this address, or in a table that starts here or a little before."""
        if not (self.by_name or self.may_hash) or not self.is_variable(addr):
            return False
        before = bisect_right(self.tables, addr)
        if before and addr - self.tables[before - 1] < LARGEST_TABLE:
            return True
        writers = (ref[3] for ref in self._program.references_to(addr) if ref[2] == RefKind.WRITE)
        return addr in self._all_touched or any(
            w is not None and self.by_hash(self.owner(w)) for w in writers
        )

    def all(self) -> list[int]:
        program = self._program
        writes = Counter(
            owner
            for segment in (program.memory.segments if self.may_hash else ())
            if segment.writable
            for _, _, kind, owner in program.references_to(segment.start, segment.end)
            if kind == RefKind.WRITE and owner is not None
        )
        busy = {self.owner(part) for part, count in writes.items() if count >= _FEWEST_HASHES}
        return sorted({*filter(self._touched.get, self.by_name), *filter(self.by_hash, busy)})
