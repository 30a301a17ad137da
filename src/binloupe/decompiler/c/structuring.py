"""Nests a graph of blocks along its dominators.

A block with one way in is written at that jump. One with several follows the statement of its dominator. Each other
jump becomes a `break`, a `continue`, a copy of a short ending or a `goto`, so no choice made here can lose a path.
"""

from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from binloupe.decompiler.c.blocks import Block, dominators_of
from binloupe.decompiler.c.flow import negate
from binloupe.decompiler.c.tree import Label, Statement, constant

_LARGE = 6
"""In blocks. More than this on the way out of a loop reads better after it, even at the cost of a `goto`."""


class _Exits(NamedTuple):
    """Where the end of the present body, a `break` and a `continue` lead."""

    next: Block | None = None
    leave: Block | None = None
    again: Block | None = None


def nest(blocks: list[Block]) -> list[Statement]:
    """`blocks` are `in_order`. Every block gets a label, and every loop is a `while (1)`."""
    return _Nesting(blocks).code(blocks[0], _Exits())


def gotos_in(blocks: list[Block]) -> list[tuple[Block, Block]]:
    """The source and the target of each `goto` that `nest` would write. The blocks stay as they are."""
    trial = {
        b: Block(b.addr, [*b.body[:-1], replace(b.end, bodies=[], cases=[*b.end.cases])]) for b in blocks
    }
    for block, twin in trial.items():
        twin.successors = [trial[successor] for successor in block.successors]
    nesting, original = _Nesting(list(trial.values())), dict(zip(trial.values(), blocks, strict=True))
    nesting.code(trial[blocks[0]], _Exits())
    return [(original[source], original[target]) for source, target in nesting.gotos]


