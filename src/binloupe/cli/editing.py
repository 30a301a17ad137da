"""The commands that make, take back and export annotations. Each is a short way to write a batch of edits."""

import sys
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any, BinaryIO, get_args

import click

from binloupe.cli import output
from binloupe.cli.destination import force_option, refuse_the_input
from binloupe.cli.operation_commands import (
    answer,
    complete_name,
    json_errors,
    json_option,
    load_parameters,
    show,
    take_load_options,
    with_binary,
)
from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.annotate.draft import Action
from binloupe.operations.annotate.exporting import ExportFormat, export, is_export, read_edits
from binloupe.operations.annotate.tool import Outcomes
from binloupe.operations.catalogue import CATALOGUE
from binloupe.store.annotated import AnnotatedProgram
from binloupe.store.destination import Destination
from binloupe.workers.control import Control
from binloupe.workspace.binary import Binary
from binloupe.workspace.workspace import Workspace

COMMANDS: list[click.Command] = []
Edits = Callable[[AnnotatedProgram], list[Any]]
_file = click.argument("file", type=click.Path(readable=False))
_target = click.argument("target", shell_complete=complete_name)
_variable = click.option("--variable", help="A local or an argument of the function TARGET.")


def _editing(describe: Callable[..., Edits | dict[str, Any]]) -> click.Command:
    """A command from a function that turns its parameters into one edit, or into a maker of several."""

    @wraps(describe)
    def run(file: str, as_json: bool, **parameters: Any) -> None:
        manner = {name: parameters.pop(name, False) for name in ("atomic", "dry_run")}

        def work(workspace: Workspace, binary: Binary, control: Control) -> Outcomes:
            edits = [wanted] if isinstance(wanted, dict) else wanted(workspace.current(binary, control))
            if not edits:
                return Outcomes(applied=0, failed=0, results=[])
            outcomes: Outcomes = answer(
                CATALOGUE["annotate"], {"edits": edits, **manner}, workspace, binary, control
            )
            return outcomes

        with json_errors(as_json):
            options = take_load_options(parameters)
            wanted = describe(**parameters)
            result = with_binary(file, options, work)
        if as_json or len(result.results) != 1 or manner["dry_run"]:
            show(result, as_json)
        elif error := result.results[0].error:
            output.complain("error", str(error))
        else:
            output.show([str(result.results[0])])
            for warning in result.warnings:
                output.complain("warning", warning)
        sys.exit(1 if result.failed else 0)

    command = click.command()(run)
    command.params += [*load_parameters(), json_option()]
    COMMANDS.append(command)
    return command


def _text_of(source: BinaryIO) -> str:
    try:
        return source.read().decode("utf-8-sig")
    except UnicodeError as error:
        raise BinloupeError(
            Code.UNREADABLE, f"{source.name} is not UTF-8: {error}.", "Save it as UTF-8."
        ) from None


@_editing
@_file
@_target
@click.argument("name")
@_variable
def rename(target: str, name: str, variable: str | None) -> dict[str, Any]:
    """Rename a function, global, label or variable. An empty NAME brings back the original."""
    return {"action": "rename", "target": target, "value": name, "variable": variable}


@_editing
@_file
@_target
@click.argument("text")
def comment(target: str, text: str) -> dict[str, Any]:
    """Comment on a function or an address. Empty TEXT removes the comment."""
    return {"action": "comment", "target": target, "value": text}


@_editing
@_file
@_target
@click.argument("c_type", metavar="TYPE")
@_variable
def retype(target: str, c_type: str, variable: str | None) -> dict[str, Any]:
    """Set a prototype, or the C type of data or a variable."""
    return {"action": "type", "target": target, "value": c_type, "variable": variable}


@_editing
@_file
@_target
@click.argument("role")
@click.option("--argument", type=int, default=0, help="From 1. Left out, it is the result.")
def taint(target: str, role: str, argument: int) -> dict[str, Any]:
    """Mark a function's argument or result as a source, sink or sanitiser. An empty ROLE removes the mark."""
    return {"action": "taint", "target": target, "value": role, "argument": argument}


