"""Optional parts of the installation."""

from importlib.util import find_spec

from binloupe.model.errors import BinloupeError, Code

EXTRAS = {
    "capa": ("capa", "Matching capabilities"),
    "emulate": ("unicorn", "Emulation"),
    "yara": ("yara_x", "Scanning with YARA"),
}
"""For each extra, the module that it brings and what needs it."""


def require(extra: str) -> None:
    """Looks for the module without importing it, which only a worker may do."""
    module, purpose = EXTRAS[extra]
    if find_spec(module) is None:
        hint = f"Install it with: pip install 'binloupe[{extra}]', or in a checkout: pip install '.[{extra}]'"
        raise BinloupeError(Code.MISSING_EXTRA, f"{purpose} needs the extra `{extra}`.", hint)
