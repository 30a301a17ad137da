"""What a sink needs in order to be safe, and whether the code is shown to meet that."""

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple

from binloupe.analysis.taint.loops import walk_of
from binloupe.analysis.taint.numbering import Number, Numbering, Site, Test, constant, converted
from binloupe.analysis.taint.ranges import CHOICE, Ranges, linear, objects_of, simplified
from binloupe.analysis.taint.summary import INDEX, LOOP, NONE, Sink
from binloupe.library import effects
from binloupe.library.effects import Known
from binloupe.library.format_strings import split_format
from binloupe.model.flow import Term

_INTERPRETERS = (
    "sh", "bash", "dash", "ash", "zsh", "ksh", "csh", "busybox", "env", "sudo", "su", "ssh", "xargs", "nice", "nohup",
    "timeout", "cmd", "powershell", "pwsh", "python", "perl", "ruby", "php", "lua", "node", "awk", "find",
)  # fmt: skip
_FIXED_PROGRAM = "the program is a constant, and no shell"
_FORTIFIED = "the call is fortified, so an overflow ends the program"
_CLAMPED = "the value is clamped"
_LONGEST_NUMBER = 24
_MOST_WRAPPERS = 3
NumberingAt = Callable[[int], Numbering | None]


class Obligation(NamedTuple):
    """In the terms of one function, which may be a caller of the sink's own."""

    risk: str
    amounts: tuple[Number, ...]
    """The bytes that are written, by each of several measures. For a text or an allocation, the argument."""
    destination: Number | None
    tests: tuple[Test, ...]
    counted_by: tuple[Test, ...] = ()
    """For a loop, the test behind each amount."""
    note: str = ""
    room: int | None = None
    """What the compiler knew of the destination."""

    @property
    def is_the_callers(self) -> bool:
        numbers = [*self.amounts, *filter(None, [self.destination])]
        if self.destination is None and self.risk != effects.ALLOCATION:
            return any(number.op == "Argument" for number in numbers)
        return any(map(_is_from_arguments, numbers))

    def at(self, caller: Numbering, step: int, call: Term) -> "Obligation":
        given = [caller.of(step, term) for term in call.operands[1:]]
        tests = [test._replace(condition=test.condition.given(given)) for test in self.tests]
        return self._replace(
            amounts=tuple(amount.given(given) for amount in self.amounts),
            destination=self.destination and self.destination.given(given),
            tests=(*tests, *caller.tests_at(step, call)),
        )


def _is_from_arguments(number: Number) -> bool:
    return number.op == "Argument" or (number.op != "Load" and any(map(_is_from_arguments, number.operands)))


class Verdict(NamedTuple):
    safe: str = ""
    """Why nothing can go wrong, if that is shown."""
    size: int | None = None
    """The room in the destination."""
    most: int | None = None
    """The bytes that may be written, if anything limits them."""
    guards: tuple[tuple[int, int], ...] = ()
    """The function and the step of each comparison."""
    note: str = ""
    """What lessens the risk, short of a test."""


