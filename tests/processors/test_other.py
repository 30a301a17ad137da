"""A processor whose code cannot be read."""

import pytest

from binloupe.model.errors import BinloupeError, Code
from tests.fixtures import build


@pytest.fixture(scope="module")
def program():
    return build("sample", "elf-s390x").unstripped


def test_all_but_its_code_is_read_and_each_answer_says_so(ask, program, tmp_path):
    strings = ask("list_strings", program, limit=200)
    assert {"open sesame", "Wide greeting"} <= {row["text"] for row in strings["strings"]}
    assert strings["status"] == "partial" and "S390" in strings["warnings"][0]
    for part, wanted in (("imports", "puts"), ("symbols", "check_password"), ("sections", ".rodata")):
        assert wanted in str(ask("inspect", program, part=part, limit=200))
    assert ask("list_functions", program)["functions"] == []
    (rule := tmp_path / "rule.yar").write_text('rule found { strings: $a = "open sesame" condition: $a }')
    assert "open sesame" in str(ask("scan_yara", program, rules=str(rule)))
    report = ask("triage", program)
    assert report["status"] == "partial" and "for S390" in report["summary"]


def test_what_needs_its_code_names_the_processor(ask, program):
    with pytest.raises(BinloupeError, match="S390") as caught:
        ask("emulate", program)
    assert caught.value.code == Code.UNSUPPORTED
