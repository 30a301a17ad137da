"""The features of machine code: what the index knows of each function, and what its instructions hold."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import chain

from binloupe.analysis.capabilities.features import Extracted
from binloupe.analysis.capabilities.names import api_names, called_names, plain_names
from binloupe.analysis.resolved_calls.calls import references_of
from binloupe.arch import PROCESSORS
from binloupe.model.emulation import HiddenString
from binloupe.model.index import MANAGED, Block, RefKind
from binloupe.model.resolved import Resolved
from binloupe.store.program import Program, StoredFunction
from binloupe.store.runtime_code import runtime_functions

_LONGEST_BYTES = 0x100
_LONGEST_CHAIN = 5
_LOWEST_FIXED_BASE = 0x10000
_SHORT_TEXT = re.compile(rb"([\t-\r -~]{4,})\0|((?:[\t-\r -~]\0){4,})\0\0")

_READERS = {
    "x86": ("x86", "X86"),
    "arm": ("arm", "Arm"),
    "arm64": ("arm", "Arm"),
    "pcode": ("pcode", "Pcode"),
}


def extract(program: Program, out: Extracted, report: Callable[[float], None]) -> None:
    """The runtime's and libraries' functions are skipped, as are stubs. A cold part counts with its function."""
    if not (family := PROCESSORS[program.header.arch].family):
        return
    module, name = _READERS[family]
    reader = getattr(import_module(f"binloupe.analysis.capabilities.{module}"), name)(program, out)
    functions = list(program.functions())
    targets = _Targets(program, functions, out)
    runtime = runtime_functions(program, only_unasked=True)
    fragments = defaultdict(list)
    for function in functions:
        fragments[function.parent].append(function)
    for number, function in enumerate(functions):
        if number % 1000 == 0:
            report(number / len(functions))
        # As in capa, a signature that cannot say which function it matched does not rule it out.
        is_own = function.kind == "function" or (function.kind == "library" and not function.name)
        if not is_own or function.source == MANAGED or function.addr in runtime:
            continue
        parts = [(part, program.blocks(part.addr)) for part in (function, *fragments.get(function.addr, ()))]
        if not parts[0][1]:
            continue
        first = out.begin_function(function.addr)
        for part, blocks in parts:
            reader.read(blocks, part.thumb)
        every_block = [block for _, blocks in parts for block in blocks]
        _shape(out, every_block, first)
        targets.note(function, [(part.addr, blocks) for part, blocks in parts if blocks], first)
    reader.finish(targets.imports_read)
    targets.finish()


def add_resolved_calls(program: Program, out: Extracted, pointers: list[Resolved]) -> None:
    calls = {
        call: pointer
        for pointer in pointers
        for call, _, kind, _ in references_of(program, pointer)
        if kind == RefKind.CALL
    }
    for place, addr in enumerate(out.addrs) if calls else ():
        if pointer := calls.get(addr):
            out.inferred[addr] = pointer.evidence
            for name in called_names(pointer.api, pointer.api):
                out.code.add(("api", name), place)


def add_hidden_strings(out: Extracted, strings: list[HiddenString]) -> None:
    """Each counts as a string that is used where it is ready."""
    wanted = {string.addr for string in strings}
    places = {addr: place for place, addr in enumerate(out.addrs) if addr in wanted} if wanted else {}
    for string in strings:
        out.file.texts[string.text].append(string.addr)
        if string.addr in places:
            out.code.texts[string.text].append(places[string.addr])


def _shape(out: Extracted, blocks: list[Block], first: int) -> None:
    places = out.blocks[-len(blocks) :]
    out.code.add(("basicblock", 0), *places)
    goes_back = False
    for block, place in zip(blocks, places, strict=True):
        for successor in block.successors:
            if successor == block.start and len(block.successors) > 1:
                out.code.add(("characteristic", "tight loop"), place)
            goes_back |= successor < block.start
    if goes_back and _has_loop(blocks):
        out.code.add(("characteristic", "loop"), first)


def _has_loop(blocks: list[Block]) -> bool:
    """Of two blocks or more: capa calls a loop of one a tight loop."""
    graph = {block.start: [s for s in block.successors if s != block.start] for block in blocks}
    entering = Counter(chain.from_iterable(graph.values()))
    # What is left once every block that nothing leads to has been taken away is in a loop, or after one.
    free = [start for start in graph if start not in entering]
    for start in free:
        for successor in graph.pop(start, ()):
            entering[successor] -= 1
            if not entering[successor]:
                free.append(successor)
    return bool(graph)


class _Targets:
    """What instructions refer to. Each target is looked at once, however many refer to it."""

    def __init__(self, program: Program, functions: list[StoredFunction], out: Extracted) -> None:
        self._program, self._out = program, out
        self._thunks = {f.addr: f.target for f in functions if f.kind == "thunk" and f.target is not None}
        self._called: defaultdict[int, list[int]] = defaultdict(list)
        self._used: defaultdict[int, list[int]] = defaultdict(list)
        self._strings = list(program.strings())
        self._string_starts = [string.addr for string in self._strings]
        self._names: defaultdict[int, set[str]] = defaultdict(set)
        for name in program.names():
            if name.kind in ("function", "label"):
                self._names[name.addr].update(plain_names(name.name, name.raw or name.name))
        self._counts_callers = ("characteristic", "calls to") in out.code.places
        self.imports_read: dict[int, set[str]] = {}
        """By place, the names of the import whose address an instruction loads."""

    def note(self, function: StoredFunction, parts: list[tuple[int, list[Block]]], first: int) -> None:
        program, code = self._program, self._out.code
        places = dict(zip(self._out.addrs[first:], range(first, len(self._out.addrs)), strict=True))
        callees, slots = set(), program.import_slots
        for owner, blocks in parts:
            for source, target, kind, holder in program.references_from(blocks[0].start, blocks[-1].end):
                if holder != owner or (place := places.get(source)) is None:
                    continue
                if kind <= RefKind.JUMP:
                    self._called[target].append(place)
                    if kind == RefKind.CALL:
                        callees.add(target)
                elif target in slots:
                    self.imports_read[place] = api_names(slots[target])
                else:
                    self._used[target].append(place)
        code.add(("characteristic", "calls from"), *[first] * len(callees))
        if function.addr in callees:
            code.add(("characteristic", "recursive call"), first)
        if self._counts_callers:
            callers = [ref for ref in program.references_to(function.addr) if ref[2] <= RefKind.JUMP]
            code.add(("characteristic", "calls to"), *[first] * len(callers))

    def finish(self) -> None:
        code, addrs, memory = self._out.code, self._out.addrs, self._program.memory
        crossings = ("characteristic", "cross section flow")
        for target, places in self._called.items():
            for name in self._callee_names(target):
                code.add(("api", name), *places)
            if crossings in code.places and target not in self._program.import_slots:
                home = memory.segment_at(target)
                span = range(home.start, home.end) if home else range(0)
                code.add(crossings, *(place for place in places if addrs[place] not in span))
        for target, places in self._used.items():
            for addr in self._chain(target):
                code.add_bytes(bytes(memory.view(addr, _LONGEST_BYTES)), *places)
                if text := self._text_at(addr):
                    code.texts[text] += places
                    break

    def _callee_names(self, target: int) -> set[str]:
        names: set[str] = set()
        for _ in range(_LONGEST_CHAIN):
            if entry := self._program.import_slots.get(target):
                return names | api_names(entry)
            names |= self._names.get(target, set())
            if target not in self._thunks:
                break
            target = self._thunks[target]
        return names

    def _chain(self, addr: int) -> Iterator[int]:
        """An address, what it points to, and so on."""
        program = self._program
        for _ in range(_LONGEST_CHAIN):
            yield addr
            section = program.section_at(addr) if program.header.format == "macho" else None
            # A CFString has its characters in its third word.
            addr += 16 * bool(section and section.name.endswith("__cfstring"))
            value = program.memory.pointer(addr)
            # In a file that is linked at zero, every small number looks like an address.
            is_pointer = program.header.base >= _LOWEST_FIXED_BASE or addr in program.pointers
            if not value or not is_pointer or value not in program.memory:
                return
            addr = value

    def _text_at(self, addr: int) -> str:
        position = bisect_right(self._string_starts, addr) - 1
        if position >= 0 and addr < (string := self._strings[position]).addr + string.size:
            encoding = "utf-16-le" if string.kind == "utf-16" else "utf-8"
            text = string.text.encode(encoding, "replace")[addr - string.addr :].decode(encoding, "replace")
            return text if len(text) >= 4 else ""
        found = _SHORT_TEXT.match(self._program.memory.view(addr, _LONGEST_BYTES))
        return found[0].replace(b"\0", b"").decode() if found else ""
