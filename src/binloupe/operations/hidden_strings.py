"""The strings that a program builds on its stack or decodes while it runs."""

import os

from binloupe.model import extras
from binloupe.model.emulation import HiddenString, Recovered
from binloupe.operations.call import Call
from binloupe.workspace.workers.protocol import Engine
from binloupe.workspace.workers.tasks import EMULATING, RecoverTask

__all__ = ["HiddenString", "Recovered", "recovered"]

_RECOVERER = Engine(
    EMULATING, Recovered, "Looking for hidden strings", ("model/emulation.py", "engines/unicorn/**/*.py")
)


def recovered(call: Call, *, wait: float | None = None, effort: int = 1) -> Recovered:
    """Raises `TimeoutError` if it is unfinished after `wait`. `effort` multiplies the work that is allowed."""
    extras.require("emulate")
    task = RecoverTask(os.fsencode(call.program.folder), effort)
    name = f"hidden-strings-{effort}"
    return call.workspace.derive(call.binary, call.program, _RECOVERER, name, task, call.control, wait=wait)
