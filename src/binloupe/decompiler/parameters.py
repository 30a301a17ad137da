"""Settles the function's own arguments, and the results of its calls, once it is known what is used of them."""

from binloupe.arch.record import Place
from binloupe.decompiler.calls.signatures import Argument
from binloupe.decompiler.frame import RETURN_ADDRESS, direct_accesses
from binloupe.decompiler.widths import demanded, size_for
from binloupe.decompiler.work import Site, Work
from binloupe.ir.code import Variable
from binloupe.ir.values import Value, reached

_X87 = 10
UNSET = "unset"
"""An argument that nothing sets, and that is only there because a later one is."""


def drop_unset_inputs(work: Work) -> None:
    """A variable that is not set on some path shows as a phi of whatever its register held at the entry."""
    context, b = work.context, work.builder
    own = {*context.integers, *context.floats, *context.registers.threads}
    direct = {
        arg for value in work.function.uses if value.op != "Phi" for arg in value.args if arg.op == "Input"
    }
    for block in work.function.blocks:
        for phi in block.phis:
            cells = [
                context.registers.cell_named(arg.about.register) if arg.op == "Input" else None
                for arg in phi.args
            ]
            phi.args = tuple(
                b.pinned("Undefined", arg.size, (), cell.name)
                if cell
                and cell not in own
                and (cell not in context.private or not _is_passed(work, cell, arg in direct))
                else arg
                for arg, cell in zip(phi.args, cells, strict=True)
            )


def _is_passed(work: Work, cell: Variable, is_read: bool) -> bool:
    """One of the private registers is, if it is read as it comes, or if another one is an argument too."""
    addr, summaries = work.body.function.addr, work.summaries
    if is_read or cell in summaries.set_by_callers(addr)[0]:
        return True
    reads = summaries.reading(addr, work.context.convention.private).reads
    return cell.name in reads and len(reads) > 1


def bind_declared(work: Work) -> None:
    """The registers and slots hold what the prototype says. A narrow value is taken to be extended as its type is."""
    if not work.signature.is_declared:
        return
    b, registers = work.builder, work.context.registers
    before, work.inputs = work.inputs, {}
    cells: dict[str, Value] = {}
    stacked: list[tuple[int, Value]] = []
    for argument in work.signature.arguments:
        first = argument.places[0]
        in_memory = not first.register and any(
            start < first.offset + first.size and first.offset < end for start, end in work.memory
        )
        value = b.pinned("Input", argument.size, (), first)
        work.parameters.append(None if in_memory else value)
        done, extension = 0, _extension(work, argument)
        for place in argument.places:
            part, done = b.slice(value, done, place.size), done + place.size
            if not place.register:
                whole = b.resize(part, max(part.size, work.context.word), extension)
                stacked.append((place.offset - b.turned(0, part.size, whole.size), whole))
                continue
            at = 0
            for cell, offset, size in registers.named(place.register, place.size):
                piece, at = b.slice(part, at, size), at + size
                filled = _filled(work) if cell in registers.general else 0
                cells[cell.name] = (
                    b.insert(cells[cell.name], piece, offset)
                    if cell.name in cells
                    else b.resize(b.resize(piece, max(size, filled), extension), cell.size)
                    if not offset
                    else b.insert(b.constant(0, cell.size), piece, offset)
                )
    for place, value in before.items():
        holder = (
            next(((at, v) for at, v in stacked if at <= place.offset < at + v.size), None)
            if not place.register
            else None
        )
        if place.register in cells:
            value.forward = cells[place.register]
        elif holder and place.offset + place.size <= holder[0] + holder[1].size:
            value.forward = b.slice(
                holder[1], b.turned(place.offset - holder[0], place.size, holder[1].size), place.size
            )
        else:
            work.inputs[place] = value
    work.function.rewrite()


def _filled(work: Work) -> int:
    """How much of its register a narrow number fills."""
    return work.context.word if work.context.convention.extends_to_word else 4


