"""A small sample of the substitution benchmark: a real program passes its tests with our C in it."""

import shutil

import pytest

from benchmarks.substituting.builds import Build
from benchmarks.substituting.projects import LIBDEFLATE
from benchmarks.substituting.trial import Trial


@pytest.fixture
def trial(tmp_path):
    if not shutil.which("x86_64-linux-gnu-gcc"):
        pytest.skip("needs gcc for x86-64")
    return Trial(Build(LIBDEFLATE, "x86-64", "gcc", "-Os"), tmp_path)


def test_a_real_program_behaves_the_same(trial):
    results = list(trial.run(25, seed=1))
    assert [result.name for result in results if result.outcome == "wrong"] == []
    assert sum(result.outcome == "same" for result in results) >= 22


def test_false_c_is_noticed(trial, monkeypatch):
    monkeypatch.setattr(
        "binloupe.decompiler.c.spelling._PREFIXES",
        {"not": "!!", "negate": "-", "complement": "~", "address": "&", "deref": "*"},
    )
    assert "wrong" in {result.outcome for result in trial.run(4, seed=2)}
