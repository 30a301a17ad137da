"""Our edits as calls of an IDA-style server."""

from collections.abc import Callable
from typing import Any

from binloupe.operations.annotate.draft import Edit
from binloupe.tui.backends.remote_text import refusal

_INTEGERS = {1: "BYTE", 2: "WORD", 4: "DWORD", 8: "QWORD"}


def call_for(edit: Edit, is_function: Callable[[], bool]) -> tuple[str, dict[str, Any]]:
    addr, value = edit.target, edit.value or ""
    match edit.action, value:
        case "rename", _ if edit.variable:
            return "rename", {"batch": {"local": {"func_addr": addr, "old": edit.variable, "new": value}}}
        case "rename", _ if is_function():
            return "rename", {"batch": {"func": {"addr": addr, "name": value}}}
        case "rename", _:
            return "rename", {"batch": {"data": {"addr": addr, "new": value}}}
        case "comment", _:
            return "set_comments", {"items": [{"addr": addr, "comment": value}]}
        case "type", _ if edit.variable:
            return "set_type", {"edits": [{"addr": addr, "variable": edit.variable, "ty": value}]}
        case "type", _:
            return "set_type", {"edits": [{"addr": addr, "signature" if is_function() else "ty": value}]}
        case "declare", "":
            return "del_type", {"name": edit.target}
        case "declare", _:
            return "declare_type", {"decls": [value]}
        case "define", "code":
            return "define_code", {"items": [{"addr": addr}]}
        case "define", "function":
            return "define_func", {"items": [{"addr": addr}]}
        case "define", "data":
            return "make_data", {"items": [{"addr": addr, "type": _INTEGERS[edit.size]}]}
        case "define", "string":
            return "make_string", {"addr": addr}
        case "undefine", _:
            return "undefine", {"items": [{"addr": addr}]}
        case "format", _:
            return "set_op_type", {"items": [{"addr": addr, "op_n": edit.operand, "kind": value or "hex"}]}
    raise refusal("This server cannot do that.")
