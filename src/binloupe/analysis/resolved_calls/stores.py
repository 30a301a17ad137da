"""What one function puts in pointers, read from the decompiler's values."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from binloupe.analysis.resolved_calls.fillers import LOOK_UPS, Fillers
from binloupe.decompiler.calls.summaries import Summaries
from binloupe.decompiler.context import Context, Given
from binloupe.decompiler.passes import run_passes
from binloupe.decompiler.work import Work
from binloupe.ir.values import Value, split
from binloupe.model.errors import BinloupeError
from binloupe.model.index import RefKind
from binloupe.store.program import Program
from binloupe.types.c_types import TypeHints

_LONGEST_NAME = 128
_BUDGET = 100_000
"""The instructions that are read in all. A pointer that an unread function writes gets no name."""


class Parameter(NamedTuple):
    register: str
    offset: int


class Source(NamedTuple):
    """The address of a function that was looked up. A wrapper has the name from its caller."""

    api: str | Parameter
    """Empty for a name that is worked out."""
    means: str


class Store(NamedTuple):
    place: int | Parameter
    """A global, or where a parameter points."""
    size: int
    sources: frozenset[Source | None]
    """None is anything else. A null pointer is left out."""
    instruction: int


class Effects(NamedTuple):
    stores: list[Store]
    returns: frozenset[Source | None]
    loads: list[tuple[int, int]]
    """Each instruction that reads a global, with the global."""


_OTHER = frozenset[Source | None]([None])


class Stores:
    def __init__(self, program: Program, fillers: Fillers) -> None:
        self._program, self._fillers = program, fillers
        self._context = Context(program)
        self._summaries = Summaries(self._context)
        self._effects: dict[int, Effects | None] = {}
        self._left = _BUDGET

    def of(self, function: int) -> Effects | None:
        """None if it cannot be read."""
        if function not in self._effects:
            self._effects[function] = None
            if work := self._work(function):
                blocks = work.function.blocks
                stores = [s for block in blocks for effect in block.effects for s in self._stores(effect)]
                results = [block.args for block in blocks if block.ending == "return"]
                returns = [self._sources(args[0]) if args else _OTHER for args in results]
                loads = [
                    (effect.addr, place)
                    for block in blocks
                    for effect in block.effects
                    if effect.op == "Load" and isinstance(place := self._place(effect.args[0]), int)
                ]
                self._effects[function] = Effects(
                    stores, _without_retries(frozenset().union(*returns)), loads
                )
        return self._effects[function]

    def _work(self, function: int) -> Work | None:
        stored, context = self._program.function(function), self._context
        if stored is None or stored.instructions > self._left or not self._program.blocks(function):
            return None
        self._left -= stored.instructions
        try:
            body = self._summaries.body(stored)
            work = Work(context, self._summaries, Given(context, TypeHints()), body, body.complete(), False)
            run_passes(work)
        except (BinloupeError, RecursionError):
            return None
        return work

    def _stores(self, effect: Value) -> Iterator[Store]:
        word = self._context.word
        if effect.op == "Store" and (place := self._place(effect.args[0])) is not None:
            value = effect.args[1]
            # Compilers gather neighbouring pointers in a vector, and store them at once.
            for offset, part in _lanes(value) if isinstance(place, int) else [(0, value)]:
                sources = self._sources(part) if part.size == word or _is_null(part) else _OTHER
                yield Store(
                    place + offset if isinstance(place, int) else place, part.size, sources, effect.addr
                )
        elif effect.op == "Call":
            wrapper, arguments = self._wrapper(effect), _arguments(effect)
            for parameter, argument in arguments.items():
                if (place := self._place(argument)) is None:
                    continue
                inner = [store for store in wrapper.stores if store.place == parameter] if wrapper else []
                for store in inner:
                    yield Store(place, store.size, self._bound(store.sources, arguments), effect.addr)
                if not inner:
                    yield Store(place, 1, _OTHER, effect.addr)

    def _place(self, address: Value) -> int | Parameter | None:
        base, offset = split(address)
        if base.op in ("Global", "Const"):
            return base.number + offset
        return (
            Parameter(base.about.register, base.about.offset) if base.op == "Input" and not offset else None
        )

    def _wrapper(self, call: Value) -> Effects | None:
        function = call.about.callee and call.about.callee.function
        return self.of(function.addr) if function and function.addr in self._fillers.by_name else None

    def _sources(self, value: Value) -> frozenset[Source | None]:
        found, seen, waiting = set[Source | None](), set[Value](), [value]
        while waiting:
            if (value := waiting.pop()) in seen or _is_null(value):
                continue
            seen.add(value)
            if value.op in ("Phi", "Select"):
                waiting += value.args[value.op == "Select" :]
            else:
                found |= self._result(value) if value.op == "Call" else _OTHER
        return frozenset(found)

    def _result(self, call: Value) -> frozenset[Source | None]:
        callee, arguments = call.about.callee, _arguments(call)
        name = self._context.library_name(callee).partition("@")[0] if callee else ""
        if name in LOOK_UPS and len(call.args) > LOOK_UPS[name] + 1:
            return frozenset([self._named(call.args[LOOK_UPS[name] + 1], name)])
        if (wrapper := self._wrapper(call)) and None not in wrapper.returns:
            return self._bound(wrapper.returns, arguments)
        numbers = {each.number & 0xFFFFFFFF for each in arguments.values() if each.op == "Const"}
        if callee and callee.function and any(number >> 20 for number in numbers):
            hashed = [self._hashes[number] for number in numbers if number in self._hashes]
            return frozenset(hashed) if len(hashed) == 1 else _OTHER
        return _OTHER

    @cached_property
    def _hashes(self) -> dict[int, Source]:
        if not self._fillers.may_hash:
            return {}
        from binloupe.analysis.triage.scans.api_hashes import hash_places, reverse_table

        known = ((value, *reverse_table()[value]) for _, value in hash_places(self._program))
        return {value: Source(api, f"the hash {value:#010x} ({method})") for value, method, api in known}

    def _bound(
        self, sources: frozenset[Source | None], arguments: dict[Parameter, Value]
    ) -> frozenset[Source | None]:
        """A wrapper's sources, as one of its callers sees them."""
        return frozenset(
            self._named(arguments.get(source.api), source.means)
            if source and isinstance(source.api, Parameter)
            else source
            for source in sources
        )

    def _named(self, name: Value | None, means: str) -> Source | None:
        place = None if name is None else self._place(name)
        if not isinstance(place, int):
            return Source(place or "", means)
        text, end, _ = bytes(self._program.memory.view(place, _LONGEST_NAME)).partition(b"\0")
        if not (end and text.isascii() and text.decode().isidentifier()):
            return None
        # A name that the program rewrites, as when it decrypts it in place, is not what it seems.
        is_written = any(
            ref[2] == RefKind.WRITE for ref in self._program.references_to(place, place + len(text))
        )
        return None if is_written else Source(text.decode(), means)


def _without_retries(returns: frozenset[Source | None]) -> frozenset[Source | None]:
    """A wrapper that is given a name may also try another spelling of it, as SDL does with an underscore."""
    if any(source and isinstance(source.api, Parameter) for source in returns):
        return frozenset(source for source in returns if source is None or source.api)
    return returns or _OTHER


def _is_null(value: Value) -> bool:
    return value.op == "Const" and not value.number


def _arguments(call: Value) -> dict[Parameter, Value]:
    places = (argument.places[0] for argument in call.about.signature.arguments)
    return {Parameter(p.register, p.offset): value for p, value in zip(places, call.args[1:], strict=False)}


def _lanes(value: Value, offset: int = 0) -> Iterator[tuple[int, Value]]:
    if value.op != "Concat":
        yield offset, value
        return
    for part in reversed(value.args):
        yield from _lanes(part, offset)
        offset += part.size
