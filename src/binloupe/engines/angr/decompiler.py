"""Decompiles one function of a stored program."""

import gc
import logging
import sys

from binloupe.model.c_types import TypeHints
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.pseudocode import Pseudocode
from binloupe.store.program import Program


def warm_up() -> None:
    """Do once, before forking, what every decompilation would otherwise repeat."""
    for name in ("angr", "cle", "pyvex", "claripy"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 10_000))
    # Importing makes millions of objects and no garbage, so collecting meanwhile only costs time.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        import binloupe.engines.angr.attempts  # noqa: F401
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def decompile(program: Program, addr: int, hints: TypeHints | None = None) -> Pseudocode:
    """The function that starts at `addr`, with its fragments."""
    if "binloupe.engines.angr.attempts" not in sys.modules:
        warm_up()
    from binloupe.engines.angr.attempts import best_attempt

    function = program.function(addr)
    if function is None or not program.blocks(addr):
        raise BinloupeError(Code.DECOMPILE_FAILED, f"There is no code for a function at {addr:#x}.")
    return best_attempt(program, function, hints or TypeHints())
