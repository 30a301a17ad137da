"""Leaves SSA: decides which values get a variable, and where each is computed."""

from collections import defaultdict
from typing import NamedTuple

from binloupe.decompiler.c.addresses import Frame, Symbols
from binloupe.decompiler.c.blocks import Block
from binloupe.decompiler.c.folding import fold_effects, in_sequence
from binloupe.decompiler.c.naming import Homes
from binloupe.decompiler.c.tree import Expression, Kind, Local, Statement, assign, read
from binloupe.decompiler.parameters import is_foreign
from binloupe.decompiler.work import Work
from binloupe.ir import values
from binloupe.ir.evaluate import DIVISIONS, TESTS
from binloupe.ir.graph import Dominators
from binloupe.ir.values import PINNED, Value

_DEEPEST = 7
_LONGEST_ADDRESS, _LONGEST_REPEATED = 4, 3
"""In operations."""
_CONVERSIONS = ("ZExt", "SExt", "Slice")
_ENDINGS: dict[str, Kind] = {
    "jump": "goto",
    "branch": "if",
    "switch": "switch",
    "return": "return",
    "stop": "stop",
}


class _Use(NamedTuple):
    node: Expression
    """To be filled in."""
    block: values.Block
    before: int
    """The effect that it comes before, or is part of."""
    depth: int = 0
    role: str = ""
    """`address` or `copy`."""


class _Facts(NamedTuple):
    """Of a value, with all that it alone uses."""

    ready: tuple[int, int]
    """The rank of the block and the effect from which on it can be computed."""
    cost: int = 0
    ends_effect: bool = False
    """It is the only use of the effect that makes it ready."""
    can_trap: bool = False


