"""Optional parts of the installation."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.shell_quoting import command_line

EXTRAS = {
    "archives": ("py7zr", "Reading 7z, and zip with AES,"),
    "assembler": ("keystone", "Assembling"),
    "capa": ("capa", "Matching capabilities"),
    "cluster": ("distributed", "A Dask cluster or a URL as the source"),
    "emulate": ("unicorn", "Emulation"),
    "flirt": ("flirt", "Naming library functions"),
    "hashes": ("tlsh", "Similarity hashing"),
    "speakeasy": ("speakeasy", "Emulating Windows"),
    "yara": ("yara_x", "Scanning with YARA"),
}
"""For each extra, the module that it brings and what needs it."""


def is_installed(extra: str) -> bool:
    """Looks for the module without importing it, which only a worker may do."""
    return find_spec(EXTRAS[extra][0]) is not None


def require(extra: str, *more: str) -> None:
    """`more` are others of its modules, which only some of its uses need."""
    if not is_installed(extra) or not all(map(find_spec, more)):
        message = f"{EXTRAS[extra][1]} needs the extra `{extra}`."
        raise BinloupeError(Code.MISSING_EXTRA, message, f"Install it with: {install_command(extra)}")


def install_command(extra: str) -> str:
    """It names the extra's own requirements, and this Python. binloupe is in no package index, so a command with
    its name would fetch a stranger's package, and the checkout or wheel that it came from may be gone."""
    from importlib import metadata

    try:
        ours = metadata.distribution("binloupe")
    except metadata.PackageNotFoundError:
        return command_line([sys.executable, "-m", "pip", "install", f"{Path(__file__).parents[3]}[{extra}]"])
    lines = (line.partition(";") for line in ours.requires or ())
    wanted = [name.strip() for name, _, marker in lines if re.search(rf"extra == .{extra}\b", marker)]
    if Path(sys.prefix, "pipx_metadata.json").exists():
        return command_line(["pipx", "inject", Path(sys.prefix).name, *wanted])
    if (ours.read_text("INSTALLER") or "").strip() == "uv":
        return command_line(["uv", "pip", "install", "--python", sys.executable, *wanted])
    return command_line([sys.executable, "-m", "pip", "install", *wanted])
