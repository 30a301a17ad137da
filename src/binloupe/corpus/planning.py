"""Reads and checks a batch's rules before any file is analysed, so that a bad rule fails once."""

import os
import tempfile
from pathlib import Path

from binloupe.corpus.analyst import Depth, Plan
from binloupe.model import extras
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.survey import YaraMatch
from binloupe.operations.rule_sets import read_rules, task_for
from binloupe.operations.yara import RuleReader
from binloupe.store.rules import rules_in_use
from binloupe.workspace.control import Control
from binloupe.workspace.source import sha256_of
from binloupe.workspace.workers.capability_tasks import MATCHING
from binloupe.workspace.workers.protocol import Original
from binloupe.workspace.workers.tasks import SCANNING, YaraTask
from binloupe.workspace.workspace import Workspace


def make_plan(depth: Depth, rules: str, yara: str, seconds: float, for_corpus: bool) -> Plan:
    if depth == "yara" and not yara:
        raise BinloupeError(Code.BAD_ARGUMENT, "That depth needs YARA rules.", "Give them with --yara.")
    if rules and depth in ("index", "triage"):
        raise BinloupeError(Code.BAD_ARGUMENT, "That depth uses no capa rules.", "Add --depth capabilities.")
    with Workspace() as workspace, tempfile.TemporaryDirectory() as folder:
        plan = Plan(depth, for_corpus, seconds, workspace.settings.max_file_mb)
        limit = workspace.settings.analysis_seconds
        if depth in ("capabilities", "yara"):
            plan.rules = read_rules(rules, workspace.policy) if rules else rules_in_use()
            workspace.pool.run(MATCHING, task_for(plan.rules), int, limit, Control())
        if yara:
            extras.require("yara")
            plan.yara = RuleReader(workspace.policy).read(yara)
            (empty := Path(folder, "empty")).touch()
            task = YaraTask(Original(os.fsencode(empty), sha256_of(empty), 0), plan.yara)
            workspace.pool.run(SCANNING, task, list[YaraMatch], limit, Control())
    return plan
