"""Reads angr's structured code, still in SSA form, into the tree."""

import re
from typing import Any

from angr.ailment import Block, Expr, Stmt

from binloupe.engines.angr import compat
from binloupe.engines.angr.c.tree import Expression, Local, Statement, constant, resize, to_signed
from binloupe.engines.angr.machine import Machine

_EXPRESSIONS = (
    "VirtualVariable", "Const", "BinaryOp", "Load", "Convert", "Call", "Reinterpret", "UnaryOp", "ITE",
    "Extract", "Insert", "StackBaseOffset", "MultiStatementExpression", "VEXCCallExpression",
    "DirtyExpression", "Register",
)  # fmt: skip
_PLAIN_NAMES = {"mbusevent_imbe_fence": "__memory_barrier"}
_HELPER_PREFIX = re.compile(r"^\w+?g_(?:calculate_|dirtyhelper_)?")


class Reader:
    def __init__(self, machine: Machine, decompiler: Any, tables: dict[int, list[int]]) -> None:
        """`tables` gives the targets of each block that ends in a jump through a table."""
        clinic = decompiler.clinic
        arguments = [variable for _, (variable, _) in sorted(clinic.arg_vvars.items())]
        phis = clinic.vvar_to_vvar
        self._machine = machine
        self._word = machine.arch.bits
        self._decompiler = decompiler
        self._dispatchers = {b.addr: (b, tables[b.addr]) for b in clinic.cc_graph if b.addr in tables}
        self._locals: dict[Any, Local] = {}
        self.arguments = [self._local(variable) for variable in arguments]
        for position, local in enumerate(self.arguments):
            local.position = position
        self._phis: dict[int, set[int]] = {source: {target} for source, target in phis.items()}
        self.unsupported: set[str] = set()

    def joined(self) -> list[tuple[Local, Local]]:
        """Pairs that a phi makes one variable. Some never appear in the code, and only link others."""
        return [
            (self._locals.setdefault(one, Local(0)), self._locals.setdefault(other, Local(0)))
            for one, others in sorted(self._phis.items())
            for other in sorted(others)
        ]

    # Control flow

    def body(self, node: Any) -> list[Statement]:
        if node is None:
            return []
        if isinstance(node, Block):
            self._dispatchers.pop(node.addr, None)
            inner = [converted for statement in node.statements for converted in self._statement(statement)]
            return [Statement("label", label=(node.addr, node.idx)), *inner]
        match type(node).__name__:
            case "SequenceNode" | "MultiNode":
                return [statement for child in node.nodes for statement in self.body(child)]
            case "CodeNode":
                return self.body(node.node)
            case "ConditionNode":
                return [self._if(node.condition, self.body(node.true_node), self.body(node.false_node))]
            case "CascadingConditionNode":
                rest = self.body(node.else_node)
                for condition, arm in reversed(node.condition_and_nodes):
                    rest = [self._if(condition, self.body(arm), rest)]
                return rest
            case "LoopNode":
                return self._loop(node)
            case "ConditionalBreakNode":
                return [self._if(node.condition, [Statement("break")], [])]
            case "BreakNode":
                return [Statement("break")]
            case "ContinueNode":
                return [Statement("continue")]
            case "SwitchCaseNode":
                cases = {
                    (key,) if isinstance(key, int) else tuple(key): arm for key, arm in node.cases.items()
                }
                before = self._dropped_dispatcher([arm.addr for arm in cases.values()])
                default = [] if node.default_node is None else [node.default_node]
                arms = [self.body(arm) for arm in (*cases.values(), *default)]
                keys = [*cases, *[None] * len(default)]
                return [*before, Statement("switch", self._expression(node.switch_expr), arms, cases=keys)]
            case "IncompleteSwitchCaseNode":
                return [statement for child in (node.head, *node.cases) for statement in self.body(child)]
        raise NotImplementedError(type(node).__name__)

    def _dropped_dispatcher(self, cases: list[int]) -> list[Statement]:
        """angr replaces the block that reads a jump table by the switch, whatever else that block does."""
        for addr, (block, targets) in self._dispatchers.items():
            if 2 * sum(case in targets for case in cases) > len(cases):
                del self._dispatchers[addr]
                return [s for node in block.statements for s in self._statement(node) if s.kind == "do"]
        return []

    def _if(self, condition: Any, then: list[Statement], otherwise: list[Statement]) -> Statement:
        return Statement("if", self._expression(condition), [then, otherwise])

    def _loop(self, node: Any) -> list[Statement]:
        first, step = (
            [] if part is None else self._statement(part) for part in (node.initializer, node.iterator)
        )
        condition = constant(1, 1) if node.condition is None else self._expression(node.condition)
        loop = Statement("do-while" if node.sort == "do-while" else "while", condition)
        loop.bodies = [self.body(node.sequence_node), step]
        return [*first, loop]

    def _statement(self, node: Any) -> list[Statement]:
        addr = node.tags.get("ins_addr")
        if isinstance(node, Stmt.Label):
            return [Statement("label", label=(addr, node.tags.get("block_idx")))] if addr is not None else []
        if isinstance(node, Stmt.Return):
            return [Statement("return", next(map(self._expression, node.ret_exprs), None), addr=addr)]
        if isinstance(node, Stmt.Jump):
            return self._goto(node.target, node.target_idx, addr)
        if isinstance(node, Stmt.ConditionalJump):
            then = self._goto(node.true_target, node.true_target_idx, addr)
            return [
                self._if(node.condition, then, self._goto(node.false_target, node.false_target_idx, addr))
            ]
        effects = [Statement("do", effect, addr=addr) for effect in self._effects(node)]
        if isinstance(node, Stmt.Store) and node.guard is not None:
            return [self._if(node.guard, effects, [])]
        return effects

    def _goto(self, target: Any, copy: int | None, addr: int | None) -> list[Statement]:
        if target is None:
            return []
        if isinstance(target, Expr.Const):
            return [Statement("goto", label=(target.value, copy), addr=addr)]
        return [Statement("goto", self._expression(target), addr=addr)]

    def _effects(self, node: Any) -> list[Expression]:
        addr = node.tags.get("ins_addr")
        if isinstance(node, Stmt.Assignment | Stmt.WeakAssignment):
            if isinstance(node.src, Expr.Phi):
                sources = {source.varid for _, source in node.src.src_and_vvars if source is not None}
                self._phis.setdefault(node.dst.varid, set()).update(sources)
                return []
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
        if isinstance(node, Stmt.Label) or compat.is_no_operation(node):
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
        if (text := compat.built_string(self._decompiler, node)) is not None:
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

    def _MultiStatementExpression(self, node: Any) -> Expression:
        effects = [effect for statement in node.stmts for effect in self._effects(statement)]
        value = self._expression(node.expr)
        return Expression("Comma", value.bits, [*effects, value]) if effects else value

    def _VEXCCallExpression(self, node: Any) -> Expression:
        name = re.sub(r"\W+", "_", _HELPER_PREFIX.sub("", str(node.callee))).strip("_").lower()
        return self._with("Intrinsic", node, *node.operands, value=_PLAIN_NAMES.get(name, f"__{name}"))

    _DirtyExpression = _VEXCCallExpression


def _assign(target: Expression, value: Expression, addr: int | None) -> Expression:
    if value.op == "Call":
        value.bits = target.bits
    return Expression("Assign", target.bits, [target, value], addr=addr)
