"""`binloupe shield`: the scanner for prompt injection, as a server and as a command."""

import json
from typing import TYPE_CHECKING, BinaryIO

import click

from binloupe.cli import output
from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.framework.views import Table

if TYPE_CHECKING:
    from binloupe.shield import Scan

_STRICT = click.option("--strict", is_flag=True, help="Block findings of medium level too.")
_KINDS = ("document", "input", "output", "memory", "command")


@click.group()
def shield() -> None:
    """Scan text for prompt injection, secrets and dangerous commands."""


@shield.command()
@_STRICT
def serve(strict: bool) -> None:
    """Serve ZugaShield's nine MCP tools on standard input and output."""
    from binloupe.shield import server

    server.serve(strict=strict)


@shield.command()
@click.argument("file", type=click.File("rb"), default="-")
@click.option(
    "--as", "kind", type=click.Choice(_KINDS), default="document", show_default=True, help="What the text is."
)
@_STRICT
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def scan(file: BinaryIO, kind: str, strict: bool, as_json: bool) -> None:
    """Check a text file, or standard input. The exit status is 1 if it is blocked or cannot be scanned."""
    from binloupe.shield import Scanner, TooLarge
    from binloupe.shield.tools import wire_scan

    scanner = Scanner(strict=strict)
    try:
        text = _read(file)
        if kind == "command":
            result: Scan = scanner.scan_tool_call("bash", {"command": text})
        else:
            result = getattr(scanner, f"scan_{kind}")(text)
    except TooLarge as error:
        raise BinloupeError(Code.TOO_LARGE, str(error)) from None
    lines = [text.count("\n", 0, finding.start) + 1 for finding in result.findings]
    if as_json:
        reply = wire_scan(result)
        for threat, finding, line in zip(reply["threats"], result.findings, lines, strict=True):
            threat |= {"start": finding.start, "end": finding.end, "line": line}
        click.echo(json.dumps(reply))
    else:
        rows = [
            (line, f.signature.level, f.description, f.evidence)
            for line, f in zip(lines, result.findings, strict=True)
        ]
        output.show([*[Table(("line", "level", "finding", "evidence"), rows)] * bool(rows), result.verdict])
    if result.is_blocked:
        raise click.exceptions.Exit(1)


def _read(file: BinaryIO) -> str:
    from binloupe.shield import TooLarge
    from binloupe.shield.scanner import LONGEST_TEXT, OVER_THE_LIMIT

    data = file.read(4 * LONGEST_TEXT + 4)
    if file.read(1):
        raise TooLarge(OVER_THE_LIMIT)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        message = f"The input is not {error.encoding.upper()} text: see byte {error.start}."
        raise BinloupeError(Code.UNKNOWN_FORMAT, message, "For a program, use binloupe triage.") from None
