"""Models of the library functions and system calls that emulated code uses."""

from binloupe.emulation.models import cpp, getopt, linux, maths, runtime, stdio, strings, trees, windows  # noqa: F401
from binloupe.emulation.models.process import MODELS, Model, Process, Stopped

__all__ = ["MODELS", "Model", "Process", "Stopped"]
