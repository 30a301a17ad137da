"""Turns the index's blocks into VEX, cut and mended so that each piece has one plain way to end.

angr then needs no control flow recovery of its own. Addresses here carry the Thumb bit.
"""

from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Any

import pyvex
from pyvex import expr, stmt

from binloupe.code.listing import decode
from binloupe.engines.angr.machine import Machine
from binloupe.engines.angr.plain import constant, make_plain
from binloupe.model.index import Block, Exit, JumpTable
from binloupe.store.program import StoredFunction

SYSTEM_CALL = "__syscall"
_MOST_BYTES = 800
_THUMB_LOOKBACK = 18
"""How far VEX looks back for an `it` instruction."""
_WITHOUT_EFFECT = ("endbr", "bti", "pac", "aut", "xpac", "hint", "nop", "prefetch", "prfm", "vzeroupper")


@dataclass(eq=False)
class Piece:
    """Code that ends in a jump, a call or a return."""

    addr: int
    irsb: Any
    last: int
    """The instruction that ends it."""
    successors: list[int] = field(default_factory=list)
    tail: bool = False
    """A call that was a jump, so that no return address is pushed."""
    table: JumpTable | None = None

    @property
    def calls(self) -> bool:
        return bool(self.irsb.jumpkind == "Ijk_Call")

    @property
    def returns(self) -> bool:
        return bool(self.irsb.jumpkind == "Ijk_Ret")


