"""The `binloupe` command: its subcommands and its exit status."""

import errno
import io
import os
import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from binloupe import __version__
from binloupe.cli import corpus, doctor, editing, housekeeping, rules, serve, shield, triage, tui
from binloupe.cli.operation_commands import command_for
from binloupe.cli.output import complain
from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.catalogue import CATALOGUE
from binloupe.operations.framework.marking import notice_for
from binloupe.store.settings import variable

_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF, errno.EPIPE)
_EXAMPLES = """\b
Examples:
  binloupe triage FILE
  binloupe decompile FILE main
  binloupe strings FILE --filter http
  binloupe xrefs FILE strcmp"""


def _set(_context: click.Context, option: click.Parameter, value: int) -> None:
    """Through the environment, so that the processes of a batch have it too."""
    if value:
        os.environ[variable(option.name or "")] = str(min(int(value), 2))


def _setting_options() -> list[click.Parameter]:
    option = partial(click.Option, expose_value=False, callback=_set)
    return [
        option(["--require-sandbox"], is_flag=True, help="Refuse to run where workers cannot be confined."),
        option(
            ["--verbose", "-v"],
            count=True,
            help="Show workers' errors and timings; twice, decompiler passes.",
        ),
    ]


class _Group(click.Group):
    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        if not isinstance(cmd, click.Group):
            cmd.params += _setting_options()
        super().add_command(cmd, name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BinloupeError as error:
            complain("error", f"{error} {notice_for(str(error))}".rstrip())
            ctx.exit(2 if error.code == Code.BAD_ARGUMENT else 1)


@click.group(
    cls=_Group,
    params=_setting_options(),
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="binloupe")
def app() -> None:
    """Open a PE, ELF, Mach-O or raw file, learn what it is, and read its code as C. The file is never run."""


for _operation in CATALOGUE.values():
    if _operation.command:
        app.add_command(command_for(_operation))
for _command in (
    *triage.COMMANDS,
    *editing.COMMANDS,
    corpus.batch,
    corpus.corpus,
    tui.tui,
    serve.serve,
    shield.shield,
    rules.rules,
    housekeeping.cache,
    housekeeping.config,
    doctor.doctor,
    housekeeping.completion,
):
    app.add_command(_command)


def run() -> None:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # It was closed before the start.
            setattr(sys, name, Path(os.devnull).open("r+", encoding="utf-8"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Unwinding stops the workers and removes a half-written index.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        app(prog_name="binloupe")
    except SystemExit as end:
        if end.code != 128 + signal.SIGTERM:
            raise
        # A server's reader thread may be blocked on its input, and would hold up a normal exit.
        os._exit(128 + signal.SIGTERM)
    except (OSError, ExceptionGroup) as failure:
        error: Exception = failure
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if not isinstance(error, OSError) or error.filename or error.errno not in _CANNOT_WRITE:
            raise
        with suppress(OSError):
            complain("error", f"Cannot write the output: {error.strerror}.")
        # A normal exit would try to write what is left again.
        os._exit(1)
