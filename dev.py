"""Runs binloupe or its checks from a checkout, with nothing installed but Python 3.11 to 3.14.

    python3 dev.py run ARGUMENT...    the binloupe command
    python3 dev.py test [ARGUMENT...] the tests
    python3 dev.py lint               ruff, mypy and import-linter
    python3 dev.py bench [NAME...]    the benchmarks
    python3 dev.py package            a short set of tests with no extras, a wheel's install, and other systems' needs
    python3 dev.py types [SYSTEM...]  generate the type libraries again

The first use installs what it needs into .venv (or $DEV_VENV), at the versions in constraints.txt.
"""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / os.environ.get("DEV_VENV", ".venv")
SCRIPTS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(SCRIPTS / "python")
SHORT_SET = [
    "tests/decompiler/test_check.py",
    "tests/operations/test_reading.py",
    "tests/client/test_stdio.py",
]
TOOLS = {
    "run": [],
    "test": ["test"],
    "bench": ["test"],
    "package": ["test"],
    "lint": ["test", "lint"],
    "types": ["test", "types"],
}


def features() -> list[str]:
    """Every extra of the product, less those that would be built from source with a tool that is missing."""
    has_compiler = shutil.which("c++") and Path(sysconfig.get_path("include"), "Python.h").exists()
    left_out = set() if has_compiler else {"flirt", "hashes"}
    if platform.machine().lower() in ("arm64", "aarch64") and not (has_compiler and shutil.which("cmake")):
        left_out.add("assembler")
    if not left_out:
        return ["all"]
    import tomllib  # Not in the older Pythons that `main` turns away with a message.

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return sorted(
        project["optional-dependencies"].keys() - left_out - {"all", *TOOLS["lint"], *TOOLS["types"]}
    )


def install(extras: str) -> None:
    recipe = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = ENVIRONMENT / f".installed-{hashlib.sha256(recipe + extras.encode()).hexdigest()[:16]}"
    if stamp.exists():
        return
    print(f"Installing binloupe[{extras}] into {ENVIRONMENT}; this happens once.", file=sys.stderr)
    if not (ENVIRONMENT / "pyvenv.cfg").exists():
        venv.create(ENVIRONMENT, with_pip=True)
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable"]
    subprocess.run([*pip, f".[{extras}]"], cwd=ROOT, stdout=sys.stderr, check=True)
    subprocess.run([PYTHON, "-m", "compileall", "-q", "src"], cwd=ROOT, check=True)
    stamp.touch()


def steps(task: str, arguments: list[str]) -> list[list[str]]:
    if task == "run":
        return [[PYTHON, "-P", "-m", "binloupe", *arguments]]
    if task == "test":
        return [[PYTHON, "-m", "pytest", "--numprocesses=2", "--dist=loadfile", *arguments]]
    if task == "package":
        return [[PYTHON, "-m", "pytest", *SHORT_SET, "tests/installing.py", "tests/resolving.py", *arguments]]
    if task == "bench":
        return [[PYTHON, "-m", "benchmarks", *arguments]]
    if task == "types":
        return [[PYTHON, "-m", "scripts.type_libraries", *arguments]]
    ruff = [PYTHON, "-m", "ruff"]
    return [
        [*ruff, "check"],
        [*ruff, "format", "--check"],
        [PYTHON, "-m", "mypy"],
        [str(SCRIPTS / "lint-imports")],
    ]


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1] not in TOOLS:
        print(__doc__, file=sys.stderr)
        return 2
    if not (3, 11) <= sys.version_info[:2] <= (3, 14):
        print(f"binloupe needs Python 3.11 to 3.14, and this is {sys.version.split()[0]}.", file=sys.stderr)
        return 1
    task = sys.argv[1]
    try:
        install(",".join(features() * (task != "package") + TOOLS[task]))
        for step in steps(task, sys.argv[2:]):
            # `run` stays where the user is, so that relative paths mean what they typed.
            subprocess.run(step, cwd=None if task == "run" else ROOT, check=True)
    except subprocess.CalledProcessError as error:
        return error.returncode
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
