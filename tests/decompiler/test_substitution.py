"""A small sample of the substitution benchmark: a real program passes its tests with our C in it."""

import subprocess

import pytest

from benchmarks.programs import Unavailable
from benchmarks.substituting.builds import Build
from benchmarks.substituting.projects import LIBDEFLATE
from benchmarks.substituting.trial import Trial


@pytest.fixture
def trial(tmp_path):
    try:
        return Trial(Build(LIBDEFLATE, "x86-64", "gcc", "-Os"), tmp_path)
    except (Unavailable, subprocess.CalledProcessError) as error:
        pytest.skip(f"its source or its compiler is missing: {error}")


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