def obligation_of(numbering: Numbering, sink: Sink) -> Obligation | None:
    """None if it is no sink after all."""
    function, step = numbering.function, sink.step
    term = function.terms[step][sink.term]
    bits, tests = 8 * function.word, tuple(numbering.tests_at(step, term))
    walk = walk_of(numbering, step, term) if sink.risk in (INDEX, LOOP) else None
    if walk is None and sink.risk == INDEX:
        return Obligation(
            INDEX, (constant(term.bits // 8, bits),), numbering.of(step, term.operands[0]), tests
        )
    if sink.risk in (INDEX, LOOP):
        # Where a loop starts is seldom the fault, so its stores are judged once, by where it ends.
        if walk is None or sink.risk == INDEX or _is_update(numbering, step, term):
            return None
        lengths, counted_by = (
            (tuple(each) for each in zip(*walk.lengths, strict=True)) if walk.lengths else ((), ())
        )
        return Obligation(LOOP, lengths, walk.start, tests, counted_by)
    if sink.argument == NONE:
        return Obligation(sink.risk, (numbering.of(step, term),), None, tests)
    site, library = Site(numbering, step, term), function.known(term) or Known()
    if sink.risk == effects.COMMAND and sink.argument and _is_fixed_program(site):
        return Obligation(sink.risk, (site.argument(sink.argument),), None, tests, note=_FIXED_PROGRAM)
    if sink.risk not in (effects.LENGTH, effects.UNBOUNDED):
        return Obligation(sink.risk, (site.argument(sink.argument),), None, tests)
    room = _fortified_room(site, library)
    note = "" if room is None else _FORTIFIED
    if sink.risk == effects.LENGTH:
        amount = constant(library.unit, bits)
        for position in library.length:
            amount = Number("Mul", bits, False, (converted(site.argument(position), bits), amount))
        return Obligation(sink.risk, (amount,), site.argument(min(library.writes)), tests, (), note, room)
    destination = site.argument(sink.argument if sink.argument in library.writes else min(library.writes))
    return Obligation(
        sink.risk, _text_amounts(site, library, sink.argument), destination, tests, (), note, room
    )


def _is_update(numbering: Numbering, step: int, store: Term) -> bool:
    """It changes what is there, and so copies nothing."""
    given = (
        t.operands[1] for t in numbering.function.terms[step] if t.op == "Assign" and t.operands[0] is store
    )
    loads = (node for term in given for node in numbering.of(step, term).walk() if node.op == "Load")
    return any(node.operands[0] == numbering.of(step, store.operands[0]) for node in loads)


def _fortified_room(site: Site, library: Known) -> int | None:
    if not site.numbering.function.callee(site.term).name.endswith("_chk"):
        return None
    is_second = library.inputs == {0}
    position = (
        library.form - 1 if library.form else 1 if is_second else max(library.passes | {*library.length}) + 1
    )
    size = site.argument(position)
    return size.value if size.op == "Const" and size.value < 1 << 31 else None


def _is_fixed_program(site: Site) -> bool:
    function = site.numbering.function
    position = 2 if site.name in ("posix_spawn", "posix_spawnp", "ShellExecute") else 0
    texts = [function.text_of(term) for term in site.term.operands[1:]]
    program = texts[position - (site.name != "ShellExecute")] if position else texts[0]
    name = PurePosixPath((program or "sh").replace("\\", "/").lower()).stem.rstrip("0123456789.")
    return name not in _INTERPRETERS and "-c" not in texts and "-e" not in texts


def _text_amounts(site: Site, library: Known, position: int) -> tuple[Number, ...]:
    numbering, bits = site.numbering, 8 * site.numbering.function.word
    form = numbering.function.format_of(site.term, library)
    converted_ = dict(library.converted(form))

    def total(texts: list[int], extra: int) -> Number:
        amount = constant(extra, bits)
        for each in texts:
            fixed = (
                numbering.function.text_of(site.term.operands[1 + each])
                if each < len(site.term.operands) - 1
                else ""
            )
            length = numbering.length(site.argument(each)) if fixed is None else constant(len(fixed), bits)
            amount = Number("Add", bits, False, (length, amount))
        return Number("Mul", bits, False, (amount, constant(library.unit, bits)))

    if library.scans:
        width = converted_[position].width
        return (
            *([constant(int(width) + 1, bits)] if width else []),
            *([total([0], 1)] if library.passes else []),
        )
    if library.form is not None:
        texts = [n for n, each in converted_.items() if each.is_text and each.precision is None]
        others = (each for n, each in converted_.items() if n not in texts)
        widths = (
            max(
                int(text) if text.isdecimal() else _LONGEST_NUMBER
                for text in (each.width or "0", each.precision or "*")
            )
            for each in others
        )
        plain = sum(len(piece) for piece in split_format(form) if isinstance(piece, str))
        return (total(texts, plain + sum(widths) + 1),)
    if not library.passes:
        return ()
    return (total([0, position] if site.name.endswith("cat") else [position], 1),)


def judge(obligation: Obligation, numbering_at: NumberingAt) -> Verdict:
    ranges = Ranges(obligation.tests)
    if obligation.risk == effects.ALLOCATION:
        wraps = any(_may_wrap(ranges, amount) for amount in obligation.amounts)
        return Verdict("" if wraps else "the size cannot overflow", guards=_guards(ranges))
    if obligation.destination is None:
        return Verdict(note=obligation.note)
    start, offset = _start_of(obligation.destination)
    if start and start.op == "Object" and (ahead := linear(offset)[1]) >= _room(start) > 0:
        # A loop that counts from 1 starts just ahead of its array.
        owner = numbering_at(start.operands[0].value)
        start = (
            start._replace(value=owner.function.placed(start.value.base.root, start.value.offset + ahead))
            if owner
            else start
        )
        offset = Number("Sub", offset.bits, False, (offset, constant(ahead * bool(owner), offset.bits)))
    allocated = _allocated(start, numbering_at, _MOST_WRAPPERS) if start else None
    objects = objects_of(start) if start else []
    size = min((each.limit or 0) - each.offset for each in objects) if objects else None
    size = allocated.value if allocated and allocated.op == "Const" else size
    bits = obligation.destination.bits
    if obligation.room is not None:
        size, offset, objects = obligation.room, constant(0, bits), []
    needs = [Number("Add", bits, False, (converted(each, bits), offset)) for each in obligation.amounts]
    if allocated and any(_is_at_most(need, allocated) for need in needs):
        return Verdict("it fits what was allocated for it")
    moved = ranges.of(offset).read(bits, True)
    is_exact = moved.low >= 0 and not any(each.stride for each in objects)
    ends = [ranges.most(each) + max(moved.high, 0) for each in obligation.amounts]
    most = min(
        [*ends, *(ranges.most(simplified(need)) for need in needs if obligation.risk == LOOP)], default=None
    )
    fixed = [
        test[2:]
        for test, each in zip(obligation.counted_by, obligation.amounts, strict=False)
        if not linear(each)[0]
    ]
    guards = (*_guards(ranges), *fixed)
    if size is not None and most is not None and most <= size and is_exact:
        return Verdict("it fits", size, most, guards)
    if size is None and any(not linear(each)[0] for each in needs):
        return Verdict("the input has no say in its length", size, most, guards)
    is_limited = most is not None and most < 1 << 24 and moved.low >= 0
    return Verdict(
        "", size, most if is_limited else None, guards, obligation.note or _CLAMPED * (CHOICE in ranges.used)
    )


def _room(address: Number) -> int:
    return int((address.value.limit or 0) - address.value.offset)


def _guards(ranges: Ranges) -> tuple[tuple[int, int], ...]:
    return tuple(place for place in ranges.used if place != CHOICE)


def _start_of(address: Number) -> tuple[Number | None, Number]:
    """The pointer that an address is made from, and what is added to it."""
    zero = constant(0, address.bits)
    if address.op == "Add":
        for base, other in (address.operands, address.operands[::-1]):
            start, offset = _start_of(base)
            if start and (objects_of(start) or (start.op == "Opaque" and start.value.name)):
                return start, Number("Add", address.bits, False, (other, offset))
        return None, zero
    if address.op == "Sub" and address.operands[1].op == "Const":
        start, offset = _start_of(address.operands[0])
        return start, Number("Sub", address.bits, False, (offset, address.operands[1]))
    return address, zero


def _allocated(pointer: Number, numbering_at: NumberingAt, depth: int) -> Number | None:
    """The size that was asked for, of the library or of a wrapper that returns what the library gave."""
    if pointer.op != "Opaque":
        return None
    site: Site = pointer.value
    if site.term.op == "Alloca":
        return site.numbering.of(site.step, site.term.operands[0])
    if not site.name:
        return None
    function = site.numbering.function
    if (library := function.known(site.term)) and library.allocates:
        first, *rest = (converted(site.argument(position), pointer.bits) for position in library.length)
        product = Number("Mul", pointer.bits, False, (first, rest[0])) if rest else first
        terms, offset = linear(product)
        return product if terms else constant(offset, pointer.bits)
    addr = function.callee(site.term).addr
    if library or not depth or addr is None or (inner := numbering_at(addr)) is None:
        return None
    returned = [
        inner.of(n, step.term) for n, step in enumerate(inner.function.steps) if step.returns and step.term
    ]
    sizes = (
        _allocated(each, numbering_at, depth - 1) for number in returned for each in _alternatives(number)
    )
    size = next((size for size in sizes if size and _is_from_arguments(size)), None)
    return size and size.given([site.argument(n) for n in range(len(site.term.operands) - 1)])


def _alternatives(number: Number) -> list[Number]:
    if number.op != "Merge":
        return [number]
    numbering = number.value.numbering
    (place,) = numbering.function.places(number.value.term)
    return list(filter(None, (numbering.assigned(write, place) for write in number.value.writes)))


def _is_at_most(need: Number, size: Number) -> bool:
    terms, offset = linear(Number("Sub", size.bits, False, (size, need)))
    return offset >= 0 and all(factor > 0 for factor in terms.values())


def _may_wrap(ranges: Ranges, size: Number) -> bool:
    if size.op in ("Mul", "Shl", "Add"):
        fits = (ranges.exact(size, signed) for signed in (False, True))
        if all(
            each.read(size.bits, signed) != each and each.high > 0
            for each, signed in zip(fits, (False, True), strict=True)
        ):
            is_difference = size.op == "Add" and (
                size.operands[1].op == "Const" and size.operands[1].value >> size.bits - 1
            )
            if not is_difference and not any(each.op == "Sub" for each in size.operands):
                return True
    inner = size.operands if size.op in ("Mul", "Shl", "Add", "Convert", "And") else ()
    return any(_may_wrap(ranges, each) for each in inner)
