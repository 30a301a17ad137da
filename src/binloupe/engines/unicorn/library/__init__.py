"""Models of the library functions and system calls that emulated code uses."""

from binloupe.engines.unicorn.library import cpp, linux, maths, options, runtime, stdio, strings, windows
from binloupe.engines.unicorn.library.process import MODELS, Model, Process, Stopped

__all__ = [
    "MODELS",
    "Model",
    "Process",
    "Stopped",
    "cpp",
    "linux",
    "maths",
    "options",
    "runtime",
    "stdio",
    "strings",
    "windows",
]