class Scheduler:
    def __init__(
        self, work: Work, parameters: list[Local], frame: Frame, symbols: Symbols, homes: Homes
    ) -> None:
        self._work, self._frame, self._symbols = work, frame, symbols
        self._homes = homes
        self._blocks, self._counts = work.function.blocks, work.function.uses
        self._tree = Dominators(self._blocks, {block: block.predecessors for block in self._blocks})
        self.locals = {
            value: local for value, local in zip(work.parameters, parameters, strict=True) if value
        }
        self.values: defaultdict[Local, list[Value]] = defaultdict(list)
        self._uses: defaultdict[Value, list[_Use]] = defaultdict(list)
        self._facts: dict[Value, _Facts] = {}
        self._inserted: defaultdict[tuple[values.Block, int], list[Statement]] = defaultdict(list)

    def run(self) -> list[Block]:
        effects = {
            block: [self._effect(block, at) for at in range(len(block.effects))] for block in self._blocks
        }
        endings = {block: self._ending(block) for block in self._blocks}
        for value in reversed(self._pure_values()):
            self._place(value)
        for value, uses in self._uses.items():
            if value.op in PINNED or not value.args:
                for use in uses:
                    use.node.become(self._atom(value))
        made = {}
        for block in self._blocks:
            body, once = list[Statement](), {}
            for at, (value, node) in enumerate(zip(block.effects, effects[block], strict=True)):
                body += reversed(self._inserted.get((block, at), ()))
                uses = self._uses.get(value, [])
                body.append(
                    assign(self._local(value), node, value.addr)
                    if uses
                    else Statement("do", node, addr=value.addr)
                )
                if len(uses) == 1 and uses[0].block is block and not self._homes.is_kept(value):
                    once[body[-1]] = uses[0].node
            body += [*reversed(self._inserted.get((block, len(block.effects)), ())), *endings[block]]
            made[block] = Block(
                block.addr, in_sequence(fold_effects(body, {} if self._work.is_plain else once))
            )
        for block, result in made.items():
            result.successors = [made[successor] for successor in block.successors]
        return list(made.values())

    def _use(
        self, value: Value, block: values.Block, before: int, depth: int = 0, role: str = ""
    ) -> Expression:
        node = Expression("", value.size)
        self._uses[value].append(_Use(node, block, before, depth, role))
        return node

    def _effect(self, block: values.Block, at: int) -> Expression:
        value = block.effects[at]
        self._facts[value] = _Facts(
            (self._tree.rank[block], at + 1), 0, self._counts[value] == 1 + (value.op != "Load")
        )
        roles = ["address" * (value.op in ("Load", "Store")), *[""] * len(value.args)]
        operands = [self._use(arg, block, at, 1, role) for arg, role in zip(value.args, roles, strict=False)]
        if value.op == "Store":
            target = Expression("Load", operands[1].size, operands[:1], addr=value.addr)
            return Expression("Assign", 0, [target, operands[1]], addr=value.addr)
        return Expression(value.op, value.size, operands, value.about, addr=value.addr)

    def _ending(self, block: values.Block) -> list[Statement]:
        end = len(block.effects)
        for phi in block.phis:
            self._facts[phi] = _Facts((self._tree.rank[block], 0))
        whole = self._work.builder.join(list(block.args)) if len(block.args) > 1 else None
        parts = [
            self._use(arg, block, end) for arg in ([whole] if whole and whole.op == "Call" else block.args)
        ]
        node = parts[0] if parts else None
        for part in parts[1:]:
            node = node and Expression("Concat", node.size + part.size, [part, node])
        last = Statement(_ENDINGS[block.ending], node, addr=block.last, cases=[*block.cases])
        copies = []
        for successor in block.successors if block.ending == "jump" else ():
            for phi, value in zip(successor.phis, block.brings(successor), strict=True):
                if value.op == "Undefined":
                    self._local(phi).may_be_unset = True
                elif value is not phi:
                    pair = [read(self._local(phi)), self._use(value, block, end, role="copy")]
                    copies.append(
                        Expression("Assign", 0, pair, addr=value.addr if value.args else block.last)
                    )
        return [Statement("block", Expression("Comma", 0, copies)), last] if copies else [last]

    def _pure_values(self) -> list[Value]:
        """Each after its operands."""
        order, facts = [], self._facts
        waiting = [(value, False) for value in self._uses]
        while waiting:
            value, is_ready = waiting.pop()
            if is_ready:
                facts[value] = self._describe(value)
                order.append(value)
            elif value not in facts:
                facts[value] = _Facts((0, 0))
                if value.op not in PINNED and value.args:
                    waiting += [(value, True), *((arg, False) for arg in value.args)]
        return order

    def _describe(self, value: Value) -> _Facts:
        facts, counts = self._facts, self._counts
        latest = max(value.args, key=lambda arg: facts[arg].ready)
        own = [facts[arg] for arg in value.args if counts[arg] == 1 or arg.op in _CONVERSIONS]
        return _Facts(
            facts[latest].ready,
            (value.op not in _CONVERSIONS) + sum(part.cost for part in own),
            facts[latest].ends_effect and (latest.op in PINNED or counts[latest] == 1),
            (value.op in DIVISIONS and value.args[1].op != "Const")
            or any(facts[arg].can_trap for arg in value.args),
        )

    # Pure values

    def _place(self, value: Value) -> None:
        uses, facts = self._uses[value], self._facts[value]
        is_kept = (
            not facts.can_trap
            and self._homes.is_kept(value)
            and not any(map(self._homes.is_kept, value.args))
        )
        if is_kept:
            groups = [uses]
        elif len(uses) > 1 and self._is_repeated(value, uses):
            groups = [[use] for use in uses]
        else:
            groups = self._by_dominance(uses) if len(uses) > 1 else [uses]
            is_carried = any(use.role == "copy" for use in uses)
            if (
                len(groups) > 1
                and not facts.can_trap
                and (facts.cost > _LONGEST_REPEATED or facts.ends_effect or is_carried)
            ):
                groups = [uses]
        for group in groups:
            if len(group) == 1 and not is_kept and (group[0].depth < _DEEPEST or facts.cost < 2):
                self._fill(value, group[0])
                continue
            block = self._tree.common(use.block for use in group)
            before = min((use.before for use in group if use.block is block), default=len(block.effects))
            if facts.ends_effect and not facts.can_trap:
                block, before = self._blocks[facts.ready[0]], facts.ready[1]
            local, node = Local(value.size), Expression("", value.size)
            self.values[local].append(value)
            self._inserted[block, before].append(assign(local, node, value.addr))
            self._fill(value, _Use(node, block, before))
            for use in group:
                use.node.op, use.node.local, use.node.is_truth = "Local", local, value.mask == 1

    def _is_repeated(self, value: Value, uses: list[_Use]) -> bool:
        """Whether it is so short that a name would only be one more thing to look up."""
        facts, is_offset = self._facts[value], value.op == "Add" and value.args[1].op == "Const"
        if all(use.role == "address" for use in uses):
            return is_offset or (len(uses) <= 2 and facts.cost <= _LONGEST_ADDRESS and not facts.ends_effect)
        if any(use.role == "copy" for use in uses) or facts.ends_effect:
            return False
        if value.op in _CONVERSIONS:
            return not facts.cost
        is_steady = is_offset and value.args[0].op in ("Input", "Load", "Call", "Alloca")
        return facts.cost == 1 and (value.op in TESTS or is_steady)

    def _by_dominance(self, uses: list[_Use]) -> list[list[_Use]]:
        groups: list[list[_Use]] = []
        for use in sorted(uses, key=lambda use: self._tree.position[use.block]):
            if groups and self._tree.covers(groups[-1][0].block, use.block):
                groups[-1].append(use)
            else:
                groups.append([use])
        return groups

    def _fill(self, value: Value, use: _Use) -> None:
        node, block, before, depth, role = use
        node.op, node.value, node.addr, node.is_truth = value.op, value.about, value.addr, value.mask == 1
        role = role if role == "address" else ""
        node.operands = [
            self._use(arg, block, before, depth + (value.op not in _CONVERSIONS), role) for arg in value.args
        ]
        if value.op in ("And", "Or") and all(
            arg.mask == 1 and arg.size == 1 and arg.op != "Const" for arg in value.args
        ):
            node.op = f"Logical{value.op}"

    # Values that need no computing

    def _atom(self, value: Value) -> Expression:
        if value.op == "Const":
            return Expression("Const", value.size, value=value.number)
        if value.op == "Address":
            return self._frame.address(value.number)
        if value.op in ("Global", "Import"):
            return self._symbols.address(value)
        if value.op == "Opaque":
            return Expression("Opaque", value.size, value=value.about, addr=value.addr)
        if value.op == "Input" and value not in self.locals and not is_foreign(self._work, value):
            return Expression("Entry", value.size, value=value.about.register)
        return Expression("Local", value.size, local=self._local(value), is_truth=value.mask == 1)

    def _local(self, value: Value) -> Local:
        if value not in self.locals:
            local = self.locals[value] = Local(
                value.size, source=value.about if value.op == "Input" else None
            )
            local.may_be_unset = value.op == "Undefined" and value.about.startswith("stack")
            self.values[local].append(value)
        return self.locals[value]
