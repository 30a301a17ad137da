"""Models of the library functions and system calls that emulated code uses."""

from binloupe.engines.unicorn.library import strings
from binloupe.engines.unicorn.library.process import MODELS, Exited, Model, Process

__all__ = ["MODELS", "Exited", "Model", "Process", "strings"]
