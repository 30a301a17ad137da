"""Takes one function from angr's simplified blocks to text."""

from typing import Any, NamedTuple

from msgspec import msgpack

from binloupe.engines.angr.c import floats, flow, frame, merging, phis, switches
from binloupe.engines.angr.c.blocks import Block, code_of, tidy
from binloupe.engines.angr.c.expressions import Expressions
from binloupe.engines.angr.c.folding import fold_temporaries
from binloupe.engines.angr.c.graph import flow_of
from binloupe.engines.angr.c.inference import Inference
from binloupe.engines.angr.c.joining import join_conditions
from binloupe.engines.angr.c.loops import shape_loops
from binloupe.engines.angr.c.printer import Printer
from binloupe.engines.angr.c.reading import Reader
from binloupe.engines.angr.c.simplifying import narrow_result, simplify
from binloupe.engines.angr.c.structuring import nest
from binloupe.engines.angr.c.symbols import Symbols
from binloupe.engines.angr.c.tree import Statement, expressions
from binloupe.engines.angr.c.types import Types, is_float
from binloupe.engines.angr.signatures import Facts
from binloupe.model.pseudocode import Pseudocode


class Written(NamedTuple):
    pseudocode: Pseudocode
    missing_calls: set[int]
    lost_jumps: set[int]
    """Jumps whose target is not in the text, or is not known."""


def structured(blocks: list[Block]) -> list[Statement]:
    body = nest(join_conditions(tidy(blocks)))
    flow.drop_unreached(body)
    flow.flatten(body)
    shape_loops(body)
    flow.drop_unreached(body)
    return body


def write(facts: Facts, reader: Reader, graph: Any) -> Written:
    machine, pieces = facts.body.machine, facts.trace.pieces
    maker, symbols = Types(machine.arch), Symbols(facts)
    calls = {pieces[addr].last: signature for addr, signature in facts.calls.items()}
    blocks = reader.blocks(graph)
    floats.restore_scalars(code_of(blocks), pieces.values())
    lost = reader.lost | switches.restore_switches(blocks, pieces, thumb=facts.body.function.thumb)
    for local, argument in zip(reader.arguments, facts.signature.arguments, strict=True):
        local.bits = 8 * argument.size
        if facts.signature.declared or is_float(argument.type):
            local.type = maker.complete(argument.type)

    phis.decide_early(blocks)
    blocks = phis.return_early(blocks)
    merging.join_phis(blocks, reader.arguments)
    body = code_of(blocks)
    frame.split_partial_writes(body, machine.arch.bits)
    simplify(body)
    merging.merge_variables(blocks, reader.arguments, frame.argument_homes(facts))
    simplify(body)
    result = facts.signature.result and maker.complete(facts.signature.result)
    if not facts.signature.declared and not is_float(result) and narrow_result(body):
        result = maker.integer(32)
    frame.lay_out(body, facts)
    blocks = tidy(blocks)
    fold_temporaries(code_of(blocks))
    blocks = switches.add_defaults(blocks)
    fold_temporaries(code_of(blocks))
    simplify(code_of(blocks))
    switches.restore_values(blocks)
    body = structured(blocks)
    fold_temporaries(body)
    simplify(body)
    flow.drop_silent(body)

    variables = frame.name_variables(body, reader.arguments, facts)
    misfits = frame.apply_given_types(variables, facts)
    Inference(symbols, calls, maker).run(body, variables)
    printer = Printer(facts, Expressions(symbols, calls, maker))
    pseudocode = printer.run(body, variables, result)
    pseudocode.flow = msgpack.encode(flow_of(facts, symbols, body, printer.line_of))
    pseudocode.warnings += misfits
    if reader.unsupported:
        pseudocode.warnings.append(
            f"`__unknown()` stands for angr's {', '.join(sorted(reader.unsupported))}."
        )
    shown = {node.addr for node in expressions(body) if node.op == "Call"}
    missing = {piece.last for piece in pieces.values() if piece.calls} - shown
    return Written(pseudocode, {*map(machine.code_address, missing)}, {*map(machine.code_address, lost)})
