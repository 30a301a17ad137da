"""Batches as real processes, with real faults."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import zipfile
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

from binloupe.corpus.rows import open_rows
from tests.support import COMMAND, LAUNCHERS, alive, run, until

QUICK = ("--depth", "index", "--json")


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


@pytest.fixture
def out(tmp_path, fresh_home):
    return tmp_path / "rows.jsonl"


@pytest.fixture
def folder(tmp_path, sample):
    """Twelve programs, each with content of its own."""
    (made := tmp_path / "files").mkdir()
    for number in range(12):
        (made / f"program-{number:02}").write_bytes(sample.path.read_bytes() + b"%d" % number)
    return made


def batch(*arguments):
    result = run("batch", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@contextmanager
def started(*command, **options):
    process = psutil.Popen(list(map(str, command)), text=True, stdout=subprocess.PIPE, **options)
    try:
        yield process
    finally:
        with suppress(psutil.Error):
            process.kill()
        process.communicate()


def is_whole(rows, folder):
    return sorted(row["path"] for row in rows) == sorted(map(str, folder.iterdir()))


def test_every_odd_thing_gets_one_row_and_a_second_run_redoes_nothing(tmp_path, sample, out):
    (folder := tmp_path / "odd").mkdir()
    odd = ["=cmd|' calc'!A0", 'line\nbreak, "quote"\x1b[2J', os.fsdecode(b"latin-\xe9")]
    for name in ("plain", *odd):
        shutil.copy(sample.path, folder / name)
    (folder / "empty").touch()
    (folder / "text").write_text("words\n")
    (folder / "cut").write_bytes(sample.path.read_bytes()[:40])
    (folder / "loop").symlink_to(folder)
    (folder / "outside").symlink_to(sys.executable)
    os.mkfifo(folder / "pipe")
    rule = tmp_path / "rule.yar"
    rule.write_text('rule word { strings: $a = "sesame" condition: $a }')
    arguments = (
        folder,
        "--out",
        out,
        "--csv",
        tmp_path / "rows.csv",
        "--depth",
        "yara",
        "--yara",
        rule,
        "--json",
    )
    summary = batch(*arguments)
    rows = {row["path"].rpartition("/")[2]: row for row in rows_of(out)}
    assert is_whole(rows_of(out), folder) and (summary["analysed"], summary["copies"]) == (2, 3)
    assert {name: row["status"] for name, row in rows.items() if row["status"] != "ok"} == {
        "cut": "failed",
        **dict.fromkeys(("empty", "text", "loop", "outside", "pipe"), "skipped"),
    }
    assert "pipe" in rows["pipe"]["reason"] and "link" in rows["loop"]["reason"]
    assert (
        rows["plain"]["yara"] == ["word"] and rows["plain"]["packed"] is False and "same_as" in rows["plain"]
    )
    assert out.read_bytes().replace(b"\n", b"").decode("ascii").isprintable()
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        assert len(list(csv.reader(file))) == len(rows) + 1

    before = out.read_bytes()
    assert (batch(*arguments)["analysed"], out.read_bytes()) == (0, before)
    (folder / "text").write_bytes(sample.path.read_bytes() + b"changed")
    assert batch(*arguments)["analysed"] == 1 and is_whole(rows_of(out), folder)
    assert "other settings" in run("batch", folder, "--out", out).stderr


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1"])
def test_text_from_a_file_is_no_formula(text, tmp_path):
    from binloupe.corpus.rows import write_csv

    with (tmp_path / "rows.csv").open("wb") as file:
        write_csv(file, [{"path": text, "indicators": [{"value": text}], "yara": [text]}])
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for cell in list(csv.reader(file))[1] if cell]
    assert len(cells) == 3 and all(cell[0] in "'\\" for cell in cells)


def test_a_file_that_cannot_be_read_fails_alone(folder, out):
    (folder / "program-00").chmod(0)
    (folder / "locked").mkdir(0)
    # Without this capability, root too is bound by a file's mode.
    plain = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    if plain and (not shutil.which("setpriv") or subprocess.run([*plain, "true"]).returncode):
        pytest.skip("root can read every file")
    subprocess.run([*plain, *COMMAND, "batch", folder, "--out", out, *QUICK], check=True, capture_output=True)
    failed = [row for row in rows_of(out) if row["status"] != "ok"]
    assert [row["reason"] for row in failed] == ["Cannot read it: Permission denied."] * 2
    assert is_whole(rows_of(out), folder)


def test_a_file_that_is_not_rows_is_left_alone_and_a_bad_rule_fails_once(folder, out, tmp_path):
    out.write_text("my notes")
    assert (
        "not a row of a batch" in run("batch", folder, "--out", out).stderr and out.read_text() == "my notes"
    )
    (tmp_path / "bad.yar").write_text("rule {")
    result = run("batch", folder, "--out", tmp_path / "new.jsonl", "--yara", tmp_path / "bad.yar")
    assert result.returncode == 1 and "bad.yar" in result.stderr and not (tmp_path / "new.jsonl").exists()


def parser_at_work(process):
    """A forked worker, stopped so that it cannot finish."""
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            if all("binloupe.workers" in each.cmdline() for each in (child, child.parent())):
                child.suspend()
                until(lambda child=child: child.status() != psutil.STATUS_RUNNING)
                if child.status() == psutil.STATUS_STOPPED and child.memory_info().rss:
                    return child
    return None


def test_a_parser_that_hangs_and_one_that_crashes_fail_alone(folder, out):
    for name in ("program-00", "program-01"):
        shutil.copy(LAUNCHERS / ("t32.exe" if name.endswith("0") else "t64.exe"), folder / name)
    arguments = (folder, "--out", out, "--workers", 1, "--time-limit", 6, *QUICK)
    with started(*COMMAND, "batch", *arguments) as process:
        until(lambda: parser_at_work(process)).kill()
        until(lambda: rows_of(out))
        until(lambda: parser_at_work(process))
        assert process.wait(120) == 0
    assert [row.get("code") for row in rows_of(out)] == ["worker_crashed", "timeout", *[None] * 10]
    assert batch(*arguments, "--time-limit", 100, "--retry-failed")["ok"] == 12 and is_whole(
        rows_of(out), folder
    )


def test_a_killed_batch_leaves_no_process_and_resumes(folder, out):
    with started(*COMMAND, "batch", folder, "--out", out, *QUICK) as process:
        until(lambda: len(rows_of(out)) >= 3)
        process.suspend()
        assert "Another batch" in run("batch", folder, "--out", out, *QUICK).stderr
        family = process.children(recursive=True)
    until(lambda: not any(map(alive, family)))
    done = len(rows_of(out))
    with out.open("a") as file:
        file.write('{"path": "half a ro')
    summary = batch(folder, "--out", out, *QUICK)
    assert (summary["earlier"], summary["analysed"]) == (done, 12 - done) and is_whole(rows_of(out), folder)


def test_a_url_is_a_source(folder, out, tmp_path):
    pytest.importorskip("fsspec")
    with zipfile.ZipFile(tmp_path / "day.zip", "w") as archive:
        archive.write(folder / "program-00", "inner/one")
    assert batch(f"zip://::file://{tmp_path}/day.zip", "--out", out, *QUICK)["ok"] == 1
    assert rows_of(out)[0]["path"] == f"zip://inner/one::file://{tmp_path}/day.zip"


def test_on_a_cluster_no_row_is_lost_or_doubled_when_a_worker_and_the_command_die(folder, out, tmp_path):
    pytest.importorskip("distributed")
    dask, local = [sys.executable, "-m", "dask"], ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        options = {"stderr": subprocess.DEVNULL, "cwd": tmp_path}
        stack.enter_context(
            started(*dask, "scheduler", *local, "--port", 0, "--scheduler-file", "at", **options)
        )
        found = until(
            lambda: (tmp_path / "at").exists() and re.search(r"tcp://[\d.:]+", (tmp_path / "at").read_text())
        )
        workers = []
        for number in range(2):
            (scratch := tmp_path / f"worker-{number}").mkdir()
            environment = os.environ | {"BINLOUPE_HOME": str(scratch), "TMPDIR": str(scratch)}
            command = (*dask, "worker", found[0], *local, "--nthreads", 1, "--no-nanny")
            workers.append(stack.enter_context(started(*command, env=environment, **options)))
        arguments = (folder, "--out", out, "--scheduler", found[0], *QUICK)
        with started(*COMMAND, "batch", *arguments):
            until(lambda: len(rows_of(out)) >= 2, 90)
        with started(*COMMAND, "batch", *arguments) as process:
            victim = until(lambda: next((worker for worker in workers if parser_at_work(worker)), None), 90)
            victim.send_signal(signal.SIGKILL)
            summary = json.loads(process.communicate(timeout=120)[0])
    assert summary["ok"] == 12 == summary["earlier"] + summary["analysed"] and is_whole(rows_of(out), folder)
    assert json.loads(run("corpus", "string", "open sesame", "--json").stdout)["total"] == 12


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_links_in_an_archive_are_not_followed(kind, folder, out, tmp_path):
    pytest.importorskip("fsspec")
    packed = tmp_path / f"day.{kind}"
    if kind == "tar":
        with tarfile.open(packed, "w") as archive:
            archive.add(folder / "program-00", "one")
            for name, link in [("soft", tarfile.SYMTYPE), ("hard", tarfile.LNKTYPE)]:
                member = tarfile.TarInfo(name)
                member.type, member.linkname = link, "one"
                archive.addfile(member)
    else:
        with zipfile.ZipFile(packed, "w") as archive:
            archive.write(folder / "program-00", "one")
            member = zipfile.ZipInfo("soft")
            member.external_attr = 0o120777 << 16
            archive.writestr(member, "one")
    assert batch(f"{kind}://::file://{packed}", "--out", out, *QUICK)["ok"] == 1
    assert {row["reason"] for row in rows_of(out) if row["status"] != "ok"} == {"It is a link."}


def test_the_rows_are_closed_before_they_are_replaced(tmp_path, monkeypatch):
    """Windows refuses otherwise."""
    path, replace, held = tmp_path / "rows", os.replace, []

    def watched(source, target):
        held.append(str(target) in {file.path for file in psutil.Process().open_files()})
        replace(source, target)

    monkeypatch.setattr(os, "replace", watched)
    with open_rows(path, "plan", bool) as rows:
        for stamp in "12":
            rows.add({"path": "a", "stamp": stamp, "plan": "plan"})
    assert (held, [row["stamp"] for row in rows_of(path)]) == ([False], ["2"])
