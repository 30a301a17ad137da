"""Takes one function from angr's structured code to text."""

from typing import Any, NamedTuple

from msgspec import msgpack

from binloupe.engines.angr.c import floats, flow, frame, merging, switches
from binloupe.engines.angr.c.expressions import Expressions
from binloupe.engines.angr.c.graph import flow_of
from binloupe.engines.angr.c.inference import Inference
from binloupe.engines.angr.c.printer import Printer
from binloupe.engines.angr.c.reading import Reader
from binloupe.engines.angr.c.simplifying import narrow_result, simplify
from binloupe.engines.angr.c.symbols import Symbols
from binloupe.engines.angr.c.tree import expressions, statements
from binloupe.engines.angr.c.types import Types, is_float
from binloupe.engines.angr.signatures import Facts
from binloupe.model.pseudocode import Pseudocode


class Written(NamedTuple):
    pseudocode: Pseudocode
    missing_calls: set[int]
    lost_jumps: set[int]
    """Jumps whose target is not in the text, or is not known."""


def write(facts: Facts, reader: Reader, root: Any) -> Written:
    machine, pieces = facts.body.machine, facts.trace.pieces
    maker, symbols = Types(machine.arch), Symbols(facts)
    calls = {pieces[addr].last: signature for addr, signature in facts.calls.items()}
    body = reader.body(root)
    floats.restore_scalars(body, pieces.values())
    switches.restore_switches(body, pieces, thumb=facts.body.function.thumb)
    lost = flow.link_labels(body)
    lost |= {s.addr or facts.body.entry for s in statements(body) if s.kind == "goto" and s.expression}
    for local, argument in zip(reader.arguments, facts.signature.arguments, strict=True):
        local.bits = 8 * argument.size
        if facts.signature.declared or is_float(argument.type):
            local.type = maker.complete(argument.type)

    merging.join_phis(body, reader.joined())
    frame.split_partial_writes(body, machine.arch.bits)
    simplify(body)
    merging.merge_variables(body, reader.arguments, copies=not lost)
    simplify(body)
    result = facts.signature.result and maker.complete(facts.signature.result)
    if not facts.signature.declared and not is_float(result) and narrow_result(body):
        result = maker.integer(32)
    frame.lay_out(body, facts)
    merging.fold_temporaries(body)
    simplify(body)
    stops = {piece.last for piece in pieces.values() if piece.calls and not piece.successors}
    flow.flatten(body, stops)
    switches.inline_cases(body, stops)
    flow.drop_final_return(body)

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
