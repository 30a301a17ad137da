"""How far a loop can move the address that it stores to."""

from collections.abc import Iterator
from typing import NamedTuple

from binloupe.analysis.taint.numbering import (
    Comparison,
    Merge,
    Number,
    Numbering,
    Test,
    comparisons,
    constant,
    converted,
)
from binloupe.analysis.taint.ranges import linear, simplified
from binloupe.ir.graph import strongly_connected
from binloupe.model.flow import Term


class Counter(NamedTuple):
    first: Number
    step: int


class Walk(NamedTuple):
    start: Number
    """The address of the first store."""
    lengths: list[tuple[Number, Test]]
    """The bytes that it covers before each test that counts the rounds ends the loop."""


def walk_of(numbering: Numbering, step: int, store: Term) -> Walk | None:
    """None unless the address rises from round to round."""
    address = numbering.of(step, store.operands[0])
    bits, merges = address.bits, [node for node in linear(address)[0] if node.op == "Merge"]
    for loop in _loops_around(numbering, step):
        counters = {node: counter for node in merges if (counter := _counter(node.value, loop))}
        stride = sum(linear(address)[0][node] * counter.step for node, counter in counters.items())
        if stride > 0:
            before = {test.step for test in numbering.tests_at(step)}
            found = [
                (_covered(each, loop, stride, bits), each.test) for each in _staying(numbering, step, loop)
            ]
            # A test at the foot of a loop lets one more round pass than one at its head.
            lengths = [
                (
                    Number("Add", bits, False, (length, constant(stride * (test.step not in before), bits))),
                    test,
                )
                for length, test in found
                if length
            ]
            return Walk(_at_first(address, counters), lengths)
    return None


def _loops_around(numbering: Numbering, step: int) -> list[set[int]]:
    """The innermost first."""
    steps, inside, loops = numbering.function.steps, numbering.function.order, list[set[int]]()
    while True:
        parts = strongly_connected(inside, lambda n: steps[n].successors)
        part = next((set(part) for part in parts if step in part and len(part) > 1), None)
        if part is None:
            return loops[::-1]
        loops.append(part)
        inside = [n for n in inside if n in part][1:]


def _counter(merge: Merge, loop: set[int]) -> Counter | None:
    """A variable that is set before the loop, and only stepped inside it."""
    (place,) = merge.numbering.function.places(merge.term)
    given = [(write.step in loop, merge.numbering.assigned(write, place)) for write in merge.writes]
    steps = [_step(number, merge) for is_inside, number in given if is_inside]
    firsts = {number for is_inside, number in given if not is_inside}
    if not steps or not all(steps) or not firsts:
        return None
    first = firsts.pop() if len(firsts) == 1 else None
    return Counter(first or Number("Merge", merge.term.bits, merge), max(steps, key=abs))


def _step(number: Number | None, merge: Merge) -> int:
    terms, offset = linear(number) if number else ({}, 0)
    is_own = [node.op == "Merge" and node.value.term.value == merge.term.value for node in terms] == [True]
    return offset * (is_own and list(terms.values()) == [1])


def _at_first(number: Number, counters: dict[Number, Counter]) -> Number:
    if number in counters:
        return converted(counters[number].first, number.bits)
    return number._replace(operands=tuple(_at_first(operand, counters) for operand in number.operands))


def _staying(numbering: Numbering, store: int, loop: set[int]) -> Iterator[Comparison]:
    """What must hold between one store and the next."""
    tests = numbering.tests_since(store, store, frozenset(range(len(numbering.function.steps))) - loop)
    return (each for test in tests for each in comparisons(test))


def _covered(staying: Comparison, loop: set[int], stride: int, width: int) -> Number | None:
    if staying.op == "CmpEQ":
        return None
    bits = staying.left.bits
    gap = Number("Sub", bits, False, (staying.right, staying.left))
    terms = linear(gap)[0]
    counters = {
        node: counter for node in terms if node.op == "Merge" and (counter := _counter(node.value, loop))
    }
    closing = -sum(terms[node] * counter.step for node, counter in counters.items())
    if not closing or (closing < 0 and staying.op != "CmpNE"):
        return None
    sides = (staying.right, staying.left) if closing > 0 else (staying.left, staying.right)
    distance = converted(
        simplified(_at_first(Number("Sub", bits, False, sides), counters), staying.op == "CmpLE"), width
    )
    if abs(closing) == stride:
        return distance
    rounds = Number("Div", width, False, (distance, constant(abs(closing), width)))
    return Number("Mul", width, False, (rounds, constant(stride, width)))