class Body:
    """A function and its fragments. Pieces are lifted when they are first asked for."""

    def __init__(self, machine: Machine, function: StoredFunction) -> None:
        self.machine = machine
        self.function = function
        program = machine.program
        root = function.addr if function.parent is None else function.parent
        self.owners = [root, *(fragment.addr for fragment in program.fragments(root))]
        self._blocks = {block.start: block for owner in self.owners for block in program.blocks(owner)}
        self._starts = sorted(self._blocks)
        self._thumb = int(function.thumb)
        self.entry = function.addr | self._thumb
        self._pieces: dict[int, Piece] = {}
        self.untranslated: set[int] = set()
        """Instructions that VEX does not know."""

    def __getitem__(self, addr: int) -> Piece:
        if addr not in self._pieces:
            self._pieces[addr] = self._lift(addr)
        return self._pieces[addr]

    def holds(self, addr: int) -> bool:
        return self.block_at(addr) is not None

    def unreached(self) -> set[int]:
        """The blocks that nothing has asked for, leaving out those that only follow another such block."""
        left = [block for block in self._blocks.values() if block.start | self._thumb not in self._pieces]
        return {block.start for block in left} - {target for block in left for target in block.successors}

    def returning_blocks(self) -> list[Block]:
        return [block for block in self._blocks.values() if block.exit == Exit.RETURN]

    def block_at(self, addr: int) -> Block | None:
        addr &= ~self._thumb
        position = bisect_right(self._starts, addr) - 1
        block = self._blocks[self._starts[position]] if position >= 0 else None
        return block if block and addr < block.end else None

    def _lift(self, addr: int) -> Piece:
        block = self.block_at(addr)
        assert block is not None
        irsb = self._translate(addr, block, block.end - addr + self._thumb)
        if irsb.size and irsb.jumpkind == "Ijk_NoDecode":
            irsb = self._translate(addr, block, irsb.size)
        if not irsb.size or irsb.jumpkind == "Ijk_NoDecode":
            return self._untranslated(addr, block)
        repeats = self.machine.abi.return_address and _repeats(irsb)
        if (self.machine.is_arm32 or repeats) and (guarded := self._split_guarded(addr, irsb, block)):
            return guarded
        return self._finish(addr, irsb, block)

    def _translate(self, addr: int, block: Block, size: int) -> Any:
        start = addr - self._thumb
        before = min(start - block.start, _THUMB_LOOKBACK) * self._thumb
        data = bytes(self.machine.program.memory.view(start - before, before + min(size, _MOST_BYTES)))
        padding = _THUMB_LOOKBACK * self._thumb - before
        irsb = pyvex.lift(
            bytes(padding) + data + bytes(16), addr, self.machine.arch, max_bytes=len(data) - before,
            bytes_offset=padding + before + self._thumb, opt_level=1, cross_insn_opt=False,
            strict_block_end=True,
        )  # fmt: skip
        make_plain(irsb)
        return irsb

    def _untranslated(self, addr: int, block: Block) -> Piece:
        program, start = self.machine.program, addr - self._thumb
        found = next(decode(program.memory, program.header.arch, start, start + 1, thumb=bool(self._thumb)))
        irsb = self._assemble(addr, [stmt.IMark(start, found.size, self._thumb)], addr + found.size)
        if start == block.last and block.exit == Exit.RETURN:
            irsb.jumpkind = "Ijk_Ret"
        elif not found.mnemonic.startswith(_WITHOUT_EFFECT):
            if start != block.last or block.exit != Exit.STOP:
                self.untranslated.add(start)
            self._call_intrinsic(irsb, f'__asm("{f"{found.mnemonic} {found.operands}".strip()}")')
        return self._finish(addr, irsb, block)

    def _split_guarded(self, addr: int, irsb: Any, block: Block) -> Piece | None:
        """Make a conditional instruction, such as `popne {pc}` or `rep movsb`, a branch around a block of its own."""
        statements = irsb.statements
        guard = next((i for i, s in enumerate(statements) if type(s) is stmt.Exit), None)
        if guard is None:
            return None
        marks = _marks(statements)
        first, mark = [(i, mark) for i, mark in marks if i < guard][-1]
        stop = next((i for i, _ in marks if i > guard), None)
        after = _address(mark) + mark.len
        is_branch = (
            stop is None and irsb.jumpkind == "Ijk_Boring" and _targets(irsb) - {after, _address(mark)}
        )
        if statements[guard].dst.value != after or is_branch:
            return None
        if first != marks[0][0]:
            # VEX may share a temporary between instructions, so this one is lifted by itself.
            return self._finish(addr, self._translate(addr, block, _address(mark) - addr), block)
        stub = self.machine.new_stub()
        inputs = [s for s in statements[first:guard] if type(s) is stmt.WrTmp]
        rest = [stmt.IMark(stub, 0, 0), mark, *inputs, *statements[guard + 1 : stop]]
        action = self._assemble(stub, rest, after, irsb.tyenv)
        if stop is None:
            action.next, action.jumpkind = irsb.next, irsb.jumpkind
        self._pieces[stub] = self._finish(stub, action, block)
        head = self._assemble(addr, statements[: guard + 1], stub, irsb.tyenv)
        skip = self._destination(after, mark)
        statements[guard].dst = self._constant(skip).con
        return Piece(addr, head, _address(mark), [skip, stub])

    def _finish(self, addr: int, irsb: Any, block: Block) -> Piece:
        """Settle how a piece ends. Where VEX and the index differ, the index is right."""
        mark = _marks(irsb.statements)[-1][1]
        piece = Piece(addr, irsb, _address(mark))
        after = piece.last + mark.len
        ending = block.exit if after - self._thumb >= block.end else Exit.FALL
        if ending == Exit.SWITCH:
            return self._switch(piece, block)
        if irsb.jumpkind.startswith("Ijk_Sys") and ending != Exit.STOP:
            self._call_intrinsic(irsb, SYSTEM_CALL)
        elif not piece.calls and (ending == Exit.STOP or irsb.jumpkind.startswith("Ijk_Sig")):
            self._call_intrinsic(irsb, SYSTEM_CALL if irsb.jumpkind.startswith("Ijk_Sys") else "__trap")
        if piece.calls:
            if ending != Exit.STOP and self.holds(after):
                piece.successors = [after]
        elif piece.returns or (ending == Exit.RETURN and type(irsb.next) is not expr.Const):
            irsb.jumpkind = "Ijk_Ret"
        elif type(irsb.next) is expr.Const:
            self._jump(piece, mark)
        else:
            self._tail_call(piece, mark)
        return piece

    def _switch(self, piece: Piece, block: Block) -> Piece:
        tables = [table for owner in self.owners for table in self.machine.program.jump_tables(owner)]
        piece.table = next((table for table in tables if table.jump == block.last), None)
        targets = piece.table.targets if piece.table else block.successors
        piece.successors = [target | self._thumb for target in dict.fromkeys(targets) if self.holds(target)]
        piece.irsb.jumpkind = "Ijk_Boring"
        return piece

    def _jump(self, piece: Piece, mark: Any) -> None:
        irsb = piece.irsb
        irsb.jumpkind = "Ijk_Boring"
        for statement in irsb.statements[_marks(irsb.statements)[-1][0] :]:
            if type(statement) is stmt.Exit and not _retries(irsb, statement):
                piece.successors.append(self._destination(statement.dst.value, mark))
                statement.dst = self._constant(piece.successors[-1]).con
        piece.successors.append(self._destination(irsb.next.con.value, mark))
        irsb.next = self._constant(piece.successors[-1])

    def _destination(self, target: int, mark: Any) -> int:
        """A jump's target, or a block that calls it if it is in another function."""
        if self.holds(target):
            return target | self._thumb
        piece = self._stub(mark, target)
        self._tail_call(piece, mark)
        return piece.addr

    def _tail_call(self, piece: Piece, mark: Any) -> None:
        piece.irsb.jumpkind = "Ijk_Call"
        piece.tail = True
        back = self._stub(mark, 0)
        back.irsb.jumpkind = "Ijk_Ret"
        piece.successors = [back.addr]

    def _stub(self, mark: Any, target: int) -> Piece:
        # angr takes a block's address from its first mark, and a statement's from the latest.
        addr = self.machine.new_stub()
        irsb = self._assemble(addr, [stmt.IMark(addr, 0, 0), mark], target)
        self._pieces[addr] = Piece(addr, irsb, _address(mark))
        return self._pieces[addr]

    def _call_intrinsic(self, irsb: Any, text: str) -> None:
        irsb.next, irsb.jumpkind = self._constant(self.machine.external(text)), "Ijk_Call"

    def _assemble(self, addr: int, statements: list[Any], target: int, types: Any = None) -> Any:
        size = sum(mark.len for _, mark in _marks(statements))
        return pyvex.IRSB.empty_block(
            self.machine.arch, addr, statements, self._constant(target), types, "Ijk_Boring", size=size
        )

    def _constant(self, value: int) -> Any:
        return constant(value, self.machine.arch.bits)


def _marks(statements: list[Any]) -> list[tuple[int, Any]]:
    return [(position, s) for position, s in enumerate(statements) if type(s) is stmt.IMark]


def _address(mark: Any) -> int:
    return int(mark.addr + mark.delta)


def _targets(irsb: Any) -> set[int]:
    """Where the last instruction is known to jump."""
    last = irsb.statements[_marks(irsb.statements)[-1][0] :]
    targets = {s.dst.value for s in last if type(s) is stmt.Exit and not _retries(irsb, s)}
    return targets | ({irsb.next.con.value} if type(irsb.next) is expr.Const else set())


def _repeats(irsb: Any) -> bool:
    return irsb.jumpkind == "Ijk_Boring" and _address(_marks(irsb.statements)[-1][1]) in _targets(irsb)


def _retries(irsb: Any, exit: Any) -> bool:
    """VEX models an atomic instruction as a swap that starts again if it fails."""
    position, mark = _marks(irsb.statements)[-1]
    return exit.dst.value == _address(mark) and any(type(s) is stmt.CAS for s in irsb.statements[position:])
