"""The order of the steps that turn values in blocks into a function of C."""

from dataclasses import dataclass

from binloupe.decompiler.c.addresses import Frame, Symbols
from binloupe.decompiler.c.apis import suggest_names
from binloupe.decompiler.c.blocks import Block, tidy
from binloupe.decompiler.c.coalescing import coalesce, hoist_steps
from binloupe.decompiler.c.cross_jumping import unshare
from binloupe.decompiler.c.edges import prepare_edges
from binloupe.decompiler.c.flow import drop_silent, drop_unreached, flatten
from binloupe.decompiler.c.inference import Inference
from binloupe.decompiler.c.loops import shape_loops
from binloupe.decompiler.c.lowering.operators import Lowering
from binloupe.decompiler.c.naming import Homes, give_keys, give_names, name_from_debug_information
from binloupe.decompiler.c.operands import name_operands
from binloupe.decompiler.c.scheduling import Scheduler
from binloupe.decompiler.c.short_circuit import join_conditions
from binloupe.decompiler.c.strings import Strings
from binloupe.decompiler.c.structuring import nest
from binloupe.decompiler.c.syntax import Code, step_of
from binloupe.decompiler.c.temporaries import fold_steps, propagate
from binloupe.decompiler.c.text_tests import join_text_tests
from binloupe.decompiler.c.tree import Expression, Local, Statement, expressions, parts_of, statements
from binloupe.decompiler.c.va_lists import name_lists, start_lists
from binloupe.decompiler.c.virtual_calls import VirtualCalls
from binloupe.decompiler.types import Member, Type
from binloupe.decompiler.work import Work
from binloupe.ir.evaluate import ones, signed


@dataclass
class Function:
    work: Work
    symbols: Symbols
    parameters: list[Local]
    variables: list[Local]
    """The others, in the order in which they are declared."""
    result: Type
    body: list[Statement]
    code: dict[Statement, Code]
    """The expression of each statement, as C."""

    def case(self, switch: Statement, key: int) -> int:
        """The number that C compares with."""
        size = switch.expression.size if switch.expression else 0
        return key & ones(size) if self.code[switch].bound is not None else signed(key & ones(size), size)


def to_function(work: Work) -> Function:
    symbols = Symbols(work)
    lowering = Lowering(work, symbols)
    prepare_edges(work.function, spread=not work.given.hints.kept)
    parameters = lowering.parameters = _parameters(work, lowering)
    scheduler = Scheduler(work, parameters, Frame(work, parameters), symbols, homes := Homes(work))
    body = structured(_with_variables(work, scheduler, homes))
    join_text_tests(list(expressions(body)), work.given.types.byte_order)
    nodes = list(expressions(body))
    used = dict.fromkeys(node.local for node in nodes if node.local and node.local.position is None)
    variables = [local for local in used if local.addr is None]
    give_keys(work, [*parameters, *variables])
    name_from_debug_information(work, variables)
    variables.sort(key=lambda local: (local.offset is not None, local.offset or 0))
    named = [symbols.callee(node.value).text for node in nodes if node.op == "Global"]
    named += [symbols.imported(node.value).text for node in nodes if node.op == "Import"]
    lowering.strings = Strings(work.context, body, nodes, work.given.hints.code_page)
    lowering.virtual_calls = VirtualCalls(work, nodes)
    name_lists(work, nodes, variables)
    suggest_names(work, nodes)
    give_names([*parameters, *variables], {*named, *(local.name for local in used if local.addr is not None)})
    returned = [s.expression for s in statements(body) if s.kind == "return" and s.expression]
    result = work.signature.result
    inference = Inference(work, lowering, [*parameters, *used])
    inference.run([] if work.is_plain else nodes, returned, result.type if result else None)
    kind = _result_type(work, lowering, inference, returned)
    if not work.is_plain:
        fold_steps(body, homes.is_named, lambda step: step_of(lowering.lower(step)) is not None)
    code = {s: _lower(s, s.expression, lowering, kind) for s in statements(body) if s.expression}
    name_operands(work, code)
    return Function(work, symbols, parameters, variables, kind, body, code)


