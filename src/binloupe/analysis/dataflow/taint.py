"""Follows an argument backwards, through callers, callees and globals, to where it entered the program."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from binloupe.analysis.dataflow.def_use import Function, Place, Write, argument_of
from binloupe.library.effects import RESULT
from binloupe.model.flow import ENTRY, EXIT, Term

_MAINS = {"main": (1, 2), "wmain": (1, 2), "WinMain": (2,), "wWinMain": (2,)}


class Code(Protocol):
    """The functions of a program. Each may have to be decompiled, and one that cannot be is left out."""

    def function(self, addr: int) -> Function | None: ...

    def calls_of(self, addr: int) -> Iterator[tuple[Function, int, Term]]: ...

    def users_of(self, addr: int) -> Iterator[Function]: ...


class Stop(NamedTuple):
    function: Function
    step: int


class _Question(NamedTuple):
    """Where does a term's value, or what is in a place, come from?"""

    function: Function
    step: int
    subject: Term | Place
    trail: tuple[Stop, ...]
    within: tuple[tuple[Function, int, Term], ...] = ()
    """The calls that were entered, so that each is left the way it came."""
    hops: int = 0

    def about(self, subject: Term | Place, step: int | None = None) -> "_Question":
        return self.at(self.function, self.step if step is None else step, subject)

    def at(self, function: Function, step: int, subject: Term | Place) -> "_Question":
        trail = self.trail + (Stop(function, step),) * (self.trail[-1] != (function, step) and step != EXIT)
        return self._replace(function=function, step=step, subject=subject, trail=trail)


class Path(NamedTuple):
    source: str
    stops: tuple[Stop, ...]
    """From the source to the call."""


class Search:
    def __init__(self, code: Code, depth: int, check: Callable[[], object]) -> None:
        self._code, self._depth, self._check = code, depth, check
        self.was_cut = False
        """Whether some trail went on past the depth."""

    def paths_to(self, function: Function, step: int, argument: Term) -> Iterator[Path]:
        """The shortest path from each kind of input in each function."""
        first = _Question(function, step, argument, (Stop(function, step),))
        waiting = deque([*self._with_contents(first), *map(first.about, function.beyond(argument))])
        seen, sources = set[object](), set[object]()
        while waiting:
            self._check()
            question = waiting.popleft()
            subject = question.subject
            calls = tuple(id(call) for _, _, call in question.within)
            key = (
                question.function,
                question.step,
                id(subject) if isinstance(subject, Term) else subject,
                calls,
            )
            if key in seen:
                continue
            seen.add(key)
            for found in (
                self._term(question, subject) if isinstance(subject, Term) else self._place(question, subject)
            ):
                if isinstance(found, _Question):
                    waiting.append(found)
                elif (source := (found.source, found.stops[0].function)) not in sources:
                    sources.add(source)
                    yield found

    @staticmethod
    def _with_contents(question: _Question) -> Iterator[_Question]:
        assert isinstance(question.subject, Term)
        yield question
        yield from map(question.about, question.function.contents(question.subject))

    def _term(self, question: _Question, term: Term) -> Iterator[_Question | Path]:
        function = question.function
        if term.op == "Call":
            yield from self._call(question, term, RESULT)
            return
        if term.op in ("Local", "Load"):
            yield from (question.about(p) for p in function.places(term) if not function.is_constant(p.thing))
        # A condition chooses between values, and is not one of them. Nor is the index into a constant table.
        if term.op != "Load" or function.contents(term.operands[0]) or not function.places(term):
            yield from map(question.about, term.operands[term.op in ("Choose", "Assign") :])

    def _call(self, question: _Question, call: Term, output: int) -> Iterator[_Question | Path]:
        callee, arguments = question.function.callee(call), call.operands[1:]
        if library := callee.known:
            if output in library.inputs:
                yield Path(callee.name, question.trail[::-1])
            for position in library.passes & set(range(len(arguments))):
                yield from self._with_contents(question.about(arguments[position]))
        elif (
            callee.addr is not None
            and self._may_hop(question)
            and (inner := self._code.function(callee.addr))
        ):
            within = (*question.within, (question.function, question.step, call))
            entered = question._replace(within=within, hops=question.hops + 1)
            if output != RESULT:
                yield entered.at(inner, EXIT, Place(f"*arg{output}"))
                return
            for number, step in enumerate(inner.steps):
                if step.returns and step.term:
                    yield from self._with_contents(entered.at(inner, number, step.term))

    def _may_hop(self, question: _Question) -> bool:
        self.was_cut |= question.hops >= self._depth
        return question.hops < self._depth

    def _place(self, question: _Question, place: Place) -> Iterator[_Question | Path]:
        for write in question.function.reaching(question.step, place):
            yield from self._write(question, write) if write.term else self._from_outside(question, place)

    def _write(self, question: _Question, write: Write) -> Iterator[_Question | Path]:
        assert write.term
        if write.term.op == "Assign":
            yield question.about(write.term.operands[1], write.step)
        else:
            yield from self._call(question.about(write.term, write.step), write.term, write.argument)

    def _from_outside(self, question: _Question, place: Place) -> Iterator[_Question | Path]:
        function, position = question.function, argument_of(place.thing)
        if _is_option(function, place):
            yield Path("argv", question.trail[::-1])
            return
        if isinstance(place.thing, int) and self._may_hop(question):
            onward = question._replace(within=(), hops=question.hops + 1)
            for user in self._code.users_of(place.thing):
                for write in user.writes if user is not function else ():
                    if write.place.overlaps(place):
                        yield from self._write(onward.at(user, write.step, place), write)
        if position is None:
            return
        name = function.program.name_at(function.addr)
        question = question.about(place, ENTRY)
        if name and position in _MAINS.get(name.name, ()):
            yield Path(
                "the environment" if position == 2 and "Win" not in name.name else "argv",
                question.trail[::-1],
            )
            return
        if question.within:
            sites = iter(question.within[-1:])
            onward = question._replace(within=question.within[:-1], hops=question.hops - 1)
        else:
            sites = self._code.calls_of(function.addr) if self._may_hop(question) else iter(())
            onward = question._replace(hops=question.hops + 1)
        for caller, step, call in sites:
            for argument in call.operands[1 + position : 2 + position]:
                there = onward.at(caller, step, argument)
                yield from self._with_contents(there) if str(place.thing).startswith("*") else [there]


def _is_option(function: Function, place: Place) -> bool:
    """Whether it is `optarg`, through which `getopt` hands out arguments."""
    addr = str(place.thing).lstrip("*")
    name = function.program.name_at(int(addr)) if addr.isdecimal() else None
    return bool(name and name.name == "optarg")
