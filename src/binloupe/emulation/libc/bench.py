"""A program that has reached `main`, in which any function can be called, and everything then put back."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from binloupe.emulation import entry_state
from binloupe.emulation.memory import Fault
from binloupe.emulation.models import Model, Stopped, linux
from binloupe.emulation.session import Session
from binloupe.library.type_library import type_library
from binloupe.model.emulation import Setup, Spot
from binloupe.model.index import RefKind
from binloupe.store.program import Program

ROOM, OPENED = 64, 9
"""The size of a buffer, and the descriptor of any file."""
VARIABLE, VALUE = b"SHADE", b"teal"
_FIXED, _NO_MEMORY, _NOT_A_TERMINAL = 0x10, 12, 25
_NOW = 1_700_000_000
_BUFFERS, _ARGUMENTS, _MOST_CALLS, _MOST_MODELLED = 12, 6, 24, 1000
_TO_START, _EACH_CALL = 20_000_000, 30_000
"""Instructions. A limit in time would let a busy machine change the names."""
_VERSION = re.compile(r"^(?:new|u(?=getrlimit)|_l(?=lseek)|_new)|(?:32|64|_time64)$")
_WATCHED = ("HeapAlloc", "HeapFree", "GetLastError")
"""On Windows these count as system calls."""
_NEUTRAL = ("rt_sigprocmask", "gettid", "getrandom")
"""Libraries make these for their own sake."""

Argument = int | bytes
Check = Callable[["Bench", int], object]
"""Whether a function does what some routine does."""


class SystemCall(NamedTuple):
    name: str
    arguments: list[int]


class Bench(Session):
    def __init__(self, program: Program, stdin: bytes = b"") -> None:
        super().__init__(program, Setup(stdin=stdin, seconds=float("inf")))
        # Nothing is mapped past the stack, so a routine that is given the wrong kind of argument soon faults.
        self.buffers = range(self.machine.stack.stop - _BUFFERS * ROOM, self.machine.stack.stop - ROOM, ROOM)
        self.wild = self.spare = self.machine.wild.start + 0x1230
        """`spare` is given for each argument that a call leaves out."""
        self.is_glibc = bool(program.resolvers) or any(
            s.name == ".note.ABI-tag" for s in program.summary.sections
        )
        self.known: dict[str, int] = {}
        self.calls: list[SystemCall] = []
        self.written = defaultdict[int, bytes](bytes)
        self.forced: int | None = None
        """The result of every system call."""
        self.input = b""
        self.handlers: list[int] = []
        """The first words of the last action that was set for a signal."""
        self.streams: dict[int, int] = {}
        """The standard ones, by their descriptors."""
        self._registers: dict[str, int] = {}
        self._used = self._count = 0
        self._is_started = False
        self._name_of = cache(self._system_call_name)

    def start(self) -> int | None:
        """Gives the address that `main` would return to, unless the start-up code could not be run."""
        self.machine.most_instructions = _TO_START
        try:
            _, warnings = entry_state.reach_main(self)
            back = self.cpu.return_address
            if not warnings and self.program.header.os == "linux":
                variable = self.process.store(VARIABLE + b"=" + VALUE + b"\0")
                environment = self.cpu.argument(1) + (self.cpu.argument(0) % 16 + 1) * self.cpu.word
                for position, value in enumerate((variable, 0)):
                    self.memory.write_integer(environment + position * self.cpu.word, value, self.cpu.word)
        except (Stopped, Fault):
            return None
        self.settle()
        return None if warnings else back

    def settle(self) -> None:
        """Take the present state for the one that each trial starts from."""
        self.process.settle()
        self._registers = {name: self.cpu[name] for name in (*self.cpu.general, self.cpu.stack_register)}
        self.machine.most_instructions, self._is_started = _EACH_CALL, True

    def reset(self) -> None:
        self.process.reset()
        self.calls, self.forced, self.input, self._used = [], None, b"", 0
        self._count = 0
        self.written.clear()

    def passes(self, check: Check, function: int) -> bool:
        """Twice, since a routine that has one more parameter agrees for some values of that."""
        for spare in (self.wild, 1):
            self.reset()
            self.spare = spare
            try:
                if not check(self, function):
                    return False
            except (Stopped, Fault):
                return False
        return True

    def buffer(self, content: bytes = b"") -> int:
        addr = self.buffers[self._used % len(self.buffers)]
        self._used += 1
        self.memory.write(addr, content.ljust(ROOM, b"\0"))
        return addr

    def numbers(self, *arguments: Argument) -> list[int]:
        return [self.buffer(each) if isinstance(each, bytes) else each for each in arguments]

    def call(self, function: int | str, *arguments: Argument) -> int:
        """A name is that of a routine which is known by now. Raises `Stopped` if the call does not return."""
        if isinstance(function, str) and function not in self.known:
            raise Stopped("unmodelled")
        padding = [self.spare] * (_ARGUMENTS - len(arguments))
        code = self.known[function] if isinstance(function, str) else function
        self.cpu.sp = self._registers[self.cpu.stack_register]
        self.cpu.enter([*self.numbers(*arguments), *padding], self.machine.exit)
        return self.run(code)

    def integer(self, function: int | str, *arguments: Argument) -> int:
        return self.cpu.signed(self.call(function, *arguments), 4)

    def never_returns(self, function: int, *arguments: Argument) -> bool:
        with suppress(Stopped):
            self.call(function, *arguments)
            return False
        return True

    def va_list(self, *arguments: Argument) -> int:
        """One whose registers are all used up."""
        array, layout = self.process.array(self.numbers(*arguments)), self.cpu.convention.va_list
        if layout is None:
            return array
        addr = self.buffer()
        self.memory.write_integer(addr + layout.stack, array, self.cpu.word)
        self.memory.write_integer(addr + layout.integer_position, 0x100 * layout.counts_up, 4)
        return addr

    def flushed(self) -> dict[int, bytes]:
        """What has been written to each descriptor, once `main` has returned."""
        for name, value in self._registers.items():
            self.cpu[name] = value
        with suppress(Stopped):
            self.run(self.cpu.leave(0))
        return dict(self.written)

    def callees(self, function: int) -> list[int]:
        references = self.program.references_of(self.cpu.without_mode(function))
        return list(dict.fromkeys(target for _, target, kind, _ in references if kind <= RefKind.JUMP))

    def made(self, *names: str) -> list[list[int]]:
        return [call.arguments for call in self.calls if call.name in names]

    def _system_call_name(self, number: int) -> str:
        return _VERSION.sub("", type_library(self.program.header).system_call(number) or "")

    def _call(self, callee: Spot, found: Model | None, *, system: bool = False) -> int | None:
        self._count += 1
        if self._count > (_MOST_CALLS if self._is_started and system else _MOST_MODELLED):
            raise Stopped("budget")
        if callee in _WATCHED and self.forced is not None:
            self.calls.append(SystemCall(str(callee), [self.cpu.argument(position) for position in range(3)]))
            return self.forced
        if not system or not self._is_started:
            return super()._call(callee, found, system=system)
        name = self._name_of(self.cpu[self.cpu.processor.system_call("linux")[0]])
        arguments = linux.arguments(self.process, _ARGUMENTS)
        if name not in _NEUTRAL:
            self.calls.append(SystemCall(name, arguments))
        if name in ("exit", "exit_group", "tgkill", "tkill", "futex"):
            raise Stopped("exited")
        if name in _NEUTRAL:
            return 0
        if name == "rt_sigaction" and arguments[1]:
            self.handlers = [
                self.memory.integer(arguments[1] + at, self.cpu.word) for at in (0, self.cpu.word)
            ]
        if self.forced is not None:
            return self.forced
        if name == "brk" and found:
            return linux.call(self.process, found)
        if name in ("mmap", "mmap2"):
            # Always writable: a change of rights would outlast `reset`.
            return arguments[0] if arguments[3] & _FIXED else self.process.pages(arguments[1]) or -_NO_MEMORY
        if name in ("read", "readv", "write", "writev"):
            return self._transfer(name, *arguments[:3])
        if name in ("time", "clock_gettime"):
            if place := arguments[name != "time"]:
                self.memory.write_integer(place, _NOW, self.cpu.word)
            return _NOW * (name == "time")
        return (
            OPENED
            if name in ("open", "openat")
            else -_NOT_A_TERMINAL
            if name == "ioctl" or "stat" in name
            else 0
        )

    def _transfer(self, name: str, descriptor: int, addr: int, size: int) -> int:
        total = 0
        for start, length in (
            linux.vectors(self.process, addr, size) if name.endswith("v") else [(addr, size)]
        ):
            if name.startswith("write"):
                self.written[descriptor] += (data := self.memory.read(start, min(length, 1 << 12)))
            else:
                data, self.input = self.input[:length], self.input[length:]
                self.memory.write(start, data)
            total += len(data)
        return total
