"""Parses capability rules, and keeps them in the cache."""

import os
from contextlib import suppress

from binloupe.analysis.capabilities.rules import Rule
from binloupe.model.capabilities import RuleFiles
from binloupe.store.cache import load_derived, save_derived
from binloupe.workers.task import Reporter, Task, Writable, path_of

_SETS_KEPT = 8


class ParseRulesTask(Task[int]):
    activity = "Reading the rules"
    # capa itself is needed only for rules that are not cached yet, and for .NET.
    preloads = ("binloupe.analysis.capabilities.program",)

    rules: RuleFiles
    folder: Writable
    name: str
    """Where they are kept once parsed."""

    def run(self, report: Reporter) -> int:
        return len(self.parsed())

    def parsed(self) -> list[Rule]:
        path = path_of(self.folder) / self.name
        if rules := load_derived(path, list[Rule]):
            return rules
        from binloupe.analysis.capabilities.parsing import parse

        rules = parse(self.rules)
        with suppress(OSError):
            for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-_SETS_KEPT]:
                old.unlink()
        save_derived(path, rules)
        return rules
