"""The tasks of the worker that matches capability rules."""

from msgspec import Struct

from binloupe.model.capabilities import RuleFiles
from binloupe.workspace.workers.protocol import Original, Readable, Writable

MATCHING = "binloupe.workspace.workers.capabilities"


class RulesTask(Struct, tag=True):
    """Alone, it checks the rules and counts them."""

    rules: RuleFiles
    folder: Writable
    name: str
    """Where they are kept once parsed."""


class MatchTask(Struct, tag=True):
    rules: RulesTask
    original: Original
    folder: Readable
