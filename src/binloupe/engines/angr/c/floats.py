"""Restores what angr 9 forgets of scalar SSE instructions: that they work on one floating-point number."""

import re
from collections.abc import Iterable

from pyvex import stmt

from binloupe.engines.angr.c.tree import Expression, Statement, expressions, resize
from binloupe.engines.angr.lifting import Piece

_SCALAR = re.compile(r"Iop_(Add|Sub|Mul|Div)(32|64)F0x\d")
_FROM_INTEGER = re.compile(r"Iop_I(32)StoF(64)")


def restore_scalars(body: list[Statement], pieces: Iterable[Piece]) -> None:
    arithmetic: dict[tuple[int | None, str], int] = {}
    conversions: set[int | None] = set()
    for piece in pieces:
        addr = None
        for statement in piece.irsb.statements:
            if type(statement) is stmt.IMark:
                addr = statement.addr + statement.delta
            elif type(statement) is stmt.WrTmp and (op := getattr(statement.data, "op", "")):
                if match := _SCALAR.fullmatch(op):
                    arithmetic[addr, f"{match[1]}V"] = int(match[2])
                elif _FROM_INTEGER.fullmatch(op):
                    conversions.add(addr)
    for node in list(expressions(body)):
        if bits := arithmetic.get((node.addr, node.op)):
            operands = [resize(operand, bits) for operand in node.operands]
            node.become(
                resize(Expression(node.op[:-1], bits, operands, floating=True, addr=node.addr), node.bits)
            )
        elif (
            node.op == "Convert"
            and node.addr in conversions
            and (node.operands[0].bits, node.bits) == (32, 64)
        ):
            node.op, node.signed, node.floating = "Cast", True, True
