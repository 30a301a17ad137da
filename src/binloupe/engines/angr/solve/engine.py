"""Takes a path through one block of code."""

from collections.abc import Callable, Container
from functools import partial
from typing import Any, NamedTuple

import angr
import pyvex
from angr.engines.vex.claripy.datalayer import ClaripyDataMixin
from angr.engines.vex.light import VEXMixin

from binloupe.engines.angr.abi import abi_of
from binloupe.engines.angr.solve.path import Path, World
from binloupe.engines.angr.solve.terms import Term, claripy, term
from binloupe.engines.unicorn.library import Stopped
from binloupe.engines.unicorn.memory import EXECUTE, Fault
from binloupe.model.image import Arch

_LONGEST_BLOCK = 400
_LOOK_BACK = 18
"""VEX reads this far behind Thumb code, to learn whether it is conditional."""
_MOST_TARGETS, _MOST_REMEMBERED = 300, 200_000
_GOES_ON = (
    "Ijk_Boring",
    "Ijk_Call",
    "Ijk_Ret",
    "Ijk_Yield",
    "Ijk_InvalICache",
    "Ijk_FlushDCache",
    "Ijk_EmWarn",
)
_THREAD_REGISTERS = {
    Arch.X86_64: {"fs": "fs_base", "gs": "gs_base"},
    Arch.ARM: {"tpidruro": "c13_c0_3"},
    Arch.ARM64: {"tpidr_el0": "tpidr_el0"},
}
_VECTORS = {Arch.X86: ("xmm", 8), Arch.X86_64: ("xmm", 16), Arch.ARM: ("d", 32), Arch.ARM64: ("q", 32)}


class Step(NamedTuple):
    path: Path
    kind: str
    """VEX's name for the jump."""


class _Left(Exception):
    """The block has been left by a side exit for certain."""


