"""Each page starts with a command and its output, and the product still prints that. `…` stands for any text."""

import doctest
import re
import shlex
import shutil
import subprocess

import pytest

from tests.manual.test_examples import PAGES, ROOT
from tests.support import COMMAND, LAUNCHERS

# These wait for a client, need a screen, or show what depends on the machine.
NOT_REPLAYED = ("server", "ida", "terminal", "security", "benchmarks", "architecture", "shield")
TRANSCRIPTS = {
    f"{path.stem}-{number}": found
    for path, text in PAGES.items()
    for number, found in enumerate(re.findall(r"```(console|pycon)\n(.*?)```", text, re.S), 1)
    if path.stem not in NOT_REPLAYED
}


@pytest.mark.parametrize(
    "page", [path for path in PAGES if path.stem not in NOT_REPLAYED], ids=lambda p: p.stem
)
def test_a_page_starts_with_a_transcript(page):
    assert re.search(r"```(\w*)", PAGES[page].partition("\n## ")[0])[1] in ("console", "pycon")


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_a_transcript_is_true(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BINLOUPE_HOME", str(tmp_path / "home"))
    (samples := tmp_path / "samples" / "distlib").mkdir(parents=True)
    for launcher in LAUNCHERS.glob("*.exe"):
        shutil.copy(launcher, samples)
        shutil.copy(launcher, tmp_path)
    language, text = TRANSCRIPTS[name]
    if language == "pycon":
        example = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
        assert example.examples and doctest.DocTestRunner().run(example).failed == 0
        return
    # Only a terminal gets the verdict. Another compiler gives other addresses, variables and lines.
    varies = r"^check: .*" + r"|^\w+ +\d+ +0x\w+|0x\w+|\b(?:sub_|var_|v)[0-9a-f]+\b" * (
        "$ cc " in text or "$ clang " in text
    )
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
        line = re.sub(r"^binloupe", lambda _: shlex.join(COMMAND), command)
        line = line.replace(" tests/", f" {shlex.quote(str(ROOT))}/tests/")
        done = subprocess.run(line, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert done.returncode == 0, done.stdout
        pieces = re.sub(varies, "…", shown, flags=re.M).split("…")
        pattern = ".*".join(re.escape(" ".join(piece.split())) for piece in pieces)
        assert re.fullmatch(pattern, " ".join(done.stdout.split())), done.stdout
