"""The sketches of an open binary."""

import os

from binloupe.operations.call import Call
from binloupe.workspace.workers.launch import PARSING
from binloupe.workspace.workers.protocol import Engine
from binloupe.workspace.workers.tasks import Sketches, SketchTask

_SKETCHER = Engine(PARSING, Sketches, "Sketching", ("compare/*.py", "model/corpus.py"))


def sketches(call: Call) -> Sketches:
    task = SketchTask(os.fsencode(call.program.folder))
    return call.workspace.derive(call.binary, call.program, _SKETCHER, "sketches", task, call.control)
