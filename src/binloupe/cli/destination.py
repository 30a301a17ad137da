"""The options of a command that writes a document."""

from contextlib import suppress
from pathlib import Path

import click


def force_option() -> click.Option:
    return click.Option(["--force"], is_flag=True, help="Replace the file, whatever it holds.")


def refuse_the_input(out: Path | None, program: str) -> None:
    with suppress(OSError):
        if out and out.samefile(program):
            raise click.UsageError("--out must not be the program itself.")
