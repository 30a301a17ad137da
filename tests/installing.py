"""A plain install in an empty environment outside the checkout. `dev.py package` runs this, as it is slow."""

import subprocess
import sys
import venv
from pathlib import Path

from tests.support import LAUNCHERS

ROOT = Path(__file__).parents[1]


def test_the_main_job_runs(sample, tmp_path, fresh_home):
    def run(program, *arguments):
        command = [
            tmp_path / "empty" / ("Scripts" if sys.platform == "win32" else "bin") / program,
            *arguments,
        ]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    venv.create(tmp_path / "empty", with_pip=True)
    # From git, so that a file that was never committed is missed.
    run("pip", "wheel", "--no-deps", f"git+{ROOT.as_uri()}").check_returncode()
    (package,) = tmp_path.glob("binloupe-*.whl")
    # With no constraints, as a user has none: the bounds in pyproject.toml must be enough.
    installed = run("pip", "install", package)
    assert installed.returncode == 0, installed.stderr
    assert '"open sesame"' in run("binloupe", "decompile", sample.unstripped, "check_password").stdout
    report = run("binloupe", "triage", LAUNCHERS / "t64.exe", "--out", "report.html")
    assert report.returncode == 0 and "flare-capa" in (tmp_path / "report.html").read_text(encoding="utf-8")
    remedy = run("binloupe", "emulate", sample.path).stderr.partition("Install it with: ")[2]
    subprocess.run(remedy.strip(), shell=True, cwd=tmp_path, capture_output=True, check=True)
    assert run("binloupe", "emulate", sample.unstripped, "add", "40", "2").returncode == 0
    assert run("binloupe", "batch", sample.path, "--out", "rows").stdout.split()[:2] == ["ok", "1"]
    assert run("binloupe", "doctor").returncode == 0
