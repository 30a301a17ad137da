"""The one list that MCP tools and commands are made from."""

from importlib import import_module
from typing import Any

from binloupe.operations.framework.operation import Operation

_MODULES = (
    "open_binary",
    "list_binaries",
    "close_binary",
    "job",
    "triage.tool",
    "inspect.tool",
    "list_functions",
    "list_strings.tool",
    "decompile.tool",
    "disassemble",
    "xrefs",
    "graph.tool",
    "search",
    "read_memory",
    "annotate.tool",
    "capabilities.tool",
    "scan_yara",
    "transform",
    "extract",
    "dataflow.tool",
    "diff.tool",
    "patch.tool",
    "emulate.tool",
    "solve",
    "search_corpus.tool",
    "reputation",
)
"""Each defines `OPERATION`."""
CATALOGUE: dict[str, Operation[Any, Any]] = {
    operation.name: operation
    for operation in (import_module(f"binloupe.operations.{module}").OPERATION for module in _MODULES)
}
