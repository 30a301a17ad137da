"""Odd surroundings get a plain error, never a traceback."""

import os
import shlex
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from binloupe.model import extras
from binloupe.model.shell_quoting import command_line
from tests.support import COMMAND

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sets up a POSIX process")
PING = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'


def after(preparation, *arguments, **options):
    script = f"{preparation}\nfrom binloupe.cli import main\nmain()"
    command = [sys.executable, "-P", "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, input="", **options)


@pytest.mark.parametrize("command", ["functions", "config", "serve"])
def test_no_home_folder(command, sample):
    bare = {name: value for name, value in os.environ.items() if "HOME" not in name}
    unknown_user = "import pwd; pwd.getpwuid = {}.__getitem__"
    ended = after(unknown_user, command, *[sample.path] * (command == "functions"), env=bare)
    assert (ended.returncode, ended.stderr.count("\n"), "Set BINLOUPE_HOME" in ended.stderr) == (1, 1, True)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("words", ["functions", "functions --json", "export", "--help", "serve"])
def test_a_full_standard_output(words, sample):
    with Path("/dev/full").open("w") as full:
        command = [*COMMAND, *words.split(), sample.path]
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, input=PING)
    assert (ended.returncode, ended.stderr) == (
        1,
        "binloupe: error: Cannot write the output: No space left on device.\n",
    )


def test_a_closed_standard_output(sample):
    ended = subprocess.run(
        ["sh", "-c", '"$@" >&-', "sh", *COMMAND, "functions", sample.path], capture_output=True
    )
    assert (ended.returncode, ended.stderr) == (0, b"")


@pytest.mark.parametrize(
    "module", ["binloupe.cli.early_worker", "click", "msgspec", "binloupe.operations.catalogue"]
)
def test_ctrl_c_while_it_starts(module, sample):
    interrupt = f"""import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, a: event == "import" and a[0] == {module!r} and signal.raise_signal(signal.SIGINT))"""
    ended = after(interrupt, "functions", sample.path)
    assert (ended.returncode, ended.stdout, ended.stderr) == (-signal.SIGINT, "", "")


@pytest.mark.parametrize("extra", extras.EXTRAS)
def test_an_extra_is_installed_by_its_own_requirements(extra):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    wanted = set(map(Requirement, project["optional-dependencies"][extra]))
    words = shlex.split(extras.install_command(extra))
    assert sys.executable in words and set(map(Requirement, words[-len(wanted) :])) == wanted


def test_commands_are_quoted_for_windows_there(monkeypatch):
    words = [r"C:\Program Files\Python\python.exe", "-m", r"C:\plain", "yara-x>=1"]
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        line = command_line(words)
    assert line == r'''"C:\Program Files\Python\python.exe" -m C:\plain "yara-x>=1"'''
