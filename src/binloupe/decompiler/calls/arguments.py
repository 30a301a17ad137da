"""Gives each call its arguments: from a prototype and its format, or from what the callee reads and the caller sets."""

import re
from functools import cached_property
from itertools import takewhile

from binloupe.arch.record import Place
from binloupe.decompiler.c.literals import text_at
from binloupe.decompiler.calls.evidence import Evidence, Setting, sources
from binloupe.decompiler.calls.formats import formatted
from binloupe.decompiler.calls.outgoing import Outgoing
from binloupe.decompiler.calls.signatures import Argument
from binloupe.decompiler.calls.summaries import Reading
from binloupe.decompiler.construction import declared
from binloupe.decompiler.work import Site, Work
from binloupe.ir.code import Variable
from binloupe.ir.graph import predecessors_of
from binloupe.ir.values import Value
from binloupe.model.index import RefKind

_METHOD = re.compile(r"@[A-X][A-D]E")
"""What Microsoft's name for a method has if its object is passed in a register."""
_UNLIKE_THE_LIBRARY = frozenset({"clone", "reboot", "signalfd", "sigsuspend"})


def evidence_of(work: Work) -> Evidence:
    return Evidence(work.context, predecessors_of(work.pieces, work.body.successors))


def is_set(work: Work, value: Value, *, wholly: bool = True) -> bool:
    """Whether a register holds something that the program put there: on every path, or on any."""
    known, seen, waiting = work.settings[wholly], {value}, [value]
    while waiting:
        current = waiting.pop()
        answer = known.get(current)
        if answer is None and (inner := sources(current)):
            waiting += [arg for arg in inner if arg not in seen]
            seen.update(inner)
        elif (_is_meant(work, current, wholly) if answer is None else answer) != wholly:
            known[value] = not wholly
            return not wholly
    known |= dict.fromkeys(seen, wholly)
    return wholly


def _is_meant(work: Work, leaf: Value, strictly: bool) -> bool:
    context = work.context
    if leaf.op == "Result":
        signature = leaf.args[0].about.signature
        if signature.is_declared:
            places = signature.result.places if signature.result else ()
            return any(context.registers.cell(place.register) is leaf.about for place in places)
        return leaf.about in context.results[: None if context.convention.has_tuples else 1] or (
            not strictly and leaf.about in (*context.results, *context.float_results)
        )
    if leaf.op == "Input":
        cell = context.registers.cell_named(leaf.about.register)
        return (
            cell in context.integers or cell in context.floats or (cell in context.private and not strictly)
        )
    return leaf.op != "Undefined"


def find_arguments(work: Work) -> None:
    finder = _Finder(work)
    for site in finder.outgoing.calls():
        work.builder.addr = site.piece.last
        finder.complete(site)


