"""How much pseudocode comes with a warning, and so is a partial answer."""

from collections.abc import Iterator

from benchmarks.checking import PROGRAMS, sample
from benchmarks.report import Row
from binloupe.decompiler.decompile import Decompiler
from binloupe.model.errors import BinloupeError

EACH = 200


def _is_partial(decompiler: Decompiler, addr: int) -> bool:
    try:
        pseudocode = decompiler.decompile(addr)
    except BinloupeError:
        return True
    return bool(pseudocode.warnings or (pseudocode.check and pseudocode.check.verdict == "differs"))


def run() -> Iterator[Row]:
    for name, find in PROGRAMS.items():
        program, functions = sample(find(), EACH)
        decompiler = Decompiler(program)
        count = sum(_is_partial(decompiler, function.addr) for function in functions)
        yield Row(f"Warned or refused, {name}", "", f"{count} of {len(functions)}", None)
