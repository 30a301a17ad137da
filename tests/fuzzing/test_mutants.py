"""A few of the mutants that `python -m benchmarks fuzz` goes through."""

from binloupe.client import Client
from tests.fuzzing.mutants import FAULTS, examine, mutant, originals
from tests.support import http_server

HARD_CASES = (1180,)
"""1180: a function's extent reaches past the end of its code."""


def test_a_mutant_is_the_same_every_time_and_not_its_original():
    assert all(mutant(number) == mutant(number) for number in range(20))
    assert sum(mutant(number) in originals() for number in range(100)) < 20


def test_damaged_files_get_answers_or_clear_errors(tmp_path):
    with http_server() as server, Client(f"{server.url}/mcp") as client:
        errors = [error for n in range(len(originals()) * 2) for error in examine(client, tmp_path, n, 11)]
        errors += [error for number in HARD_CASES for error in examine(client, tmp_path, number)]
        assert errors and all(code for code, _ in errors)
        assert [message for code, message in errors if code in FAULTS] == []
        assert server.poll() is None
