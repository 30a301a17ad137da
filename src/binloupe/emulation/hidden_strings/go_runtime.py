"""The few routines of Go's runtime that a decoder needs. The real ones cannot run without a scheduler."""

from collections.abc import Callable
from contextlib import suppress

from binloupe.emulation.machine import Machine
from binloupe.emulation.memory import Fault
from binloupe.emulation.models import Process

_LARGEST = 1 << 16
_GOROUTINE = 0x400


class GoRuntime:
    """Only where arguments are passed in registers. Any other program has no `routines`."""

    def __init__(self, machine: Machine, process: Process) -> None:
        self._machine, self._process = machine, process
        self._convention = machine.cpu.processor.conventions.get("go")
        models: dict[str, Callable[..., tuple[int, ...]]] = {
            "mallocgc": lambda size, *_: (self._copy(0, 0, size),),
            "newobject": lambda kind, *_: (self._copy(0, 0, self._size_of(kind)),),
            "makeslice": lambda kind, _length, room, *_: (self._copy(0, 0, self._size_of(kind) * room),),
            "slicebytetostring": lambda _buffer, data, size, *_: (self._copy(data, size, size), size),
            "stringtoslicebyte": lambda _buffer, data, size, *_: (self._copy(data, size, size), size, size),
            "growslice": self._grow,
            "memmove": self._move,
        }
        self.routines = {
            name.addr: model
            for routine, model in (models.items() if self._convention else ())
            for name in machine.program.named(f"runtime.{routine}")
        }

    def start(self) -> None:
        """A goroutine of zeros has a stack that never needs to grow."""
        for register in self._convention.threads if self._convention and self.routines else ():
            self._machine.cpu[register] = self._process.allocate(_GOROUTINE)

    def call(self, addr: int) -> int:
        """Gives the address to go on from."""
        assert self._convention
        cpu = self._machine.cpu
        with suppress(Fault):
            results = self.routines[addr](*(cpu[register] for register in self._convention.integers[:5]))
            for register, value in zip(self._convention.results, results, strict=False):
                cpu[register] = value
        return cpu.leave(None)

    def _size_of(self, kind: int) -> int:
        return self._machine.memory.integer(kind, self._machine.cpu.word)

    def _copy(self, data: int, size: int, room: int) -> int:
        """Into new memory, where a zero follows it as one would a string of C."""
        start = self._process.allocate(min(max(size, room), _LARGEST) + 1)
        self._move(start, data, size)
        return start

    def _move(self, to: int, data: int, size: int, *_: int) -> tuple[()]:
        if size <= _LARGEST:
            self._machine.memory.write(to, self._machine.memory.read(data, size))
        return ()

    def _grow(self, *arguments: int) -> tuple[int, int, int]:
        # Go 1.20 moved the type to the end, and began to return the new length.
        if arguments[4] in self._machine.program.memory:
            data, needed, _, added, kind = arguments
            length, used = needed, max(needed - added, 0)
        else:
            kind, data, length, _, needed = arguments
            used = length
        width, room = self._size_of(kind), 2 * needed + 64
        return self._copy(data, used * width, room * width), length, room
