"""`binloupe tui`."""

import os
import sys
from contextlib import ExitStack

import click

from binloupe.cli.operation_commands import load_parameters
from binloupe.cli.serve import TOKEN_VARIABLE
from binloupe.workspace.load_options import load_options
from binloupe.workspace.workspace import Workspace


@click.command(params=load_parameters())
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path())
@click.option("--url", help="Work on an IDA-style server. Each FILE is then a path on that server.")
@click.option("--db", metavar="NAME", help="With --url, which of its open databases.")
@click.option(
    "--theme", type=click.Choice(["dark", "light"]), default="dark", envvar="BINLOUPE_THEME", show_envvar=True
)
def tui(
    files: tuple[str, ...], arch: str, base: str, debug_file: str, url: str | None, db: str | None, theme: str
) -> None:
    """Explore and annotate in the terminal. F1 lists the keys."""
    if not (files or url):
        raise click.UsageError("Give a FILE, or --url.")
    if (db and (files or not url)) or (url and (arch or base or debug_file)):
        raise click.UsageError(
            "--db needs --url and no FILE; --arch, --base and --debug-file are for local files."
        )
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.UsageError("This needs a terminal. The other commands work in a pipe.")
    options = load_options(arch, base, debug_file)
    from binloupe.tui.app import Binloupe

    with ExitStack() as stack:
        if url:
            from binloupe.tui.backends.remote import Remote

            token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
            remotes = [Remote(url, db, path, token) for path in files or (None,)]
            app = Binloupe(remotes, lambda path: Remote(url, None, path, token), theme)
        else:
            from binloupe.tui.backends.local import Local

            workspace = stack.enter_context(Workspace(resident=True, author="terminal"))
            locals_ = [Local(workspace, path, options) for path in files]
            app = Binloupe(locals_, lambda path: Local(workspace, path, load_options("", "")), theme)
        app.run()
    if app.failure:
        raise app.failure
    sys.exit(app.return_code)
