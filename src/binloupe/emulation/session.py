"""Drives a machine: answers its imports and system calls, applies hooks, and keeps the time."""

import threading
import time
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from functools import cache

from binloupe.arch import starts_in_mode
from binloupe.emulation.machine import Halt, Machine
from binloupe.emulation.memory import EXECUTE, PAGE, Fault
from binloupe.emulation.models import MODELS, Model, Process, Stopped, cpp, linux, maths, runtime
from binloupe.emulation.models.modules import provide_modules
from binloupe.index.disassembler import decode
from binloupe.model.emulation import EVERY_OTHER, Setup, Spot, Value
from binloupe.model.errors import BinloupeError, Code
from binloupe.store.program import Program, StoredFunction

_DEEPEST_CALLBACK = 30
_TICK = 0.02


class Listener:
    """Is told what a session does. This one ignores it."""

    def page_reached(self, functions: list[StoredFunction]) -> None:
        """Before any code of a page has run."""

    def calling(
        self, callee: Spot, arguments: Callable[[], list[int]], *, hooked: bool, system: bool
    ) -> None:
        """A model or a hook is about to answer."""

    def answered(self, result: int | None) -> None:
        pass

    def paused(self) -> None:
        pass

    def restarted(self) -> None:
        pass


class Session:
    def __init__(self, program: Program, setup: Setup) -> None:
        self.program = program
        self.machine = machine = Machine(program)
        self.cpu, self.memory = machine.cpu, machine.memory
        self.process = process = Process(machine)
        process.argv, process.stdin, process.invoke = [b"program", *setup.argv], setup.stdin, self._call_back
        self.hooks = dict(setup.hooks)
        self.unused_hooks = set(self.hooks) - {EVERY_OTHER}
        self.stops: set[Spot] = set()
        self.stop_before: Container[Callable[..., int | None]] = ()
        """Models at which to stop, with nothing `reached`."""
        self._models = dict(setup.models)
        self.reached: Spot | None = None
        self.listener = Listener()
        self.deadline = time.monotonic() + setup.seconds
        self.halt = Halt("paused", 0)
        """The latest."""
        self._depth = 0
        self._pausing: set[int] = set()
        self.pages_run: list[int] = []
        self._blocks = cache(program.blocks)
        self.call_before = cache(self._call_before)
        self.stand_in = cache(self._stand_in)
        self.memory.on_first_run = self._page_reached
        if unknown := sorted(set(self._models.values()) - MODELS.keys()):
            raise BinloupeError(Code.BAD_ARGUMENT, f"There is no model of {', '.join(unknown)}.")
        for spot in (*self.hooks, *self._models):
            self._pause_at(spot)
        runtime.provide_variables(process)
        cpp.provide_streams(process)
        provide_modules(process)
        process.settle()

    # Preparing

    def functions_in(self, page: int) -> list[StoredFunction]:
        return self.program.functions_between(page, page + PAGE)

    def _page_reached(self, page: int) -> None:
        self.pages_run.append(page)
        functions = self.functions_in(page)
        for function in functions:
            if function.kind == "library" and self.stand_in(function.addr):
                self._pause_at(function.addr)
        self.listener.page_reached(functions)

    def _stand_in(self, addr: int) -> str | None:
        """The model for a function of a linked-in C library, whose own code needs the library started."""
        if addr in self._models:
            return self._models[addr]
        function = self.program.function(addr)
        name = function.name if function and function.kind == "library" else None
        # setjmp and longjmp must both be models or both be real, and mathematics runs as it is.
        is_own = not name or "jmp" in name or name in maths.FUNCTIONS
        return name if not is_own and name in MODELS else None

    def _pause_at(self, spot: Spot) -> None:
        def reached(addr: int) -> None:
            if addr in self.stops or addr in self.hooks or self.stand_in(addr):
                self.machine.pause(addr)

        if isinstance(spot, int) and spot not in self._pausing:
            self._pausing.add(spot)
            self.machine.on_instruction(spot, reached)

    def stop_at(self, spots: list[Spot]) -> None:
        self.stops = set(spots)
        for spot in spots:
            self._pause_at(spot)
        if spots and self.pages_run:
            self.machine.retranslate()

    def code_address(self, addr: int) -> int:
        """With the Thumb bit, if it needs one."""
        function = self.program.function_at(addr)
        return addr | (function.thumb if function else starts_in_mode(self.program.header.arch))

    def number_for(self, value: Value) -> int:
        return self.process.store(value.data) if value.kind == "buffer" else value.number

    # Running

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Code runs with no callback at all, so only another thread can end an endless loop."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(_TICK):
                if time.monotonic() > self.deadline:
                    self.machine.interrupt()

        watchdog = threading.Thread(target=watch, daemon=True)
        watchdog.start()
        try:
            yield
        finally:
            done.set()
            watchdog.join()

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise Stopped("budget", "The time is up.")

    def run(self, pc: int) -> int:
        """Until the code returns to the machine's exit, with its result. Anything else raises `Stopped`."""
        while True:
            self.check_time()
            self.halt = halt = self.machine.run(pc)
            if halt.kind == "returned":
                return self.cpu[self.cpu.result]
            pc = self.answer(halt)

    def _call_back(self, function: int, arguments: list[int]) -> int:
        if self._depth == _DEEPEST_CALLBACK:
            raise Stopped("budget", "Callbacks are nested too deeply.")
        saved = {name: self.cpu[name] for name in self.cpu.general}
        self._depth += 1
        try:
            self.cpu.enter(arguments, self.machine.exit)
            result = self.run(function)
        finally:
            self._depth -= 1
        for name, value in saved.items():
            self.cpu[name] = value
        return result

    def answer(self, halt: Halt) -> int:
        """Where to go on from."""
        addr = self.cpu.without_mode(halt.pc)
        try:
            if halt.kind == "import":
                library, name = self.machine.stubs[addr]
                popped = self.process.popped(library, name)
                return self.cpu.leave(self._call(name, self.model_at(addr)), popped)
            if halt.kind == "syscall":
                name = linux.name_of(self.process)
                linux.give(self.process, self._call(name, linux.SYSTEM_CALLS.get(name), system=True) or 0)
                return halt.pc
            if halt.kind in ("fault", "trap"):
                raise Stopped("fault", f"{halt.detail}.")
            self.listener.paused()
            if halt.kind == "paused" and (addr in self.stops or addr in self.hooks or self.stand_in(addr)):
                result = self._call(addr, MODELS.get(self.stand_in(addr) or ""))
                return self.cpu.leave(result, self.machine.popped_by(addr))
        except Fault as fault:
            raise Stopped("fault", f"{fault}, in a call to {halt.detail or 'the library'}.") from None
        return halt.pc

    def model_at(self, stub: int) -> Model | None:
        names = self.machine.mangled[stub], self.machine.stubs[stub][1]
        return next(filter(None, map(MODELS.get, names)), None)

    def hook_for(self, callee: Spot, found: Model | None) -> Value | None:
        self.unused_hooks.discard(callee)
        return self.hooks.get(callee) or (None if found else self.hooks.get(EVERY_OTHER))

    def _call(self, callee: Spot, found: Model | None, *, system: bool = False) -> int | None:
        for spot in (callee, self.stand_in(callee) if isinstance(callee, int) else None):
            if spot in self.stops:
                self.reached = spot
                raise Stopped("reached")
        if found and found.run in self.stop_before and callee not in self.hooks:
            raise Stopped("reached")
        hook, count = self.hook_for(callee, found), found.parameters if found else 0

        def arguments() -> list[int]:
            if system:
                return linux.arguments(self.process, count if found else 3)
            return [self.cpu.argument(position) for position in range(count if found else 4)]

        self.listener.calling(callee, arguments, hooked=hook is not None, system=system)
        if hook:
            result: int | None = self.number_for(hook)
        elif found:
            result = linux.call(self.process, found) if system else self.process.call(found)
        else:
            raise Stopped("unmodelled", f"{callee} has no model. A hook can give its result.")
        self.listener.answered(result)
        return result

    # Where it is

    def _call_before(self, back: int) -> int | None:
        """The instruction that returns to an address."""
        back = self.cpu.without_mode(back)
        if not self.memory.rights(back) & EXECUTE and back & -PAGE not in self.pages_run:
            return None
        function = self.program.function_at(back - 1)
        blocks = self._blocks(function.addr) if function else []
        start = next((block.start for block in blocks if block.start < back <= block.end), back)
        thumb = bool(function and function.thumb)
        code = decode(self.program.memory, self.program.header.arch, start, back, thumb=thumb)
        return max((instruction.addr for instruction in code), default=back)

    @property
    def where(self) -> int | None:
        """The program's own instruction at the latest halt, which for an import is the call."""
        if self.halt.kind == "import":
            return self.call_before(self.cpu.return_address)
        return None if self.halt.kind == "returned" else self.cpu.without_mode(self.halt.pc)
