"""Reads angr's simplified blocks, still in SSA form."""

import re
from typing import Any

from angr.ailment import Expr, Stmt
from angr.utils.ail import is_phi_assignment

from binloupe.engines.angr import compat
from binloupe.engines.angr.c.blocks import Block, Phi, in_order
from binloupe.engines.angr.c.tree import Expression, Local, Statement, constant, resize, to_signed
from binloupe.engines.angr.machine import Machine

_EXPRESSIONS = (
    "VirtualVariable", "Const", "BinaryOp", "Load", "Convert", "Call", "Reinterpret", "UnaryOp", "ITE",
    "Extract", "Insert", "StackBaseOffset", "VEXCCallExpression", "DirtyExpression", "Register",
)  # fmt: skip
_JUMPS = (Stmt.Jump, Stmt.ConditionalJump, Stmt.Return)
_BEFORE_ENTRY = (-1, -1)
"""How a phi names the function's caller."""
_PLAIN_NAMES = {"mbusevent_imbe_fence": "__memory_barrier"}
_HELPER_PREFIX = re.compile(r"^\w+?g_(?:calculate_|dirtyhelper_)?")


class Reader:
    def __init__(self, machine: Machine, clinic: Any) -> None:
        """`clinic` is angr's front end, which has simplified the function."""
        self._machine = machine
        self._word = machine.arch.bits
        self._clinic = clinic
        self._locals: dict[Any, Local] = {}
        self.arguments = [self._local(variable) for _, (variable, _) in sorted(clinic.arg_vvars.items())]
        for position, local in enumerate(self.arguments):
            local.position = position
        self.unsupported: set[str] = set()
        self.lost: set[int] = set()
        """Places where angr's statements and its graph disagree."""

    # Control flow

    def blocks(self, graph: Any) -> list[Block]:
        """The first is an empty one, so that nothing jumps to it."""
        nodes = sorted(graph, key=lambda node: (node.addr, node.idx or 0))
        blocks = {(node.addr, node.idx): Block(node.addr, []) for node in nodes}
        entry = blocks[self._clinic.entry_node_addr]
        start = blocks[_BEFORE_ENTRY] = Block(entry.addr, [Statement("goto")], [entry])
        for node in nodes:
            block = blocks[node.addr, node.idx]
            block.successors = sorted((blocks[n.addr, n.idx] for n in graph.succ[node]), key=lambda b: b.addr)
            self._fill(block, node.statements)
        for node in nodes:
            for phi in filter(is_phi_assignment, node.statements):
                blocks[node.addr, node.idx].phis.append(self._phi(phi, blocks[node.addr, node.idx], blocks))
        return in_order([start, *blocks.values()])

    def _phi(self, node: Any, block: Block, blocks: dict[Any, Block]) -> Phi:
        phi = Phi(self._expression(node.dst), {})
        for key, value in node.src.src_and_vvars:
            if value is None:
                continue
            if key in blocks and block in blocks[key].successors:
                phi.sources[blocks[key]] = self._expression(value)
            else:
                self.lost.add(block.addr)
        return phi

    def _fill(self, block: Block, nodes: list[Any]) -> None:
        nodes = [node for node in nodes if not is_phi_assignment(node) and not compat.is_no_operation(node)]
        last = nodes.pop() if nodes and isinstance(nodes[-1], _JUMPS) else None
        for node in nodes:
            addr = node.tags.get("ins_addr")
            if isinstance(node, _JUMPS):
                # An atomic instruction starts again if its swap fails, which C does not show.
                if _value(getattr(node, "true_target", None)) != addr:
                    self.lost.add(addr)
                continue
            effects = [Statement("do", effect, addr=addr) for effect in self._effects(node)]
            if isinstance(node, Stmt.Store) and node.guard is not None:
                effects = [Statement("if", self._expression(node.guard), [effects, []], addr)]
            block.body += effects
        block.body.append(self._end(block, last))

    def _end(self, block: Block, node: Any) -> Statement:
        addr = node.tags.get("ins_addr") if node is not None else None
        targets = block.successors
        if isinstance(node, Stmt.Return):
            block.successors = []
            return Statement("return", next(map(self._expression, node.ret_exprs), None), addr=addr)
        if isinstance(node, Stmt.Jump) and len(targets) != 1:
            return Statement("goto", self._expression(node.target), addr=addr)
        if isinstance(node, Stmt.ConditionalJump) and len(targets) == 2:
            yes, no = _value(node.true_target), _value(node.false_target)
            if yes == targets[1].addr or no == targets[0].addr:
                targets.reverse()
            if (yes != targets[0].addr and no != targets[1].addr) or targets[0].addr == targets[1].addr:
                self.lost.add(addr or block.addr)
            return Statement("if", self._expression(node.condition), addr=addr)
        if len(targets) > 1 or (node is not None and not targets):
            self.lost.add(addr or block.addr)
            del targets[1:]
        return Statement("goto" if targets else "stop", addr=addr)

    def _effects(self, node: Any) -> list[Expression]:
        addr = node.tags.get("ins_addr")
        if isinstance(node, Stmt.Assignment | Stmt.WeakAssignment):
            return [_assign(self._expression(node.dst), self._expression(node.src), addr)]
        if isinstance(node, Stmt.Store):
            place = Expression("Load", 8 * node.size, [self._expression(node.addr)])
            return [_assign(place, self._expression(node.data), addr)]
        if isinstance(node, Stmt.SideEffectStatement):
            call = self._expression(node.expr)
            result = node.ret_expr if node.ret_expr is not None else node.fp_ret_expr
            return [call if result is None else _assign(self._expression(result), call, addr)]
        if isinstance(node, Stmt.CAS):
            operands = [self._expression(operand) for operand in (node.addr, node.expd_lo, node.data_lo)]
            swap = Expression("Intrinsic", node.old_lo.bits, operands, "__compare_and_swap")
            return [_assign(self._expression(node.old_lo), swap, addr)]
        if isinstance(node, Stmt.DirtyStatement):
            return [self._expression(node.dirty)]
        if isinstance(node, Stmt.Label):
            return []
        return [self._unknown(node)]

    # Values

    def _local(self, variable: Any) -> Local:
        if variable.varid not in self._locals:
            place = variable.oident[1] if variable.was_parameter else variable.oident
            kind = variable.parameter_category if variable.was_parameter else variable.category
            local = self._locals[variable.varid] = Local(variable.bits)
            if kind == Expr.VirtualVariableCategory.STACK:
                local.offset = to_signed(place % (1 << self._word), self._word)
            elif kind == Expr.VirtualVariableCategory.REGISTER:
                local.register = self._machine.register_holding(place)
        local = self._locals[variable.varid]
        local.bits = max(local.bits, variable.bits)
        return local

    def _expression(self, node: Any) -> Expression:
        kind = next((name for name in _EXPRESSIONS if isinstance(node, getattr(Expr, name))), None)
        result: Expression = getattr(self, f"_{kind}")(node) if kind else self._unknown(node)
        if kind not in ("VirtualVariable", "Const") and result.addr is None:
            result.addr = node.tags.get("ins_addr")
        return result

    def _with(self, op: str, node: Any, *operands: Any, **fields: Any) -> Expression:
        return Expression(op, node.bits or self._word, [self._expression(o) for o in operands], **fields)

    def _unknown(self, node: Any) -> Expression:
        self.unsupported.add(type(node).__name__)
        return Expression("Intrinsic", self._word, value="__unknown")

    def _VirtualVariable(self, node: Any) -> Expression:
        return Expression("Local", node.bits, local=self._local(node))

    def _Register(self, node: Any) -> Expression:
        name = self._machine.register_holding(node.reg_offset)
        return Expression("Local", node.bits, local=self._locals.setdefault(name, Local(node.bits, name)))

    def _Const(self, node: Any) -> Expression:
        if (text := compat.built_string(self._clinic, node)) is not None:
            return Expression("Const", self._word, value=text)
        if isinstance(node.value, float):
            return Expression("Const", node.bits, value=node.value, floating=True)
        return constant(node.value, node.bits)

    def _StackBaseOffset(self, node: Any) -> Expression:
        offset = to_signed(node.offset % (1 << self._word), self._word)
        return Expression("Address", self._word, value=0, local=Local(8, offset=offset))

    def _Load(self, node: Any) -> Expression:
        load = self._with("Load", node, node.addr)
        if node.guard is None or node.alt is None:
            return load
        return Expression(
            "Choose", node.bits, [self._expression(node.guard), load, self._expression(node.alt)]
        )

    def _UnaryOp(self, node: Any) -> Expression:
        if node.op == "Reference" and isinstance(node.operand, Expr.VirtualVariable):
            return Expression("Address", self._word, value=0, local=self._local(node.operand))
        return self._with(node.op, node, node.operand, floating=bool(getattr(node, "floating_point", False)))

    def _BinaryOp(self, node: Any) -> Expression:
        op = node.op.removesuffix("s") if node.op.startswith("Cmp") else node.op
        if node.vector_count and node.vector_count > 1 and op not in ("And", "Or", "Xor"):
            op = f"{op.removesuffix('V')}_{node.vector_size}x{node.vector_count}"
        signed = bool(node.signed) or op == "Sar"
        result = self._with(op, node, *node.operands[-2:], signed=signed, floating=bool(node.floating_point))
        if op == "Mull":
            result.op, result.operands = "Mul", [resize(o, node.bits, signed=signed) for o in result.operands]
        return result

    def _Convert(self, node: Any) -> Expression:
        from_float, to_float = (kind == Expr.Convert.TYPE_FP for kind in (node.from_type, node.to_type))
        if from_float or to_float:
            return self._with(
                "Cast", node, node.operand, signed=node.is_signed, floating=to_float, value=from_float
            )
        if 1 < node.bits < node.from_bits and node.bits not in (8, 16, 32, 64, 80, 128, 256):
            # C has no such type, so the value keeps its size and loses its high bits.
            mask = constant((1 << node.bits) - 1, node.from_bits)
            return Expression("And", node.from_bits, [self._expression(node.operand), mask])
        return self._with("Convert", node, node.operand, signed=bool(node.is_signed))

    def _Reinterpret(self, node: Any) -> Expression:
        return resize(self._expression(node.operand), node.bits)

    def _ITE(self, node: Any) -> Expression:
        return self._with("Choose", node, node.cond, node.iftrue, node.iffalse)

    def _Extract(self, node: Any) -> Expression:
        base, offset = self._expression(node.base), self._expression(node.offset)
        if base.local and base.local.offset is not None and base.op == "Local" and offset.integer:
            return Expression(
                "Load", node.bits, [Expression("Address", self._word, [], offset.integer, base.local)]
            )
        if offset.integer != 0:
            count = Expression("Mul", offset.bits, [offset, constant(8, offset.bits)])
            base = Expression(
                "Shr", base.bits, [base, constant(8 * offset.integer, 16) if offset.integer else count]
            )
        return resize(base, node.bits)

    def _Insert(self, node: Any) -> Expression:
        result = self._with("Insert", node, node.base, node.offset, node.value)
        result.value = bool(node.base.tags.get("uninitialized"))
        return result

    def _Call(self, node: Any) -> Expression:
        arguments = [argument for argument in node.args or () if argument is not None]
        if isinstance(node.target, str):
            return self._with("Intrinsic", node, *arguments, value=node.target)
        return self._with("Call", node, node.target, *arguments)

    def _VEXCCallExpression(self, node: Any) -> Expression:
        name = re.sub(r"\W+", "_", _HELPER_PREFIX.sub("", str(node.callee))).strip("_").lower()
        return self._with("Intrinsic", node, *node.operands, value=_PLAIN_NAMES.get(name, f"__{name}"))

    _DirtyExpression = _VEXCCallExpression


def _value(target: Any) -> int | None:
    return target.value if isinstance(target, Expr.Const) else None


def _assign(target: Expression, value: Expression, addr: int | None) -> Expression:
    if value.op == "Call":
        value.bits = target.bits
    return Expression("Assign", target.bits, [target, value], addr=addr)
