"""Takes out the stack guard, which can differ only after an overflow."""

from binloupe.decompiler.work import Work
from binloupe.ir.values import Block, Value, split
from binloupe.library.helpers import GUARDS


def drop_stack_guard(work: Work) -> None:
    blocks = work.function.blocks
    stores: dict[Value, list[Value]] = {}
    for block in blocks:
        for effect in block.effects:
            if effect.op == "Store" and effect.args[0].op == "Address":
                stores.setdefault(effect.args[0], []).append(effect)
    slots = {
        slot for block in blocks if block.ending == "branch" and (slot := _drop_test(work, block, stores))
    }
    read = {effect.args[0] for block in blocks for effect in block.effects if effect.op == "Load"}
    slots.update(
        slot for slot, found in stores.items() if slot not in read and _is_unchecked(work, found[0].args[1])
    )
    if not slots:
        return
    work.barriers.update(slot.number for slot in slots)
    for block in blocks:
        block.effects = [
            e
            for e in block.effects
            if e.op != "Store" or e.args[0] not in slots or len(stores[e.args[0]]) > 1
        ]
    work.function.rewrite()


def _is_unchecked(work: Work, value: Value) -> bool:
    """Microsoft's is mixed with the frame's address, and checked by a helper. Nor is one without a return."""
    if value.op == "Xor":
        return sorted(arg.op for arg in value.args) == ["Address", "Load"] and any(
            arg.op == "Load" and arg.args[0].op == "Global" for arg in value.args
        )
    return value.op == "Load" and _is_named(work, value.args[0])


def _is_named(work: Work, place: Value) -> bool:
    program = work.context.program
    if place.op == "Import":
        return program.import_slots[place.number].name in GUARDS
    if place.op == "Global":
        return (name := program.name_at(place.number)) is not None and name.name in GUARDS
    base, offset = split(place)
    return base.op == "Input" and (base.about.register, offset) in work.context.processor.stack_guards


def _drop_test(work: Work, block: Block, stores: dict[Value, list[Value]]) -> Value | None:
    test = block.args[0]
    if test.op not in ("Eq", "Ne") or any(side.op != "Load" for side in test.args):
        return None
    slot, source = sorted((side.args[0] for side in test.args), key=lambda place: place.op != "Address")
    kept = [store.args[1] for store in stores.get(slot, ())]
    if len(kept) != 1 or kept[0].op != "Load" or kept[0].args[0] is not source:
        return None
    failure = block.successors[test.op == "Eq"]
    while not failure.effects and failure.ending == "jump" and failure.successors[0].addr > failure.addr:
        failure = failure.successors[0]
    callees = [effect.about.callee for effect in failure.effects if effect.op == "Call"]
    if len(callees) != 1 or callees[0] is None:
        return None
    is_quiet = failure.ending == "stop" and not callees[0].name and source.op == "Global"
    has_buffer = any(
        arg.op == "Address"
        for value in work.function.uses
        for arg in value.args[value.op in ("Load", "Store") :]
    )
    if not (_is_named(work, source) or "stack_chk_fail" in callees[0].name or (is_quiet and has_buffer)):
        return None
    block.args = (work.builder.constant(test.op == "Eq", 1),)
    work.guards.append(source)
    return slot