def _extension(work: Work, argument: Argument) -> str:
    return work.context.convention.extension(
        argument.size, is_signed=bool(argument.type and argument.type.signed)
    )


def settle_results(work: Work) -> None:
    wanted = demanded(work.function.blocks)
    for site in work.sites:
        used = {cell: wanted[result] for cell, result in site.results.items() if wanted.get(result)}
        work.builder.addr = site.piece.last
        if site.call in wanted:
            _settle(work, site, used)
    work.function.rewrite()


def _settle(work: Work, site: Site, used: dict[Variable, int]) -> None:
    context, b, signature = work.context, work.builder, site.signature
    if signature.result:
        allowed: dict[Variable, int] = {}
        for place in signature.result.places:
            for cell, offset, size in context.registers.named(place.register, place.size):
                allowed[cell] = (
                    allowed.get(cell, 0)
                    | (1 << 8 * max(size, _filled(work) * (cell in context.results))) - 1 << 8 * offset
                )
        if any(mask & ~allowed.get(cell, 0) for cell, mask in used.items()):
            signature.result = None
    usual = (
        *context.results,
        *context.float_results,
        *(set(context.private) - set(context.registers.general)),
    )
    others = {cell for cell in used if cell.name.removesuffix("_8") not in {other.name for other in usual}}
    if others and site.callee and (frame := work.summaries.frame(site.callee.addr)).written is None:
        # No convention returns anything there, so the compiler knew that the callee spares it.
        work.spared.setdefault(site.piece.last, set()).update(
            cell for cell in others - frame.touched if cell.size != _X87
        )
    if used and not signature.result:
        signature.result = _guessed_result(work, used)
    if not signature.result:
        return
    call, done = site.call, 0
    call.size = signature.result.size
    call.mask = (1 << 8 * call.size) - 1
    extension = _extension(work, signature.result)
    for place in signature.result.places:
        for cell, offset, size in context.registers.named(place.register, place.size):
            part, done = b.slice(call, done, size), done + size
            if (result := site.results.get(cell)) is not None:
                low = b.resize(part, max(size, _filled(work)), extension) if cell in context.results else part
                result.forward = (
                    b.insert(result.forward or b.constant(0, cell.size), low, offset)
                    if offset
                    else b.resize(low, cell.size)
                )


def _guessed_result(work: Work, used: dict[Variable, int]) -> Argument:
    context, types = work.context, work.given.types
    cells = []
    for kind in (context.results, context.float_results):
        cells += kind[: max((position + 1 for position, cell in enumerate(kind) if cell in used), default=0)]
    cells += sorted((cell for cell in used if cell not in cells), key=lambda cell: cell.name)
    is_float = [cell not in context.registers.general for cell in cells]
    size = max(size_for(used.get(cell, 0)) for cell in cells) if len(cells) == 1 or all(is_float) else 0
    sizes = [
        _X87 if cell.size == _X87 else max(size or cell.size, 4 * real)
        for cell, real in zip(cells, is_float, strict=True)
    ]
    places = tuple(Place(cell.name, size) for cell, size in zip(cells, sizes, strict=True))
    return Argument(context.halves(places), types.floating(sizes[0]) if is_float == [True] else None)


