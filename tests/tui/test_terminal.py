"""The command itself, in a real terminal."""

import shutil
import subprocess

import psutil
import pytest

from tests.support import COMMAND, alive, run, until


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_in_tmux_a_burst_of_keys_arrives_in_order_and_nothing_is_left(sample, own_copy, tmp_path):
    path = own_copy(sample.unstripped)

    def tmux(*arguments):
        command = ["tmux", "-u", "-S", tmp_path / "socket", *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout

    def shows(text):
        until(lambda: text in tmux("capture-pane", "-p"))

    tmux("new-session", "-d", "-x", "80", "-y", "24", *COMMAND, "tui", path)
    try:
        shows("main:")
        process = psutil.Process(int(tmux("display-message", "-p", "#{pane_pid}")))
        tmux("send-keys", "g", "check_password", "Enter")
        shows("check_password:")
        tmux("send-keys", "n", "gate", "Enter")
        shows("gate:")
        tmux("send-keys", "F5")
        shows('"open sesame"')
        family = [process, *process.children(recursive=True)]
        tmux("send-keys", "q")
        until(lambda: not any(map(alive, family)))
    finally:
        tmux("kill-server")
    assert "gate" in run("functions", path).stdout


def test_without_a_terminal_it_says_so(sample):
    result = run("tui", sample.path)
    assert result.returncode == 2 and "needs a terminal" in result.stderr
