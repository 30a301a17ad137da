"""Parses a shell script into its commands, with quotes taken off and with what flows into each. Nothing is run."""

import codecs
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from binloupe.shield.findings import TooLarge

LONGEST_SCRIPT = 100_000
_MOST_PIPES = 1000
_MOST_SECONDS = 1
_CHUNK = 256
_NOT_ASCII = re.compile(r"[^\x01-\x7f]")
_BASH = Language(tree_sitter_bash.language())
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_SPLIT = "\x1f"
"""Stands for white space that an unquoted variable gave, where the shell would start a new word."""
_ESCAPED = re.compile(r"\\(.)", re.S)
_LONGEST_VALUE = 1000


@dataclass(eq=False)
class Command:
    start: int
    end: int
    words: list[str] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    given: str = ""
    """A here-document or here-string."""
    piped: list["Command"] = field(default_factory=list)
    """Whose output is its input."""
    substituted: list["Command"] = field(default_factory=list)
    """Whose output is among its words."""
    assigned: list[str] = field(default_factory=list)
    """The `NAME=value` words in front of it."""
    function: str = ""
    """The function whose body it is in."""


def parse(script: str) -> list[Command]:
    """Each command comes after those that feed it. Of a script with errors, it gives what can be read."""
    if len(script) > LONGEST_SCRIPT:
        raise TooLarge(f"The command has {len(script):,} characters, and the limit is {LONGEST_SCRIPT:,}.")
    # After an error, the grammar takes time and memory that grow with the square of a pipeline's length.
    if script.count("|") > _MOST_PIPES:
        raise TooLarge(f"The command has more than {_MOST_PIPES:,} pipes.")
    reader = _Reader(script)
    try:
        reader.visit(_tree(script), [])
    except RecursionError:
        raise TooLarge("The command is nested too deeply to be judged.") from None
    return reader.commands


def _tree(script: str) -> Node:
    """Some errors make the parser read the rest of the text again and again, so its time is limited."""
    # No other character is syntax. Offsets are then in characters, and no chunk ends inside one, which can crash it.
    source = _NOT_ASCII.sub("_", script).encode()
    deadline = time.thread_time() + _MOST_SECONDS
    tree = Parser(_BASH).parse(
        lambda at, _: source[at : at + _CHUNK] if time.thread_time() < deadline else b""
    )
    if time.thread_time() >= deadline:
        raise TooLarge("The command is too tangled to be judged.")
    return tree.root_node


class _Reader:
    def __init__(self, script: str) -> None:
        self._script = script
        self.commands: list[Command] = []
        self._variables = {"HOME": "~", "IFS": " "}
        self._function = ""

    def _text(self, node: Node | None) -> str:
        return self._script[node.start_byte : node.end_byte] if node else ""

    def visit(self, node: Node, piped: list[Command]) -> list[Command]:
        """Returns the commands whose output is the node's."""
        if node.type == "command":
            return [self._command(node, piped)]
        if node.type == "declaration_command" and self._text(node).startswith("export"):
            assigned = [self._text(child) for child in node.named_children]
            self.commands.append(Command(node.start_byte, node.end_byte, assigned=assigned))
        if node.type == "pipeline":
            for stage in node.named_children:
                piped = self.visit(stage, piped)
            return piped
        if node.type == "redirected_statement":
            return self._redirected(node, piped)
        if node.type == "variable_assignment":
            value = node.child_by_field_name("value")
            text = self._word(value, Command(0, 0)) if value else ""
            self._variables[self._text(node.child_by_field_name("name"))] = text[:_LONGEST_VALUE]
            return []
        outer, children = self._function, node.named_children[::-1]
        if node.type == "function_definition":
            self._function = self._text(node.child_by_field_name("name"))
        # A chain of && is as deep as it is long.
        while children and children[-1].type == "list":
            children += children.pop().named_children[::-1]
        outputs = [command for child in reversed(children) for command in self.visit(child, piped)]
        self._function = outer
        return outputs

    def _command(self, node: Node, piped: list[Command]) -> Command:
        command = Command(node.start_byte, node.end_byte, piped=piped, function=self._function)
        for child in node.named_children:
            if child.type == "variable_assignment":
                self.visit(child, [])
                command.assigned.append(self._text(child))
            elif child.type.endswith("_redirect"):
                self._redirect(child, command)
            else:
                command.words += filter(None, self._word(child, command).split(_SPLIT))
        self.commands.append(command)
        return command

    def _redirected(self, node: Node, piped: list[Command]) -> list[Command]:
        body = node.child_by_field_name("body")
        outputs = self.visit(body, piped) if body else []
        if not outputs:
            self.commands += (outputs := [Command(node.start_byte, node.end_byte)])
        last = outputs[-1]
        last.end = node.end_byte
        for child in node.named_children:
            if child != body:
                self._redirect(child, last)
        return outputs

    def _redirect(self, node: Node, command: Command) -> None:
        if node.type == "file_redirect":
            target, *more = [self._word(n, command) for n in node.children_by_field_name("destination")] or [
                ""
            ]
            (command.reads if any(c.type == "<" for c in node.children) else command.writes).append(target)
            command.words += more
            return
        for child in node.named_children:
            if child.type == "heredoc_body":
                command.given = self._text(child)
                self.visit(child, [])
            elif node.type == "herestring_redirect":
                command.given = self._word(child, command)
            elif child.type == "file_redirect":
                self._redirect(child, command)
            else:
                # The grammar puts the rest of the line inside a here-document.
                self.visit(child, [command])

    def _word(self, node: Node, command: Command) -> str:
        if node.type in _SUBSTITUTIONS:
            inner = self.visit(node, [])
            command.substituted += inner
            echoed = len(inner) == 1 and inner[0].words[:1] in (["echo"], ["printf"], ["which"])
            return _SPLIT.join(inner[0].words[1:]) if echoed else "$(…)"
        if node.type in ("concatenation", "command_name", "string"):
            parts = node.named_children if node.type == "string" else node.children
            joined = "".join([self._word(part, command) for part in parts])
            return joined.replace(_SPLIT, " ") if node.type == "string" else joined
        text = self._text(node)
        if node.type in ("simple_expansion", "expansion"):
            self.visit(node, [])
            return self._variables.get(text.strip("${}"), text).replace(" ", _SPLIT)
        if node.type == "raw_string":
            return text[1:-1]
        if node.type == "ansi_c_string":
            with suppress(ValueError):
                return codecs.decode(text[2:-1], "unicode_escape")
        if node.type == "string_content":
            return text.replace('\\"', '"')
        self.visit(node, [])
        # A Windows path keeps its backslashes.
        return text if text[1:3] == ":\\" else _ESCAPED.sub(r"\1", text)
