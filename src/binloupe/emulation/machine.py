"""One emulated process over a stored program. Whoever drives it decides what each halt means."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace
from unicorn import UcError
from unicorn import unicorn_const as const
from unicorn.x86_const import UC_X86_INS_SYSCALL

from binloupe.arch import with_code
from binloupe.arch.facts import INVALID
from binloupe.emulation.cpu import Cpu, new_engine
from binloupe.emulation.memory import EXECUTE, PAGE, AddressSpace, Fault, Pages
from binloupe.emulation.mips_quirks import MipsQuirks
from binloupe.emulation.thread_locals import elf_locals, pe_locals
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Header
from binloupe.model.index import Exit
from binloupe.store.program import Program

# The process's own memory, as offsets from a base that the program leaves free.
_THREAD, _TABLES, _STUBS, _STACK, _HEAP, _WILD, _END = (n << 20 for n in (1, 2, 3, 8, 32, 384, 512))
_MODULES = 5 << 20
_STACK_SIZE = 8 << 20
_STUB_SIZE = 32
_MOST_STUBS = (_MODULES - _STUBS) // _STUB_SIZE - PAGE
_NEVER = (1 << 64) - 1


class Halt(NamedTuple):
    kind: Literal["paused", "interrupted", "returned", "import", "syscall", "fault", "trap"]
    pc: int
    detail: str = ""
    """The import's name, or what went wrong."""
    fault: Fault | None = None


class Snapshot(NamedTuple):
    registers: Any
    pages: Pages


