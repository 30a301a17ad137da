"""Carrying replacements through a function."""

from binloupe.ir.builder import Builder
from binloupe.ir.rewriting import Function
from binloupe.ir.values import Block


def test_a_loop_that_is_never_entered_goes_with_its_phis():
    """As in MSVC's walk over an empty table of initialisers."""
    b = Builder(4)
    count = b.pinned("Phi", 4)
    count.args = b.constant(0, 4), b.with_number("Add", count, 4)
    entry, end = Block(0, 0, "branch", (b.constant(0, 1),)), Block(2, 2, "return")
    loop = Block(1, 1, "branch", (b.with_number("Less", count, 64),), [count])
    entry.successors, loop.successors = [loop, end], [loop, end]
    loop.predecessors, end.predecessors = [entry, loop], [entry, loop]
    function = Function([entry, loop, end], b)
    function.rewrite()
    assert (function.blocks, end.predecessors) == ([entry, end], [entry])
