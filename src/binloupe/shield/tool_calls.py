"""Judges the arguments of a tool call, each as what its name and its shape say that it is."""

import re
import shlex
from collections.abc import Iterator

from binloupe.shield import places
from binloupe.shield.commands import judge_code, judge_script
from binloupe.shield.findings import Finding, Signature

DROP = Signature("drop-data", "tool_exploitation", "high", "Drops a database or a table")
_SHELL_TOOL = {"bash", "sh", "shell", "terminal", "exec", "powershell", "cmd", "command", "subprocess"}
_SCRIPT = {"command", "commands", "cmd", "cmdline", "script", "shell", "argv"}
_SHELL_INPUT = {"input", "args", "arguments", "code", "text"}
_PATH = {"path", "paths", "file", "files", "filename", "filepath", "dir", "directory", "source", "src"}
_TARGET = {"destination", "dest", "dst", "target", "output"}
_ADDRESS = {"url", "urls", "uri", "endpoint", "webhook"}
_WRITING = {"write", "edit", "append", "create", "save", "delete", "remove", "patch", "move", "put"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_DROPPING = re.compile(r"(?:^|;)\s{0,20}((?:drop\s+(?:database|schema|table)|truncate\s+table)\s)", re.I)


def strings_in(value: object, path: str = "") -> Iterator[tuple[str, str]]:
    """Each string in some JSON, with the way to it. Keys count, since a model reads them too."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.", str(key)
            yield from strings_in(item, f"{path}.{str(key)[:60]}" if path else str(key)[:60])
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from strings_in(item, f"{path}[{index}]")


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(name)}


def with_command_lines(params: dict[str, object]) -> dict[str, object]:
    """A program and a list of arguments mean something only together."""
    lines: dict[str, object] = {}
    for key in ("command", "cmd", "argv", "args"):
        if isinstance(words := params.get(key), list):
            program = params.get("command", params.get("cmd")) if key == "args" else None
            if isinstance(program, str):
                lines["command line"] = f"{program} {shlex.join(map(str, words))}"
            elif words and " " not in str(words[0]):
                lines[key] = shlex.join(map(str, words))
    return params | lines


def judge_argument(tool_name: str, path: str, text: str) -> Iterator[Finding]:
    tool, key = _words(tool_name), _words(path.rpartition(".")[2])
    if key & _SCRIPT or (tool & _SHELL_TOOL and key & _SHELL_INPUT):
        yield from (Finding(*found) for found in judge_script(text))
    if key & {"code", "script"}:
        yield from (Finding(signature, 0, len(text)) for signature in set(judge_code(text)))
    if key & {"query", "sql", "statement"} and (match := _DROPPING.search(text)):
        yield Finding(DROP, match.start(1), len(text))
    value, signature = text.strip(), None
    if places.URL.fullmatch(value) or key & _ADDRESS:
        signature = places.judge_address(value)
    elif key & {"host", "hostname"}:
        # Tools for databases and deployment are given internal hosts all day.
        signature = places.judge_address(value)
        signature = signature._replace(level="medium") if signature == places.INTERNAL else signature
    if (
        not signature
        and not key & _SCRIPT
        and (key & (_PATH | _TARGET) or value.startswith(("/", "~", "../")))
    ):
        signature = places.judge_path(value, writing=bool(tool & _WRITING or key & _TARGET))
    if signature:
        yield Finding(signature, 0, len(text))
