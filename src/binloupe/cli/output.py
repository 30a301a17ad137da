"""Shows results: in colour on a terminal, as plain text in a pipe."""

import os
import re
import sys
from collections.abc import Iterable
from typing import Any, TextIO

import click

from binloupe.model.text import one_line
from binloupe.operations.framework.views import Source, Table, View, plain, to_json
from binloupe.workers.control import Control
from binloupe.workspace.jobs import Job

_QUIET_START = 0.3
_COLUMN_COLOURS = {
    "addr": "cyan",
    "to": "cyan",
    "from": "cyan",
    "name": "green",
    "function": "green",
    "where": "green",
}
_LEVEL_COLOURS = {"error": "red", "warning": "yellow", "note": "blue"}
_LISTING_LINE = re.compile(
    r"^(?:(?P<label>\S.*?:)(?=  ;|$)|(?P<addr> *0x\w+)(?P<mnemonic>  \S+)?(?P<rest>.*?))(?P<remark>  ; .*)?$"
)


def _colourful(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def show(views: Iterable[View]) -> None:
    click.echo("\n\n".join(map(_coloured, views)) if _colourful(sys.stdout) else plain(views))


def show_json(value: object) -> None:
    """As bytes, since JSON is UTF-8 whatever the code page or the locale."""
    click.echo(to_json(value).encode())


def complain(level: str, message: str) -> None:
    label = click.style(f"{level}:", fg=_LEVEL_COLOURS[level], bold=True)
    click.echo(f"binloupe: {label} {one_line(message)}", err=True, color=_colourful(sys.stderr))


def _coloured(view: View) -> str:
    if isinstance(view, Source):
        return _highlighted(view)
    if isinstance(view, str) or not view.rows:
        return plain([view])
    return _table(view)


def _table(table: Table) -> str:
    """Laid out here because a general table renderer takes seconds on ten thousand rows."""
    lines = table.cells()
    colours = [_COLUMN_COLOURS.get(column) for column in table.columns] or ["blue", None]
    heading = [click.style("  ".join(lines.pop(0)), bold=True)] if table.columns else []
    rows = [
        "  ".join(
            click.style(cell, fg=colour) if colour else cell
            for cell, colour in zip(line, colours, strict=False)
        )
        for line in lines
    ]
    if not table.title:
        return "\n".join(heading + rows)
    return "\n  ".join([click.style(table.title, bold=True, underline=True), *heading, *rows])


def _highlighted(source: Source) -> str:
    if lexer := {"c": "cpp", "diff": "diff"}.get(source.language):
        from pygments import highlight
        from pygments.formatters.terminal import TerminalFormatter
        from pygments.lexers import get_lexer_by_name

        return highlight(source.safe_text(), get_lexer_by_name(lexer), TerminalFormatter()).removesuffix("\n")
    if source.language == "text":
        return source.safe_text()
    colours = {"label": "green", "addr": "cyan", "remark": "bright_black"}
    if source.language == "listing":
        colours["mnemonic"] = "yellow"

    def paint(line: str) -> str:
        parts = _LISTING_LINE.match(line)
        if parts is None:
            return line
        return "".join(
            click.style(text, fg=colours.get(part)) for part, text in parts.groupdict().items() if text
        )

    return "\n".join(map(paint, source.safe_text().split("\n")))


def watch(job: Job[Any]) -> None:
    """Wait for a job. If that takes a while, a terminal gets a progress bar on stderr."""
    seen = Control()
    if job.wait(seen, _QUIET_START if sys.stderr.isatty() else None):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        while not job.wait(seen, 0.1):
            stage, fraction = seen.progress
            bar.tasks[0].total = None if fraction is None else 1
            bar.update(task, description=stage or "Working", completed=fraction or 0)
