"""Makes a function's summary."""

from collections import defaultdict
from collections.abc import Iterator

from binloupe.analysis.dataflow.callees import INDIRECT
from binloupe.analysis.dataflow.def_use import Function, Write
from binloupe.analysis.dataflow.places import (
    ANYWHERE,
    FRAME,
    VALUE,
    Place,
    Pointer,
    Span,
    argument_of,
    elements,
)
from binloupe.analysis.dataflow.pointers import number_of
from binloupe.analysis.taint.summary import (
    INDEX,
    LOAD,
    LOOP,
    MARKED,
    NONE,
    STORE,
    Argument,
    Call,
    Grade,
    Sink,
    Store,
    Summary,
    Value,
)
from binloupe.analysis.taint.text_checks import TextChecks
from binloupe.arch import PROCESSORS
from binloupe.ir.graph import strongly_connected
from binloupe.library import effects
from binloupe.library.effects import RESULT, Known
from binloupe.model.flow import EXIT, Term

_GRADES = {"text": Grade.RAW, "value": Grade.RAW, "parsed": Grade.PARSED, "measure": Grade.MEASURED}
_MINDED = {
    effects.LENGTH: Grade.MEASURED, effects.ALLOCATION: Grade.PARSED, effects.UNBOUNDED: Grade.CHECKED,
    effects.FILE_PATH: Grade.RAW, MARKED: Grade.MEASURED, "": Grade.MEASURED,
}  # fmt: skip
_TRUTHS = ("CmpEQ", "CmpNE", "CmpLT", "CmpLE", "LogicalAnd", "LogicalOr", "Carry", "SCarry", "SBorrow")


def summarise(function: Function, asked: str = "") -> Summary:
    """With `asked`, every argument of the callee of that name is a sink."""
    return _Summariser(function, asked).run()


