"""The dependencies, resolved for each system and processor. `dev.py package` runs this, as it asks the index."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
PYTHONS = [line.rpartition(" ")[2] for line in PROJECT["classifiers"] if "Python :: 3." in line]
PURE_PYTHON = {"arpy", "halo", "lznt1"}
"""These have no wheel, and need no compiler."""
IN_EXTRAS = {"binary2strings", "py-tlsh"}
COMPILED = {
    "x86_64-manylinux_2_39": set(),
    "x86_64-pc-windows-msvc": set(),
    "x86_64-apple-darwin": {"cryptography"},
    "aarch64-manylinux_2_39": {"iced-x86", "keystone-engine"},
    "aarch64-apple-darwin": {"iced-x86", "keystone-engine"},
    "aarch64-pc-windows-msvc": None,
}
"""What else the README says is built from source. On Windows for ARM64 it is most engines."""


@pytest.mark.parametrize("python", [PYTHONS[0], PYTHONS[-1]])
@pytest.mark.parametrize("platform", COMPILED)
def test_only_what_the_readme_names_needs_a_compiler(platform, python):
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--quiet", "--extra=all"]
    command += ["--constraint=constraints.txt", "--format=pylock.toml"]
    command += [f"--python-platform={platform}", f"--python-version={python}"]
    environment = {**os.environ, "MACOSX_DEPLOYMENT_TARGET": "15.0"}
    resolved = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert resolved.returncode == 0, resolved.stderr
    unbuilt = {each["name"] for each in tomllib.loads(resolved.stdout)["packages"] if "wheels" not in each}
    assert COMPILED[platform] is None or unbuilt - PURE_PYTHON - IN_EXTRAS <= COMPILED[platform]
