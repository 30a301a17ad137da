"""How many bytes of each temporary in a VEX block matter, which tells an `int` from a pointer."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pyvex import expr, stmt

_CONVERSION = re.compile(r"Iop_V?(\d+)[US]?toV?(\d+)")
_LOW_BYTES_ONLY = re.compile(r"Iop_(?:Add|Sub|Mul|Shl|And|Or|Xor|Not)\d+")
_SCALAR_FLOAT = re.compile(r"Iop_\w+?(32|64)F0x\d")
_EVERYTHING = 64


@dataclass
class Demand:
    word: int
    widths: dict[int, int] = field(default_factory=dict)
    computed: set[int] = field(default_factory=set)
    """Temporaries that are used for more than being stored."""
    extended: set[int] = field(default_factory=set)
    """Temporaries that are a 32-bit value made wider."""
    move_stack: set[int] = field(default_factory=set)
    """Instructions that change the stack pointer, such as a push or a pop."""
    pops: set[int] = field(default_factory=set)
    incidental: set[int] = field(default_factory=set)
    """Instructions whose write to a register may be a side effect: a pop, or arithmetic done to branch."""

    def written(self, atom: Any) -> int:
        """The bytes that matter of what is put in a register."""
        if type(atom) is expr.Const:
            return 4 if atom.con.value < 0x1000 or atom.con.value >> 16 == 0xFFFF else self.word
        return 4 if atom.tmp in self.extended else self.word

    def _need(self, atom: Any, width: int, *, computed: bool = True) -> None:
        if type(atom) is expr.RdTmp:
            self.widths[atom.tmp] = max(self.widths.get(atom.tmp, 0), width)
            if computed:
                self.computed.add(atom.tmp)

    def _follow(self, statement: Any, types: Any) -> None:
        data = statement.data
        width = min(self.widths.get(statement.tmp, 0), max(types.sizeof(statement.tmp) // 8, 1))
        self.widths[statement.tmp] = width
        kind = type(data)
        if kind is expr.RdTmp:
            self._need(data, width, computed=statement.tmp in self.computed)
        elif kind in (expr.Unop, expr.Binop):
            converts, limit = _operands(data.op)
            if _keeps_low_half(data):
                limit = min(width, 4)
            for argument in data.args:
                self._need(argument, limit or width, computed=not converts or statement.tmp in self.computed)
        elif kind is expr.ITE:
            self._need(data.cond, 1)
            self._need(data.iftrue, width)
            self._need(data.iffalse, width)
        elif kind is not expr.Get:
            for child in data.child_expressions:
                self._need(child, _EVERYTHING)


def _keeps_low_half(data: Any) -> bool:
    operation = getattr(data, "op", "")
    if operation == "Iop_And64" and type(data.args[1]) is expr.Const:
        return bool(data.args[1].con.value <= 0xFFFFFFFF)
    return operation in ("Iop_32Uto64", "Iop_16Uto64", "Iop_8Uto64", "Iop_1Uto64")


@cache
def _operands(operation: str) -> tuple[bool, int]:
    """Whether it only changes a value's size, and the bytes that it reads: 0 for as many as are wanted."""
    if _CONVERSION.fullmatch(operation):
        return True, 0
    if scalar := _SCALAR_FLOAT.fullmatch(operation):
        return False, int(scalar[1]) // 8
    return False, 0 if _LOW_BYTES_ONLY.fullmatch(operation) else _EVERYTHING


def demand_of(irsb: Any, arch: Any) -> Demand:
    demand = Demand(arch.bytes)
    demand._need(irsb.next, _EVERYTHING)
    flags = arch.registers["cc_op"][0]
    moves_stack = sets_flags = loads = stores = False
    until_branch = None
    for statement in reversed(irsb.statements):
        kind = type(statement)
        if kind is stmt.WrTmp:
            demand._follow(statement, irsb.tyenv)
            loads |= type(statement.data) is expr.Load
        elif kind is stmt.Put:
            demand._need(statement.data, _EVERYTHING)
            moves_stack |= statement.offset == arch.sp_offset
            sets_flags |= statement.offset == flags
        elif kind is stmt.Store:
            stores = True
            demand._need(statement.addr, _EVERYTHING)
            demand._need(statement.data, _EVERYTHING, computed=False)
        elif kind is stmt.IMark:
            instruction = statement.addr + statement.delta
            if moves_stack:
                demand.move_stack.add(instruction)
            if moves_stack and loads and not stores:
                demand.pops.add(instruction)
            if instruction in demand.pops or (sets_flags and until_branch == 1):
                demand.incidental.add(instruction)
            moves_stack = sets_flags = loads = stores = False
            until_branch = None if until_branch is None else until_branch + 1
        elif kind is not stmt.AbiHint:
            until_branch = 0 if kind is stmt.Exit else until_branch
            for child in statement.expressions:
                demand._need(child, _EVERYTHING)
    for statement in irsb.statements:
        if type(statement) is stmt.WrTmp:
            data = statement.data
            if _keeps_low_half(data) or (type(data) is expr.RdTmp and data.tmp in demand.extended):
                demand.extended.add(statement.tmp)
    return demand
