"""The analyst's notes and indicators in the report, their exports, and rules that are written from a file."""

import csv
import io
import json
import shutil
import subprocess
from functools import partial

import pytest
import yara_x
from stix2validator import ValidationOptions, validate_string

from binloupe.model.errors import BinloupeError
from binloupe.workspace.workspace import Workspace
from tests import support
from tests.fixtures import build_source
from tests.support import run

SOURCE = r"""
#include <stdio.h>
%s
int table[64];
__attribute__((noinline)) int mix(int n) {
    int sum = 0x1badcafe;
    for (int i = 0; i < n; i++) { sum = sum * 33 ^ table[i & 63]; if (sum == 77) puts("say \"when\" \\ now"); }
    return sum * 0x3779b1 + n;
}
int main(int n, char **v) { puts("https://one.example.org/a"); puts("https://two.example.org/b"); return mix(n); }
"""
ADDED = {
    "203.0.113.9:8443": "ip",
    "2001:db8::1": "ip",
    "=cmd|'/c calc'!A1": "mutex",
    "HKCU\\Software\\It's": "registry",
    "Software\\Other": "registry",
    "C:\\Users\\Public\\a.dat": "path",
    "/a": "path",
    "ops@example.org": "email",
}


def program(padding="", target="elf-x86-64"):
    return build_source(SOURCE % padding, target, name="write_up").path


@pytest.fixture
def ask(fresh_home):
    with Workspace() as workspace:
        yield partial(support.ask, workspace)


def test_the_report_has_the_analysts_work_and_exports_it(ask, tmp_path):
    path = program()
    edits = [
        {"action": "note", "target": "Verdict", "value": "A mixer.\n<b>Harmless</b>."},
        {"action": "rename", "target": "main", "value": "begin"},
        {"action": "bookmark", "target": "begin", "value": "read this"},
        {"action": "indicator", "target": "two.example.org", "value": "dismiss"},
        {"action": "indicator", "target": "https://three.example.org/c"},
        *({"action": "indicator", "target": text, "value": kind} for text, kind in ADDED.items()),
    ]
    assert not ask("annotate", path, edits=edits)["failed"]
    report = ask("triage", path, depth="quick")
    assert [row["name"] for row in report["named_functions"]] == ["begin"]
    sources = {row["value"]: row["source"] for row in report["indicators"]}
    assert sources == dict.fromkeys([*ADDED, "https://three.example.org/c"], "analyst") | {
        "https://one.example.org/a": "code",
        "one.example.org": "code",
    }

    def document(form):
        for _ in range(2):  # A newer one replaces it.
            done = run("triage", path, "--depth", "quick", "--format", form, "--out", tmp_path / form)
            assert done.returncode == 0, done.stderr
        return (tmp_path / form).read_text()

    page = document("html")
    assert all(words in page for words in ("&lt;b&gt;Harmless", "read this", "begin", "three.example.org"))
    cells = {row["value"] for row in csv.DictReader(io.StringIO(document("csv")))}
    assert cells == {f"'{text}" if text[0] == "=" else text for text in sources} | {report["sha256"]}
    checked = validate_string(bundle := document("stix"), ValidationOptions(version="2.1", strict=True))
    assert checked.is_valid, [str(error) for error in checked.errors]
    patterns = [each["pattern"] for each in json.loads(bundle)["objects"] if "pattern" in each]
    assert len(patterns) == len(cells)
    assert "[windows-registry-key:key = 'HKEY_CURRENT_USER\\\\Software\\\\It\\'s']" in patterns

    exported = json.loads(run("export", path).stdout)["edits"]
    ask("annotate", path, edits=[{"action": "undo"}])
    assert "two.example.org" in {
        row["value"] for row in ask("inspect", path, part="indicators")["indicators"]
    }
    ask("annotate", path, edits=exported)
    assert ask("triage", path, depth="quick")["indicators"] == report["indicators"]


@pytest.mark.parametrize(
    ("text", "kind"), [("word", None), ("300.1.1.1", "ip"), ("a b", "url"), ("a.org", "host")]
)
def test_an_indicator_must_fit_its_kind(ask, text, kind):
    assert ask("annotate", program(), edits=[{"action": "indicator", "target": text, "value": kind}])[
        "failed"
    ]


@pytest.mark.parametrize("target", ["elf-x86-64", "pe-x86", "elf-arm64"])
def test_a_rule_finds_the_function_after_it_has_moved(ask, target):
    padding = 'int more[9000] = {1}; __attribute__((constructor)) void f(void) { puts("moved"); puts((char *)more); }'
    path, moved = program(target=target), program(padding, target)
    function = hex(build_source(SOURCE % "", target, name="write_up").symbols["mix"])
    result = ask("scan_yara", path, function=function, strings=['say "when" \\'])
    assert result["total"] == 1 and "??" in result["rule"]
    rules = yara_x.compile(result["rule"])
    assert rules.scan(moved.read_bytes()).matching_rules
    assert not rules.scan(path.read_bytes().replace(b"when", b"then")).matching_rules
    with pytest.raises(BinloupeError, match="has no string"):
        ask("scan_yara", path, strings=["not in the file"])


def test_a_rule_is_tested_against_the_corpus(ask, tmp_path, sample):
    (folder := tmp_path / "files").mkdir()
    for name, path in {"same": program(), "kin": program(target="pe-x86"), "other": sample.path}.items():
        shutil.copy(path, folder / name)
    run("batch", folder, "--depth", "index", "--out", tmp_path / "rows.jsonl")
    assert ask("scan_yara", program(), strings=["one.example.org"])["corpus"] == {
        "scanned": 2,
        "matched": 1,
        "paths": [str(folder / "kin")],
    }


@pytest.mark.skipif(not shutil.which("mcs"), reason="needs mcs")
def test_a_rule_finds_a_method_whose_tokens_have_changed(ask, tmp_path):
    source = """class P { %s static int Mix(int n) { int s = 0x1badcafe; for (int i = 0; i < n; i++) {
        s = s * 33 ^ System.Math.Abs(i); if (s == 77) System.Console.WriteLine("when"); } return s; }
        static void Main() { Mix(9); } }"""
    for name, more in (("a", ""), ("b", 'static void First() { System.Console.Write("other"); }')):
        (tmp_path / f"{name}.cs").write_text(source % more)
        subprocess.run(["mcs", f"{name}.cs"], cwd=tmp_path, check=True, capture_output=True)
    (method,) = ask("list_functions", tmp_path / "a.exe", filter="Mix")["functions"]
    rule = ask("scan_yara", tmp_path / "a.exe", function=method["addr"], strings=["when"])["rule"]
    assert yara_x.compile(rule).scan((tmp_path / "b.exe").read_bytes()).matching_rules
