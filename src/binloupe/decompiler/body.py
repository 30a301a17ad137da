"""A function's code as a graph of pieces, which are lifted when they are first asked for."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from binloupe.arch.record import Place
from binloupe.decompiler import go
from binloupe.decompiler.catching import Catching
from binloupe.decompiler.context import Context
from binloupe.decompiler.known_offsets import Origins
from binloupe.decompiler.switch_helpers import jump_as_helper_does
from binloupe.ir.code import NOWHERE, Piece, Step, Variable
from binloupe.ir.emitter import constant
from binloupe.ir.graph import in_order
from binloupe.model.index import Block, Exit, Instruction, JumpTable
from binloupe.store.program import StoredFunction

_LARGEST_PUSHED = 1 << 20
_SETS_POINTER = 64
"""Within how many bytes a function has set the global pointer."""
_EFFECTS = ("Store", "Intrinsic")


class Helper(NamedTuple):
    """What stands in the place of a call."""

    steps: list[Step]
    """All that it does, up to where it would return."""
    target: Variable | None = None
    """It does not return, but jumps there."""
    only_by_pointer: bool = False
    """A direct call to the same code is an ordinary one."""


class Body:
    """With its fragments. Calls to helpers are replaced, and a jump to another function is a call and a return."""

    def __init__(
        self, context: Context, function: StoredFunction, helper: Callable[[int], Helper | None]
    ) -> None:
        self.context, self.function, self._helper = context, function, helper
        program = context.program
        root = function.addr if function.parent is None else function.parent
        self.owners = [root, *(fragment.addr for fragment in program.fragments(root))]
        self.blocks = {block.start: block for owner in self.owners for block in program.blocks(owner)}
        self._starts = sorted(self.blocks)
        self._catching = Catching(context, self.blocks)
        self._mode = function.thumb * context.processor.mode_bit
        self._lifted: dict[int, Piece] = {}
        self._followed: dict[Piece, list[Piece]] = {}
        self._dispatchers: dict[int, Piece] = {}
        self.tables: dict[Piece, JumpTable] = {}
        self.callees: dict[Piece, int] = {}
        """Where a call leads, if its own piece shows that."""
        self.returning: dict[int, Piece] = {}
        """By the address of a call."""

    @cached_property
    def entry(self) -> Piece:
        return self.at(self.function.addr)

    @cached_property
    def entry_addresses(self) -> dict[Variable, int]:
        """The registers that the convention has pointing into the program as a function starts."""
        context, found = self.context, {}
        if context.global_pointer and context.header.global_pointer:
            found[context.global_pointer] = context.header.global_pointer
        if context.convention.own_address:
            found[context.registers.cell(context.convention.own_address)] = self.function.addr
        return found

    def origins(self, *, at_entry: bool = False) -> Origins:
        """What is known at the start of any piece, or of the first."""
        known = self.entry_addresses if at_entry else self._steady
        return Origins(self.context, {cell: (None, addr) for cell, addr in known.items()})

    @cached_property
    def _steady(self) -> dict[Variable, int]:
        """A large program has several global pointers, and each function works out its own."""
        context, pointer = self.context, self.context.global_pointer
        if (
            pointer is None
            or pointer not in self.entry_addresses
            or not (block := self.block_at(self.function.addr))
        ):
            return {}
        origins = self.origins(at_entry=True)
        if context.convention.own_address:
            data = context.program.memory.read(block.start, min(block.end - block.start, _SETS_POINTER))
            for step in self._lift(data, block.start)[0].steps:
                origins.apply(step)
        own = origins.address(pointer)
        return {
            pointer: own
            if own and context.region(own - context.processor.files.got_bias)
            else self.entry_addresses[pointer]
        }

    @cached_property
    def _growth(self) -> Block | None:
        """The block that makes a goroutine's stack larger, after which the function starts again."""
        calls = (
            go.calls_to(self.context.program, self.function.addr, "runtime.morestack")
            if self.context.is_go
            else []
        )
        return self.block_at(calls[0]) if calls else None

    @cached_property
    def spills(self) -> list[Place] | None:
        """The registers that hold its arguments, if its code lists them."""
        convention = self.context.convention
        if self._growth is None or not convention.has_tuples:
            return None
        return [
            p
            for p in go.spilled(self.at(self._growth.start))
            if p.register in (*convention.integers, *convention.floats)
        ]

    def block_at(self, addr: int) -> Block | None:
        position = bisect_right(self._starts, addr) - 1
        block = self.blocks[self._starts[position]] if position >= 0 else None
        return block if block and addr < block.end else None

    def instruction(self, addr: int) -> Instruction:
        from binloupe.index.disassembler import decode

        program = self.context.program
        return next(decode(program.memory, program.header.arch, addr, addr + 1, thumb=self.function.thumb))

    def unreached(self) -> set[int]:
        """The blocks that nothing has asked for, leaving out those that only follow another such block."""
        left = [block for block in self.blocks.values() if block.start not in self._lifted]
        heads = {block.start for block in left} - {target for block in left for target in block.successors}
        # A few traps are padding.
        heads -= {
            b.start
            for b in left
            if b.exit == Exit.STOP
            and b.instructions == 1
            and not self.context.program.references_from(b.start)
        }
        heads -= self._catching.harmless(heads, self.blocks.keys() & self._lifted)
        if self._growth:
            heads -= {self._growth.start, *self._growth.successors}
        if self.context.is_go:
            # After a `recover`, the runtime goes on at a block that only runs what is deferred and returns.
            calls = go.calls_to(self.context.program, self.function.addr, "runtime.deferreturn")
            heads -= {block.start for call in calls if (block := self.block_at(call))}
        if any("gcc_except_tab" in section.name for section in self.context.program.summary.sections):
            return heads
        # A compiler that did not know that a call never returns goes on after it.
        return heads - {block.end for block in self.blocks.values() if block.exit == Exit.STOP}

    def at(self, addr: int) -> Piece:
        if addr not in self._lifted:
            block = self.block_at(addr)
            assert block is not None
            data = self.context.program.memory.read(addr, block.end - addr)
            pieces = self._lift(data, addr)
            self._lifted[addr] = pieces[0]
            for piece in pieces:
                self._settle(piece, block)
        return self._lifted[addr]

    def _lift(self, data: bytes, addr: int) -> list[Piece]:
        context = self.context
        pieces = context.lifter.lift(data, addr | self._mode, lambda at: self.instruction(at).size)
        if context.convention.reloads_global_pointer and context.global_pointer in self.entry_addresses:
            for piece in pieces:
                piece.steps = _without_reloads(piece.steps, context)
        return pieces

    def successors(self, piece: Piece) -> list[Piece]:
        found = self._followed.get(piece)
        if found is None:
            found = [
                self._target(target, piece) if isinstance(target, int) else target for target in piece.targets
            ]
            self._followed[piece] = found
        return found

    def _target(self, addr: int, source: Piece) -> Piece:
        if self.block_at(addr):
            return self.at(addr)
        piece = Piece(source.last, [], source.last, "indirect", constant(addr, self.context.word))
        self._call(piece, is_tail=True)
        return piece

    def _settle(self, piece: Piece, block: Block) -> None:
        """Where the index and SLEIGH differ about how a block ends, the index is right."""
        ending = block.exit if piece.last >= block.last else Exit.FALL
        if piece.ending == "branch" and self._growth and self._growth.start in piece.targets:
            piece.targets = [target for target in piece.targets if target != self._growth.start]
            piece.ending, piece.operand = "jump", NOWHERE
        elif (ending == Exit.SWITCH and piece.ending in ("indirect", "return")) or (
            ending == Exit.SWITCH
            and piece.ending == "call"
            and jump_as_helper_does(self.context, piece, block)
        ):
            self._switch(piece, block)
        elif piece.ending == "call" and ending == Exit.JUMP and block.successors:
            piece.ending, piece.operand, piece.targets = "jump", NOWHERE, [block.successors[0]]
        elif piece.ending == "indirect" and ending == Exit.RETURN:
            piece.ending = "return"
        elif piece.ending in ("call", "indirect"):
            self._call(piece, is_tail=piece.ending == "indirect")
        if piece.targets == [block.end] and ending in (Exit.STOP, Exit.UNKNOWN):
            piece.targets = []
            piece.ending = "stop" if piece.ending == "jump" else piece.ending
        if piece.ending == "call":
            self._catching.join(piece)

    def _switch(self, piece: Piece, block: Block) -> None:
        """An interpreter jumps through one table after every operation. All those jumps become one."""
        table = self._tables.get(block.last)
        key = table.table if table else -block.last
        if key not in self._dispatchers:
            targets = [
                target
                for target in dict.fromkeys(table.targets if table else block.successors)
                if self.block_at(target)
            ]
            shared = Piece(piece.last, [], piece.last, "switch", Variable(self.context.word), [*targets])
            self._dispatchers[key] = shared
            if table:
                self.tables[shared] = table
        shared = self._dispatchers[key]
        piece.steps.append(Step("Copy", shared.operand, (piece.operand,), piece.last))
        piece.ending, piece.operand, piece.targets = "jump", NOWHERE, [shared]

    @cached_property
    def _tables(self) -> dict[int, JumpTable]:
        return {
            table.jump: table for owner in self.owners for table in self.context.program.jump_tables(owner)
        }

    def _call(self, piece: Piece, *, is_tail: bool) -> None:
        target = piece.operand.constant
        if target is not None and (outer := self.context.outer_entry(target)) != target:
            target, piece.operand = outer, constant(outer, self.context.word)
        elif target is None:
            origins = self.origins(at_entry=piece.addr == self.function.addr)
            for step in piece.steps:
                origins.apply(step)
            target = origins.address(piece.operand)
        helper = None if target is None else self._helper(target)
        if helper and helper.only_by_pointer and piece.operand.constant is not None:
            helper = None
        if helper and helper.target is None:
            if (
                not is_tail
                and self.context.processor.return_address
                and not any(step.op == "Load" for step in helper.steps)
            ):
                del piece.steps[-1]  # Nothing reads the return address.
            self._inline(piece, helper.steps)
            piece.ending, piece.operand = "return" if is_tail else "jump", NOWHERE
            return
        if helper and helper.target:
            piece.operand = helper.target
        elif target is not None:
            self.callees[piece] = target
        piece.ending, piece.is_tail = "call", is_tail
        if not is_tail:
            self.returning[piece.last] = piece
            if self.context.processor.return_address and piece.steps and piece.steps[-1].op == "Store":
                del piece.steps[-1]
            return
        function = None if target is None else self.context.function(target)
        piece.targets = (
            [] if function and function.noreturn else [Piece(piece.last, [], piece.last, "return")]
        )

    def _inline(self, piece: Piece, steps: list[Step]) -> None:
        """A number that was pushed for the helper, such as the size of a frame, is put in where that loads it."""
        origins = Origins(self.context)
        for step in piece.steps:
            origins.apply(step)
        for step in steps:
            is_pushed = step.op == "Load" and origins.stack_offset(step.args[0]) is not None
            origins.apply(step)
            base, number = origins.of(step.out)
            if (
                is_pushed
                and base is None
                and 0 <= number < _LARGEST_PUSHED
                and not self.context.region(number)
            ):
                piece.steps.append(Step("Copy", step.out, (constant(number, step.out.size),), piece.last))
            else:
                piece.steps.append(Step(step.op, step.out, step.args, piece.last, step.name))

    def complete(self) -> list[Piece]:
        """All that can be reached, in order, less the steps that only compute flags which nothing reads."""
        pieces = in_order(self.entry, lambda piece: sorted(self.successors(piece), key=lambda s: -s.addr))
        flags = set(self.context.registers.flags)
        needed: dict[Piece, set[Variable]] = {}
        for piece in reversed(pieces):
            following = self._followed[piece]
            live = {piece.operand}
            for successor in following if piece.ending != "call" else ():
                live |= needed.get(successor) or _read_first(successor, flags)
            if piece.ending == "call":
                live |= {
                    variable for s in following for variable in needed.get(s, ()) if variable not in flags
                }
            kept = []
            for step in reversed(piece.steps):
                out = step.out
                if out in live:
                    live.remove(out)
                elif (not out.name or out in flags) and step.op not in _EFFECTS:
                    continue
                live.update(step.args)
                kept.append(step)
            piece.steps = kept[::-1]
            needed[piece] = {v for v in live if v.constant is None and (not v.name or v in flags)} | {NOWHERE}
        return pieces


def _without_reloads(steps: list[Step], context: Context) -> list[Step]:
    """Less the instructions that keep the global pointer on the stack, or that load it for another module and back."""
    pointer, sp = context.global_pointer, context.registers.stack_pointer
    instructions: dict[int, list[Step]] = {}
    for step in steps:
        instructions.setdefault(step.addr, []).append(step)
    dropped = {
        addr
        for addr, own in instructions.items()
        if (own[-1].out is pointer and any(step.op == "Load" for step in own))
        or (own[-1].op == "Store" and own[-1].args[1] is pointer and sp in own[0].args)
    }
    return [step for step in steps if step.addr not in dropped] if dropped else steps


def _read_first(piece: Piece, flags: set[Variable]) -> set[Variable]:
    """At most this is read from the head of a loop on."""
    live = flags | {piece.operand}
    for step in reversed(piece.steps):
        live.discard(step.out)
        live.update(step.args)
    for inner in piece.targets:
        if isinstance(inner, Piece) and inner.addr == piece.addr and inner is not piece:
            live.update(arg for step in inner.steps for arg in step.args)
    return live