class Machine:
    """Each import's slot leads to a stub: an address where running halts."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._uc = uc = new_engine(with_code(program.header).name)
        self.memory = memory = AddressSpace(uc, program.memory)
        self.cpu = cpu = Cpu(uc, memory, _as_run(program))
        if cpu.emulation.mode_flag:
            memory.after_access = cpu.forget_condition
        has_slot = cpu.processor.encodings.delay_slot
        self._quirks = quirks = has_slot and MipsQuirks(uc, memory, has_slot)
        if quirks:
            memory.after_access, memory.inspect_code = quirks.forget, quirks.note_code
        base = _free_base(program)
        self.stack = range(base + _STACK, base + _STACK + _STACK_SIZE)
        self.heap = range(base + _HEAP, base + _WILD - PAGE)
        self.wild = range(base + _WILD, base + _END)
        """Addresses that nothing maps."""
        self.own = range(base, self.stack.start)
        """The thread's block, the stubs and the like."""
        self.thread, self.tables = base + _THREAD, base + _TABLES
        self.peb = self.thread + 4 * PAGE
        self.modules = range(base + _MODULES, base + _STACK - PAGE)
        """Where the images of Windows's libraries go."""
        self.exit = base + _STUBS
        """A return address that halts the machine."""
        memory.never_run = range(self.exit, self.stack.start - PAGE)
        memory.map(base, _STACK - PAGE)
        memory.map(self.stack.start, _STACK_SIZE)
        memory.map(self.heap.start, len(self.heap))
        self.stubs: dict[int, tuple[str, str]] = {}
        """The library and name behind each stub."""
        self.mangled: dict[int, str] = {}
        self._stub_of: dict[tuple[str, str], int] = {}
        for slot, entry in program.import_slots.items():
            if slot in program.memory and slot + cpu.word - 1 in program.memory:
                memory.write_integer(
                    slot, self.stub(entry.library, entry.name, entry.raw), cpu.word, force=True
                )
        cpu.start_thread(self.thread + (cpu.emulation.thread_bias or 0), self.tables)
        self._link_own_slots()
        cpu.sp = self.stack.stop - 16 * PAGE + PAGE * 3 // 4
        self._describe_thread()
        self._halt: Halt | None = None
        self._blocks: int | None = None
        self._interrupting = False
        self.most_instructions = 0
        """For each run, after which the processor halts. It must be set before any code has run."""
        uc.hook_add(const.UC_HOOK_INTR, self._interrupted)
        if cpu.emulation.system_interrupt is None:
            uc.hook_add(const.UC_HOOK_INSN, self._system_call, aux1=UC_X86_INS_SYSCALL)
        self.popped_by = cache(self._popped_by)
        self.settle()

    def _link_own_slots(self) -> None:
        program, cpu = self.program, self.cpu
        if program.header.global_pointer:
            cpu[cpu.processor.global_pointer] = program.header.global_pointer
        for place, value in program.pointers.items() if cpu.processor.tracing else ():
            if not program.memory.view(place, 1):
                self.memory.write_integer(place, value, cpu.word, force=True)
        for stub in self.stubs if cpu.convention.has_descriptors else ():
            self.memory.write_integer(stub, stub, cpu.word)
        self._starts_function = cache(lambda addr: program.function(addr) is not None)

    def enter(self, pc: int) -> int:
        """Do what a caller does for a function to find its globals."""
        cpu, convention = self.cpu, self.cpu.convention
        if convention.has_descriptors and (section := self.program.section_at(pc)) and section.name == ".opd":
            pc = self.memory.integer(pc, cpu.word)
        if convention.own_address and self._starts_function(pc):
            cpu[convention.own_address] = pc
        if convention.has_descriptors and self._starts_function(pc):
            cpu[cpu.processor.global_pointer] = self.program.header.global_pointer
        return pc

    def _describe_thread(self) -> None:
        word = self.cpu.word
        fields = {0: self.thread, 2: self.thread}
        if self.cpu.os == "windows":
            slots, process = self.thread + 2 * PAGE, self.peb
            # The stack's limit is its true end, so that no probe has pages to touch.
            fields = {0: -1, 1: self.stack.stop, 2: self.stack.start, 6: self.thread, 11: slots, 12: process}
            self.memory.write_integer(slots, self.thread + 8 * PAGE, word)
            self.memory.write_integer(process + 2 * word, self.program.header.base, word)
        for position, value in fields.items():
            self.memory.write_integer(self.thread + position * word, value, word)
        if self.program.header.format == "pe":
            self.memory.write(self.thread + 8 * PAGE, pe_locals(self.program))
        elif self.program.header.format == "elf":
            distance, values = elf_locals(self.program)
            self.memory.write(self.thread + distance, values)

    def stub(self, library: str, name: str, raw: str = "") -> int:
        """An import that is a variable lives at its stub."""
        key = library, raw if raw.startswith("_Z") else name
        if key not in self._stub_of:
            if len(self._stub_of) == _MOST_STUBS:
                raise BinloupeError(Code.TOO_LARGE, f"At most {_MOST_STUBS} imports can be emulated.")
            addr = self._stub_of[key] = self.exit + _STUB_SIZE * (len(self._stub_of) + 1)
            self.stubs[addr], self.mangled[addr] = (library, name), key[1]
        return self._stub_of[key]

    def add_stub(self, addr: int, library: str, name: str) -> None:
        """For an export in a library's own image."""
        self.stubs[addr], self.mangled[addr] = (library, name), name

    def _popped_by(self, function: int) -> int:
        """The bytes of arguments that one of the program's functions takes off the stack."""
        for block in self.program.blocks(function) if self.cpu.processor.callees_may_pop else ():
            if block.exit == Exit.RETURN:
                code = self.program.memory.read(block.last, 3)
                return int.from_bytes(code[1:], "little") if code[:1] == b"\xc2" else 0
        return 0

    # Running

    def on_block(self, callback: Callable[[Any, int, int, Any], None]) -> None:
        """Called, with the address and size in second and third place, ahead of each straight run of code."""
        if self._blocks is not None:
            self._uc.hook_del(self._blocks)
        self._blocks = self._uc.hook_add(const.UC_HOOK_BLOCK, callback)
        self._uc.ctl_flush_tb()

    def on_instruction(self, addr: int | None, callback: Callable[[int], None]) -> int:
        """At one address or at all of them, in code that has yet to run. Gives a handle for `forget`."""
        first, last = (1, 0) if addr is None else (addr, addr)
        return int(self._uc.hook_add(const.UC_HOOK_CODE, lambda _u, at, *_: callback(at), None, first, last))

    def on_new_code(self, callback: Callable[[int, int], None]) -> None:
        """Called with the address and size of each run of code as it is translated. It costs no more."""
        self._uc.hook_add(const.UC_HOOK_EDGE_GENERATED, lambda _u, new, *_: callback(new.pc, new.size))

    def forget(self, handle: int) -> None:
        """Not from a callback."""
        self._uc.hook_del(handle)

    def on_access(self, start: int, size: int, callback: Callable[[bool, int, int, int], None]) -> list[int]:
        """Called with whether it writes, the address, the size and the value written."""

        def accessed(_uc: object, access: int, physical: int, length: int, value: int, _data: object) -> None:
            addr = self.memory.address_of(physical)
            if start - length < addr < start + size:
                callback(access == const.UC_MEM_WRITE, addr, length, value % (1 << 8 * length))
            if self.memory.after_access:
                self.memory.after_access()

        # An access that starts a little below a range can reach into it.
        below = min(7, start % PAGE)
        kinds = const.UC_HOOK_MEM_READ | const.UC_HOOK_MEM_WRITE
        frames = self.memory.frames_of(start - below, size + below)
        return [self._uc.hook_add(kinds, accessed, None, first, end - 1) for first, end in frames]

    def retranslate(self) -> None:
        """Let new callbacks see code that has already run."""
        self._uc.ctl_flush_tb()

    def interrupt(self) -> None:
        """From any thread. It is lost if the machine is not running."""
        self._interrupting = True
        self._uc.emu_stop()

    def pause(self, addr: int) -> None:
        """From a callback: halt ahead of the instruction that it was called for."""
        self._stop(Halt("paused", self.cpu.with_mode(addr)))

    def _stop(self, halt: Halt) -> None:
        self._halt = self._halt or halt
        self._uc.emu_stop()

    def _system_call(self, _uc: object, _data: object) -> None:
        self._stop(Halt("syscall", self.cpu.pc + 2))

    def _interrupted(self, _uc: object, number: int, _data: object) -> None:
        if number == self.cpu.emulation.system_interrupt:
            self._stop(Halt("syscall", self.cpu.pc))
        else:
            emulation = self.cpu.emulation
            pc, name = (
                self.cpu.pc - emulation.trap_skip,
                emulation.traps.get(number, f"Interrupt {number:#x}"),
            )
            if self._quirks:
                found = self._quirks.place_of_trap(number)
                pc, name = (found, name) if found else (self._quirks.started_at, f"{name}, here or later on")
            self._stop(Halt("trap", pc, name))

    def _start_at(self, pc: int) -> None:
        if self._quirks:
            self._quirks.run(pc, self.most_instructions, lambda: bool(self._halt or self._interrupting))
        else:
            self._uc.emu_start(pc, _NEVER, count=self.most_instructions)

    def run(self, pc: int) -> Halt:
        self._halt, self._interrupting = None, False
        pc = self.enter(pc)
        self.memory.prepare()
        failed = False
        try:
            self._start_at(pc)
        except UcError:
            failed = True
        if self._halt:
            return self._halt
        pc = self.cpu.pc
        addr = self.cpu.without_mode(pc)
        if addr == self.exit:
            return Halt("returned", pc)
        if addr in self.stubs:
            return Halt("import", pc, self.stubs[addr][1])
        # On its way out, Unicorn looks up the address that it was told to stop at.
        faults = [f for f in self.memory.faults if f.need != EXECUTE or -PAGE < f.addr - addr < PAGE]
        if failed and faults:
            return Halt("fault", pc, str(faults[-1]), faults[-1])
        if self._interrupting:
            return Halt("interrupted", pc)
        return Halt("trap", pc, INVALID if failed else "The processor has halted")

    # Going back

    def snapshot(self) -> Snapshot:
        return Snapshot(self._uc.context_save(), self.memory.snapshot())

    def restore(self, snapshot: Snapshot) -> None:
        self._uc.context_restore(snapshot.registers)
        self.memory.restore(snapshot.pages)

    def settle(self) -> None:
        """Take the present state for the one that `reset` goes back to."""
        self.memory.settle()
        self._start = self._uc.context_save()

    def reset(self) -> None:
        self._uc.context_restore(self._start)
        self.memory.reset()


def _as_run(program: Program) -> Header:
    """Raw code names no system, but what looks for the PEB calls by Windows's convention."""
    header = program.header
    pattern = header.format == "raw" and with_code(header).emulation.finds_peb
    if pattern and any(re.search(pattern, content[: 1 << 20]) for _, content in program.memory):
        return replace(header, os="windows")
    return header


def _free_base(program: Program) -> int:
    """The first choices have a byte that is not text, so that no pointer can be mistaken for a string."""
    high = 0x1F << 32 if program.header.arch.pointer_size == 8 else 0
    for step in (9, 10, 11, 12, 13, 1, 2, 3, 4, 5, 6):
        base = high + (step << 28)
        if all(s.end <= base or base + _END <= s.start for s in program.memory.segments):
            return base
    raise BinloupeError(Code.UNSUPPORTED, "The program's segments leave no room for a stack and a heap.")