class _Summariser:
    def __init__(self, function: Function, asked: str) -> None:
        self._function, self._asked, self._checks = function, asked, TextChecks(function)
        self._positions = {id(term): n for terms in function.terms for n, term in enumerate(terms)}
        self._values: list[Value] = []
        self._numbers: dict[int, int] = {}
        self._waiting: list[tuple[Value, Term]] = []
        self._followed = [(step, call) for step, call in function.calls if self._is_followed(call)]
        self._calls = {id(call): n for n, (_, call) in enumerate(self._followed)}
        self._writes = [write for write in function.writes if function.is_in_memory(write.place)]
        self._writes_at: dict[int, list[int]] = defaultdict(list)
        for number, write in enumerate(self._writes):
            self._writes_at[write.step].append(number)
        self._replaced = [p for p in function.entry_bits if p.root != FRAME and function.is_in_memory(p)]
        self._at_step: dict[int, int] = {}
        self._masks: dict[int, int] = {}

    def _is_followed(self, call: Term) -> bool:
        library = self._function.known(call)
        return library is None or library.starts is not None

    def run(self) -> Summary:
        function = self._function
        stores = list(map(self._store, self._writes))
        calls = [self._call(step, call) for step, call in self._followed]
        returned = [(n, step.term) for n, step in enumerate(function.steps) if step.returns and step.term]
        returns = [(step, self._argument(step, term)) for step, term in returned]
        sinks = [*self._call_sinks(), *self._memory_sinks()]
        for step, term in returned if RESULT in function.own.marked("sink") else ():
            number, value = self._new(step, term)
            self._gather(value, term, Grade.RAW)
            self._contents(value, term, Grade.RAW)
            sinks.append(
                Sink(step, 0, f"the result of {function.own.name}", NONE, MARKED, number, Grade.MEASURED)
            )
        while self._waiting:
            self._gather(*self._waiting.pop(), Grade.RAW)
        cleaned, at_exit = {write.place for write in function.writes if write.cleans}, self._when(EXIT, None)
        held: dict[str, list[tuple[Place, tuple[Pointer, ...]]]] = defaultdict(list)
        for root, places in function.stored.items():
            held[root] += [
                (place, tuple(found)) for place, found in places.items() if function.is_in_memory(place)
            ]
        return Summary(
            function.addr,
            self._values,
            stores,
            calls,
            {
                f"@{call.value}": self._calls[id(call)]
                for _, call in self._followed
                if not self._is_clean(call)
            },
            returns,
            sinks,
            {root: found for root, found in held.items() if found},
            [(place, place in cleaned) for place in self._replaced],
            [mask.to_bytes((mask.bit_length() + 7) // 8, "little") for mask in self._masks],
            at_exit,
            frozenset(function.pointed_at - function.flow.frame.keys()),
            len(function.flow.places),
        )

    def _when(self, step: int, term: Term | None) -> int:
        """The number of the mask just after a term has been worked out."""
        if step not in self._at_step:
            bits, stores = self._function.reached_by[step], len(self._writes)
            entries = (bits >> self._function.entry_bits[place] & 1 for place in self._replaced)
            self._at_step[step] = bits & (1 << stores) - 1 | sum(
                bit << n for n, bit in enumerate(entries, stores)
            )
        mask = self._at_step[step]
        for number in self._writes_at.get(step, ()) if term else ():
            # Terms are listed before their operands, so one that ends first either starts before or lies inside.
            if term and (writer := self._writes[number].term) and self._end(writer) <= self._end(term):
                is_around = self._positions[id(writer)] < self._positions[id(term)] < self._end(writer)
                mask |= (not is_around) << number
        return self._masks.setdefault(mask, len(self._masks))

    def _end(self, term: Term) -> int:
        while term.operands:
            term = term.operands[-1]
        return self._positions[id(term)] + 1

    def _is_clean(self, call: Term) -> bool:
        return RESULT in self._function.callee(call).marked("sanitiser")

    # Values

    def _new(self, step: int, term: Term) -> tuple[int, Value]:
        self._values.append(value := Value(step, self._positions[id(term)], self._when(step, term)))
        return len(self._values) - 1, value

    def _value(self, step: int, term: Term) -> int:
        if term.op == "Address" or (term.op == "Const" and not self._function_at(term)):
            return NONE
        if id(term) not in self._numbers:
            self._numbers[id(term)], value = self._new(step, term)
            self._waiting.append((value, term))
        return self._numbers[id(term)]

    def _function_at(self, term: Term) -> list[int]:
        program = self._function.program
        if not isinstance(term.value, int) or not term.is_address:
            return []
        addr = term.value & ~PROCESSORS[program.header.arch].mode_bit
        return [addr] if program.function(addr) else []

    def _gather(self, value: Value, term: Term, grade: int) -> None:
        function = self._function
        if term.op == "Const":
            value.functions += self._function_at(term)
        elif term.op == "Call":
            self._result(value, term, grade)
        elif term.op in ("Local", "Load"):
            # What is read from a table is the table's, whatever chose the entry.
            for place in function.places(term):
                if function.is_in_memory(place):
                    value.reads.append((grade, place))
                else:
                    self._variable(value, place, grade)
        elif term.op not in _TRUTHS:
            # A condition chooses between values, and is not one of them.
            for operand in (
                term.operands[-1:] if term.op == "Comma" else term.operands[term.op in ("Choose", "Assign") :]
            ):
                self._gather(value, operand, grade)

    def _variable(self, value: Value, place: Place, grade: int) -> None:
        for write in self._function.reaching(value.step, place):
            if write.term is None and argument_of(place.root) is not None:
                value.reads.append((grade, place))
            elif (
                write.term
                and not write.cleans
                and (used := self._value(write.step, write.term.operands[1])) != NONE
            ):
                value.uses.append((grade, used))

    def _contents(self, value: Value, pointer: Term, grade: int, span: Span = ANYWHERE) -> None:
        for place in self._function.contents(pointer, span):
            value.reads.append((max(grade, self._checks.grade_of(value.step, place)), place))

    def _result(self, value: Value, call: Term, grade: int) -> None:
        function, arguments = self._function, call.operands[1:]
        library, callee = function.known(call), function.callee(call)
        if self._is_clean(call):
            return
        if RESULT in callee.marked("source") or (library and RESULT in library.inputs):
            value.sources.append((grade, callee.name))
        if library is None:
            value.results.append(self._calls[id(call)])
        elif library.gives == "value":
            for argument in arguments[:1]:
                self._gather(value, argument, grade)
        elif library.gives in ("parsed", "measure"):
            for argument in (arguments[n] for n in library.passes if n < len(arguments)):
                self._contents(value, argument, max(grade, _GRADES[library.gives]))

    def _argument(self, step: int, term: Term) -> Argument:
        pointers = self._function.targets(term)
        grade = min((self._checks.grade_of(step, each.at(ANYWHERE)) for each in pointers), default=Grade.RAW)
        return Argument(self._value(step, term), tuple(pointers), grade, self._when(step, term))

    # Stores and calls

    def _store(self, write: Write) -> Store:
        function, (step, place, term, position, pointer, way, cleans) = self._function, write
        if term is None or cleans:
            return Store(step, place)
        when = self._when(step, term.operands[-1])
        if term.op == "Assign":
            given = term.operands[1]
            if given.op == "Load" and given.bits > 8 * function.word and pointer:
                return Store(step, place, when, NONE, pointer, tuple(function.targets(given.operands[0])))
            return Store(step, place, when, self._value(step, given))
        library, callee = function.known(term), function.callee(term)
        number, value = self._new(step, term)
        if position in callee.marked("source"):
            value.sources.append((Grade.RAW, callee.name))
        if library is None:
            call = NONE if position == RESULT else self._calls[id(term)]
            return Store(
                step, place, when, number if value.sources else NONE, pointer, (), call, position, way
            )
        if library.copies and (sources := term.operands[1 + min(library.passes) :][:1]):
            return Store(step, place, when, NONE, pointer, tuple(function.targets(sources[0])))
        self._written(value, term, library, position)
        return Store(step, place, when, number)

    def _written(self, value: Value, call: Term, library: Known, position: int) -> None:
        arguments, form = call.operands[1:], self._function.format_of(call, library)
        converted = dict(library.converted(form))
        is_text = position not in converted or converted[position].is_text or converted[position].kind == "c"
        grade = Grade.RAW if is_text or not library.scans else Grade.PARSED
        if position in library.inputs:
            value.sources.append((grade, self._function.callee(call).name))
        for n in sorted(library.passes & set(range(len(arguments)))):
            if library.form is None or library.scans or n == library.form:
                self._contents(value, arguments[n], grade)
            elif library.listed:
                # A `va_list` points to the arguments, or to a structure that does.
                for pointer in self._function.targets(arguments[n]) if n == library.form + 1 else ():
                    value.reads += [(grade, pointer.at(ANYWHERE, *[ANYWHERE] * depth)) for depth in (0, 1)]
            elif (n in converted and converted[n].is_text) or not form:
                self._contents(value, arguments[n], grade)
            elif n in converted:
                self._gather(value, arguments[n], Grade.RAW if converted[n].kind == "c" else Grade.PARSED)

    def _call(self, step: int, call: Term) -> Call:
        function, (target, *given) = self._function, call.operands
        callee, library = function.callee(call), function.known(call)
        is_indirect = callee == INDIRECT
        if library and library.starts and len(given) > max(library.starts):
            target, given, is_indirect = given[library.starts[0]], [given[library.starts[1]]], True
        return Call(
            step,
            self._positions[id(call)],
            callee.name,
            callee.addr,
            self._value(step, target) if is_indirect else None,
            self._slot(target, given) if is_indirect else None,
            tuple(self._argument(step, term) for term in given),
        )

    def _slot(self, target: Term, given: list[Term]) -> int | None:
        function = self._function
        objects = [
            pointer.at(Span(0, function.word)) for term in given[:2] for pointer in function.targets(term)
        ]
        entries = (pointer.base for pointer in function.targets(target))
        slots = (
            e.path[-1] for e in entries if Place(e.root, e.path[:-1]) in objects and not e.path[-1].stride
        )
        return next((slot.start // function.word for slot in slots), None)

    # Sinks

    def _call_sinks(self) -> Iterator[Sink]:
        function = self._function
        for step, call in function.calls:
            library, callee = function.known(call) or Known(), function.callee(call)
            risks = dict.fromkeys(range(len(call.operands)) if callee.name == self._asked else (), "")
            risks |= library.risks_with(function.format_of(call, library))
            risks |= dict.fromkeys(callee.marked("sink"), MARKED)
            for position, argument in enumerate(call.operands[1:]):
                if (risk := risks.get(position)) is None:
                    continue
                number, value = self._new(step, argument)
                grade = _MINDED.get(risk, Grade.RAW)
                if risk == effects.UNBOUNDED and position in library.writes:
                    self._written(value, call, library, position)
                elif grade >= Grade.PARSED:
                    self._gather(value, argument, Grade.RAW)
                if risk not in (effects.LENGTH, effects.ALLOCATION) and position not in library.writes:
                    self._contents(value, argument, Grade.RAW)
                    if risk == effects.COMMAND and position and len(library.risks) < 8:
                        each = elements(function.word)
                        value.reads += [(Grade.RAW, p.at(each, ANYWHERE)) for p in function.targets(argument)]
                if value.uses or value.reads or value.results or value.sources:
                    yield Sink(step, self._positions[id(call)], callee.name, position, risk, number, grade)

    def _memory_sinks(self) -> Iterator[Sink]:
        function = self._function
        parts = strongly_connected(function.order, lambda step: function.steps[step].successors)
        in_loops = {step for part in parts if len(part) > 1 for step in part}
        for step in function.order:
            stored = {
                id(term.operands[0]): term.operands[1] for term in function.terms[step] if term.op == "Assign"
            }
            for position, term in enumerate(function.terms[step]):
                if term.op != "Load" or not (pointers := function.targets(address := term.operands[0])):
                    continue
                if not any(pointer.stride for pointer in pointers):
                    continue
                is_object = all(pointer.limit is not None for pointer in pointers)
                given = stored.get(id(term))
                if is_object or (given and address.op == "Add" and number_of(address.operands[1]) is None):
                    name = STORE if given else LOAD
                    yield Sink(step, position, name, NONE, INDEX, self._value(step, address), Grade.PARSED)
                is_passed = all(
                    p.base.path == (VALUE,) and argument_of(p.base.root) is not None for p in pointers
                )
                if (
                    given
                    and step in in_loops
                    and (is_object or is_passed)
                    and (value := self._value(step, given)) != NONE
                ):
                    yield Sink(step, position, "a loop", NONE, LOOP, value, Grade.CHECKED)
