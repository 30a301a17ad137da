import shutil
import subprocess
import sys
from functools import partial

import pytest

from binloupe.workspace.workspace import Workspace
from tests import support
from tests.fixtures.builder import SOURCES, Fixture


@pytest.fixture(scope="session")
def firmware(tmp_path_factory):
    """Its `path` is the plain image, and GNU objcopy has put HEX and S-record files beside it."""
    if not (objcopy := shutil.which("arm-linux-gnueabihf-objcopy")):
        pytest.skip("needs objcopy for Arm")
    folder, zig = tmp_path_factory.mktemp("firmware"), [sys.executable, "-m", "ziglang"]
    for command in (
        [*zig, "clang", "--target=thumbv6m-none-eabi", "-Os", "-c", SOURCES / "firmware.c", "-o", "image.o"],
        [*zig, "ld.lld", "-T", SOURCES / "firmware.ld", "image.o", "-o", "image.elf"],
        *([objcopy, "-O", form, "image.elf", f"image.{form}"] for form in ("binary", "ihex", "srec")),
    ):
        subprocess.run(command, cwd=folder, check=True)
    return Fixture("elf-thumb", folder / "image.binary", folder / "image.elf")


@pytest.fixture
def alone(fresh_home):
    """`ask`, in a home of its own."""
    with Workspace() as workspace:
        yield partial(support.ask, workspace)
