"""Finds input that meets a goal, and believes it only once the emulator has replayed it."""

import gc
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain

from msgspec.structs import replace

from binloupe.emulation import entry_state
from binloupe.emulation.libc.like_models import IN_MINGW, ROUTINES
from binloupe.emulation.libc.recognition import recognise
from binloupe.emulation.memory import PAGE
from binloupe.emulation.models import Stopped, runtime
from binloupe.emulation.running import unused_hooks
from binloupe.emulation.session import Session
from binloupe.emulation.symbolic.models import READERS, make_tables
from binloupe.emulation.symbolic.oracle import Undecided
from binloupe.emulation.symbolic.path import Path, World
from binloupe.emulation.symbolic.process import MOST_LINES
from binloupe.emulation.symbolic.search import Search, is_result
from binloupe.emulation.symbolic.terms import Cell, Term, all_of, among, binary, letter, unknown
from binloupe.model.emulation import Goal, Setup, Solution, Spot, Value
from binloupe.model.errors import BinloupeError, Code
from binloupe.store.program import Program

_MODELLED = {
    *ROUTINES,
    *IN_MINGW,
    "memmove",
    "scanf",
    "printf",
    "puts",
    "sprintf",
    "sscanf",
    "strtol",
    "atoi",
}
_MOST_ARGUMENTS = 3
_REPLAY_SECONDS, _TIDYING_SECONDS = 5, 1
_MOST_DOUBTS = 6
_TIDY = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_TEXT = Value("unknown text")


def solve(
    program: Program, setup: Setup, goal: Goal, report: Callable[[str, float | None], None]
) -> Solution:
    """For a whole program, `setup.arguments` is its command line."""
    total = Solution(outcome="no_path")
    deadline = time.monotonic() + setup.seconds
    reads_input = False
    # A solver cannot follow the library's vector instructions, and loses its way in its scanf.
    modelled = [(addr, name) for addr, name in recognise(program).items() if name in _MODELLED]
    setup = replace(setup, models=[*modelled, *setup.models])
    for arguments in _command_lines(setup, goal):
        # A program that reads its standard input seldom wants a list of arguments too.
        if reads_input and len(arguments) > 1:
            break
        report("Solving", None)
        attempt = _Attempt(program, replace(setup, arguments=arguments), goal, deadline)
        if found := attempt.run():
            found.paths = total.paths + attempt.paths + 1
            return found
        reads_input |= attempt.reads_input
        total.paths += attempt.paths
        fresh = (doubt for doubt in attempt.doubts if not any(old.endswith(doubt) for old in total.doubts))
        total.doubts = list(dict.fromkeys([*total.doubts, *fresh]))[:_MOST_DOUBTS]
        if attempt.out_of_budget:
            return replace(total, outcome="budget")
    return replace(total, outcome="inconclusive") if total.doubts else total


def _command_lines(setup: Setup, goal: Goal) -> list[list[Value]]:
    if setup.start is not None or setup.arguments or goal.channel == "stdin":
        return [setup.arguments]
    return [[_TEXT] * count for count in range(goal.channel == "argv", _MOST_ARGUMENTS + 1)]


def _play(session: Session, setup: Setup, stops: list[Spot]) -> Stopped:
    """Runs concretely to the end, or to one of the stops."""
    with session.timed():
        try:
            if setup.start is None:
                session.stop_at(stops)
                runtime.exit_program(session.process, session.run(entry_state.reach_main(session)[0]))
            entry_state.prepare(session, setup)
            session.stop_at(stops)
            entry_state.enter_function(session, setup.start, setup.arguments)
            return Stopped("returned", status=session.run(session.code_address(setup.start)))
        except Stopped as stop:
            return stop


def _missed(session: Session) -> list[str]:
    """Input may be meant to come from there, so a search without it settles nothing."""
    hint = "Hook the call, or start in the function that checks."
    missed = ", ".join(session.process.missed)
    return [f"It asks for {missed}, which the emulator does not have. {hint}"] if missed else []