class _Finder:
    def __init__(self, work: Work) -> None:
        self._work, self._context = work, work.context
        self.outgoing = Outgoing(work)
        self._evidence = evidence_of(work)

    def complete(self, site: Site) -> None:
        signature = site.signature
        self._passed_over: set[str] = set()
        if site.piece.ending == "system":
            signature.arguments = self._of_system_call(site)
        elif (count := self._count_in_message(site)) is not None:
            self._send(site, count)
        elif not signature.is_declared or (signature.variadic and not self._follow_format(site)):
            self._guess(site)
        signature.arguments = [part for argument in signature.arguments for part in self._parts(argument)]
        values = [
            self._work.builder.join([self._read(site, place) for place in a.places])
            for a in signature.arguments
        ]
        for position, (argument, value) in enumerate(zip(signature.arguments, values, strict=True)):
            if argument.places[0].register in self._passed_over:
                values[position] = self._work.builder.pinned("Undefined", value.size, (), "value")
        site.call.args += tuple(values)

    def _parts(self, argument: Argument) -> list[Argument]:
        """A structure that is passed by value is shown as its words."""
        word = self._context.word
        if argument.type is None or argument.type.is_scalar:
            return [argument]
        parts = []
        for place in self._context.convention.low_first([*argument.places]):
            step = place.size if place.register else word
            kind = self._work.given.types.floating(place.size) if self._is_float(place) else None
            for at in range(0, place.size, step):
                size = 1 << (min(step, place.size - at) - 1).bit_length()
                parts.append(Argument((Place(place.register, size, place.offset + at),), kind))
        return parts

    def _is_float(self, place: Place) -> bool:
        return bool(place.register) and self._context.registers.cell(place.register) in self._context.floats

    def _read(self, site: Site, place: Place) -> Value:
        return (
            self._work.read(site.block, place)
            if place.register
            else self.outgoing.take(site, place.offset, place.size)
        )

    def _held(self, site: Site, cell: Variable) -> Value:
        return self._work.registers.inside(site.block, cell)

    def _is_fresh(self, site: Site, cell: Variable) -> bool:
        return cell not in site.kept and self._evidence.paths(site.piece, cell, past_branches=False) == {
            Setting.FRESH
        }

    # Objective-C

    def _count_in_message(self, site: Site) -> int | None:
        """A selector has a colon for each argument."""
        context = self._context
        if (
            context.header.format != "macho"
            or not site.callee
            or not context.integers
            or self._work.given.prototype(site.callee)
        ):
            return None
        selector = context.program.selectors.get(site.callee.addr)
        if selector is None and site.callee.name.lstrip("_") in ("objc_msgSend", "objc_msgSendSuper2"):
            value = self._held(site, context.integers[1])
            selector = context.program.selectors.get(value.args[0].number) if value.op == "Load" else None
        return None if selector is None else selector.count(":")

    def _send(self, site: Site, count: int) -> None:
        """Which arguments are floating-point numbers shows only in what the caller sets."""
        context, signature = self._context, site.signature
        is_stub = bool(site.callee and site.callee.addr in context.program.selectors)
        floats = list(takewhile(lambda cell: self._is_fresh(site, cell), context.floats)) if count else []
        rest = context.integers[2:]
        least = max((n + 1 for n, cell in enumerate(rest) if self._is_fresh(site, cell)), default=0)
        whole = list(takewhile(lambda cell: is_set(self._work, self._held(site, cell)), rest))
        cells = [*context.integers[: 2 - is_stub], *whole[: max(count - len(floats), least)], *floats]
        signature.arguments = [self._in_register(site, cell, Reading()) for cell in cells]
        first, stacked = signature.convention.first_stack, self.outgoing.ready(site) if count else 0
        signature.arguments += [
            self._on_stack(site, at) for at in range(first, first + stacked, context.word)
        ]

    # Formats

    def _follow_format(self, site: Site) -> bool:
        signature = site.signature
        if signature.format is None:
            return False
        place = signature.arguments[signature.format].places[0]
        value = (
            self._work.read(site.block, place) if place.register else self.outgoing.peek(site, place.offset)
        )
        if value and value.op == "Result":
            # A translation has the conversions of its original.
            inner: Site = value.args[0].about
            is_translation = inner.callee and inner.callee.name.endswith("gettext") and inner.call.args[1:]
            value = (
                inner.call.args[1 + (inner.callee.name[0] == "d")]
                if inner.callee and is_translation
                else None
            )
        if not value or value.op not in ("Global", "Const"):
            return False
        more = formatted(self._context, self._work.given.types, signature, site.callee, value.number)
        signature.arguments += more or ()
        return more is not None

    # Without a prototype

    def _guess(self, site: Site) -> None:
        context, signature, summaries = self._context, site.signature, self._work.summaries
        cells = [*context.integers, *context.floats, *context.private]
        if signature.is_declared:
            taken = {context.registers.cell(place.register) for place in signature.places() if place.register}
            cells = [cell for cell in cells if cell not in taken and cell not in context.private]
            cells = [] if signature.convention.variadic == "stack" else cells
            if signature.convention.shadows or signature.convention.records == "flattened":
                cells = [cell for cell in cells if cell not in context.floats]
        wanted = [cell for cell in cells if is_set(self._work, self._held(site, cell), wholly=False)]
        if site.callee and not signature.is_declared:
            reading = summaries.reading(site.callee.addr, [cell.name for cell in wanted])
        else:
            reading = Reading(open={cell.name for cell in wanted})
            if not signature.is_declared and (example := self._first_target(site)) is not None:
                reading.reads = summaries.reading(example, reading.open).reads
        if reading.fixed is not None:
            signature.fixed = reading.fixed
            named = [self._in_register(site, cell, reading) for cell in context.integers[: reading.fixed]]
            signature.arguments = named
            named[-1].type, pointer = self._work.given.types.text, named[-1].type
            if self._follow_format(site):
                extra = [
                    cell
                    for cell in context.integers
                    if cell.name not in {p.register for p in signature.places()}
                ]
                if not any(self._is_fresh(site, cell) for cell in extra):
                    return
            named[-1].type = pointer
            del signature.arguments[reading.fixed :]
            cells = [cell for cell in cells if cell not in context.integers[: reading.fixed]]
            given = self._held(site, context.integers[reading.fixed - 1])
            text = text_at(context.program, given.number) if given.op == "Global" else None
            reading.open.update(cell.name for cell in wanted if text is None or "%" in text.text)
        chosen = self._chosen(site, [cell for cell in cells if cell in wanted], reading, cells)
        stacked = self._stacked(site, chosen, reading)
        if site.callee is None and not reading.reads and self._may_get_more(site, chosen):
            self._work.gaps["handed on"].add(site.piece.last)
        # The stubs for Go's failed bounds checks take their operands in whichever registers have them.
        is_stub = (
            context.is_go
            and not reading.is_exact
            and site.callee
            and site.callee.name.startswith("runtime.panic")
        )
        counted = (
            [cell for cell in cells if cell in chosen]
            if is_stub
            else self._with_gaps(site, reading, cells, chosen, stacked)
        )
        self._passed_over = {
            cell.name
            for cell in counted
            if cell not in chosen and not is_set(self._work, self._held(site, cell))
        }
        signature.arguments += [self._in_register(site, cell, reading) for cell in counted]
        first = signature.convention.first_stack + signature.stack_bytes(context)
        last = signature.convention.first_stack + stacked
        signature.arguments += [self._on_stack(site, offset) for offset in range(first, last, context.word)]
        signature.pops = site.pops

    def _first_target(self, site: Site) -> int | None:
        """A call through a variable takes what the function takes that the variable starts with."""
        target = site.call.args[0]
        place = target.args[0] if target.op == "Load" else target
        if target.op != "Load" or place.op != "Global":
            return None
        program = self._context.program
        return place.number if place.number in program.import_slots else program.pointers.get(place.number)

    def _may_get_more(self, site: Site, chosen: set[Variable]) -> bool:
        """Whether all but an object is left as it was at the entry, with no caller to show what is an argument."""
        cell = next((cell for cell in self._context.integers[:2] if cell not in chosen), None)
        value = cell and self._held(site, cell)
        return bool(
            cell and value and value.op == "Input" and value.about.register == cell.name and self._is_uncalled
        )

    @cached_property
    def _is_uncalled(self) -> bool:
        work, addr = self._work, self._work.body.function.addr
        is_called = any(ref[2] == RefKind.CALL for ref in self._context.program.references_to(addr))
        return not is_called and declared(work, self._context.callee(addr)) is None

    def _chosen(
        self, site: Site, wanted: list[Variable], reading: Reading, cells: list[Variable]
    ) -> set[Variable]:
        context = self._context
        chosen = {cell for cell in wanted if cell.name in reading.reads}
        if reading.is_exact:
            return chosen
        is_unbroken = True
        for cell in cells:
            is_open = cell.name in reading.open
            if cell in context.integers:
                is_whole = cell in wanted and is_set(self._work, self._held(site, cell))
                # A pair may follow a gap, and be a call's result, whose second half does not count as set.
                position = context.integers.index(cell)
                is_half = (
                    context.convention.even_pairs
                    and position % 2
                    and context.integers[position - 1] in chosen
                )
                if not is_unbroken and not is_whole and not is_half:
                    # Neither it nor an earlier one is set, whatever the callee may read.
                    chosen.discard(cell)
                is_unbroken &= is_whole
                is_fresh = cell in wanted and (is_unbroken or is_open) and self._is_fresh(site, cell)
                if is_fresh or (is_open and is_unbroken and self._may_be_meant(site, cell)):
                    chosen.add(cell)
            elif cell in wanted and self._counts_if_fresh(site, cell) and self._is_fresh(site, cell):
                chosen.add(cell)
            elif cell in wanted and is_open and (cell in context.floats or self._may_be_object(site, cell)):
                is_result = (
                    self._held(site, cell).op == "Result"
                    and cell in context.floats
                    and is_set(self._work, self._held(site, cell))
                )
                if self._is_fresh(site, cell) or cell not in context.floats or is_result:
                    chosen.add(cell)
        if (counter := site.signature.convention.float_count) and (
            site.signature.variadic or not site.callee
        ):
            count = self._work.read(site.block, Place(counter, 1))
            if (
                count.op == "Const"
                and count.number <= len(context.floats)
                and self._is_fresh(site, context.registers.cell(counter))
            ):
                chosen = chosen - set(context.floats) | {
                    cell for cell in context.floats[: count.number] if cell in cells
                }
        return chosen

    def _counts_if_fresh(self, site: Site, cell: Variable) -> bool:
        """Whether it is an argument if it is set for no other purpose, though the callee is not seen to read it."""
        context = self._context
        if cell in context.floats:
            return site.signature.variadic and site.signature.convention.variadic == "same"
        is_local = bool(site.callee and site.callee.function)
        return not context.integers and (is_local or cell not in context.registers.general)

    def _may_be_object(self, site: Site, cell: Variable) -> bool:
        """Of the private registers, other modules know only the pointer to a result and those of C++'s methods."""
        conventions = self._context.processor.conventions
        is_known = cell.name == self._context.convention.result_pointer or (
            self._context.header.os == "windows"
            and "fastcall" in conventions
            and cell.name in conventions["fastcall"].integers
        )
        if not is_known:
            return False
        if self._is_fresh(site, cell):
            return True
        value, target = self._held(site, cell), site.call.args[0]
        if cell is not self._context.private[0] or not is_set(self._work, value, wholly=False):
            return False
        is_method = (
            site.callee and site.callee.name.startswith("?") and bool(_METHOD.search(site.callee.name))
        )
        table = target.args[0] if target.op == "Load" else target
        table = table.args[0] if table.op == "Add" else table
        return bool(is_method) or (
            table.op == "Load" and table.args[0] is value and not self._is_pushed(site, value)
        )

    def _is_pushed(self, site: Site, value: Value) -> bool:
        return self.outgoing.peek(site, self._context.convention.first_stack) is value

    def _may_be_meant(self, site: Site, cell: Variable) -> bool:
        """For a callee that may or may not read a register which holds something."""
        value, target = self._held(site, cell), site.call.args[0]
        if value.op == "Input":
            position = self._context.integers.index(cell)
            return (
                value.about.register != cell.name
                or position < self._own_count
                or position < self._prepared[0]
                or (not position and self._may_get_first)
            )
        if self._context.convention.has_tuples:
            # Every register can hold a result, so that one left over from a call means little.
            return cell is self._context.integers[0] or (value.op != "Result" and self._is_fresh(site, cell))
        if value.op == "Result":
            return cell is self._context.integers[0] or Setting.LOST not in self._evidence.paths(
                site.piece, cell, past_branches=True
            )
        table = target.args[0] if target.op == "Load" else target
        table = table.args[0] if table.op == "Add" else table
        return cell is self._context.integers[0] or (value is not target and value is not table)

    @cached_property
    def _own_count(self) -> int:
        names = self._context.convention.integers
        reading = self._work.summaries.reading(self._work.body.function.addr, names)
        named = names[: reading.fixed] if self._context.processor.tracing else names
        return max((position + 1 for position, name in enumerate(named) if name in reading.reads), default=0)

    @cached_property
    def _may_get_first(self) -> bool:
        return not self._work.summaries.is_lost_by_callers(
            self._work.body.function.addr, self._context.integers[0]
        )

    @cached_property
    def _prepared(self) -> tuple[int, int]:
        """How many registers this function's callers set for it, and the bytes that they push."""
        cells, pushed = self._work.summaries.set_by_callers(self._work.body.function.addr)
        return max(
            (n + 1 for n, cell in enumerate(self._context.integers) if cell in cells), default=0
        ), pushed

    def _stacked(self, site: Site, chosen: set[Variable], reading: Reading) -> int:
        context, signature = self._context, site.signature
        ready = self.outgoing.ready(site)
        if site.pops > context.word or (site.pops and context.header.os == "windows"):
            return site.pops
        named = {
            context.registers.cell(place.register) for place in signature.places() if place.register
        } | chosen
        is_full = (
            not context.integers
            or context.integers[-1] in named
            or (context.floats and context.floats[-1] in named)
        )
        if signature.convention.even_pairs and ready >= 2 * context.word:
            # A pair that would start in the last register skips it.
            is_full = is_full or signature.variadic or context.integers[-2] in named
        is_full = is_full or (
            signature.convention.variadic == "stack" and (signature.variadic or bool(reading.open))
        )
        if signature.variadic or site.callee is None:
            is_forwarding = site.piece.is_tail and is_full
            own = (
                max(self._work.summaries.frame(self._work.body.function.addr).stack, self._prepared[1])
                if is_forwarding
                else 0
            )
            return max(ready if is_full else 0, own)
        if context.is_go:
            # Above its arguments a callee has room for its own use, which it then reads too.
            needed = self._work.summaries.frame(site.callee.addr).stack if ready else 0
            return min(ready, needed + -needed % context.word)
        is_likely = is_full and (site.piece.is_tail or bool(context.integers))
        if not ready and not is_likely and not self.outgoing.may_be_copied(site):
            return 0
        frame = self._work.summaries.frame(site.callee.addr)
        needed = frame.stack + -frame.stack % context.word
        if site.piece.is_tail and frame.is_open and is_full:
            return max(needed, ready, self._prepared[1])
        return (
            max(needed, ready)
            if frame.is_open and (is_full or signature.convention.variadic == "stack")
            else needed
        )

    def _with_gaps(
        self, site: Site, reading: Reading, cells: list[Variable], chosen: set[Variable], stacked: int
    ) -> list[Variable]:
        """A register that nothing reads still counts, if a later one does."""
        context = self._context
        integers, floats = (
            [cell for cell in kind if cell in cells] for kind in (context.integers, context.floats)
        )
        if context.convention.positional:
            rows = [row for row in zip(context.integers, context.floats, strict=True) if row[0] in cells]
            count = (
                len(rows)
                if stacked
                else max((n + 1 for n, row in enumerate(rows) if chosen.intersection(row)), default=0)
            )
            return [real if real in chosen and whole not in chosen else whole for whole, real in rows[:count]]
        counts = [
            max((n + 1 for n, cell in enumerate(kind) if cell in chosen), default=0)
            for kind in (integers, floats)
        ]
        may_skip = site.signature.variadic or counts[0] == len(integers) - 1
        if stacked and context.convention.even_pairs and not counts[1] and may_skip:
            counts[0] = len(integers)
        if context.convention.shadows and counts[1]:
            sizes = {cell.name: self._in_register(site, cell, reading).size for cell in floats[: counts[1]]}
            order = context.convention.merged(
                [cell.name for cell in integers[: counts[0]]], sizes, {cell.name for cell in chosen}
            )
            return [*map(context.registers.cell, order)]
        names = [*context.private_order({cell.name for cell in chosen}), context.convention.result_pointer]
        private = [cell for name in names for cell in chosen if cell.name == name]
        return [*integers[: counts[0]], *floats[: counts[1]], *private]

    def _in_register(self, site: Site, cell: Variable, reading: Reading) -> Argument:
        types, value = self._work.given.types, self._held(site, cell)
        read = reading.reads.get(cell.name, 0).bit_length()
        is_float = cell not in self._context.registers.general
        size = min(
            max(1 << (read - 1).bit_length(), 1) if read and cell.name not in reading.open else cell.size,
            cell.size,
        )
        if value.op == "Concat" and (is_float or not is_set(self._work, value.args[0])):
            size = min(size, value.args[1].size if not is_float or value.args[1].size == 4 else size)
        elif (
            not read
            and self._context.is_int(value, is_float=is_float)
            and (value.op != "Const" or not is_float)
        ):
            size = min(size, 4)
        if value.op in ("Global", "Address", "Import"):
            size = cell.size
        if is_float:
            return Argument(
                (Place(cell.name, max(size, 4)),), types.floating(max(size, 4)), is_sized=bool(read)
            )
        is_pointer = cell.name in reading.pointers and size == self._context.word
        return Argument(
            (Place(cell.name, size),),
            types.void_pointer if is_pointer else None,
            is_sized=bool(read) and cell.name not in reading.open,
        )

    def _on_stack(self, site: Site, offset: int) -> Argument:
        value = self.outgoing.peek(site, offset)
        size = (
            min(value.size, self._context.word)
            if value and value.size in (1, 2, 4, 8)
            else self._context.word
        )
        skip = self._work.builder.turned(0, size, self._context.word)
        return Argument((Place("", size, offset + skip),), is_sized=False)

    def _of_system_call(self, site: Site) -> list[Argument]:
        context = self._context
        cells = context.registers.cells(context.processor.system_call(context.header.os))
        count = 1
        for position, cell in enumerate(cells[1:], 2):
            value = self._held(site, cell)
            if not is_set(self._work, value):
                break
            if value.op != "Input" or value.about.register != cell.name or position <= 4:
                count = position
        arguments = [Argument((Place(cell.name, cell.size),), is_sized=False) for cell in cells[:count]]
        number = self._held(site, cells[0])
        name = context.library.system_call(number.number) if number.op == "Const" else None
        prototype = context.library.prototype(name) if name and name not in _UNLIKE_THE_LIBRARY else None
        site.signature.owner = name or ""
        for position, field in enumerate(prototype.parameters if prototype else (), 1):
            kind = self._work.given.types.of(field.type)
            if position >= len(cells) or not kind.is_scalar or kind.size > context.word:
                break
            if position == len(arguments) and is_set(self._work, self._held(site, cells[position])):
                arguments.append(Argument(()))
            # The kernel's structures are not always the library's.
            kind = (
                self._work.given.types.void_pointer if kind.kind == "pointer" and not kind.text_unit else kind
            )
            if position < len(arguments):
                arguments[position] = Argument((Place(cells[position].name, kind.size),), kind, field.name)
        return arguments
