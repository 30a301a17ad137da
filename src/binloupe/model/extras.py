"""Optional parts of the installation."""

from importlib.util import find_spec

from binloupe.model.errors import BinloupeError, Code

EXTRAS = {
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


def require(extra: str) -> None:
    if not is_installed(extra):
        purpose = EXTRAS[extra][1]
        hint = f"Install it with: pip install 'binloupe[{extra}]', or in a checkout: pip install '.[{extra}]'"
        raise BinloupeError(Code.MISSING_EXTRA, f"{purpose} needs the extra `{extra}`.", hint)
