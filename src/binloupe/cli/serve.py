"""`binloupe serve`."""

import os
from pathlib import Path

import click

from binloupe.cli.operation_commands import load_parameters, waiting
from binloupe.server.options import HttpOptions
from binloupe.workspace.load_options import load_options
from binloupe.workspace.paths import PathPolicy
from binloupe.workspace.workspace import Workspace

TOKEN_VARIABLE = "BINLOUPE_TOKEN"


@click.command(params=load_parameters())
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path(readable=False))
@click.option("--http", is_flag=True, help="Serve HTTP at /mcp, and legacy SSE at /sse, instead of stdio.")
@click.option("--host", default=HttpOptions.host, show_default=True)
@click.option("--port", default=HttpOptions.port, show_default=True, type=click.IntRange(0, 65535))
@click.option(
    "--tools",
    default="native",
    show_default=True,
    type=click.Choice(["native", "ida"]),
    help="ida is the tool set of ida-pro-mcp.",
)
@click.option(
    "--allow",
    multiple=True,
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Keep every read and write inside this folder. May be repeated.",
)
def serve(
    files: tuple[str, ...],
    arch: str,
    base: str,
    debug_file: str,
    http: bool,
    host: str,
    port: int,
    tools: str,
    allow: tuple[Path, ...],
) -> None:
    """Run the MCP server, with each FILE already open.

    If BINLOUPE_TOKEN is set, HTTP clients must send it as a bearer token. If not, only your own account is
    served; where the system cannot tell whose a connection is, a token is made and printed.
    """
    options = HttpOptions(host, port, os.environ.get(TOKEN_VARIABLE, "").strip())
    if not http and (host, port) != (HttpOptions.host, HttpOptions.port):
        raise click.UsageError("--host and --port need --http.")
    if not options.loopback and not (allow and options.token):
        raise click.UsageError(
            f"A host other than loopback needs --allow and a bearer token in {TOKEN_VARIABLE}."
        )
    how = load_options(arch, base, debug_file)
    with Workspace(policy=PathPolicy.for_server(allow), resident=True, author="mcp") as workspace:
        for binary in waiting(lambda control: [workspace.open(file, how, control) for file in files]):
            # Clients were never given a path to open these again by.
            binary.idle_seconds = float("inf")
        from binloupe.server.run import run

        run(workspace, options if http else None, tools)
