"""Values at call sites, and paths from input to risky calls."""

from collections.abc import Iterator

from binloupe.analysis.dataflow.def_use import Function, callee_at
from binloupe.analysis.dataflow.taint import Path, Search, Stop
from binloupe.analysis.dataflow.values import Value, Values
from binloupe.library.effects import Known, known
from binloupe.model.flow import Term
from binloupe.model.text import quoted, shorten
from binloupe.operations.dataflow.functions import LineRow, Reader
from binloupe.operations.framework.messages import Row
from binloupe.queries.function_metrics import callers_of


class Possible(Row, kw_only=True):
    function: str
    addr: str
    of: str
    values: list[str] = []
    others: list[str] = []
    """Where any further values come from. With none, `values` is complete."""
    text: str
    """Last, since a long line of pseudocode would push the columns after it out of line."""


class PathRow(Row, kw_only=True):
    source: str
    sink: str
    argument: int
    risk: str = ""
    lines: list[LineRow]


def _spelled(reader: Reader, value: Value, bits: int) -> str:
    names = reader.call.names
    if isinstance(value, str):
        return quoted(shorten(value, 200))
    if isinstance(value, int):
        if value > 0xFF and value in reader.program.memory and bits == 8 * reader.program.memory.pointer_size:
            text = names.text_at(value)
            return quoted(shorten(text, 200)) if text else names.at(value) or hex(value)
        signed = value - (value >> bits - 1 << bits) if bits >= 32 else value
        return str(signed) if abs(signed) < 4096 else hex(value)
    if value.origin == "result":
        return f"set by {shorten(str(value.subject), 100)}"
    if not value.subject:
        return {"memory": "read from memory"}.get(value.origin, value.origin)
    name = reader.name(value.function, value.subject)
    return {"address": f"the address of {name}", "argument": f"{name} of {names.at(value.function)}"}.get(
        value.origin, name
    )


def possible(reader: Reader, values: Values, function: Function, step: int, term: Term, of: str) -> Possible:
    row = reader.row(function, reader.number(function, step) or 1, named=True)
    found = values.of(function, step, term)
    constants = sorted((v for v in found if isinstance(v, int | str)), key=lambda v: (isinstance(v, str), v))
    return Possible(
        function=row.function,
        addr=row.addr,
        text=row.text,
        of=of,
        values=list(dict.fromkeys(_spelled(reader, value, term.bits) for value in constants)),
        others=sorted({_spelled(reader, value, term.bits) for value in found.difference(constants)}),
    )


def at_call_sites(reader: Reader, values: Values, callee: int, argument: int) -> Iterator[Possible]:
    for caller, step, call in reader.calls_of(callee):
        for position, term in enumerate(call.operands[1:], 1):
            if argument in (0, position):
                row = possible(reader, values, caller, step, term, f"argument {position}")
                row.addr = hex(call.value) if isinstance(call.value, int) else row.addr
                yield row


def risky_functions(reader: Reader) -> list[int]:
    """Those with the fewest callers first, so that a thousand copies cannot crowd out one command."""
    program = reader.program
    named = {each.api: each.addr for each in reader.pointers.all}
    named |= {name.name: name.addr for name in program.names() if name.kind in ("import", "function")}
    found = [addr for name, addr in named.items() if (library := known(name)) and library.is_risky]
    return sorted(found, key=lambda addr: len(callers_of(program, addr)))


def _text_of(reader: Reader, found: set[Value]) -> str:
    """Empty unless it is one constant text."""
    value = next(iter(found)) if len(found) == 1 else None
    text = reader.call.names.text_at(value) if isinstance(value, int) else value
    return text if isinstance(text, str) else ""


def paths(reader: Reader, search: Search, sinks: list[int], argument: int) -> Iterator[PathRow]:
    values = Values(lambda _: None, 0)
    for sink in sinks:
        callee = callee_at(reader.program, sink, reader.pointers.at)
        name, library = callee.name, callee.known or Known()
        reader.call.control.report(f"Following the arguments of {shorten(name, 40)}")
        for caller, step, call in reader.calls_of(sink):
            terms = call.operands[1:]
            forms = [] if library.form is None else terms[library.form : library.form + 1]
            form = "".join(_text_of(reader, values.of(caller, step, term)) for term in forms)
            risks = library.risks_with(form) if library.is_risky else None
            for position, term in enumerate(terms):
                if argument != position + 1 and (argument or (risks is not None and position not in risks)):
                    continue
                is_own = position in library.inputs
                own = [Path(name, (Stop(caller, step),))]
                for path in own if is_own else search.paths_to(caller, step, term):
                    places = dict.fromkeys((f, reader.number(f, stop)) for f, stop in path.stops)
                    lines = [reader.row(f, number, named=True) for f, number in places if number]
                    risk = (risks or {}).get(position, "")
                    yield PathRow(
                        source=path.source, sink=name, argument=position + 1, risk=risk, lines=lines
                    )
