"""Which file a call is about, and what happens to one that cannot be opened."""

import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.store.settings import Settings
from binloupe.workers.control import Control
from binloupe.workspace.paths import PathPolicy
from binloupe.workspace.workspace import Workspace
from tests import support
from tests.fixtures import build
from tests.support import LAUNCHERS, stdio_server, until


@pytest.fixture
def own():
    """Makes workspaces that share the session's cache but nothing that is open."""
    made = []

    def make(policy=None, **settings):
        made.append(Workspace(Settings(prefetch=False, **settings), policy, resident=True))
        return partial(support.ask, made[-1])

    yield make
    for workspace in made:
        workspace.close()


def refused(code, words, call, *arguments, **keywords):
    with pytest.raises(BinloupeError, match=words) as caught:
        call(*arguments, **keywords)
    assert caught.value.code == code


@pytest.mark.parametrize(
    ("make", "code", "words"),
    [
        (lambda path: None, Code.FILE_NOT_FOUND, "No such file"),
        (lambda path: path.mkdir(), Code.NOT_A_FILE, "directory"),
        (os.mkfifo, Code.NOT_A_FILE, "pipe"),
        (lambda path: path.symlink_to(path), Code.UNREADABLE, "links"),
        (lambda path: path.touch(), Code.EMPTY_FILE, "empty"),
        (lambda path: path.write_text("int main() {}\n"), Code.UNKNOWN_FORMAT, "text file"),
        (lambda path: path.write_bytes(b"PK\3\4" + bytes(40)), Code.UNKNOWN_FORMAT, "zip archive"),
        (lambda path: path.write_bytes(b"\xca\xfe\xba\xbe\0\0\0\x3d"), Code.UNKNOWN_FORMAT, "Java"),
        (lambda path: path.write_bytes(b"\x7fELF\2\1".ljust(16) + b"\4\0"), Code.UNKNOWN_FORMAT, "core dump"),
        (lambda path: path.write_bytes(b"\x7fELF"), Code.DAMAGED, "cut short"),
        (lambda path: (path.touch(), os.truncate(path, 257 << 20)), Code.TOO_LARGE, "limit of 256 MB"),
    ],
)
def test_nonsense_is_named_and_disturbs_nothing(own, sample, tmp_path, make, code, words):
    ask = own()
    good = ask("open_binary", path=str(sample.path))["binary"]
    make(tmp_path / "thing")
    refused(code, f"thing: .*{words}", ask, "open_binary", path=str(tmp_path / "thing"))
    assert ask("triage")["binary"] == good


def test_naming_a_binary(own, sample):
    ask = own()
    refused(Code.UNKNOWN_BINARY, "No binary is open", ask, "triage")
    elf = ask("open_binary", path=str(sample.path))["binary"]
    pe = ask("triage", LAUNCHERS / "t64.exe")["binary"]
    assert [ask("triage", name)["binary"] for name in (elf, "sample", sample.path, "t64.exe")] == [
        elf,
        elf,
        elf,
        pe,
    ]
    refused(Code.AMBIGUOUS, f"{elf}.*{pe}", ask, "triage")
    refused(Code.UNKNOWN_BINARY, "nor a file", ask, "triage", "other")
    ask("open_binary", path=str(sample.unstripped))
    refused(Code.AMBIGUOUS, "Several open binaries match", ask, "triage", "sample")
    ask("close_binary", elf)
    refused(Code.UNKNOWN_BINARY, "closed on request", ask, "triage", elf)
    assert len(ask("list_binaries")["binaries"]) == 2


def test_a_rebuilt_file_is_a_new_binary(own, sample, tmp_path):
    ask, path = own(), tmp_path / os.fsdecode(b"caf\xe9 \n")
    shutil.copy(sample.path, path)
    (tmp_path / "link").symlink_to(path)
    old = ask("triage", tmp_path / "link")["binary"]
    shutil.copy(LAUNCHERS / "t32.exe", path)
    assert [ask("triage", name)["format"] for name in ("link", tmp_path / "link", old)] == ["pe", "pe", "elf"]
    path.unlink()
    assert ask("list_functions", old)["total"] > 20


