import subprocess
import sys

import psutil

from tests.support import run

GUESS = """
import sys, psutil
from binloupe.cli.early_worker import give_head_start
give_head_start(sys.argv[1:])
print(*(child.pid for child in psutil.Process().children()))
"""


def started_for(*arguments):
    return [int(pid) for pid in subprocess.check_output([sys.executable, "-c", GUESS, *arguments]).split()]


def test_only_a_new_file_starts_the_parser_and_an_unused_one_is_stopped(sample, fresh_home):
    (parser,) = started_for("functions", sample.path)
    assert not psutil.pid_exists(parser)
    assert run("functions", sample.path).returncode == 0
    for arguments in (["functions", sample.path], ["functions", fresh_home], ["functions", "x" * 5000], []):
        assert not started_for(*arguments)
