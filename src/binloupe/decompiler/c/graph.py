"""The function as a `Flow`, for analyses that need no decompiler."""

from binloupe.decompiler.c.function import Function
from binloupe.decompiler.c.steps import Step
from binloupe.decompiler.c.tree import Expression, Statement
from binloupe.decompiler.work import Work
from binloupe.ir.evaluate import GIVE_FLOATS, ones, signed
from binloupe.model import flow
from binloupe.model.flow import UNNAMED, Flow, Term

_NAMES = {
    "Eq": "CmpEQ", "Ne": "CmpNE", "Less": "CmpLT", "SLess": "CmpLT", "LessEq": "CmpLE", "SLessEq": "CmpLE",
    "Select": "Choose", "ZExt": "Convert", "SExt": "Convert", "SDiv": "Div", "SMod": "Mod", "Opaque": "Intrinsic",
}  # fmt: skip
_SIGNED = frozenset({"SLess", "SLessEq", "SExt", "SDiv", "SMod"})


def flow_of(function: Function, steps: list[Step], lines: dict[Statement, int]) -> Flow:
    made = [flow.Step(None if position else 0, None, step.successors) for position, step in enumerate(steps)]
    for step, (statement, successors) in zip(made, steps, strict=True):
        if statement:
            step.line, step.returns = lines.get(statement), statement.kind == "return"
            step.term = _term(function, statement.expression) if statement.expression else None
            step.successors = _taken(function.work, statement, successors)
            step.is_test = statement.kind in ("if", "while", "do-while") and len(step.successors) == 2
    places = [str(argument.places[0]) for argument in function.work.signature.arguments]
    frame = {v.key: v.offset for v in function.variables if v.in_memory and v.offset is not None}
    return Flow(made, convention_name(function.work), places, frame)


def _taken(work: Work, statement: Statement, successors: list[int]) -> list[int]:
    node = statement.expression
    if node and node.op == "Call" and (not node.value.piece.targets or node.value.piece in work.endless):
        return []
    is_endless = statement.kind == "while" and node and node.integer
    return successors[:-1] if is_endless or None in statement.cases else successors


def convention_name(work: Work) -> str:
    signature, conventions = work.signature, work.context.processor.conventions
    used = tuple(place.register for place in signature.places() if place.register)
    if signature.is_declared or work.context.integers:
        return signature.convention.name
    pops = signature.pops > 0 and signature.pops >= signature.stack_bytes(work.context)
    fitting = (c for c in conventions.values() if c.integers == used and (used or c.callee_pops == pops))
    return next((convention.name for convention in fitting), "registers")


def _term(function: Function, node: Expression) -> Term:
    op, bits, local = node.op, 8 * node.size, node.local
    if op == "Import":
        return Term("Const", bits, value=function.symbols.imported(node.value).ref, is_address=True)
    if local and local.addr is not None:
        return Term("Const", bits, value=int(function.symbols.mark(local).ref) + node.value, is_address=True)
    if local:
        key = UNNAMED if local.name.startswith(UNNAMED) and op == "Address" else local.key
        return Term(op, bits, [Term("Const", bits, value=node.value)] if op == "Address" else [], key)
    if op in ("Const", "Global"):
        return (
            Term("Const", bits, value=node.value, is_address=op == "Global")
            if node.value <= ones(8)
            else Term("Unknown", bits)
        )
    operands = [_term(function, operand) for operand in node.operands]
    if op == "Load" and (place := operands[0]).op == "Address" and not place.operands[0].value:
        held = node.operands[0].local
        if held and held.type.is_scalar and held.type.size == node.size and place.value != UNNAMED:
            return Term("Local", bits, value=held.key)
    if op == "Step":
        return Term("Sub", bits, [operands[0], _term(function, node.operands[0].operands[1].operands[1])])
    if op == "Slice":
        whole, count = operands[0], 8 * node.operands[1].value
        return Term(
            "Convert",
            bits,
            [Term("Shr", whole.bits, [whole, Term("Const", 8, value=count)]) if count else whole],
        )
    if op == "Add" and (number := node.operands[1].integer) and signed(number, node.size) < 0:
        return Term("Sub", bits, [operands[0], Term("Const", bits, value=-number & ones(min(node.size, 8)))])
    value = node.addr if op == "Call" else node.value if isinstance(node.value, str) else None
    return Term(
        "Float" if op in GIVE_FLOATS or op == "FCmp" else _NAMES.get(op, op),
        bits,
        operands,
        value,
        op in _SIGNED,
    )