class _Nesting:
    def __init__(self, blocks: list[Block]) -> None:
        self._tree = dominators_of(blocks)
        self._rank = {block: rank for rank, block in enumerate(blocks)}
        self._ways_in = {block: len(self._tree.entrances(block)) for block in blocks}
        self._loops = {block: members for block in blocks if (members := self._loop(block))}
        self._innermost = {member: head for head, members in self._loops.items() for member in members}
        self._placed: set[Block] = set()
        self.gotos: list[tuple[Block, Block]] = []

    def _loop(self, head: Block) -> set[Block]:
        pending = self._tree.jumps(head, head)
        members = {head} if pending else set()
        while pending:
            if (block := pending.pop()) not in members:
                members.add(block)
                pending += self._tree.predecessors[block]
        return members

    def code(self, block: Block, exits: _Exits) -> list[Statement]:
        label = Statement("label", label=self._label(block))
        if block not in self._loops:
            return [label, *self._region(block, exits)]
        after = self._after_loop(block, exits)
        body = self._region(block, _Exits(block, after[0] if after else exits.next, block))
        return [label, Statement("while", constant(1, 1), [body, []]), *self._sequence(after, exits)]

    def _label(self, block: Block) -> Label:
        return block.addr, self._rank[block]

    def _sequence(self, blocks: list[Block], exits: _Exits) -> list[Statement]:
        return [
            statement
            for block, following in zip_longest(blocks, blocks[1:], fillvalue=exits.next)
            if block
            for statement in self.code(block, exits._replace(next=following))
        ]

    def _region(self, block: Block, exits: _Exits) -> list[Statement]:
        """A block and all that it dominates, less what has a place elsewhere."""
        *body, end = block.body
        meetings = [b for b in self._tree.children[block] if self._ways_in[b] > 1 and b not in self._placed]
        if end.kind == "switch":
            return body + self._switch(block, meetings, exits)
        after = self._place(self._worth_a_place(meetings, block, exits))
        inner = exits._replace(next=after[0]) if after else exits
        arms = [self._jump(block, target, inner) for target in block.successors]
        if end.kind == "if" and end.expression:
            # Compilers mostly keep the order of the source.
            if block.successors[0].addr > block.successors[1].addr and end.expression.op != "FCmp":
                end.expression, arms = negate(end.expression), arms[::-1]
            end.bodies = arms
        return body + (arms[0] if end.kind == "goto" and arms else [end]) + self._sequence(after, exits)

    def _worth_a_place(self, meetings: list[Block], block: Block, exits: _Exits) -> list[Block]:
        """An ending can be copied, so it is kept out of the way of code that has to go on."""
        endings = [meeting for meeting in meetings if meeting.is_ending()]
        others = [meeting for meeting in meetings if meeting not in endings]
        if not endings or self._tree.jumps(block, exits.next):
            return others
        return [
            *others,
            max(endings, key=lambda ending: (ending.end.kind == "return", self._ways_in[ending])),
        ]

    def _place(self, blocks: list[Block]) -> list[Block]:
        self._placed.update(blocks)
        return blocks

    def _jump(self, source: Block, target: Block, exits: _Exits) -> list[Statement]:
        if target is exits.next:
            return []
        if target is exits.leave or target is exits.again:
            return [Statement("break" if target is exits.leave else "continue")]
        if self._ways_in[target] == 1 and self._tree.parent[target] is source and target not in self._placed:
            return self.code(target, exits)
        if target.is_ending():
            return [statement.copy() for statement in target.body]
        self.gotos.append((source, target))
        return [Statement("goto", label=self._label(target), addr=source.end.addr)]

    def _with_sequels(self, first: Block, candidates: list[Block]) -> list[Block]:
        """`first`, and those of the candidates that it leads on to."""
        found = [first]
        for block in candidates:
            is_later = self._rank[block] > self._rank[first] and not block.is_ending()
            if is_later and any(self._tree.jumps(earlier, block) for earlier in found):
                found.append(block)
        return found

    # Loops

    def _after_loop(self, head: Block, exits: _Exits) -> list[Block]:
        """What is written after a loop. A `break` leads to the first of them."""
        tree, members = self._tree, self._loops[head]
        outside = [b for member in members for b in tree.children[member] if b not in members]
        outside = sorted(set(outside) - self._placed, key=self._rank.__getitem__)
        enclosing = self._loops[exits.again] if exits.again else set()

        def can_break_to(block: Block) -> bool:
            source = tree.parent[block]
            return self._ways_in[block] > 1 or (source.end.kind == "if" and self._innermost[source] is head)

        def merit(block: Block) -> tuple[int, ...]:
            source, size = tree.parent[block], tree.size[block]
            is_test = source is head, head in source.successors
            return block in enclosing, size * (size > _LARGE), self._ways_in[block], *is_test

        best = max(filter(can_break_to, outside), key=merit, default=None)
        if best is None:
            return []
        is_skipped = any(not tree.covers(best, source) for source in tree.jumps(head, exits.next))
        if is_skipped and exits.next and not exits.next.is_ending() and tree.size[best] <= _LARGE:
            return []
        return self._place(self._with_sequels(best, outside))

    # Switches

    def _switch(self, block: Block, meetings: list[Block], exits: _Exits) -> list[Statement]:
        switch = block.end
        values = dict(zip(block.successors, switch.cases, strict=True))
        after = self._place(self._after_switch(block, meetings, exits))
        leave = after[0] if after else exits.next
        inside = self._place(
            [
                b
                for b in self._tree.children[block]
                if b not in self._placed and (b in values or not b.is_ending())
            ]
        )
        falls = self._fall_throughs(inside)
        cases = sorted(values, key=lambda target: (values[target] is None, values[target]))
        switch.cases = []
        for first in [b for b in dict.fromkeys([*cases, *inside]) if b not in falls.values()]:
            part: Block | None = first
            while part:
                following = falls.get(part)
                if part in values:
                    switch.cases.append(values[part])
                    switch.bodies.append([])
                if part in inside:
                    code = self.code(part, _Exits(following or leave, leave, exits.again))
                    switch.bodies[-1] += code if following else [*code, Statement("break")]
                else:
                    switch.bodies[-1] += self._jump(block, part, _Exits(None, leave, exits.again))
                part = following
        if switch.cases[-1] is None and [statement.kind for statement in switch.bodies[-1]] == ["break"]:
            del switch.cases[-1], switch.bodies[-1]
        return [switch, *self._sequence(after, exits)]

    def _after_switch(self, block: Block, meetings: list[Block], exits: _Exits) -> list[Block]:
        """A case with one other way in is more likely fallen into than the end of the switch."""
        numbered = [
            target for target, values in zip(block.successors, block.end.cases, strict=True) if values
        ]
        shared = [b for b in meetings if b not in numbered or self._ways_in[b] > 2]
        best = max(shared, key=lambda b: (self._ways_in[b], self._rank[b]), default=None)
        if best is None:
            return []
        skipping = [
            source for source in self._tree.jumps(block, exits.next) if not self._tree.covers(best, source)
        ]
        return [] if len(skipping) >= self._ways_in[best] else self._with_sequels(best, meetings)

    def _fall_throughs(self, parts: list[Block]) -> dict[Block, Block]:
        falls: dict[Block, Block] = {}
        for position, part in enumerate(parts):
            if self._ways_in[part] > 1:
                sources = [b for b in parts[:position] if b not in falls and self._tree.jumps(b, part)]
                if sources:
                    falls[min(sources, key=lambda source: abs(source.addr - part.addr))] = part
        return falls
