"""The command line, as a real process."""

import json
import os
import pty
import re
import signal
import subprocess

import click
import psutil
import pytest

from tests.support import COMMAND, alive, run, slow_program, task_workers, until


def imported(*arguments):
    report = run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert report.returncode == 0, report.stderr
    return {line.rpartition("|")[2].strip() for line in report.stderr.splitlines()}


def on_a_terminal(*arguments, env=None):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **(env or {})}
    with (
        subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=theirs, stderr=theirs, env=environment),
        os.fdopen(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        shown = b""
        try:
            while data := screen.read(4096):
                shown += data
        except OSError:  # Linux ends a terminal's output this way.
            pass
    return shown.decode()


def test_the_main_job_from_cold_and_then_from_the_cache(fresh_home, sample):
    cold = on_a_terminal("decompile", sample.path, "main")
    assert "usage: %s PASSWORD" in cold
    assert "check: agrees" in cold
    assert "━" in cold
    piped = run("decompile", sample.path, "main")
    assert (piped.returncode, piped.stderr, "\x1b" in piped.stdout) == (0, "", False)
    assert json.loads(run("decompile", sample.path, "main", "--json").stdout)["code"] == piped.stdout
    assert "\x1b[" in on_a_terminal("decompile", sample.path, "main")
    assert "\x1b" not in on_a_terminal("decompile", sample.path, "main", env={"NO_COLOR": "1"})
    for arguments in (
        ["--help"],
        ["decompile", sample.path, "main"],
        ["functions", sample.path],
        ["disassemble", sample.path, "main"],
    ):
        modules = imported(*arguments)
        assert "click" in modules
        assert not modules & {"pypcode", "lief", "mcp", "numpy"}


@pytest.mark.parametrize(
    ("arguments", "tool", "request_"),
    [
        (["triage"], "triage", {}),
        (["inspect", "imports", "--filter", "put"], "inspect", {"part": "imports", "filter": "put"}),
        (["functions", "--sort", "size", "--limit", "3"], "list_functions", {"sort": "size", "limit": 3}),
        (["strings", "--referenced"], "list_strings", {"referenced": True}),
        (["disassemble", "main", "--bytes"], "disassemble", {"target": "main", "bytes": True}),
        (["xrefs", "puts"], "xrefs", {"target": "puts"}),
        (["graph", "main", "--format", "dot"], "graph", {"target": "main", "format": "dot"}),
        (["search", "--kind", "constant", "5381"], "search", {"kind": "constant", "query": "5381"}),
        (["read", "main", "0x20"], "read_memory", {"target": "main", "size": 32}),
    ],
)
def test_json_is_the_tools_result_and_colour_adds_nothing_else(ask, sample, arguments, tool, request_):

    command = [arguments[0], sample.path, *arguments[1:]]
    ask("open_binary", path=str(sample.path))
    assert json.loads(run(*command, "--json").stdout) == ask(tool, sample.path, **request_)
    piped = run(*command)
    words = click.unstyle(on_a_terminal(*command)).replace(":", "").split()
    assert words == (piped.stdout + piped.stderr).replace(":", "").split()


def test_exit_status_and_errors(sample, tmp_path):
    for arguments, status, words in [
        (["functions", tmp_path / "absent"], 1, "absent: No such file"),
        (["functions", tmp_path], 1, "a directory"),
        (["decompile", sample.path, "mian"], 1, "Did you mean main"),
        (["functions", sample.path, "--arch", "vax"], 1, "Unsupported processor: vax"),
        (["functions", sample.path, "--base", "0x1000"], 2, "Give arch"),
        (["functions", sample.path, "--sort", "colour"], 2, "colour"),
        (["decompile", sample.path], 2, "Give a target"),
        (["disassemble", sample.path], 2, "Missing argument"),
    ]:
        result = run(*arguments)
        assert (result.returncode, result.stdout) == (status, "")
        assert words in result.stderr
        assert "Traceback" not in result.stderr
    assert json.loads(run("triage", tmp_path, "--json").stdout)["error"]["code"] == "not_a_file"


def test_interrupting_stops_the_workers():
    command = [*COMMAND, "decompile", slow_program().unstripped, "tangle"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        front = psutil.Process(process.pid)
        until(lambda: task_workers(front, "decompiler"), 60)
        family = front.children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    until(lambda: not any(map(alive, family)), 10)


def test_modules_beside_a_sample_are_not_imported(fresh_home, sample, tmp_path):
    (tmp_path / "lief.py").write_text("raise SystemExit('imported from the working directory')")
    assert run("functions", sample.path, cwd=tmp_path).returncode == 0


def test_completion(ask, sample):
    def complete(line):
        env = {"_BINLOUPE_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return [row.partition(",")[2] for row in run(env=env).stdout.split()]

    ask("open_binary", path=str(sample.unstripped))
    assert complete("binloupe deco") == ["decompile"]
    assert complete(f"binloupe decompile {sample.unstripped} check") == ["check_password", "checksum"]
    assert "_BINLOUPE_COMPLETE=bash_complete" in run("completion", "bash").stdout


def test_cache_list_and_clear(fresh_home, sample):
    def cached():
        return sorted(entry["path"] for entry in json.loads(run("cache", "--json").stdout)["entries"])

    for path in (sample.path, sample.unstripped):
        run("functions", path)
    assert cached() == sorted(map(str, (sample.path, sample.unstripped)))
    run("cache", "clear", sample.path)
    assert cached() == [str(sample.unstripped)]
    run("cache", "clear")
    assert cached() == []


def test_config_changes_a_limit_and_keeps_comments(fresh_home, tmp_path):
    settings = fresh_home / "config" / "settings.toml"
    settings.parent.mkdir(parents=True)
    settings.write_bytes(b"\xef\xbb\xbf# mine\r\ncache_mb = 99\r\n")
    (tmp_path / "big").write_bytes(bytes(2 << 20))
    assert run("config", "set", "max_file_mb", "1").returncode == 0
    assert "limit of 1 MB" in run("triage", tmp_path / "big").stderr
    assert "size limit" not in run("triage", tmp_path / "big", env={"BINLOUPE_MAX_FILE_MB": "3"}).stderr
    before = settings.read_bytes()
    for arguments, words in [
        (["max_file_mb", "lots"], "cannot be 'lots'"),
        (["colour", "red"], "unknown setting"),
    ]:
        assert words in run("config", "set", *arguments).stderr
    assert settings.read_bytes() == before
    run("config", "unset", "max_file_mb")
    assert (run("config", "get", "max_file_mb").stdout, run("config", "get", "cache_mb").stdout) == (
        "256\n",
        "99\n",
    )
    assert "# mine" in settings.read_text()
    settings.write_text("workers = = 2")
    assert "line 1" in run("config").stderr


def test_doctor_shows_the_real_import_error(tmp_path):
    (tmp_path / "pypcode.py").write_text("raise ImportError('libsleigh is missing')")
    result = run("doctor", "--json", env={"PYTHONPATH": f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"})
    report = json.loads(result.stdout)
    (failed,) = (check for check in report["checks"] if not check["ok"])
    assert (result.returncode, failed["name"]) == (1, "pypcode")
    assert "libsleigh is missing" in failed["detail"]
    assert "mcpServers" in "".join(report["hosts"].values())


def test_verbose_shows_timings_and_then_passes(fresh_home, sample):
    quiet, timed = run("functions", sample.unstripped), run("functions", sample.path, "--verbose")
    assert quiet.stderr == "" and re.fullmatch(r"binloupe: worker: Indexing: [\d.]+ s\n", timed.stderr)
    assert "== after construct" in run("-vv", "decompile", sample.path, "main").stderr