def _parameters(work: Work, lowering: Lowering) -> list[Local]:
    found = []
    for position, (argument, value) in enumerate(zip(work.signature.arguments, work.parameters, strict=True)):
        first, kind = argument.places[0], lowering.carrier(argument)
        in_memory = value is None and not first.register
        local = Local(
            argument.size,
            first.offset if in_memory else None,
            position,
            in_memory=in_memory,
            name=argument.name,
        )
        local.given = kind if argument.type or kind.kind != "int" else None
        found.append(local)
    return found


def _with_variables(work: Work, scheduler: Scheduler, homes: Homes) -> list[Block]:
    blocks = scheduler.run()
    replaced = coalesce(blocks)
    for local, values in scheduler.values.items():
        for value in values:
            replaced.get(local, local).homes |= homes.of(value)
    blocks = tidy(blocks)
    if not work.is_plain:
        # A device's register, or a caller's buffer that a driver reads, may change between two readings.
        header = work.context.header
        propagate(blocks, homes.is_named, may_reread=header.format != "raw" and header.type != "driver")
        blocks = tidy(blocks)
    hoist_steps(blocks)
    start_lists(work, blocks)
    return blocks


def structured(blocks: list[Block]) -> list[Statement]:
    body = nest(unshare(join_conditions(tidy(blocks))))
    for step in (drop_unreached, flatten, shape_loops, drop_unreached, drop_silent):
        step(body)
    return body


def _result_type(work: Work, lowering: Lowering, inference: Inference, returned: list[Expression]) -> Type:
    if not (result := work.signature.result):
        return lowering.types.void
    kind = lowering.carrier(result)
    guesses = [guess for node in returned if (guess := inference.guess(node)) and guess.size == kind.size]
    if kind.is_tuple and not result.type:
        return _tuple_type(lowering, inference, kind, returned)
    if result.type or kind.kind != "int":
        return kind
    if any(node.op in ("Div", "Mod", "Shr") for node in returned) and kind.size >= 4:
        kind = lowering.types.integer(kind.size, False)
    fitting = (guess for guess in guesses if guess.kind in ("int", "pointer"))
    return max(fitting, key=lambda guess: guess.kind == "pointer", default=kind)


def _tuple_type(lowering: Lowering, inference: Inference, kind: Type, returned: list[Expression]) -> Type:
    parts = [member.type for member in kind.members]
    for node in returned:
        values = parts_of(node)
        whole = inference.guess(node) if node.variable else None
        guesses = (
            [m.type for m in whole.members]
            if whole and whole.is_tuple
            else list(map(inference.guess, values))
        )
        for at, guess in enumerate(guesses) if len(guesses) == len(parts) else ():
            if guess and guess.kind == "pointer" and parts[at].kind == "int" and parts[at].size == guess.size:
                parts[at] = lowering.types.void_pointer
    return lowering.types.several(parts)


def _lower(statement: Statement, node: Expression, lowering: Lowering, result: Type) -> Code:
    if statement.kind == "return":
        return lowering.given_to(node, result)
    if statement.kind == "switch":
        code = lowering.either(lowering.lower(node), node.size)
        return lowering.exact(code, node.size, code.bound is None)
    return lowering.lower(node) if statement.kind == "do" else lowering.truth(node)


def name_structures(function: Function) -> dict[Type, list[Member]]:
    """Numbers the inferred structures in the order in which they appear, and gives the members that do."""
    found: dict[Type, dict[int, Member]] = {}

    def note(kind: Type) -> None:
        while kind.kind in ("pointer", "array", "function"):
            kind = kind.target
        if kind.is_inferred:
            found.setdefault(kind, {})

    for kind in (*(local.type for local in function.parameters), function.result):
        note(kind)
    for root in function.code.values():
        for code in reversed(root.walk()):
            note(code.type)
            if code.op == "member" and (record := code.operands[0].type).is_inferred:
                found[record][code.value.offset] = code.value
    for number, record in enumerate(found, 1):
        record.name = f"struct s{number}"
    return {
        record: sorted(members.values(), key=lambda member: member.offset)
        for record, members in found.items()
    }