def settle_arguments(work: Work) -> None:
    """An `int` that is set in a wider register is passed as an `int`, unless the callee is seen to want more."""
    for site in work.sites:
        values = list(site.call.args)
        for position, argument in enumerate(site.signature.arguments, 1):
            if (
                not argument.is_sized
                and not argument.type
                and values[position].op == ("SExt" if work.context.convention.extends_to_word else "ZExt")
                and values[position].args[0].size == 4
            ):
                place = argument.places[0]
                skip = 0 if place.register else work.builder.turned(0, 4, place.size)
                argument.places = (place._replace(size=4, offset=place.offset + skip),)
                values[position] = values[position].args[0]
        for position in range(len(values) - 1, 0, -1):
            argument, value = site.signature.arguments[position - 1], values[position]
            whole = value.args[0] if value.op == "Slice" else value
            is_junk = whole.op == "Undefined" or (whole.op == "Input" and _is_leftover(work, whole))
            is_ruled_out = (
                whole.op == "Input" and work.signature.is_declared and not site.signature.is_declared
            )
            # What a variadic function has saved for its `va_list` is not also handed on in the same register.
            register = argument.places[0].register
            if whole.op == "Input" and whole.about.register == register and not site.signature.is_declared:
                is_saved = bool(register) and any(place.register == register for place in work.saved)
                is_junk, is_ruled_out = is_junk or is_saved, is_ruled_out or is_saved
            if is_junk and (is_ruled_out or not argument.is_sized) and position == len(values) - 1:
                del values[position], site.signature.arguments[position - 1]
            elif is_junk and not argument.is_sized:
                values[position] = work.builder.opaque(UNSET, value.size, ())
        site.call.args = tuple(values)
    work.function.uses = reached(work.function.blocks)


def _is_leftover(work: Work, value: Value) -> bool:
    context, cell = work.context, work.context.registers.cell_named(value.about.register)
    if work.signature.is_declared:
        return value in work.inputs.values() and is_foreign(work, value)
    return cell is not None and cell not in (
        *context.integers,
        *context.floats,
        *context.private,
        *context.registers.threads,
    )


def settle_parameters(work: Work) -> None:
    signature, context, b = work.signature, work.context, work.builder
    live = {place: value for place, value in work.inputs.items() if value in work.function.uses}
    signature.pops = work.summaries.pops(work.body.function.addr) or 0
    if signature.is_declared:
        return
    by_register = {place.register: value for place, value in live.items() if place.register}
    stacked = _on_stack(work, live)
    while context.convention.has_tuples and stacked and stacked[-1][1] is None:
        stacked.pop()  # That is the room where it may keep its registers.
    convention, found = context.convention, list[tuple[Argument, Value | None]]()

    def add(name: str, size: int) -> None:
        value = by_register.get(name)
        found.append((Argument((Place(name, value.size if value else size),)), value))

    def used(names: tuple[str, ...]) -> int:
        return max((position + 1 for position, name in enumerate(names) if name in by_register), default=0)

    for name in filter(by_register.__contains__, filter(None, [convention.result_pointer])):
        add(name, context.word)
    least = max(
        signature.fixed or 0,
        sum(place.register in convention.integers for place in work.body.spills or ()),
        len(convention.integers)
        * bool(
            stacked
            and not context.is_go
            and stacked[0][0].size <= context.word
            and used(convention.floats) < len(convention.floats)
        ),
    )
    if convention.positional:
        for whole, real in list(zip(convention.integers, convention.floats, strict=True))[
            : max(used(convention.integers), used(convention.floats), least)
        ]:
            add(real if real in by_register and whole not in by_register else whole, context.word)
    elif convention.shadows and used(convention.floats):
        floats = convention.floats[: used(convention.floats)]
        sizes = {name: by_register[name].size if name in by_register else 8 for name in floats}
        integers = convention.integers[: max(used(convention.integers), least)]
        for name in convention.merged(integers, sizes, {*by_register, *work.paired}):
            if name not in work.paired:
                add(name, sizes.get(name, context.word))
    else:
        for name in convention.integers[: max(used(convention.integers), least)]:
            if name not in work.paired:
                add(name, context.word)
        for position, name in enumerate(convention.floats[: used(convention.floats)]):
            value = by_register.get(name)
            if convention.singles and value and _is_two_floats(work, value):
                halves = [
                    work.input(Place(single, 4))
                    for single in convention.singles[2 * position : 2 * position + 2]
                ]
                value.forward = b.join(halves)
                found += [(Argument((half.about,)), half) for half in halves]
            elif value and (upper := by_register.get(f"{name}_8")):
                both = work.input(Place(name, 16))
                value.forward, upper.forward = b.slice(both, 0, value.size), b.slice(both, 8, upper.size)
                found.append((Argument((both.about,), work.given.types.vector(16)), both))
            else:
                add(name, 8)
    # In Microsoft's fastcall the second register is not used without the first.
    is_second = context.header.os == "windows" and not by_register.keys().isdisjoint(convention.private[1:2])
    for name in context.private_order({*by_register, *convention.private[:is_second]}):
        add(name, context.word)
    found += stacked
    for argument, value in found:
        cell = context.registers.cell_named(argument.places[0].register) or (
            argument.places[0].register in convention.singles or None
        )
        if cell and cell not in context.registers.general and not argument.type:
            types, size = work.given.types, max(argument.size, 4)
            argument.type = (
                types.several([types.floating(4)] * 2)
                if value and _is_two_floats(work, value)
                else types.floating(size)
            )
    signature.arguments, work.parameters = [argument for argument, _ in found], [value for _, value in found]
    if signature.fixed is not None:
        signature.fixed = len(found)
    work.function.rewrite()


