"""Finds the comparisons with text that a compiler has turned into comparisons of numbers."""

import re

from binloupe.decompiler.c.folding import extent_of
from binloupe.decompiler.c.tree import Expression, constant
from binloupe.model.image import ByteOrder

_WORDS = re.compile(rb"[\w ./:%=<>\\\r\n-]+")
_PRINTABLE = re.compile(rb"[ -~\t\r\n]+")


def _bytes(test: Expression, order: ByteOrder) -> bytes:
    if test.op not in ("Eq", "Ne") or test.operands[0].op != "Load" or test.operands[1].op != "Const":
        return b""
    data: bytes = test.operands[1].value.to_bytes(test.operands[1].size, order)
    return data if _PRINTABLE.fullmatch(data) else b""


def is_text_test(test: Expression, order: ByteOrder) -> bool:
    data = _bytes(test, order)
    return len(data) >= 3 and (len(data) != 4 or bool(_WORDS.fullmatch(data))) and len(set(data)) > 1


def join_text_tests(nodes: list[Expression], order: ByteOrder) -> None:
    """Tests of neighbouring bytes, one after the other, become one. `nodes` are each before its operands."""
    for node in nodes:
        if node.op in ("LogicalAnd", "LogicalOr"):
            terms, joined = _terms(node, node.op), list[Expression]()
            for term in terms:
                both = (
                    _both(joined[-1], term, order)
                    if joined and term.op == ("Eq" if node.op == "LogicalAnd" else "Ne")
                    else None
                )
                joined[len(joined) - bool(both) :] = [both or term]
            if len(joined) < len(terms):
                whole = joined[0]
                for term in joined[1:]:
                    whole = Expression(node.op, 1, [whole, term], addr=node.addr, is_truth=True)
                node.become(whole)


def _terms(node: Expression, op: str) -> list[Expression]:
    return [term for operand in node.operands for term in _terms(operand, op)] if node.op == op else [node]


def _start(load: Expression) -> tuple[Expression, int]:
    pointer, (_, offset) = load.operands[0], extent_of(load)
    base = pointer.operands[0] if pointer.op == "Add" and offset else pointer
    return (
        Expression("Address", base.size, value=0, local=base.local) if base.op == "Address" else base
    ), offset


def _both(first: Expression, second: Expression, order: ByteOrder) -> Expression | None:
    head, tail = _bytes(first, order), _bytes(second, order)
    if first.op != second.op or len(head) < 2 or not tail:
        return None
    (base, start), (other, following) = _start(first.operands[0]), _start(second.operands[0])
    data = head[: following - start] + tail
    if not base.equals(other) or not start < following <= start + len(head) or not data.startswith(head):
        return None
    load = Expression("Load", len(data), first.operands[0].operands, addr=first.operands[0].addr)
    both = Expression(
        first.op,
        1,
        [load, constant(int.from_bytes(data, order), len(data))],
        addr=first.addr,
        is_truth=True,
    )
    return both if is_text_test(both, order) else None


def text_loads(nodes: list[Expression], order: ByteOrder) -> set[Expression]:
    return {node.operands[0] for node in nodes if is_text_test(node, order)}
