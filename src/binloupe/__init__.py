"""A headless workbench for analysing binaries.

with binloupe.open("program.exe") as program:
    print(program.functions["main"].decompile())
"""

__version__ = "0.1.0"
__all__ = ["Binary", "BinloupeError", "Function", "open"]

# Nothing is imported until it is used, so that `binloupe.client` costs no more than the standard library.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from binloupe.api import Binary, BinloupeError, Function, open


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'binloupe' has no attribute {name!r}")
    from binloupe import api

    return getattr(api, name)
