"""The matcher gives what capa's own engine gives on the same features."""

import os
import random
import tarfile
from pathlib import Path

import pytest
import yaml

from binloupe.model.capabilities import RuleFiles
from binloupe.store.rules import starter_rules
from binloupe.workers.control import Control
from tests.fixtures.behaviours import build_behaviours
from tests.support import LAUNCHERS

pytest.importorskip("capa")
from capa.capabilities.static import find_static_capabilities
from capa.rules import Rule, RuleSet

from binloupe.analysis.capabilities import file_features, machine_code
from binloupe.analysis.capabilities.extractor import IndexExtractor
from binloupe.analysis.capabilities.features import Extracted
from binloupe.analysis.capabilities.matching import Matcher
from binloupe.analysis.capabilities.parsing import parse

DATA = Path(os.environ.get("BINLOUPE_DATA") or Path(__file__).parents[3] / "shared" / "data")
SCOPES = ["instruction", "basic block", "function", "file"]
IN_CODE = [
    *({"mnemonic": name} for name in ("push", "xor", "call", "cmp", "lea")),
    *({"number": number} for number in (0, 1, 2, 0xFFFFFFFF)),
    {"offset": 4},
    {"operand[1].number": 1},
    {"string": r"/fail(ed|ure)|^#!/i"},
    {"substring": "%s"},
    {"api": "GetLastError"},
    {"characteristic": "indirect call"},
]
COUNTED = [
    {"count(mnemonic(push))": "(2, 5)"},
    {"count(number(0))": "2 or more"},
    {"count(mnemonic(call))": 1},
]
LEAVES = {
    "instruction": IN_CODE,
    "basic block": [*IN_CODE, *COUNTED, {"characteristic": "tight loop"}],
    "function": [
        *IN_CODE,
        *COUNTED,
        {"characteristic": "loop"},
        {"count(basic blocks)": "(3, 9)"},
        {"count(characteristic(calls from))": "3 or more"},
    ],
    "file": [
        {"section": ".text"},
        {"section": "none"},
        {"import": "kernel32.ReadFile"},
        {"substring": "launcher"},
    ],
}


def both(workspace, path, files):
    program, rules = workspace.binary(str(path), Control()).program, parse(RuleFiles("", files))
    extracted = Extracted(rules)
    file_features.extract(program, path.read_bytes(), extracted)
    machine_code.extract(program, extracted, lambda _: None)
    ours = {found.name: set(found.addrs) for found in Matcher(rules, extracted).capabilities()}
    rule_set = RuleSet([Rule.from_yaml(content.decode()) for _, content in files])
    extractor = IndexExtractor(extracted, rule_set, program.header.base, path.read_bytes())
    theirs = {
        name: ours.get(name) if rule_set[name].scopes.static == "file" else {int(addr) for addr, _ in matches}
        for name, matches in find_static_capabilities(rule_set, extractor, True).matches.items()
        if not rule_set[name].meta.get("lib")
    }
    return ours, theirs


def test_on_the_starter_rules(workspace):
    ours, theirs = both(workspace, build_behaviours("macho-arm64").path, starter_rules().files)
    assert ours == theirs
    assert len(ours) > 40


def statement(pick, scope, earlier, depth):
    kind = pick.choice(["leaf", "match", "within", "and", "or", "2 or more"][: 6 if depth else 2])
    if kind == "match" and earlier:
        return {"match": pick.choice(earlier)}
    if kind == "within" and scope != "instruction":
        inner = SCOPES[SCOPES.index(scope) - 1]
        return {inner: [{"or": [statement(pick, inner, earlier, depth - 1)]}]}
    if kind not in ("and", "or", "2 or more"):
        return dict(pick.choice(LEAVES[scope]))
    children = [statement(pick, scope, earlier, depth - 1) for _ in range(2)]
    if kind == "and":
        children.append({pick.choice(["not", "optional"]): [statement(pick, scope, earlier, depth - 1)]})
    return {kind: children}


def test_on_random_rules(workspace):
    pick, files = random.Random(4), []
    for number in range(48):
        scope = SCOPES[number // 12]
        meta = {
            "name": f"r{number}",
            "namespace": f"n{number // 3}/x",
            "scopes": {"static": scope, "dynamic": "unsupported"},
        }
        earlier = [f"r{n}" for n in range(number)] + [f"n{n}" for n in range(number // 3)]
        features = [{"or": [statement(pick, scope, earlier, 3)]}]
        files.append((f"{number}.yml", yaml.dump({"rule": {"meta": meta, "features": features}}).encode()))
    ours, theirs = both(workspace, LAUNCHERS / "t32.exe", files)
    assert ours == theirs
    assert 15 < len(ours) < 48


@pytest.mark.skipif(
    not (DATA / "capa-rules.tar.gz").exists(), reason="needs capa-rules.tar.gz in BINLOUPE_DATA"
)
def test_upstream_rules_load_and_leave_launchers_alone(ask, tmp_path):
    with tarfile.open(DATA / "capa-rules.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    for name in ("t32.exe", "t64.exe", "t64-arm.exe"):
        found = ask("capabilities", LAUNCHERS / name, rules=str(tmp_path))["capabilities"]
        assert "create process on Windows" in [row["name"] for row in found]
        assert "high" not in [row["severity"] for row in found]
    injector = ask("capabilities", build_behaviours("pe-x86-64").path, rules=str(tmp_path))["capabilities"]
    assert injector[0]["severity"] == "high"
