"""A command's output replaces only an earlier one of itself, and goes through links, pipes and devices."""

import json
import os
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import COMMAND, LAUNCHERS, run

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and devices")
KINDS = {
    **{form: ["export", "--format", form, "--out"] for form in ("json", "ida", "ghidra", "header")},
    **{form: ["triage", "--depth", "quick", "--format", form, "--out"] for form in ("markdown", "html")},
}


@pytest.fixture(scope="module")
def written(sample, tmp_path_factory):
    """Each kind of output for the sample."""
    folder = tmp_path_factory.mktemp("written")
    for kind, command in KINDS.items():
        assert run(*command, folder / kind, sample.path).returncode == 0
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_same_kind_for_the_same_input_is_replaced(kind, written, sample, tmp_path):
    out, ours = tmp_path / "out", (written / kind).read_bytes()
    another_kind = list(KINDS)[list(KINDS).index(kind) - 1]
    for held, program in [
        (ours, sample.unstripped),
        ((written / another_kind).read_bytes(), sample.path),
        (sample.path.read_bytes(), sample.path),
    ]:
        out.write_bytes(held)
        refused = run(*KINDS[kind], out, program)
        assert (refused.returncode, "--force" in refused.stderr, out.read_bytes()) == (1, True, held)
    assert run(*KINDS[kind], out, sample.path, "--force").returncode == 0
    assert out.read_bytes() == ours
    out.write_bytes(ours.replace(b"\n", b"\r\n"))
    assert run(*KINDS[kind], out, sample.path).returncode == 0
    assert out.read_bytes() == ours


def test_the_program_itself_is_never_replaced(sample, tmp_path):
    program = shutil.copy(sample.path, tmp_path / "program")
    assert run("export", program, "--out", program, "--force").returncode == 2
    assert program.read_bytes() == sample.path.read_bytes()


@pytest.fixture(params=["export", "triage", "batch"])
def command(request, sample, tmp_path):
    """A command that lacks only its destination, and how its output starts."""
    batch = ["batch", sample.path, "--depth", "index", "--no-corpus", "--out", tmp_path / "rows", "--csv"]
    return {
        "export": (["export", sample.path, "--out"], b'{\n "binloupe'),
        "triage": (["triage", sample.path, *KINDS["html"][1:]], b"<!doctype"),
        "batch": (batch, b'\xef\xbb\xbf"path"'),
    }[request.param]


@posix
def test_links_pipes_and_devices_are_written_through(command, tmp_path):
    arguments, start = command
    link, target, pipe = (tmp_path / name for name in ("link", "target", "pipe"))
    link.symlink_to(target)
    assert run(*arguments, link).returncode == 0
    target.chmod(0o640)
    assert run(*arguments, link).returncode == 0
    assert link.is_symlink() and target.read_bytes().startswith(start)
    assert stat.S_IMODE(target.stat().st_mode) == 0o640

    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        heard = pool.submit(pipe.read_bytes)
        assert run(*arguments, pipe).returncode == 0
        assert heard.result().startswith(start) and pipe.is_fifo()

    with (tmp_path / "log").open("ab") as log:
        log.write(b"before\n")
        log.flush()
        subprocess.run([*COMMAND, *map(str, arguments), "/dev/stdout"], stdout=log, check=True)
    assert (tmp_path / "log").read_bytes().startswith(b"before\n" + start)


def test_a_csv_of_other_files_is_kept_and_the_batch_does_not_start(sample, tmp_path):
    for name in ("one", "one-more"):
        (tmp_path / name).mkdir()
        shutil.copy(sample.path, tmp_path / name)

    def batch(source, rows, *more):
        quick = ["--depth", "index", "--no-corpus", "--csv", tmp_path / "table.csv"]
        return run("batch", tmp_path / source, "--out", tmp_path / rows, *quick, *more).returncode

    assert batch("one-more", "first") == batch("one-more", "second") == 0
    table = (tmp_path / "table.csv").read_bytes()
    assert batch("one", "third") == 1
    assert (tmp_path / "table.csv").read_bytes() == table and not (tmp_path / "third").read_bytes()
    assert batch("one", "first") == 0, "those rows hold both folders"
    (tmp_path / "table.csv").write_text("name,grade\n")
    assert (batch("one", "third"), batch("one", "third", "--force")) == (1, 0)


def test_json_in_a_pipe_is_utf_8_under_any_code_page(fresh_home):
    program = LAUNCHERS / "t32.exe"
    run("comment", program, "entry", "é 漢")
    command = [*COMMAND, "inspect", program, "annotations", "--json"]
    printed = subprocess.check_output(command, env={**os.environ, "PYTHONIOENCODING": "cp1252"})
    assert json.loads(printed.decode())["annotations"][0]["value"] == "é 漢"
