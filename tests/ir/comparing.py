"""Runs one instruction as it is lifted, and on a processor, from the same state."""

import re

from binloupe.arch import PROCESSORS
from binloupe.ir import floats
from binloupe.ir.evaluate import ones
from binloupe.ir.lifting import lifter_of
from binloupe.ir.machine import Machine
from binloupe.model.image import Arch
from tests.ir.beside_the_host import executed, is_newer_than_unicorn, made_safe
from tests.ir.beside_unicorn import emulated
from tests.ir.states import CODE, State

_UNDEFINED = {
    "i?mul": "pf zf sf", "i?div|bs[fr]": "cf pf sf of", "i?div": "zf", "s[ah][lr]d?|r[oc][lr]": "of",
    "bt[src]?|[lt]zcnt|bextr": "pf sf of", "andn|bls.*|bzhi": "pf",
    # The calling conventions leave these to the callee.
    "call|ret|bl?x?(..)?|blr|pop.*|ldm.*": "cf pf zf sf of ng zr cy ov",
    # Unicorn leaves them as they were.
    "fu?comip?": "sf of",
}  # fmt: skip
_NEEDS_MORE = re.compile(r"\b(strex|stlex|stl?x[rp]|fn?stenv|fldenv|fnsave|frstor|mrs \w+, apsr)")
"""They depend on state that the IR does not keep: the exclusive monitor, x87's tags, the privilege level."""
_FOLLOWED = re.compile(r"(movs|stos)[bwdq]|memory_barrier")
"""Intrinsics that are so by design, and that all of the IR's readers know."""


def pieces_of(sample):
    addr = CODE + (sample.arch is Arch.THUMB)
    return lifter_of(PROCESSORS[sample.arch]).lift(sample.code, addr, lambda _: len(sample.code))


def unmodelled(sample):
    """The names of its steps that have no meaning in the IR."""
    steps = (
        step for piece in pieces_of(sample) for step in piece.steps if step.op in ("Opaque", "Intrinsic")
    )
    return {step.name for step in steps if not _FOLLOWED.fullmatch(step.name)}


class _Memory:
    def __init__(self, state):
        self.state, self.written = state, {}

    def load(self, addr, size):
        data = bytes(self.written.get(at, self.state.first(at)) for at in range(addr, addr + size))
        return int.from_bytes(data, "little"), None

    def store(self, addr, size, value, source):
        self.written |= dict(enumerate(int(value).to_bytes(size, "little"), addr))

    def intrinsic(self, step, arguments):
        if step.name != "memory_barrier":
            (target, source, count, _), size = arguments, 1 << "bwdq".index(step.name[-1])
            for at in range(0, count * size, size):
                self.store(
                    target + at,
                    size,
                    source if step.name[0] == "s" else self.load(source + at, size)[0],
                    None,
                )
        return 0, None


def _lifted(sample, state, names):
    processor, machine, memory = PROCESSORS[sample.arch], Machine(), _Memory(state)
    registers = lifter_of(processor).registers

    def cells(name):
        return [part.cell for part in registers.named(name, 32 * name.startswith("xmm"))]

    values = {**registers.resting, **dict.fromkeys(registers.threads, 0)}
    stack = {f"st{n}": value for n, value in enumerate(state.stack)}
    for name, value in (state.registers | state.vectors | state.flags | stack).items():
        values |= {cell: value >> 64 * n & ones(cell.size) for n, cell in enumerate(cells(name))}
    machine.values |= values
    machine.sources |= dict.fromkeys(values)
    target, mode = pieces_of(sample)[0], sample.arch is Arch.THUMB
    while not isinstance(piece := target, int):
        if piece.ending in ("system", "stop"):
            return None
        target = machine.run(piece, memory)
        if piece.ending in ("jump", "branch"):
            target = piece.targets[piece.ending == "branch" and not target]
        elif piece.mode:
            mode = machine.values.get(piece.mode, piece.mode.constant)
    found = {
        name: sum(machine.values[c] << 64 * n for n, c in enumerate(cells(name))) for name in names - {"pc"}
    }
    if "fpscr" in found:
        found["fpscr"] &= 15 << 28
    return found | {"pc": target & ~processor.mode_bit | mode}, state.changes(memory.written)


def _same_reals(left, right, size, text):
    """The bits of a NaN differ among processors, and C leaves open which of two zeros is the greater."""
    zeros = {0, floats.sign(size)} if re.search("m(ax|in)", text) else set()
    lanes = (
        (left >> at & ones(size), right >> at & ones(size))
        for at in range(0, max(left, right).bit_length(), 8 * size)
    )
    return all(
        a == b or {a, b} == zeros or (floats.is_nan(a, size) and floats.is_nan(b, size)) for a, b in lanes
    )


def differences(sample, seed):
    """Each register that ends otherwise, with the processor's value and ours. None if it cannot be compared."""
    if _NEEDS_MORE.search(sample.text):
        return None
    run = executed if is_newer_than_unicorn(sample) else emulated
    if run is executed and not (sample := made_safe(sample)):
        return None
    state = State(sample, seed)
    try:
        if not (theirs := run(sample, state)) or not (ours := _lifted(sample, state, theirs[0].keys())):
            return None
    except ZeroDivisionError:
        return None
    undefined = " ".join(names for kind, names in _UNDEFINED.items() if re.fullmatch(kind, sample.mnemonic))
    found = {}
    for name, value in theirs[0].items():
        own = ours[0][name]
        is_real = state.reals and (name in state.vectors or name.startswith("st"))
        sizes = [10] if name.startswith("st") else [2, 4, 8] if "cvt" in sample.text else [state.reals]
        is_same = value == own or (
            is_real and any(_same_reals(value, own, size, sample.text) for size in sizes)
        )
        if not is_same and name not in undefined.split():
            found[name] = hex(value), hex(own)
    return found | ({} if theirs[1] == ours[1] else {"memory": (theirs[1], ours[1])})
