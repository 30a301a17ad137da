"""Reads and checks a batch's rules before any file is analysed, so that a bad rule fails once."""

import os
import tempfile
from pathlib import Path

from binloupe.corpus.one_file import Depth, Plan
from binloupe.model import extras
from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.capabilities.rule_sets import read_rules, task_for
from binloupe.operations.scan_yara import RuleReader
from binloupe.store.rules import rules_in_use
from binloupe.workers.control import Control
from binloupe.workers.task import Original
from binloupe.workers.tasks.scan_yara import YaraTask
from binloupe.workspace.source_file import sha256_of
from binloupe.workspace.workspace import Workspace


def make_plan(depth: Depth, rules: str, yara: str, seconds: float, for_corpus: bool) -> Plan:
    if depth == "yara" and not yara:
        raise BinloupeError(Code.BAD_ARGUMENT, "That depth needs YARA rules.", "Give them with --yara.")
    if rules and depth in ("index", "triage"):
        raise BinloupeError(Code.BAD_ARGUMENT, "That depth uses no capa rules.", "Add --depth capabilities.")
    with Workspace() as workspace, tempfile.TemporaryDirectory() as folder:
        plan = Plan(depth, for_corpus, seconds, workspace.settings.max_file_mb)
        if depth in ("capabilities", "yara"):
            plan.rules = read_rules(rules, workspace.policy) if rules else rules_in_use()
            workspace.pool.run(task_for(plan.rules), Control())
        if yara:
            extras.require("yara")
            plan.yara = RuleReader(workspace.policy).read(yara)
            (empty := Path(folder, "empty")).touch()
            task = YaraTask(Original(os.fsencode(empty), sha256_of(empty), 0), plan.yara)
            workspace.pool.run(task, Control())
    return plan
