"""Values at call sites."""

from collections.abc import Iterator

from binloupe.analysis.dataflow.def_use import Function
from binloupe.analysis.dataflow.values import Value, Values
from binloupe.model.flow import Term
from binloupe.model.text import quoted, shorten
from binloupe.operations.dataflow.functions import Reader
from binloupe.operations.framework.messages import Row


class Possible(Row, kw_only=True):
    function: str
    addr: str
    of: str
    values: list[str] = []
    others: list[str] = []
    """Where any further values come from. With none, `values` is complete."""
    text: str
    """Last, since a long line of pseudocode would push the columns after it out of line."""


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
