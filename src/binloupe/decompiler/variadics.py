"""Finds out that a function takes any number of arguments, and takes out the code that only saves them."""

from binloupe.arch.record import Place
from binloupe.decompiler.frame import direct_accesses, escapes
from binloupe.decompiler.work import Work
from binloupe.ir.values import Value


def find_variadic(work: Work) -> None:
    context, signature = work.context, work.signature
    first = context.convention.first_stack
    if signature.is_declared:
        if signature.variadic:
            work.named_stack = signature.stack_bytes(context)
            _drop_saves(
                work, {context.registers.cell(p.register).name for p in signature.places() if p.register}
            )
        return
    above = min((offset for offset in escapes(work) if offset >= first), default=None)
    fixed = work.summaries.reading(work.body.function.addr, ()).fixed
    if fixed is not None and _drop_saves(work, set(context.convention.integers[:fixed])):
        signature.fixed = fixed
    elif above is not None and _is_rest(work, above):
        signature.fixed, work.named_stack = 0, above - first


def _drop_saves(work: Work, named: set[str]) -> bool:
    convention = work.context.convention
    stores = {
        effect: Place(value.about.register, value.size, start)
        for start, _, effect in direct_accesses(work.function.blocks)
        if effect.op == "Store" and (value := effect.args[1]).op == "Input" and value.about.register
    }
    lanes = {(place.register, place.offset) for place in stores.values()}
    floats = {
        name
        for name, offset in lanes
        if name in convention.floats and ((f"{name}_8", offset + 8) in lanes or convention.float_flag)
    }
    unnamed = {*convention.integers, *floats, *(f"{name}_8" for name in floats)} - named
    saves: dict[str, Value] = {}
    for store, place in stores.items():
        if place.register in unnamed:
            saves.setdefault(place.register, store)
    work.saved = [stores[store] for store in saves.values()]
    for block in work.function.blocks:
        block.effects = [effect for effect in block.effects if effect not in saves.values()]
    work.function.rewrite()
    return bool(saves)


def _is_rest(work: Work, offset: int) -> bool:
    """Whether an address among the arguments on the stack is that of the unnamed ones, rather than of a named one."""
    context = work.context
    if offset == context.convention.first_stack and not context.integers:
        return False
    if context.integers and context.convention.variadic != "stack":
        return False
    if work.summaries.pops(work.body.function.addr) or any(
        access.start >= offset and access.effect.op == "Store"
        for access in direct_accesses(work.function.blocks)
    ):
        return False
    place = work.builder.leaf("Address", offset)
    return not any(
        value is place and site.signature.is_declared and not (site.callee and "printf" in site.callee.name)
        for site in work.sites
        for value in site.call.args
    )
