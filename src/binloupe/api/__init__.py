"""The Python API: lazy, typed objects over the same operations as the commands and the MCP tools."""

from binloupe.api.binary import Binary, open
from binloupe.api.functions import Function, Functions
from binloupe.api.values import Block, Instruction, Match, Reference, String, Variable
from binloupe.model.errors import BinloupeError, Code

__all__ = [
    "Binary", "BinloupeError", "Block", "Code", "Function", "Functions", "Instruction", "Match", "Reference",
    "String", "Variable", "open",
]  # fmt: skip