def _is_two_floats(work: Work, value: Value) -> bool:
    users = [user for user in work.function.uses if value in user.args]
    return value.size == 8 and bool(users) and all(user.op == "Slice" and user.size == 4 for user in users)


def _on_stack(work: Work, live: dict[Place, Value]) -> list[tuple[Argument, Value | None]]:
    context, first = work.context, work.context.convention.first_stack
    held: dict[int, tuple[int, Value | None]] = {}
    for start, end, _ in direct_accesses(work.function.blocks):
        if start >= first and not (work.signature.variadic and start >= first + work.named_stack):
            at = start - (start - first) % context.word
            size = max(min(size_for((1 << 8 * (end - at)) - 1), 8), context.word * context.is_big_endian)
            held[at] = max(held.get(at, (0, None))[0], size), None
    for start, _ in work.memory:
        if start >= first and work.signature.fixed is None:
            held.setdefault(start - (start - first) % context.word, (context.word, None))
    held |= {place.offset: (place.size, value) for place, value in live.items() if not place.register}
    end = max((at + size for at, (size, _) in held.items()), default=first)
    is_hidden_pointer = work.signature.pops == context.word and context.header.os != "windows"
    found, at = [], first
    while at < max(end, first + work.signature.pops * (not is_hidden_pointer), first + work.named_stack):
        size, value = held.get(at, (context.word, None))
        inside = [offset for offset in held if at < offset < at + max(size, context.word) and held[offset][1]]
        if (
            context.is_big_endian
            and at not in held
            and len(inside) == 1
            and sum((inside[0], held[inside[0]][0])) == at + size
        ):
            # A narrow argument lies at the end of its word.
            found.append((Argument((Place("", held[inside[0]][0], inside[0]),)), held[inside[0]][1]))
            at += size
            continue
        if inside:
            value = _join_slots(
                work,
                at,
                size := max(size, context.word),
                [held[offset] for offset in (at, *inside) if offset in held],
            )
        found.append((Argument((Place("", size, at),)), value))
        at += size + -size % context.word
    return found


def _join_slots(work: Work, start: int, size: int, parts: list[tuple[int, Value | None]]) -> Value:
    """Several narrow reads of one word are of one argument."""
    whole = work.builder.pinned("Input", size, (), Place("", size, start))
    for _, part in parts:
        if part:
            length = min(part.size, start + size - part.about.offset)
            part.forward = work.builder.slice(
                whole, work.builder.turned(part.about.offset - start, length, size), length
            )
    return whole


def is_foreign(work: Work, value: Value) -> bool:
    """An input that is neither an argument nor something that C can ask for."""
    context, register = work.context, value.about.register
    cell = context.registers.cell_named(register)
    return (
        register != RETURN_ADDRESS
        and cell not in context.registers.threads
        and not (cell and cell is context.link)
    )