def _wishes(cells: list[Term], tidy: frozenset[int], numbers: list[Term]) -> Iterator[Term]:
    if cells:
        yield all_of(among(cell, tidy) for cell in cells)
    for number in numbers:
        yield from (binary("Less", number, 256**size) for size in (4, 2, 1) if size < number.size)


class _Attempt:
    """One number of arguments."""

    def __init__(self, program: Program, setup: Setup, goal: Goal, deadline: float) -> None:
        self._program, self._setup, self._goal, self._deadline = program, setup, goal, deadline
        self._numbers: dict[int, Term] = {}
        self._texts: dict[int, int] = {}
        self.paths = 0
        self.doubts: list[str] = []
        self.reads_input = self.out_of_budget = False

    def _session(self, arguments: list[Value], stdin: bytes, seconds: float) -> tuple[Session, Setup]:
        setup = replace(self._setup, arguments=arguments, stdin=stdin, seconds=seconds)
        if setup.start is None:
            setup.argv = [value.data.removesuffix(b"\0") for value in arguments]
        # An emulator holds much address space until it is collected, and a search replays many inputs.
        gc.collect()
        session = Session(self._program, setup)
        entry_state.write_memory(session, setup)
        session.process.settle()
        return session, setup

    def _meets_goal(self, session: Session, end: Stopped) -> bool:
        goal = self._goal
        if goal.result is not None and end.status is not None and is_result(end.status, goal.result):
            return True
        return session.reached in goal.find or bool(goal.output and goal.output in session.process.output)

    def run(self) -> Solution | None:
        setup = self._setup
        known = [Value("buffer", data=b"x\0") if v.kind == "unknown text" else v for v in setup.arguments]
        session, concrete = self._session(known, setup.stdin, self._deadline - time.monotonic())
        world = World(session, self._goal, self._deadline)
        search = Search(world)
        path = Path(world, session.process)
        if any(value.kind.startswith("unknown") for value in setup.arguments):
            try:
                with session.timed():
                    self._start_at_arguments(world, search, path, concrete)
            except Stopped as stop:
                return self._without_input(session, stop)
        else:
            # Nothing is unknown before the first read, so the emulator runs that far.
            session.stop_before = READERS
            end = _play(session, concrete, [*self._goal.find, *self._goal.avoid])
            if end.reason != "reached" or session.reached is not None:
                return self._without_input(session, end)
            if self._meets_goal(session, end):
                return self._replayed(setup.arguments, None)
            self.reads_input = True
            make_tables(session.process)
            search.engine.take_registers(path)
            path.pc, path.in_system_call = session.halt.pc, session.halt.kind == "syscall"
        for candidate, sure in search.candidates(path):
            if found := self._tried(candidate):
                return found
            if sure:
                search.doubts["An input met the goal in the solver, but not when it was replayed."] = None
        self.paths, self.out_of_budget = (
            search.ended,
            search.out_of_budget or time.monotonic() > self._deadline,
        )
        self.doubts = [*search.doubts, *unused_hooks(session) * bool(search.doubts), *_missed(session)]
        if world.ran_out_of_lines:
            self.doubts.append(
                f"It reads on after {MOST_LINES} unknown lines. Give the first as stdin, or start in a function."
            )
        return None

    def _tried(self, path: Path) -> Solution | None:
        """Of the many answers that a path may have, one that is easy to type is preferred."""
        found = None
        with suppress(Undecided):
            if found := self._replayed(*self._answer(path.copy(), tidy=False)):
                path.constraints.oracle.deadline = time.monotonic() + _TIDYING_SECONDS
                return self._replayed(*self._answer(path.copy(), tidy=True)) or found
        return found

    def _without_input(self, session: Session, end: Stopped) -> Solution | None:
        self.paths, self.out_of_budget = 1, end.reason == "budget"
        if end.reason in ("unmodelled", "fault"):
            self.doubts.append(f"At {session.where or 0:#x}: {end.detail}")
        self.doubts += _missed(session)
        return self._replayed(self._setup.arguments, None) if self._meets_goal(session, end) else None

    def _start_at_arguments(self, world: World, search: Search, path: Path, concrete: Setup) -> None:
        session, arguments = world.session, self._setup.arguments
        process, cpu = session.process, session.cpu
        for position, value in enumerate(arguments):
            if value.kind == "unknown text":
                self._texts[position] = process.pages(PAGE)
        given = [Value("number", self._texts[n]) if n in self._texts else v for n, v in enumerate(arguments)]
        if concrete.start is not None:
            entry_state.prepare(session, concrete)
            entry_state.enter_function(session, concrete.start, given)
            path.pc = session.code_address(concrete.start)
        elif (main := entry_state.main_of(self._program)) is None or main.name != "main":
            hint = "Name the function that takes the input as the target, or rename main."
            if self._goal.channel == "argv":
                raise BinloupeError(Code.UNSUPPORTED, "No function is known to be main.", hint)
            raise Stopped(
                "unmodelled", f"Arguments were not tried, since no function is known to be main. {hint}"
            )
        else:
            process.settle()
            path.pc = entry_state.reach_main(session)[0]
            argv = process.array([runtime.argv_text(process), *map(session.number_for, given)])
            place = cpu.place_of(1)
            if isinstance(place, str):
                cpu[place] = argv
            else:
                session.memory.write_integer(place, argv, cpu.word)
        path.pc = session.machine.enter(path.pc)
        world.texts = list(self._texts.values())
        make_tables(process)
        search.engine.take_registers(path)
        p = search.process(path)
        for position, value in enumerate(arguments):
            if value.kind == "unknown number":
                self._numbers[position] = number = unknown(f"number_{position}", cpu.word)
                place = cpu.place_of(position)
                if isinstance(place, str):
                    p.cpu[place] = number
                else:
                    path.memory.store(place, number, cpu.word)

    def _answer(self, path: Path, *, tidy: bool) -> tuple[list[Value], bytes | None]:
        shortest, letters = self._goal.lengths[0], self._goal.letters
        texts = {
            position: [letter(f"{number}_{n}") for n in range(path.lengths.get(page, shortest))]
            for number, (position, page) in enumerate(self._texts.items())
        }
        stdin: list[Cell] = list(path.stdin)
        if path.open_line and not path.ended:
            stdin += [*(letter(f"rest_{n}") for n in range(shortest - path.open_line)), ord("\n")]
        cells = [cell for cell in chain(*texts.values(), stdin) if isinstance(cell, Term)]
        numbers = [*self._numbers.values(), *(cell for cell in cells if cell in path.fields)]
        cells = [cell for cell in cells if cell not in path.fields]
        for wish in _wishes(cells, frozenset(_TIDY) & set(letters), numbers) if tidy else ():
            if path.allows(wish):
                path.assume(wish)
        values = path.constraints.example([*cells, *numbers])

        def typed(key: Term) -> bytes:
            return path.fields[key].spelt(values[key]) if key in path.fields else bytes([values[key]])

        def spelt(text: Iterable[Cell]) -> bytes:
            return b"".join(bytes([cell]) if isinstance(cell, int) else typed(cell) for cell in text)

        arguments = list(self._setup.arguments)
        for position, text in texts.items():
            arguments[position] = Value("buffer", data=spelt(text) + b"\0")
        for position, number in self._numbers.items():
            arguments[position] = Value("number", values[number])
        return arguments, self._setup.stdin + spelt(stdin) if stdin or self._setup.stdin else None

    def _replayed(self, arguments: list[Value], stdin: bytes | None) -> Solution | None:
        session, setup = self._session(
            arguments, self._setup.stdin if stdin is None else stdin, _REPLAY_SECONDS
        )
        end = _play(session, setup, [*self._goal.find, *self._goal.avoid])
        if not self._meets_goal(session, end):
            return None
        found = Solution(outcome="found", stdin=stdin, output=bytes(session.process.output))
        found.doubts = unused_hooks(session)
        found.argv, found.arguments = setup.argv, [] if setup.start is None else arguments
        return found
