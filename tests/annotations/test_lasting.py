"""Annotations outlive everything: moves, cleared caches, killed servers, rivals and a full disk."""

import ast
import json
import resource
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest
from mcp import MCPError

import binloupe
from binloupe.model.annotations import Change, Entry
from binloupe.model.errors import BinloupeError
from binloupe.store.annotations import schema
from binloupe.store.annotations.database import AnnotationDatabase
from tests.support import LAUNCHERS, run, stdio_server

FORMATS = Path(__file__).parent / "formats"
T64 = LAUNCHERS / "t64.exe"
EVERY_KIND = json.loads((FORMATS / "export-1.json").read_text())["edits"]
"""For distlib's t64.exe."""


def comment(number):
    return [{"action": "comment", "target": hex(0x140001000 + number), "value": f"number {number}"}]


def comments():
    with binloupe.open(T64) as program:
        return {row.value for row in program.run("inspect", part="annotations").annotations}


def test_they_follow_the_content_into_every_process(fresh_home, sample, tmp_path):
    shutil.copy(sample.path, tmp_path / "before")
    with stdio_server(tmp_path / "before") as server:
        assert server.call("list_functions", filter="sum")["total"] == 0
        assert run("rename", tmp_path / "before", hex(sample.symbols["add"]), "sum").returncode == 0
        assert server.call("list_functions", filter="sum")["total"] == 1
    (tmp_path / "before").rename(tmp_path / "after")
    shutil.rmtree(fresh_home / "cache")
    assert run("disassemble", tmp_path / "after", "sum").stdout.startswith("sum:")


def test_every_acknowledged_edit_survives_a_kill(fresh_home):
    acknowledged = set()
    with suppress(ExceptionGroup), stdio_server(T64) as server:
        for number in range(100_000):
            if number == 30:
                threading.Timer(0.05, server.process.kill).start()
            try:
                assert server.call("annotate", edits=comment(number))["applied"] == 1
            except MCPError:
                break
            acknowledged.add(f"number {number}")
    stored = comments()
    assert len(acknowledged) >= 30
    assert acknowledged <= stored
    assert len(stored - acknowledged) <= 1