def test_overlapping_opens_each_get_their_own(fresh_home, own):
    ask = own()
    targets = ["pe-x86", "elf-arm64", "macho-x86-64"] * 3
    paths = [build("sample", target).path for target in targets]
    with ThreadPoolExecutor(9) as threads:
        results = list(threads.map(partial(ask, "triage"), paths))
    assert [f"{result['format']}-{result['arch']}" for result in results] == targets
    assert len(list((fresh_home / "cache" / "programs").iterdir())) == 3


def test_the_registry_is_bounded_and_expires(own, sample):
    ask = own(max_binaries=2)
    first, second, _ = (
        ask("triage", path)["binary"] for path in (sample.path, sample.unstripped, LAUNCHERS / "t64.exe")
    )
    refused(Code.UNKNOWN_BINARY, "to make room", ask, "triage", first)
    assert ask("triage", second)["binary"] == second
    ask = own(idle_seconds=0.2)
    first = ask("open_binary", path=str(sample.path))["binary"]
    until(lambda: not ask("list_binaries", folder=str(sample.path.parent))["binaries"])
    refused(Code.UNKNOWN_BINARY, "without use", ask, "triage", first)


@pytest.fixture
def tree(tmp_path, sample):
    for folder in ("work", "work-other"):
        (tmp_path / folder).mkdir()
        shutil.copy(sample.path, tmp_path / folder / "program")
        (tmp_path / folder / "raw").write_bytes(b"\x31\xc0\xc3")
    for name in ("program", "raw"):
        (tmp_path / "work" / f"{name}-link").symlink_to(tmp_path / "work-other" / name)
    return tmp_path


def test_by_default_only_programs_may_be_anywhere(own, tree, monkeypatch):
    monkeypatch.chdir(tree / "work")
    ask = own(PathPolicy.for_server())
    assert ask("open_binary", path="../work-other/program")["format"] == "elf"
    assert ask("open_binary", path="raw", arch="x86")["format"] == "raw"
    for path in ("../work-other/raw", "raw-link"):
        refused(Code.PATH_DENIED, "--allow", ask, "open_binary", path=path, arch="x86")
    refused(Code.PATH_DENIED, "--allow", ask, "open_binary", path="program-link", arch="x86", base="0")
    refused(Code.PATH_DENIED, "--allow", ask, "list_binaries", folder="..")
    monkeypatch.setenv("HOME", str(tree / "work"))
    refused(Code.PATH_DENIED, "none", own(PathPolicy.for_server()), "open_binary", path="raw", arch="x86")


def test_allow_confines_everything(own, tree):
    ask = own(PathPolicy.for_server([tree / "work"]))
    assert [row["path"] for row in ask("list_binaries")["available"]] == [str(tree / "work" / "program")]
    assert ask("triage", tree / "work" / "program")["format"] == "elf"
    for path in (
        "work-other/program",
        "work/../work-other/program",
        "work/program-link",
        "work-other/missing",
    ):
        refused(Code.PATH_DENIED, "--allow", ask, "triage", tree / path)


def test_with_no_binary_named_a_server_answers_from_the_latest_build(sample, tmp_path):
    def sha256():
        return server.call("triage", depth="quick")["sha256"]

    program = shutil.copy(sample.path, tmp_path / "program")
    with stdio_server(program) as server:
        first = server.call("list_functions")["binary"]
        for built in (sample.path, sample.unstripped, LAUNCHERS / "t32.exe", sample.unstripped):
            shutil.copyfile(built, program)
            assert sha256() == sha256() == hashlib.sha256(built.read_bytes()).hexdigest()
        assert server.call("list_functions", binary=first)["binary"] == first
        server.call("close_binary")
        assert server.call("list_binaries")["binaries"] == []


def test_a_file_is_not_reopened_where_fstat_gives_another_ctime(workspace, sample, monkeypatch):
    real = os.fstat
    monkeypatch.setattr(os, "fstat", lambda fd: os.stat_result(real(fd), {"st_ctime_ns": 1}))
    binary = workspace.open(sample.path, LoadOptions(), Control())
    assert workspace.binaries.find(str(sample.path)) is binary