@_editing
@_file
@click.argument("text")
@click.argument("kind", required=False)
def indicator(text: str, kind: str | None) -> dict[str, Any]:
    """Add an indicator to the report. KIND is url, domain, ip, email, mutex, registry, path or sha256. The KIND
    dismiss drops one that triage found, and an empty one forgets the edit."""
    return {"action": "indicator", "target": text, "value": kind}


@_editing
@_file
@click.argument("header", type=click.File("rb"))
@click.option(
    "-I",
    "--include",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    help="A folder of headers.",
)
@click.option("-D", "--define", multiple=True, metavar="NAME[=VALUE]", help="A macro.")
def declare(header: BinaryIO, include: tuple[str, ...], define: tuple[str, ...]) -> dict[str, Any]:
    """Declare the types in a C HEADER. Give - for standard input."""
    from binloupe.operations.annotate.scope import header_text

    lines = [f'#pragma include_path "{Path(folder).absolute().as_posix()}"' for folder in include]
    lines += [f"#define {each.replace('=', ' ', 1) if '=' in each else f'{each} 1'}" for each in define]
    path = Path(str(getattr(header, "name", "")))
    lines.append(f'#line 1 "{path.absolute().as_posix()}"' if path.is_file() else "#line 1")
    return {"action": "declare", "value": "\n".join([*lines, header_text(header.read())])}


@_editing
@_file
@click.argument("address", required=False)
@click.argument("size", required=False)
@click.argument("kind", nargs=-1)
@click.option(
    "--svd", type=click.Path(readable=False), help="Map and name a chip's peripherals from CMSIS-SVD."
)
def map_command(
    address: str | None, size: str | None, kind: tuple[str, ...], svd: str | None
) -> dict[str, Any]:
    """Add memory to the map. KIND is ram, peripheral or copy SOURCE, then a name. ADDRESS alone removes one."""
    if (address is None) == (svd is None) or bool(size) != bool(kind):
        raise click.UsageError("Give ADDRESS SIZE KIND, or ADDRESS alone, or --svd.")
    return {"action": "map", "target": address, "value": svd or " ".join(kind), "size": size}


@_editing
@_file
@click.argument("edits", type=click.File("rb"), required=False)
@click.option(
    "--action", type=click.Choice(get_args(Action)), help="Make one edit from the options, with no EDITS."
)
@click.option("--target", shell_complete=complete_name)
@click.option("--value")
@click.option("--size", help="Bytes, for define, undefine and map.")
@click.option("--operand", help="Which operand to format, from 0.")
@click.option("--argument", help="Which argument to mark, from 1.")
@_variable
@click.option("--atomic", is_flag=True, help="Keep none unless all succeed.")
@click.option("--dry-run", is_flag=True, help="Check the edits and keep none.")
@click.option("--force", is_flag=True, help="Import annotations that were made for another program.")
def annotate(edits: BinaryIO | None, force: bool, **single: Any) -> Edits | dict[str, Any]:
    """Apply a batch of EDITS, or import an export. Give a JSON file, or - for standard input."""
    if (edits is None) == (single["action"] is None):
        raise click.UsageError("Give either EDITS or --action.")
    if edits is None:
        return single
    text = _text_of(edits)
    return lambda program: read_edits(text, program, force=force)


@_editing
@_file
@click.argument("entry", required=False)
def undo(entry: str | None) -> dict[str, Any]:
    """Take back the last edits, or one ENTRY. Entries are listed by `inspect FILE history`."""
    return {"action": "undo", "value": entry}


@click.command("export", params=[*load_parameters(), force_option()])
@_file
@click.option(
    "--format", "form", type=click.Choice(get_args(ExportFormat)), default="json", show_default=True
)
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Write here, not to standard output."
)
def export_command(file: str, form: ExportFormat, out: Path | None, force: bool, **loading: str) -> None:
    """Export the annotations. They go to JSON, a script for IDA or Ghidra, or a C header."""
    refuse_the_input(out, file)
    program = with_binary(file, take_load_options(loading), Workspace.current)
    is_earlier = partial(is_export, program, form)
    Destination(out, f"an export of {file} as {form}", is_earlier, force).write(export(program, form))


COMMANDS.append(export_command)