def test_two_processes_edit_one_binary(fresh_home):
    script = """if True:
        import binloupe, sys
        with binloupe.open(sys.argv[1]) as program:
            print(flush=True), input()
            for n, function in enumerate(list(program.functions)[int(sys.argv[2]) : 120 : 2]):
                program.comment(function.addr, f"{sys.argv[2]} {n}")
                program.annotate([{"action": "rename", "target": function.addr, "value": f"contested_{n}"}])"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    rivals = [subprocess.Popen([sys.executable, "-c", script, T64, side], **pipes) for side in "01"]
    for rival in rivals:
        rival.stdout.readline()
    for rival in rivals:
        rival.stdin.write(b"\n")
        rival.stdin.flush()
    assert [(rival.communicate(timeout=120), rival.returncode)[1] for rival in rivals] == [0, 0]
    with binloupe.open(T64) as program:
        names = [function.name for function in program.functions if "contested" in function.name]
        assert sorted(names) == sorted(f"contested_{n}" for n in range(60))
        assert len(program.history) == 180
    assert {f"{side} {n}" for side in "01" for n in range(60)} <= comments()


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process")
def test_a_full_disk_refuses_the_edit_and_loses_nothing(fresh_home):
    with stdio_server(T64) as server:
        server.call("annotate", edits=comment(1))
        (database,) = fresh_home.glob("data/annotations/*")
        server.process.rlimit(resource.RLIMIT_FSIZE, (database.stat().st_size, resource.RLIM_INFINITY))
        error = server.call("annotate", edits=[*comment(2), {"action": "note", "value": "x" * 50_000}])[
            "error"
        ]
        assert (error["code"], error["hint"]) == ("storage", "Nothing was changed.")
        assert server.call("inspect", part="annotations")["total"] == 1
        server.process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        server.call("annotate", edits=comment(3))
    assert comments() == {"number 1", "number 3"}


def test_a_first_edit_that_finds_no_room_harms_no_later_read(fresh_home):
    def without_room(*arguments):
        return run(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))

    run("functions", T64)
    assert "Nothing was changed" in without_room("comment", T64, "entry", "lost").stderr
    assert without_room("functions", T64).returncode == 0
    assert run("comment", T64, "entry", "kept").returncode == 0
    assert comments() == {"kept"}


@pytest.mark.parametrize("put_back", [shutil.copyfile, shutil.move], ids=["copied", "renamed"])
@pytest.mark.parametrize("discarded", [1, 2, 3], ids=["longer", "as long", "shorter"])
def test_a_backup_put_back_under_a_running_server_is_read(fresh_home, tmp_path, put_back, discarded):
    def shown():
        return {row["value"] for row in server.call("inspect", part="annotations")["annotations"]}

    with stdio_server(T64) as server:
        for number in (100, 101):
            server.call("annotate", edits=comment(number))
        (database,) = fresh_home.glob("data/annotations/*")
        shutil.move(database, tmp_path / "backup")
        assert shown() == set()
        for number in range(discarded):
            server.call("annotate", edits=comment(number))
        assert len(shown()) == discarded
        put_back(tmp_path / "backup", database)
        assert shown() == {"number 100", "number 101"}
        assert server.call("annotate", edits=comment(0))["applied"] == 1
        assert shown() == comments() == {"number 100", "number 101", "number 0"}


def restore(dump, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(dump.read_text(encoding="utf-8"))


@pytest.mark.parametrize("version", range(1, len(schema.MIGRATIONS) + 1))
def test_every_released_database_opens_whole(fresh_home, version):
    with binloupe.open(T64) as program:
        restore(
            FORMATS / f"database-{version}.sql", fresh_home / "data/annotations" / f"{program.sha256}.sqlite"
        )
        assert json.loads(program.export_annotations())["edits"] == EVERY_KIND
        program.undo()
        assert json.loads(program.export_annotations())["edits"] == []


def test_a_kind_of_a_later_release_is_kept_and_can_be_undone(fresh_home):
    with binloupe.open(T64) as program:
        path = fresh_home / "data/annotations" / f"{program.sha256}.sqlite"
        restore(FORMATS / "database-1.sql", path)
        later = Change("trace", 0x140001000, "first", None, {"hits": [1, 2]})
        AnnotationDatabase(path).edit(
            "later", lambda _: [Entry(summary="traced", addr=None, changes=[later])]
        )
        assert json.loads(program.export_annotations())["edits"] == EVERY_KIND
        assert AnnotationDatabase(path).current().get("trace", 0x140001000, "first") == later.new
        program.undo()
        assert AnnotationDatabase(path).current().get("trace", 0x140001000, "first") is None
        assert json.loads(program.export_annotations())["edits"] == EVERY_KIND
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (len(schema.MIGRATIONS),)


def test_a_migration_is_all_or_nothing_and_a_newer_format_is_left_alone(tmp_path, monkeypatch):
    path, released = tmp_path / "a.sqlite", schema.MIGRATIONS
    restore(FORMATS / "database-1.sql", path)
    names = list(AnnotationDatabase(path).current().all("name"))
    step = "UPDATE items SET value = upper(value) WHERE kind = 'name'"
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, (step, "NOT SQL")])
    with pytest.raises(BinloupeError, match="syntax error"):
        AnnotationDatabase(path).current()
    monkeypatch.setattr(schema, "MIGRATIONS", released)
    assert list(AnnotationDatabase(path).current().all("name")) == names
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, (step,)])
    assert list(AnnotationDatabase(path).current().all("name")) == [
        (a, k, name.upper()) for a, k, name in names
    ]
    monkeypatch.setattr(schema, "MIGRATIONS", released)
    with pytest.raises(BinloupeError, match="a newer binloupe"):
        AnnotationDatabase(path).current()


def test_import_and_export_through_the_command_line(fresh_home, tmp_path):
    saved_on_windows = b"\xef\xbb\xbf" + (FORMATS / "export-1.json").read_bytes().replace(b"\n", b"\r\n")
    (tmp_path / "edits.json").write_bytes(saved_on_windows)
    assert "another program" in run("annotate", LAUNCHERS / "t32.exe", tmp_path / "edits.json").stderr
    for _ in range(2):
        assert run("annotate", T64, tmp_path / "edits.json").returncode == 0
        assert json.loads(run("export", T64).stdout)["edits"] == EVERY_KIND
    refused = run("rename", T64, "entry", "fail")
    assert (refused.returncode, "already names" in refused.stderr) == (1, True)


@pytest.mark.parametrize("form", ["ida", "ghidra"])
def test_scripts_hold_the_edits_as_data_only(fresh_home, form):
    with binloupe.open(T64) as program:
        program.annotate(EVERY_KIND)
        program.comment("entry", '\'); import os; (\'\\\n""" \u2028 é')
        script = program.export_annotations(form)
        edits = json.loads(program.export_annotations())["edits"]
    assert script.isascii()
    (assignment,) = (node for node in ast.parse(script).body if ast.unparse(node).startswith("EXPORT ="))
    assert json.loads(ast.literal_eval(assignment.value.args[0]))["edits"] == edits
