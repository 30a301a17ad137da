"""Rewrites the VEX statements that angr's decompiler lacks, or would misread, as ones that it knows."""

from typing import Any

import pyvex
from pyvex import expr, stmt


def constant(value: int, bits: int) -> Any:
    return expr.Const(pyvex.const.vex_int_class(bits)(value))


def make_plain(irsb: Any) -> None:
    irsb.statements = [plain for statement in irsb.statements or () for plain in _plain(statement, irsb)]


def _plain(statement: Any, irsb: Any) -> list[Any]:
    if type(statement) is stmt.LLSC:
        return _without_reservation(statement, irsb)
    if type(statement) is stmt.Exit and statement.jumpkind == "Ijk_Call":
        return _skip_or_call(statement, irsb)
    if type(statement) is stmt.Exit and statement.jumpkind != "Ijk_Boring":
        return []  # A fault, such as a misaligned vector or a division by zero.
    if type(statement) is stmt.WrTmp and type(data := statement.data) is expr.Triop and "F" not in data.op:
        helper = pyvex.IRCallee(0, data.op.removeprefix("Iop_"), 0)
        statement.data = expr.CCall(irsb.tyenv.lookup(statement.tmp), helper, data.args)
    return [statement]


def _without_reservation(access: Any, irsb: Any) -> list[Any]:
    """Arm's exclusive accesses become ordinary ones, and the store always succeeds."""
    if access.storedata is None:
        loaded = expr.Load(access.endness, irsb.tyenv.lookup(access.result), access.addr)
        return [stmt.WrTmp(access.result, loaded)]
    store = stmt.Store(access.addr, access.storedata, access.endness)
    return [store, stmt.WrTmp(access.result, constant(1, 1))]


def _skip_or_call(call: Any, irsb: Any) -> list[Any]:
    """A conditional call, such as `bleq`, becomes a branch around one that always happens."""
    opposite = irsb.tyenv.add("Ity_I1")
    skip = stmt.Exit(expr.RdTmp(opposite), irsb.next.con, "Ijk_Boring", call.offsIP)
    irsb.next, irsb.jumpkind = expr.Const(call.dst), "Ijk_Call"
    return [stmt.WrTmp(opposite, expr.Unop("Iop_Not1", [call.guard])), skip]
