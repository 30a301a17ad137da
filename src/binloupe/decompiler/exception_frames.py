"""Takes out the record that 32-bit Windows compilers link into the thread's list of exception frames.

One that a program makes by hand stays, since it is what the program does.
"""

from binloupe.decompiler.frame import direct_accesses
from binloupe.decompiler.work import Work

_STATES = (8, 12)
"""Where in the record C++ and `__try` keep the number of the present scope."""
_OUTSIDE = (0xFFFFFFFF, 0xFFFFFFFE)


def drop_exception_frame(work: Work) -> None:
    context, blocks = work.context, work.function.blocks
    head = next(
        (value for place, value in work.inputs.items() if place.register == context.processor.teb), None
    )
    if head is None or context.header.os != "windows" or context.word != 4:
        return
    stores = [
        effect
        for block in blocks
        for effect in block.effects
        if effect.op == "Store" and effect.args[0] is head
    ]
    records = {store.args[1].number for store in stores if store.args[1].op == "Address"}
    outside = {
        a.start
        for a in direct_accesses(blocks)
        if a.effect.op == "Store" and a.effect.args[1].number in _OUTSIDE
    }
    if len(records) != 1 or not any(min(records) + offset in outside for offset in _STATES):
        return
    for block in blocks:
        block.effects = [effect for effect in block.effects if effect not in stores]
    work.barriers.add(min(records))
    work.hides_handlers = True
    work.remarks.append(
        "It has an exception frame. Its handlers and `__finally` blocks are functions of their own."
    )
    work.function.rewrite()
