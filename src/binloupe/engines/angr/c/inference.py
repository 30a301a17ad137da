"""Chooses a type for each variable from how it is used.

A wrong choice costs only casts: the printer writes what the machine does, whatever the types.
"""

from collections import Counter, defaultdict
from typing import Any

from binloupe.engines.angr.c import types
from binloupe.engines.angr.c.symbols import Symbols
from binloupe.engines.angr.c.tree import Expression, Local, Statement, expressions, split_offset
from binloupe.engines.angr.calls import Signature

SIGN_MATTERS = ("CmpLT", "CmpLE", "CmpGT", "CmpGE", "Div", "Mod", "Shr", "Sar")
# How much each kind of evidence counts.
_ANY_POINTER, _COPIED, _ACCESSED, _PASSED, _RETURNED = range(5)
_ROUNDS = 3


class Inference:
    def __init__(self, symbols: Symbols, calls: dict[int, Signature], maker: types.Types) -> None:
        self._symbols = symbols
        self._calls = calls
        self._types = maker
        self._word = types.bits(maker.void_pointer)
        self._best: dict[Local, tuple[int, Any]] = {}
        self._accesses: defaultdict[Local, list[tuple[int, int]]] = defaultdict(list)
        self._signedness: Counter[Local] = Counter()

    def run(self, body: list[Statement], variables: list[Local]) -> None:
        nodes = list(expressions(body))
        for node in nodes:
            self._observe(node)
        for local, accesses in self._accesses.items():
            width = accesses[0][1]
            if width <= 64 and all(size == width and offset * 8 % width == 0 for offset, size in accesses):
                self._suggest(local, _ACCESSED, self._types.pointer(self._types.integer(width)))
            else:
                self._suggest(local, _ACCESSED, self._types.void_pointer)
        copies = [
            (target, source)
            for node in nodes
            if node.op == "Assign" and (target := node.operands[0].variable)
            if (source := split_offset(node.operands[1])[0].variable)
        ]
        loads = [node.operands for node in nodes if node.op == "Assign" and node.operands[1].op == "Load"]
        for _ in range(_ROUNDS):
            for place, load in loads:
                self._suggest(place.variable, _RETURNED, self._declared_type(load))
            for pair in copies:
                for one, other in (pair, pair[::-1]):
                    known = other.type or self._best.get(other, (0, None))[1]
                    if types.is_pointer(known) or types.is_float(known):
                        self._suggest(one, _COPIED, known)
        for local in variables:
            default = self._types.integer(local.bits, self._signedness[local] >= 0)
            local.type = local.type or self._best.get(local, (0, default))[1]

    def _declared_type(self, load: Expression) -> Any:
        """The type of a member or a global that is read, if it has been declared."""
        base, offset = split_offset(load.operands[0])
        if base.integer is not None and (kind := self._symbols.given_type(base.integer)):
            offset = self._symbols.data(base.integer)[1]
        elif base.local:
            kind = base.local.type or self._best.get(base.local, (0, None))[1]
            if base.op == "Address":
                offset += base.value
            else:
                kind = kind.pts_to if types.is_pointer(kind) else None
        else:
            return None
        if found := types.member(kind, offset, load.bits):
            return found[1]
        return kind if not offset and types.is_pointer(kind) and not types.is_void(kind.pts_to) else None

    def _suggest(self, local: Local | None, weight: int, kind: Any) -> None:
        if local is None or kind is None or types.bits(kind) != local.bits:
            return
        if (
            types.is_pointer(kind)
            and types.is_void(kind.pts_to)
            and weight > _ACCESSED
            and not types.is_handle(kind)
        ):
            weight = _ANY_POINTER
        if weight > self._best.get(local, (-1, None))[0]:
            self._best[local] = weight, kind

    def _observe(self, node: Expression) -> None:
        operands = node.operands
        if node.op == "Load":
            self._observe_access(node)
        elif node.op == "Assign":
            self._observe_assignment(*operands)
        elif node.op == "Call":
            self._observe_call(node)
        elif node.value if node.op == "Cast" else node.floating:
            for operand in operands:
                self._suggest(operand.variable, _RETURNED, self._types.floating(operand.bits))
        elif node.op in SIGN_MATTERS or (node.op == "Convert" and operands[0].bits < node.bits):
            # Any 32-bit result is extended with zeros, so that says little.
            says_little = node.op == "Convert" and not node.signed and operands[0].bits == 32
            for operand in operands[: 1 if node.op in ("Shr", "Sar") else 2]:
                if operand.variable and not says_little:
                    self._signedness[operand.variable] += 1 if node.signed else -1

    def _observe_access(self, node: Expression) -> None:
        base, offset = split_offset(node.operands[0])
        if self._symbols.is_address(offset):
            return
        if base.op == "Add":
            scaled = [operand.op in ("Mul", "Shl", "Convert") for operand in base.operands]
            if sum(scaled) != 1:
                return
            base = base.operands[scaled.index(False)]
        if base.variable:
            self._accesses[base.variable].append((offset, node.bits))

    def _observe_assignment(self, target: Expression, value: Expression) -> None:
        local = target.variable
        if value.op == "Call" and (call := self._calls.get(value.addr or 0)) and call.result is not None:
            if call.declared or types.is_float(call.result):
                self._suggest(local, _RETURNED, self._types.complete(call.result))
        elif value.floating and not value.op.startswith("Cmp"):
            self._suggest(local, _RETURNED, self._types.floating(value.bits))
        elif value.op == "Address":
            self._suggest(local, _ANY_POINTER, self._types.void_pointer)
        elif (
            value.integer is not None and value.bits == self._word and self._symbols.is_address(value.integer)
        ):
            string = self._symbols.string(value.integer)
            kind = self._types.text(wide=string.text[0] == "L") if string else self._types.void_pointer
            self._suggest(local, _COPIED if string else _ANY_POINTER, kind)

    def _observe_call(self, node: Expression) -> None:
        self._suggest(node.operands[0].variable, _ANY_POINTER, self._types.void_pointer)
        call = self._calls.get(node.addr or 0)
        for operand, argument in zip(node.operands[1:], call.arguments if call else (), strict=False):
            kind = self._types.complete(argument.type)
            if operand.op == "Address" and not operand.value and types.is_pointer(kind):
                if types.is_scalar(kind.pts_to):
                    self._suggest(operand.local, _PASSED, kind.pts_to)
            elif types.is_pointer(kind) or types.is_float(kind):
                self._suggest(operand.variable, _PASSED, kind)
