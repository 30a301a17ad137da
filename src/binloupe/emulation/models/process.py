"""The state that the models share, and the way that they are registered and called."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from binloupe.emulation.machine import Machine
from binloupe.emulation.memory import MOST_MEMORY, PAGE, Fault
from binloupe.model.emulation import Stop
from binloupe.model.text import quoted

F = TypeVar("F", bound=Callable[..., int | None])
_END_SEEN = 0x10
_MOST_OUTPUT, _MOST_MISSED = 1 << 20, 8
_C_LIBRARIES = ("msvcr", "msvcp", "ucrt", "api-ms-win-crt", "vcruntime", "crtdll", "libgcc", "libstdc")


class Model(NamedTuple):
    run: Callable[..., int | None]
    parameters: int
    stdcall: bool
    inert: bool
    """It only moves bytes about, so that it cannot make up a string."""


MODELS: dict[str, Model] = {}


def model(
    names: str, *, stdcall: bool = False, inert: bool = False, table: dict[str, Model] = MODELS
) -> Callable[[F], F]:
    """The function takes the process, then one number for each fixed argument."""

    def register(run: F) -> F:
        parameters = inspect.signature(run).parameters.values()
        count = sum(p.kind == p.POSITIONAL_OR_KEYWORD for p in parameters) - 1
        table.update(dict.fromkeys(names.split(), Model(run, count, stdcall, inert)))
        return run

    return register


def constant(result: int, calls: str, *, stdcall: bool = False) -> None:
    """Calls that do nothing here. Each is written `name:number of arguments`."""
    for name, _, count in (call.partition(":") for call in calls.split()):
        MODELS[name] = Model(lambda *_: result, int(count), stdcall, False)


class Stopped(Exception):
    """The end of a run, for any reason but a return."""

    def __init__(self, reason: Stop, detail: str = "", status: int | None = None) -> None:
        super().__init__(detail)
        self.reason, self.detail, self.status = reason, detail, status


def _no_callbacks(_function: int, _arguments: list[int]) -> int:
    raise Stopped("unmodelled", "A library function would have to call back into the program.")


class Process:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.memory, self.cpu = machine, machine.memory, machine.cpu
        self.windows = self.cpu.os == "windows"
        self.wide = 2 if self.windows else 4
        self.long = 4 if self.windows else self.cpu.word
        self.argv: list[bytes] = [b"program"]
        self.stdin = b""
        self.consumed = 0
        self.output = bytearray()
        self.variables: dict[str, int] = {}
        self.sizes: dict[int, int] = {}
        self.private: list[range] = []
        """What the models keep in the heap for themselves."""
        self.farewells: list[tuple[int, int]] = []
        """The functions to call at exit, each with its argument."""
        self.jumps: dict[int, tuple[int, list[int]]] = {}
        """For each buffer of setjmp, the return address and the registers."""
        self.modules: dict[int, str] = {}
        self.files: dict[int, bytes] = {}
        """Those that live in memory, which are the only ones that there are."""
        self.missed: dict[str, None] = {}
        """The files and environment variables that were asked for, none of which is there."""
        self.invoke: Callable[[int, list[int]], int] = _no_callbacks
        self._top = self._floor = machine.heap.start

    def settle(self) -> None:
        self.machine.settle()
        self._floor, self._kept = self._top, dict(self.variables)

    def reset(self) -> None:
        self.machine.reset()
        self._top, self.consumed, self.variables = self._floor, 0, dict(self._kept)
        self.private = [span for span in self.private if span.start < self._floor]
        self.output.clear()
        self.farewells.clear()
        self.missed.clear()

    def allocate(self, size: int, alignment: int = 16) -> int:
        """Zeroed, and never reused. 0 if there is no room."""
        start = self._top + -self._top % alignment
        if size > MOST_MEMORY or start + size + 16 > self.machine.heap.stop:
            return 0
        self._top, self.sizes[start] = start + size + 16, size
        return start

    def pages(self, size: int) -> int:
        return self.allocate(size + -size % PAGE, PAGE)

    def store(self, data: bytes) -> int:
        """A copy, with a terminator that is wide enough for any text."""
        addr = self.allocate(len(data) + 4)
        self.memory.write(addr, data)
        return addr

    def array(self, values: list[int]) -> int:
        return self.store(b"".join(v.to_bytes(self.cpu.word, self.cpu.order) for v in [*values, 0]))

    def variable(self, name: str, make: Callable[[], int]) -> int:
        if name not in self.variables:
            start = self._top
            self.variables[name] = make()
            self.private.append(range(start, self._top))
        return self.variables[name]

    def miss(self, kind: str, name: int, width: int = 1) -> None:
        with suppress(Fault):
            if len(self.missed) < _MOST_MISSED:
                text = bytes(self.memory.text(name, width, 200))
                spelt = text.decode("utf-8" if width == 1 else f"utf-{8 * width}-le", "replace")
                self.missed[f"the {kind} {quoted(spelt)}"] = None

    def fail(self, number: int) -> int:
        self.memory.write_integer(self.errno, number, 4)
        return -1

    @property
    def errno(self) -> int:
        return self.variable("errno", lambda: self.allocate(4))

    def put(self, pointer: int, value: int, size: int = 4) -> None:
        """Fill in a result that the caller need not ask for."""
        if pointer:
            self.memory.write_integer(pointer, value, size)

    def print(self, data: bytes) -> int:
        self.output += data[: _MOST_OUTPUT - len(self.output)]
        return len(data)

    def take(self, size: int) -> bytes:
        data = self.stdin[self.consumed : self.consumed + max(size, 0)]
        self.consumed += len(data)
        if len(data) < size:
            self.note_end()
        return data

    def note_end(self) -> None:
        """glibc's `feof` may be a macro that looks inside the stream."""
        self.variables["end of input"] = 1
        if self.cpu.os == "linux":
            self.put(self.variables.get("streams", 0), _END_SEEN)

    def take_line(self, size: int, ending: bytes = b"\n") -> bytes:
        end = self.stdin.find(ending, self.consumed)
        return self.take(size if end < 0 else min(size, end + 1 - self.consumed))

    # What the solver's process does in its own way

    def letter(self, position: int) -> bytes:
        return bytes([self.cpu.argument(position) & 0xFF])

    def order(self, first: bytes, second: bytes) -> int:
        return (first > second) - (first < second)

    # Calling a model

    def call(self, found: Model) -> int | None:
        return found.run(self, *map(self.cpu.argument, range(found.parameters)))

    def popped(self, library: str, name: str) -> int:
        """The bytes of arguments that an import takes off the stack, as it is entered."""
        if not self.cpu.processor.callees_may_pop or library.lower().startswith(_C_LIBRARIES):
            return 0
        if name in MODELS:
            return 4 * MODELS[name].parameters * MODELS[name].stdcall
        return self._popped_at(self.cpu.return_address) if self.windows else 0

    def _popped_at(self, back: int) -> int:
        """Nothing declares it, so it is read from how the caller treats its stack."""
        from iced_x86 import Decoder, Mnemonic, Register

        program = self.machine.program
        after = Decoder(32, self.memory.peek(back, 16)).decode()
        if after.op0_register == Register.ESP and after.mnemonic in (Mnemonic.ADD, Mnemonic.SUB):
            code = self.memory.peek(back, 3)
            return code[2] if code[:2] == b"\x83\xec" else 0
        function = program.function_at(back - 1)
        blocks = program.blocks(function.addr) if function else []
        start = next((block.start for block in blocks if block.start < back <= block.end), back)
        pushed = 0
        saved = (
            set()
            if function is None or start != function.addr
            else {Register.EBP, Register.EBX, Register.ESI, Register.EDI}
        )
        for instruction in Decoder(32, program.memory.read(start, back - start), ip=start):
            if instruction.mnemonic == Mnemonic.PUSH:
                pushed += 0 if instruction.op0_register in saved else 4
                saved.discard(instruction.op0_register)
            elif instruction.mnemonic == Mnemonic.CALL and instruction.next_ip != back:
                pushed = 0
        return pushed
