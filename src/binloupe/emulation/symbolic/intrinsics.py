"""The steps that the IR only names."""

from binloupe.emulation.models import Stopped
from binloupe.emulation.symbolic.path import Path
from binloupe.emulation.symbolic.terms import Number, binary, plain, resized, term
from binloupe.ir.code import Step
from binloupe.ir.semantics import TRAP, UNREADABLE

_HARMLESS = ("memory_barrier", "writeeflags", "pause")
_STRING_SIZES = {"b": 1, "w": 2, "d": 4, "q": 8}
_LONGEST_STRING = 1 << 20
_RESTING_FLAGS = 0x202


def perform(path: Path, step: Step, args: list[Number]) -> Number:
    name = step.name
    if name in (TRAP, "halt", "interrupt"):
        raise Stopped("fault", "A trap.")
    if name == "readeflags":
        return _flags(path)
    if name[:-1] in ("movs", "stos"):
        _repeat(path, name, args)
    elif name not in _HARMLESS:
        fault = "cannot be read" if name == UNREADABLE else f"has no model ({name})"
        raise Stopped("unmodelled", f"The instruction at {step.addr:#x} {fault}.")
    return 0


def _flags(path: Path) -> Number:
    lifter = path.world.lifter
    word = path.word(_RESTING_FLAGS)
    for name, bit in lifter.processor.flag_bits.items():
        flag = resized(term(path.values.get(lifter.registers.cell(name), 0)), word.size)
        word = binary("Or", word, binary("Shl", flag, bit))
    return plain(word)


def _repeat(path: Path, name: str, args: list[Number]) -> None:
    target, source, count, backward = args
    size, times = _STRING_SIZES[name[-1]], path.concrete(count, "a length")
    if times * size > _LONGEST_STRING:
        raise Stopped(
            "unmodelled", f"An instruction moves {times * size} bytes, which is too many to follow."
        )
    stride = -size if path.concrete(backward, "a direction") else size
    start = path.concrete(target, "an address") if times else 0
    origin = path.concrete(source, "an address") if times and name.startswith("movs") else None
    for offset in range(0, times * stride, stride):
        path.store(start + offset, source if origin is None else path.load(origin + offset, size), size)
