"""The program as a search needs it: summaries as they are loaded, who calls whom, and where input enters."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from math import lcm
from typing import Protocol

from binloupe.analysis.dataflow.callees import marks_of
from binloupe.analysis.dataflow.objects import Globals
from binloupe.analysis.dataflow.places import GLOBALS, Place, Pointer, argument_of
from binloupe.analysis.dataflow.pointers import TOKEN_STATE
from binloupe.analysis.taint.changes import Changes
from binloupe.analysis.taint.graph import Budget, Graph, Kind, Pending, Way
from binloupe.analysis.taint.summary import NONE, Grade, Summary
from binloupe.arch import PROCESSORS
from binloupe.model.index import RefKind
from binloupe.store.annotated import AnnotatedProgram

ARGV, ENVIRONMENT, REQUEST = "argv", "the environment", "a driver's request"
_MAINS = {
    "main": (ARGV, ENVIRONMENT),
    "wmain": (ARGV, ENVIRONMENT),
    "WinMain": ("", ARGV),
    "wWinMain": ("", ARGV),
}
_VARIABLES = {"optarg": ARGV, "argv": ARGV, "wargv": ARGV, "environ": ENVIRONMENT}
_REQUEST_BUFFERS = {8: ((0x18,), (0x70,), (0xB8, 0x20)), 4: ((0x0C,), (0x3C,), (0x60, 0x10))}
"""In an IRP, by the size of a pointer: SystemBuffer, UserBuffer, and Type3InputBuffer in the current stack location."""
_LARGEST_OBJECT, _LONGEST_TABLE = 4096, 4096
_LEAST_FOR_EACH = 1500
_BUDGET = 1_200_000
"""Questions and edges in one search. It keeps the memory under about 1 GB."""
_MOST_TARGETS, _MOST_METHODS, _FURTHEST = 512, 12, 3000


class Loader(Protocol):
    def load(self, addrs: Iterable[int]) -> Iterable[tuple[int, Summary | None]]: ...

    def everything(self) -> list[int]: ...

    def callers(self, addr: int) -> list[int]: ...

    def holder(self, part: int) -> int | None: ...

    def label(self, addr: int) -> str: ...


class Linker:
    def __init__(
        self, program: AnnotatedProgram, loader: Loader, depth: int | None, check: Callable[[], object]
    ) -> None:
        self._program, self._loader, self._globals = program, loader, Globals(program)
        self._word, self._mode_bit = program.memory.pointer_size, PROCESSORS[program.header.arch].mode_bit
        self.label: Callable[[int], str] = loader.label
        self.is_constant: Callable[[int], bool] = self._globals.is_constant
        self.summaries: dict[int, Summary | None] = {}
        self.may_change: Callable[[int, Place], bool] = Changes(self._need).may_change
        each = max(_LEAST_FOR_EACH, min(_BUDGET // 20, 5 * _BUDGET // max(len(loader.everything()), 1)))
        self.graph = Graph(self, depth, Budget(_BUDGET, each), check)
        self._code = Graph(self, None, Budget(_BUDGET // 4, each // 4), check)
        self._wanted: dict[int, None] = {}
        self._asked: dict[tuple[int, int], int] = {}
        self._targets: dict[tuple[int, int], list[int]] = {}
        self._callers: dict[int, list[tuple[Summary, int]]] = {}
        self._caller_addrs: dict[int, list[int]] = {}
        self._users: dict[tuple[int, int], list[int]] = {}
        self._indirect: dict[int, list[tuple[Summary, int]]] | None = None
        self._touched: dict[int, set[Place]] = {}
        self._wants_all = False
        self._taken: dict[int, bool] = {}
        self._names: dict[int, str] = {}

    def load(self, addrs: Iterable[int]) -> None:
        for addr, summary in self._loader.load(addr for addr in addrs if addr not in self.summaries):
            self.summaries[addr] = summary

    def solve(self) -> None:
        """The whole program is loaded last, and only if a function that matters may be called through a pointer."""
        while self.graph.run():
            if not self._wanted and not self._asked and self._wants_all:
                self._resolve_all()
            self._load_wanted()
            self._resolve()

    def _load_wanted(self) -> None:
        wanted, self._wanted = self._wanted, {}
        self.load(wanted)

    def _need(self, addrs: Iterable[int]) -> list[Summary]:
        addrs = list(addrs)
        if missing := [addr for addr in addrs if addr not in self.summaries]:
            self._wanted |= dict.fromkeys(missing)
            raise Pending
        return list(filter(None, map(self.summaries.get, addrs)))

    def summary(self, addr: int) -> Summary | None:
        return self.summaries[addr] if addr in self.summaries else next(iter(self._need([addr])), None)

    # Calls

    def callees(self, summary: Summary, index: int) -> list[int]:
        call, key = summary.calls[index], (summary.addr, index)
        if call.target is None:
            return [] if call.callee is None else [call.callee]
        if key not in self._targets:
            self._asked[key] = (
                NONE if call.target == NONE else self._code.ask(summary.addr, call.target, Grade.CODE)
            )
            raise Pending
        return self._targets[key]

    def _resolve(self) -> None:
        while self._code.run():
            self._load_wanted()
        for (addr, index), node in self._asked.items():
            summary = self.summaries[addr]
            assert summary
            found = [] if node == NONE else sorted(self._functions_behind(node))
            self._targets[addr, index] = found[:_MOST_TARGETS] or self._methods(summary.calls[index].slot)
        self._asked = {}

    def _functions_behind(self, first: int) -> set[int]:
        """Once it has gone into a callee, the search comes back only by what the callee takes from that call."""
        graph, found = self._code, set[int]()
        seen = dict.fromkeys(waiting := [(first, True)])
        for number, is_free in waiting:
            if (
                isinstance(addr := graph.nodes[number].subject, int)
                and graph.nodes[number].kind == Kind.FUNCTION
            ):
                found.add(addr & ~self._mode_bit)
            for edge in graph.origins[number] if len(seen) < _FURTHEST else ():
                onward = (
                    edge.origin,
                    edge.way == Way.THROUGH_GLOBAL or (is_free and edge.way != Way.OUT_OF_CALLEE),
                )
                if onward not in seen and (is_free or edge.way != Way.INTO_CALLEE):
                    seen[onward] = None
                    waiting.append(onward)
        return found

    def _methods(self, slot: int | None) -> list[int]:
        """For an object whose maker was not found, those in that slot of any class, if they are few."""
        tables = [] if slot is None else self._program.vtables
        methods = {
            table.methods[slot] for table in tables if slot is not None and 0 <= slot < len(table.methods)
        }
        own = sorted(
            addr for addr in methods if (found := self._program.function(addr)) and found.kind != "thunk"
        )
        return own if len(own) <= _MOST_METHODS else []

    def callers(self, addr: int) -> list[tuple[Summary, int]]:
        if addr not in self._callers:
            if addr not in self._caller_addrs:
                self._caller_addrs[addr] = self._loader.callers(addr)
            summaries = self._need(self._caller_addrs[addr])
            self._callers[addr] = [
                (s, n) for s in summaries for n, call in enumerate(s.calls) if call.callee == addr
            ]
        return self._callers[addr]

    def all_calls(self, addr: int) -> list[tuple[int, int]]:
        """Each direct call's function and number. Unlike `callers`, it waits for them."""
        self.load(self._loader.callers(addr))
        return [(summary.addr, index) for summary, index in self.callers(addr)]

    def indirect_callers(self, addr: int) -> list[tuple[Summary, int]]:
        if addr not in self._taken:
            references = self._program.references_to(addr, addr + 1 + self._mode_bit)
            self._taken[addr] = any(kind > RefKind.JUMP for _, _, kind, _ in references)
        if not self._taken[addr]:
            return []
        if self._indirect is None:
            self._wants_all = True
            raise Pending
        return self._indirect.get(addr, [])

    def _resolve_all(self) -> None:
        self.load(self._loader.everything())
        summaries = filter(None, self.summaries.values())
        sites = [(s, n) for s in summaries for n, call in enumerate(s.calls) if call.target is not None]
        for summary, index in sites:
            with suppress(Pending):
                self.callees(summary, index)
        self._resolve()
        self._indirect = defaultdict(list)
        for summary, index in sites:
            for callee in self._targets[summary.addr, index]:
                self._indirect[callee].append((summary, index))

    # Globals

    def users(self, place: Place) -> list[Summary]:
        """Those that may write it, or hold a pointer on the way to it."""
        if (span := place.path[0][:2]) not in self._users:
            self._users[span] = sorted(set(self._find_users(*span)))
        users = self._need(self._users[span])
        for user in users:
            if user.addr not in self._touched:
                stores = (store.place for store in user.stores if store.place.root == GLOBALS)
                self._touched[user.addr] = {*stores, *(holder for holder, _ in user.held.get(GLOBALS, ()))}
        return [user for user in users if any(each.leads_to(place) for each in self._touched[user.addr])]

    def _find_users(self, start: int, end: int) -> Iterator[int]:
        program = self._program
        if start == TOKEN_STATE:
            named = (name.addr for each in ("strtok", "wcstok") for name in program.named(each))
            yield from (caller for addr in named for caller in self._loader.callers(addr))
        elif not self._globals.is_constant(start):
            before = program.references_to(start - _LARGEST_OBJECT, start + 1)
            nearest = sorted({target for _, target, kind, _ in before if kind == RefKind.ADDRESS})[-2:]
            first = min([start - self._word + 1, *nearest])
            parts = {owner for _, _, _, owner in program.references_to(first, end) if owner is not None}
            yield from (holder for part in parts if (holder := self._loader.holder(part)) is not None)

    def initial_pointers(self, place: Place) -> list[Pointer]:
        span, memory = place.path[0], self._program.memory
        slots = range(span.start, span.end, lcm(span.stride or 1, self._word))[:_LONGEST_TABLE]
        values = (memory.pointer(slot) for slot in slots if slot not in self._program.import_slots)
        found = dict.fromkeys(
            value for value in values if value and value in memory and not self._globals.is_placeholder(value)
        )
        return [Pointer(Place(GLOBALS, ()), value, 0, self._globals.end_of(value)) for value in found]

    def is_function(self, addr: int) -> bool:
        return self._program.function(addr & ~self._mode_bit) is not None

    # Sources

    def _name(self, addr: int) -> str:
        if addr not in self._names:
            name = self._program.name_at(addr)
            self._names[addr] = name.name if name else ""
        return self._names[addr]

    def is_main(self, addr: int) -> bool:
        return self._name(addr) in _MAINS

    def source_at(self, addr: int, place: Place) -> str:
        """What enters through an argument of a function, or through a global."""
        if place.root == GLOBALS:
            return (
                _VARIABLES.get(self._name(place.path[0].start).lstrip("_"), "") if len(place.path) > 1 else ""
            )
        if (position := argument_of(place.root)) is None:
            return ""
        if (position, "source") in marks_of(self._program, addr):
            return f"argument {position + 1} of {self.label(addr)}"
        if (
            (kinds := _MAINS.get(self._name(addr)))
            and position in (1, 2)
            and len(place.path) > 1 + bool(kinds[0])
        ):
            return kinds[position - 1]
        if position == 1 and self._is_driver and not self._loader.callers(addr):
            starts = tuple(span.start for span in place.path[1:-1])
            return REQUEST * (starts in _REQUEST_BUFFERS[self._word])
        return ""

    @cached_property
    def _is_driver(self) -> bool:
        return self._program.header.format == "pe" and self._program.header.type == "driver"
