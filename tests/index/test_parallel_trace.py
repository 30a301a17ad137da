"""Tracing on two cores gives the index that tracing on one does."""

import subprocess
import sys

import pytest

from binloupe.index.forking import CAN_FORK
from tests.fixtures import build
from tests.support import LAUNCHERS

# In a process of its own, since only one with a single thread may fork.
COMPARE = """
import os, sys
from pathlib import Path
from binloupe.index import parallel_trace
from binloupe.index.indexer import build_index
from binloupe.formats.load import load
from binloupe.model.image import LoadOptions

parallel_trace._WORTH_A_FORK, forks = 0, []
os.register_at_fork(after_in_parent=lambda: forks.append(1))
for path in sys.argv[1:]:
    one, two = (build_index(load(Path(path).read_bytes(), LoadOptions()), may_fork=fork) for fork in (False, True))
    assert (one.functions, one.blocks, set(one.references)) == (two.functions, two.blocks, set(two.references)), path
print(len(forks))
"""


@pytest.mark.skipif(not CAN_FORK, reason="needs fork and two cores")
def test_both_ways_agree():
    paths = [LAUNCHERS / "t64.exe", LAUNCHERS / "t64-arm.exe", build("sample", "elf-x86-64").path]
    result = subprocess.run(
        [sys.executable, "-c", COMPARE, *paths], capture_output=True, text=True, check=False
    )
    assert (result.stderr, result.stdout) == ("", "3\n")
