"""Recognises the compiler's own helpers, by name or by what their code does."""

from contextlib import suppress
from functools import cache

from binloupe.decompiler.body import Body, Helper
from binloupe.decompiler.context import Context
from binloupe.decompiler.go import DUFF
from binloupe.decompiler.known_offsets import Origins
from binloupe.ir.code import Piece, Step, Variable
from binloupe.ir.emitter import constant
from binloupe.ir.evaluate import ones
from binloupe.ir.machine import Machine
from binloupe.library.helpers import Kind, allocates, checks_only, moves_cookie, named_helper
from binloupe.store.program import StoredFunction

_LONGEST = 40
"""In instructions."""
_MOST_PIECES, _COOKIE = 200, 16
_RUN, _MOST_RUNS = 16, 12
"""How many bytes are lifted at a time, and how often."""
_PAGE, _TRIAL_SIZE, _TRIAL_STACK = 0x1000, 0x5000, 0x7F000000


class Helpers:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._sp = context.registers.stack_pointer
        self.at = cache(self._recognise)

    def _recognise(self, addr: int) -> Helper | None:
        context = self._context
        callee = context.callee(addr)
        if named := named_helper(callee.name):
            return self._model(*named)
        function = callee.function
        if context.processor.tracing and not callee.imported and (steps := self._saves_or_restores(addr)):
            return Helper(steps)
        if context.is_go and (whole := context.program.function_at(addr)) and whole.name in DUFF:
            data = context.program.memory.read(addr, whole.addr + whole.size - addr)
            return Helper(context.lifter.lift(data, addr, lambda _: 1)[0].steps)
        if function is None and len(callee.chain) > 1 and context.header.format == "pe":
            # A stub that jumps through Control Flow Guard's slot is as good as a call through it.
            held = context.function(context.fixed(callee.chain[-1], context.word) or 0)
            helper = self._straight(held) if held else None
            return Helper(helper.steps) if helper and helper.only_by_pointer else None
        if function is None or function.instructions > _LONGEST:
            return None
        if checks_only(context.program.memory.read(function.addr, 24)):
            return self._model("nothing")
        if allocates(context.program.memory.read(function.addr, 24)):
            return self._model("allocate")
        if kind := moves_cookie(context.program.memory.read(function.addr, 24)):
            return self._model(kind)
        if function.blocks > 1 and (kind := self._probes(function)):
            return self._model(kind)
        return self._straight(function)

    def _model(self, kind: Kind, register: str = "") -> Helper | None:
        context = self._context
        registers, processor = context.registers, context.processor
        if kind == "jump":
            return Helper([], registers.cell(register)) if register in registers.spans else None
        moved = processor.return_address + {"push": -_COOKIE, "pop": _COOKIE}.get(kind, 0)
        steps = [Step("Add", self._sp, (self._sp, constant(moved & ones(context.word), context.word)), 0)]
        if kind == "thread":
            steps.append(Step("Opaque", context.results[0], (context.integers[0],), 0, "thread_variable"))
        # Only with four-byte words does Microsoft's `__chkstk` make the frame too.
        if kind == "allocate" and context.word == 4 and processor.probe_size:
            steps.append(Step("Sub", self._sp, (self._sp, registers.cell(processor.probe_size)), 0))
        return Helper(steps)

    def _saves_or_restores(self, addr: int) -> list[Step]:
        """Small code shares routines that do no more. Each is entered anywhere, and runs on into the next."""
        context, steps = self._context, list[Step]()
        origins, moved = Origins(context), set[str]()
        kept = {*context.preserved, context.link}
        for _ in range(_MOST_RUNS):
            piece = context.lifter.lift(
                context.program.memory.read(addr, _RUN) or bytes(4), addr, lambda _: 4
            )[0]
            for step in piece.steps:
                if step.op in ("Load", "Store"):
                    base, (value, _) = origins.of(step.args[0])[0], origins.of(step.args[-1])
                    is_argument = base in context.integers or (
                        step.op == "Store" and value in context.integers
                    )
                    if is_argument or not isinstance(base, Variable) or base is context.global_pointer:
                        return []
                    moved |= {step.op} if step.op == "Load" or value in kept else set()
                if step.op == "Intrinsic" or step.out in (*context.results, *context.integers):
                    return []
                origins.apply(step)
            steps += piece.steps
            if piece.ending in ("return", "indirect"):
                changed = {cell for cell in kept if cell and origins.of(cell) != (cell, 0)} - {self._sp}
                is_restoring = (
                    moved == {"Load"} and changed - {context.global_pointer} and piece.ending == "return"
                )
                return steps if is_restoring or (moved == {"Store"} and not changed) else []
            if piece.ending != "jump" or not isinstance(onward := piece.targets[0], int):
                return []
            addr = onward
        return []

    def _lift(self, addr: int) -> Piece | None:
        function = self._context.program.function_at(addr)
        if function is None or function.instructions > _LONGEST:
            return None
        block = Body(self._context, function, lambda _: None).block_at(addr)
        data = block and self._context.program.memory.read(addr, block.end - addr)
        mode = function.thumb * self._context.processor.mode_bit
        return self._context.lifter.lift(data, addr | mode, lambda _: 1)[0] if data else None

    def _straight(self, function: StoredFunction) -> Helper | None:
        """Code with no branches that returns with another stack, uses its return address, or jumps to a register."""
        context, sp = self._context, self._sp
        origins, steps, way_back = Origins(context), list[Step](), ("return address", 0)
        origins.known[context.link or (sp, 0)] = way_back
        blocks = context.program.blocks(function.addr)
        piece = self._lift(function.addr) if len(blocks) == 1 or len(blocks[0].successors) < 2 else None
        for _ in range(4):
            if piece is None or any(step.op == "Intrinsic" for step in piece.steps):
                return None
            steps += piece.steps
            for step in piece.steps:
                origins.apply(step)
            target = piece.operand.constant
            if piece.ending in ("return", "indirect"):
                break
            if (
                piece.ending == "call"
                and target is not None
                and checks_only(context.program.memory.read(target, 24))
            ):
                origins.apply(pop := Step("Add", sp, (sp, constant(context.word, context.word)), 0))
                steps[-1], onward = pop, piece.targets[0]
            elif piece.ending == "call" and target is not None and 0 < target - piece.last < _LONGEST:
                onward = target  # A retpoline.
            elif piece.ending == "jump":
                onward = piece.targets[0]
            else:
                return None
            piece = self._lift(onward) if isinstance(onward, int) else onward
        else:
            return None
        base, distance = origins.of(piece.operand)
        if isinstance(base, Variable) and base in context.registers.general and not distance:
            is_thunk = origins.of(sp) == (sp, 0) and base not in context.integers
            return Helper([], base) if is_thunk and self._changes_nothing(origins) else None
        if (base, distance) != way_back or (moved := origins.stack_offset(sp)) is None:
            return (
                Helper(steps) if self._unwinds(origins, piece) or self._makes_frame(origins, piece) else None
            )
        others = [cell for cell in context.registers.general if cell is not context.link and cell is not sp]
        uses_address = any(origins.of(cell)[0] == way_back[0] for cell in others)
        # PowerPC saves and restores its link register through another.
        uses_address &= not any(step.out is context.link for step in steps) or not context.processor.tracing
        if uses_address or moved < context.processor.return_address or (moved and context.link):
            return Helper(steps)
        is_empty = moved == context.processor.return_address and not any(step.op == "Store" for step in steps)
        return Helper(steps, only_by_pointer=True) if is_empty and self._changes_nothing(origins) else None

    def _changes_nothing(self, origins: Origins) -> bool:
        cells = [cell for cell in origins.known if isinstance(cell, Variable) and cell.name]
        usual = (self._sp, self._context.link, *self._context.registers.flags)
        return all(cell in usual or origins.of(cell) == (cell, 0) for cell in cells)

    def _unwinds(self, origins: Origins, piece: Piece) -> bool:
        """Whether it returns with the stack that its caller's frame pointer gives."""
        base = origins.of(self._sp)[0]
        return piece.ending == "return" and base is not self._sp and base in self._context.preserved

    def _makes_frame(self, origins: Origins, piece: Piece) -> bool:
        """Whether it returns with a frame pointer for its caller, and with as much stack as it was asked for."""
        cells = self._context.preserved - {self._sp}
        is_framed = any(origins.stack_offset(cell) is not None for cell in cells)
        return piece.ending == "return" and is_framed and origins.stack_offset(self._sp) is None

    def _probes(self, function: StoredFunction) -> Kind | None:
        """Asked for some pages of stack, a probe touches each one and changes nothing else."""
        context = self._context
        piece = self._lift(function.addr) if context.processor.probe_size else None
        if piece is None:
            return None
        size = context.registers.cell(context.processor.probe_size)
        first = next((step for step in piece.steps if size in step.args or step.out is size), None)
        if first is None or size not in first.args:
            return None
        machine, trial = Machine(), _Trial()
        start = {cell: 0x10000 + 0x100 * n for n, cell in enumerate(context.registers.general)}
        start |= {self._sp: _TRIAL_STACK, size: _TRIAL_SIZE >> 4 * bool(context.link)}
        machine.values |= start
        machine.sources |= dict.fromkeys(start)
        with suppress(ZeroDivisionError):
            for _ in range(_MOST_PIECES):
                if piece is None or piece.ending not in ("jump", "branch", "return", "indirect"):
                    return None
                value = machine.run(piece, trial)
                if not piece.targets:
                    break
                onward = piece.targets[piece.ending == "branch" and not value]
                piece = self._lift(onward) if isinstance(onward, int) else onward
        pages = {addr // _PAGE for addr in trial.touched if 0 < _TRIAL_STACK - addr <= _TRIAL_SIZE + _PAGE}
        if len(pages) < _TRIAL_SIZE // _PAGE - 1 or len(trial.touched) > 4 * _LONGEST:
            return None
        return "allocate" if machine.values[self._sp] < _TRIAL_STACK else "probe"


class _Trial:
    """Memory in which every word that was not written, such as the limit of the stack, is the stack pointer."""

    def __init__(self) -> None:
        self.touched: list[int] = []
        self._written: dict[int, int] = {}

    def load(self, addr: int, size: int) -> tuple[int, object]:
        self.touched.append(addr)
        return self._written.get(addr, _TRIAL_STACK) & (1 << 8 * size) - 1, None

    def store(self, addr: int, size: int, value: int, source: object) -> None:
        self.touched.append(addr)
        self._written[addr] = value

    def intrinsic(self, step: Step, arguments: list[int]) -> tuple[int, object]:
        return 0, None
