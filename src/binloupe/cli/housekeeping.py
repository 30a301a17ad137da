"""`binloupe cache`, `config` and `completion`."""

import os
import sys
import time

import click
from msgspec import inspect as types
from msgspec import structs

from binloupe.cli import output
from binloupe.model.text import one_line
from binloupe.operations.framework.views import Table, to_json
from binloupe.store import settings
from binloupe.store.folders import folders
from binloupe.store.keys import store_key
from binloupe.workspace.paths import resolve
from binloupe.workspace.source_file import naming, sha256_of
from binloupe.workspace.workspace import Workspace

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_key_argument = click.argument(
    "key",
    shell_complete=lambda _c, _p, start: [
        k for k in settings.Settings.__struct_fields__ if k.startswith(start)
    ],
)


def _megabytes(size: int) -> str:
    return f"{size / (1 << 20):.1f} MB"


@click.group(invoke_without_command=True)
@_json_option
@click.pass_context
def cache(context: click.Context, as_json: bool) -> None:
    """Show or clear the cache of indexes and pseudocode."""
    if context.invoked_subcommand is None:
        context.invoke(list_cache, as_json=as_json)


@cache.command("list")
@_json_option
def list_cache(as_json: bool) -> None:
    """Show what is cached, the most recently used first."""
    store = Workspace().cache
    entries = store.entries()
    size = sum(entry.size for entry in entries)
    if as_json:
        listed = [{"sha256": e.folder.name[:64], "size": e.size, "path": one_line(e.source)} for e in entries]
        output.show_json(
            {
                "folder": one_line(str(folders().cache)),
                "size": size,
                "limit": store.limit,
                "entries": listed,
            }
        )
        return
    rows = [
        (
            e.folder.name[:12],
            _megabytes(e.size),
            time.strftime("%Y-%m-%d %H:%M", time.localtime(e.used)),
            e.source,
        )
        for e in entries
    ]
    usage = f"{_megabytes(size)} of {_megabytes(store.limit)} in {folders().cache}"
    output.show([Table(("sha256", "size", "used", "path"), rows), usage])


@cache.command()
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path(readable=False))
def clear(files: tuple[str, ...]) -> None:
    """Remove the entries of each FILE, or all of them. They are rebuilt when needed."""
    workspace = Workspace()
    store, hashes = workspace.cache, []
    for file in files:
        with naming(file):
            hashes.append(sha256_of(resolve(file)))
    entries = [entry for entry in store.entries() if not files or entry.folder.name[:64] in hashes]
    for entry in entries:
        store.remove(entry.folder)
    if not files:
        workspace.children.clear()
    click.echo(f"Entries removed: {len(entries)} ({_megabytes(sum(entry.size for entry in entries))}).")


@click.group(invoke_without_command=True)
@_json_option
@click.pass_context
def config(context: click.Context, as_json: bool) -> None:
    """Show or change the settings."""
    if context.invoked_subcommand is None:
        context.invoke(list_settings, as_json=as_json)


@config.command("list")
@_json_option
def list_settings(as_json: bool) -> None:
    """Show every setting."""
    values = structs.asdict(settings.load_settings())
    if as_json:
        output.show_json(values)
        return
    described = types.type_info(settings.Settings)
    assert isinstance(described, types.StructType)
    rows = [
        (field.name, to_json(values[field.name]), (field.type.extra_json_schema or {})["description"])
        for field in described.fields
        if isinstance(field.type, types.Metadata)
    ]
    note = f"Stored in {settings.settings_path()}. BINLOUPE_<SETTING> in the environment overrides each."
    output.show([Table(("setting", "value", "meaning"), rows), note])


@config.command()
@_key_argument
def get(key: str) -> None:
    """Print one setting."""
    settings.check_key(key, "The command line")
    output.show_json(getattr(settings.load_settings(), key))


@config.command("set")
@_key_argument
@click.argument("value")
def set_setting(key: str, value: str) -> None:
    """Store a setting."""
    settings.store_setting(key, value)
    if os.environ.get(settings.variable(key)):
        output.complain("warning", f"{settings.variable(key)} is set, and overrides it.")


@config.command()
@_key_argument
def unset(key: str) -> None:
    """Go back to a setting's default."""
    settings.store_setting(key, None)


@config.command("key")
def set_key() -> None:
    """Store a VirusTotal key, read from standard input. An empty one turns reputation off."""
    key = (
        click.prompt("Key", "", hide_input=True, show_default=False)
        if sys.stdin.isatty()
        else sys.stdin.read()
    )
    store_key(key.strip())


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script for Tab completion.

    \b
    bash, zsh:  eval "$(binloupe completion bash)"
    fish:       binloupe completion fish | source
    """
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script is not None
    click.echo(script(context.find_root().command, {}, "binloupe", "_BINLOUPE_COMPLETE").source())
