"""Models of the functions that take or give a double."""

import math
import re
import struct
from collections.abc import Callable

from binloupe.emulation.models.process import MODELS, Model, Process, Stopped, model

_HEX = rb"0x(?:[\da-f]+\.?[\da-f]*|\.[\da-f]+)(?:p[-+]?\d{1,3})?"
_REAL = re.compile(rb"(?i)\s*[-+]?(?:(%s)|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan)" % _HEX)
_OF_ONE = "sqrt exp log log2 log10 sin cos tan asin acos atan sinh cosh tanh fabs floor ceil trunc"
FUNCTIONS = dict.fromkeys(_OF_ONE.split(), 1) | dict.fromkeys(("pow", "fmod", "atan2", "hypot"), 2)
"""Each with its number of arguments."""


def _is_soft(p: Process) -> bool:
    """Whether doubles travel in the general registers, as they do on Android and iOS."""
    header, hard_float = p.machine.program.header, p.cpu.processor.files.elf_hard_float
    if not hard_float or p.windows:
        return header.abi == "soft"
    flags = p.machine.program.memory.integer(header.base + 36, 4) if header.format == "elf" else 0
    return not (flags or 0) & hard_float


def _argument(p: Process, position: int) -> float:
    cpu = p.cpu
    if cpu.convention.floats and not _is_soft(p):
        bits = cpu.get_bits(cpu.float_register(position))
    elif cpu.word == 8:
        bits = cpu.argument(position)
    else:
        low, high = cpu.convention.low_first([cpu.argument(2 * position), cpu.argument(2 * position + 1)])
        bits = low | high << 32
    return float(struct.unpack("<d", bits.to_bytes(8, "little"))[0])


def _answer(p: Process, name: str, work: Callable[..., float], *given: object) -> None:
    try:
        value = float(work(*given))
    except (ValueError, OverflowError):
        raise Stopped("unmodelled", f"The model of {name} has no result for these arguments.") from None
    p.cpu.give_double(value)
    if _is_soft(p):
        for register, word in zip(
            p.cpu.convention.results, p.cpu.words_of(struct.pack("<d", value)), strict=False
        ):
            p.cpu[register] = word


def _register(name: str, count: int, work: Callable[..., float]) -> None:
    def run(p: Process) -> None:
        _answer(p, name, work, *(_argument(p, position) for position in range(count)))

    MODELS[name] = Model(run, 0, False, False)


for _name, _count in FUNCTIONS.items():
    _register(_name, _count, getattr(math, _name))


@model("strtod")
def strtod(p: Process, text: int, end: int) -> None:
    found = _REAL.match(p.memory.text(text, 1, 1000))
    p.put(end, text + (found.end() if found else 0), p.cpu.word)
    _answer(p, "strtod", float.fromhex if found and found[1] else float, found[0].decode() if found else "0")


@model("atof")
def atof(p: Process, text: int) -> None:
    strtod(p, text, 0)
