"""Everything that differs between angr 9.2 and angr 10."""

from pathlib import Path
from typing import Any

import angr
from angr.analyses import s_propagator
from angr.procedures import definitions

_IS_9 = angr.__version__.startswith("9.")

PROPAGATOR = s_propagator.SPropagatorAnalysis if _IS_9 else s_propagator.SPropagator


def windows_definition_folders() -> list[Path]:
    root = Path(definitions._DEFINITIONS_BASEDIR if _IS_9 else definitions._DATA_DEFINITIONS_DIR)
    return [root / "win32", root / "wdk"]


def graph_method(function: Any, name: str) -> Any:
    """One of the methods that build a function's graph, which angr 9 keeps private."""
    return getattr(function, f"_{name}" if _IS_9 else name)


def set_prototype(function: Any, prototype: Any, source: Any) -> None:
    if _IS_9:
        function.prototype, function.prototype_source = prototype, source
    else:
        function.set_prototype("pseudocode", prototype, source=source)


def is_no_operation(statement: Any) -> bool:
    return not _IS_9 and isinstance(statement, angr.ailment.Stmt.NoOp)


def built_string(clinic: Any, constant: Any) -> str | None:
    """The text that a constant stands for, where angr has joined stores of characters into a copy."""
    is_string = constant.tags.get("custom_string") if _IS_9 else clinic.variable_map.custom_string(constant)
    return str(clinic.kb.custom_strings[constant.value].decode("latin-1")) if is_string else None