class _Storage(VEXMixin):  # type: ignore[misc]
    path: Path

    def _perform_vex_expr_Get(self, offset: Term, ty: str, **_: Any) -> Term:
        return self.path.registers.load(
            self.path.concrete(offset, "a register"), pyvex.get_type_size(ty) // 8
        )

    def _perform_vex_stmt_Put(self, offset: Term, data: Term, **_: Any) -> None:
        self.path.registers.store(self.path.concrete(offset, "a register"), data)

    def _perform_vex_expr_Load(
        self, addr: Term, ty: str, _order: str, condition: Term = None, **_: Any
    ) -> Term:
        bits = pyvex.get_type_size(ty)
        return (
            term(0, bits)
            if condition is not None and condition.is_false()
            else self.path.load(addr, bits // 8)
        )

    def _perform_vex_stmt_Store(
        self, addr: Term, data: Term, _order: str, condition: Term = None, **_: Any
    ) -> None:
        if condition is None or condition.is_true():
            self.path.store(addr, data)
        elif not condition.is_false():
            self.path.store(addr, claripy.If(condition, data, self.path.load(addr, len(data) // 8)))


class Engine(ClaripyDataMixin, _Storage):  # type: ignore[misc]
    """angr's semantics of VEX, over a path's registers and memory. It leaves hard branches open."""

    def __init__(self, world: World, stops: Container[int]) -> None:
        self._world, self._stops = world, stops
        self.arch = abi_of(world.session.program.header).processor()
        project = angr.load_shellcode(b"\0", self.arch)
        super().__init__(project)
        # angr's helpers ask a state for its options and its processor.
        self.state = angr.SimState(project=project)
        self._lifted: dict[int, tuple[Any, bytes]] = {}
        self._steps: list[Step] = []
        self._results: dict[tuple[object, ...], Term] = {}

    def take_registers(self, path: Path) -> None:
        """From the emulator, at a call, where no flag is live."""
        cpu = self._world.session.cpu
        prefix, count = _VECTORS[cpu.arch]
        names = {name: name for name in (*cpu.general, *(f"{prefix}{n}" for n in range(count)))}
        values = {own: cpu[name] for own, name in (names | _THREAD_REGISTERS.get(cpu.arch, {})).items()}
        if cpu.x86:
            values["dflag"] = 1
        if cpu.arch is Arch.X86:
            # With no table of segments, angr takes a selector for the high half of a base.
            values["fs"] = values["gs"] = self._world.session.machine.thread >> 16
        for name, value in values.items():
            offset, size = self.arch.registers[name]
            path.registers.store(offset, term(value, 8 * size))

    def _lift(self, path: Path) -> Any:
        session = self._world.session
        addr = session.cpu.without_mode(path.pc)
        irsb, code = self._lifted.get(path.pc, (None, b""))
        places = range(addr, addr + (len(code) or _LONGEST_BLOCK))
        is_written = not path.memory.written.keys().isdisjoint(places)
        if irsb is not None and not is_written:
            return irsb
        if not session.memory.rights(addr) & EXECUTE and (addr < 0x10000 or not session.memory.rights(addr)):
            raise Fault(addr, EXECUTE, "it is not code")
        code = session.memory.peek(addr, _LONGEST_BLOCK)
        if is_written:
            cells = [path.cell(addr + n) for n in range(len(code))]
            code = bytes(
                cells[: next((n for n, cell in enumerate(cells) if not isinstance(cell, int)), None)]
            )
        if not code:
            raise Stopped("unmodelled", f"The code at {addr:#x} depends on the input.")
        size = next((n for n in range(1, len(code)) if addr + n in self._stops), len(code))
        before = session.memory.peek(addr - _LOOK_BACK, _LOOK_BACK).rjust(_LOOK_BACK, b"\0")
        skip = _LOOK_BACK + path.pc - addr
        irsb = pyvex.lift(
            before + code + bytes(16), path.pc, self.arch, size, None, skip, strict_block_end=True
        )
        if not irsb.size:
            raise Stopped("unmodelled", f"angr cannot read the instruction at {addr:#x}.")
        if not is_written:
            self._lifted[path.pc] = irsb, code[: irsb.size]
        return irsb

    def step(self, path: Path) -> list[Step]:
        """The given path is not changed. Those that come back may have new guards."""
        irsb = self._lift(path)
        self.path, self._steps = path.copy(), []
        try:
            self.handle_vex_block(irsb)
        except _Left:
            pass
        except (angr.errors.SimError, NotImplementedError) as error:
            raise Stopped("unmodelled", f"angr cannot follow the code at {path.pc:#x}: {error}") from None
        return self._steps

    def _remembered(self, compute: Callable[[], Term], *key: object) -> Term:
        """Building a term is slow, and inputs of different lengths build the same ones."""
        if (found := self._results.get(key)) is None:
            if len(self._results) > _MOST_REMEMBERED:
                self._results.clear()
            found = self._results[key] = compute()
        return found

    def _perform_vex_expr_Op(self, op: str, args: list[Term]) -> Term:
        compute = partial(super()._perform_vex_expr_Op, op, args)
        result = self._remembered(compute, op, *(arg.hash() for arg in args))
        return self._narrowed(result) if op.startswith("Iop_Cmp") else result

    def _narrowed(self, test: Term) -> Term:
        """A test that can go only one way, such as a letter against zero, would else clutter all that follows."""
        answers = self.path.constraints.all_values(test) if test.symbolic else None
        return term(answers[0], len(test)) if answers and len(answers) == 1 else test

    def _perform_vex_expr_CCall(self, name: str, ty: str, args: list[Term], **_: Any) -> Term:
        compute = partial(super()._perform_vex_expr_CCall, name, ty, args)
        return self._narrowed(self._remembered(compute, name, *(arg.hash() for arg in args)))

    def _handle_vex_const(self, const: Any) -> Term:
        return self._remembered(partial(super()._handle_vex_const, const), const.type, repr(const.value))

    def _leave(self, path: Path, target: Term, kind: str) -> None:
        if kind in _GOES_ON or kind.startswith("Ijk_Sys") or kind == "Ijk_NoDecode":
            path.pc = path.concrete(target, "a jump's target", _MOST_TARGETS)
            self._steps.append(Step(path, kind))

    def _perform_vex_stmt_Exit(self, guard: Term, target: Term, kind: str) -> None:
        taken = self._remembered(lambda: guard != 0, "taken", guard.hash())
        answers = self.path.constraints.all_values(taken) if taken.symbolic else [taken.is_true()]
        if answers == [True]:
            self._leave(self.path, target, kind)
            raise _Left
        if answers != [False]:
            other = self.path.copy()
            other.guards += (taken,)
            self._leave(other, target, kind)
            self.path.guards += (claripy.Not(taken),)

    def _perform_vex_defaultexit(self, target: Term, kind: str) -> None:
        self._leave(self.path, target, kind)

    def _perform_vex_stmt_Dirty_call(self, name: str, *_: Any, **__: Any) -> None:
        raise NotImplementedError(name)
