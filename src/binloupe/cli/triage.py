"""The commands whose input or output is more than their operation's: `triage`, `transform` and `reputation`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from binloupe.cli.destination import force_option, refuse_the_input
from binloupe.cli.operation_commands import (
    answer,
    command_for,
    json_errors,
    json_option,
    show,
    take_load_options,
    waiting,
    with_binary,
)
from binloupe.operations.catalogue import CATALOGUE
from binloupe.operations.framework.operation import execute
from binloupe.operations.reputation import look_up
from binloupe.operations.triage import documents
from binloupe.queries.file_details import details
from binloupe.queries.reader import Reader
from binloupe.store.destination import Destination
from binloupe.store.keys import load_key
from binloupe.workers.control import Control
from binloupe.workspace.binary import Binary
from binloupe.workspace.paths import resolve
from binloupe.workspace.source_file import naming, sha256_of
from binloupe.workspace.workspace import Workspace


def _triage() -> click.Command:
    operation = CATALOGUE["triage"]
    command = command_for(operation)
    plain = command.callback
    assert plain is not None

    def run(form: str, out: Path | None, force: bool, **given: Any) -> None:
        form = form or {".html": "html", ".htm": "html", ".md": "markdown"}.get(
            out.suffix.lower() if out else "", "text"
        )
        if form in ("text", "json"):
            if out:
                raise click.UsageError(
                    "--out needs --format markdown or html, or a file name that ends like one."
                )
            plain(**given | {"as_json": given["as_json"] or form == "json"})
            return

        refuse_the_input(out, given["file"])

        def work(workspace: Workspace, binary: Binary, control: Control) -> tuple[Destination, str]:
            is_earlier = partial(documents.is_report, form, binary.source.sha256)
            destination = Destination(out, f"a report on {given['file']} as {form}", is_earlier, force)
            destination.check()
            report = answer(operation, {"depth": given["depth"]}, workspace, binary, control)
            if form == "markdown":
                return destination, documents.markdown(report)
            return destination, documents.html(report, details(Reader(workspace, control, binary), "entropy"))

        destination, text = with_binary(given["file"], take_load_options(given), work)
        destination.write(text)

    command.callback = run
    command.params += [
        click.Option(["--format", "form"], type=click.Choice(["text", "json", "markdown", "html"])),
        click.Option(
            ["--out"], type=click.Path(dir_okay=False, path_type=Path), help="Write Markdown or HTML here."
        ),
        force_option(),
    ]
    return command


def _transform() -> click.Command:
    operation = CATALOGUE["transform"]
    command = command_for(operation)
    with_file = command.callback
    assert with_file is not None

    def run(file: str, steps: tuple[str, ...], **given: Any) -> None:
        if not given["data"]:
            with_file(file=file, steps=steps, **given)
            return
        as_json = given.pop("as_json")
        take_load_options(given)
        with json_errors(as_json), Workspace() as workspace:
            request = operation.parse({**given, "steps": [file, *steps]})
            result = waiting(lambda control: execute(operation, request, workspace, control))
        show(result, as_json)

    command.callback = run
    command.help = f"{command.help}\n\nWith --data there is no FILE: binloupe transform --data aGk= base64"
    return command


@click.command(params=[json_option()], help=CATALOGUE["reputation"].description)
@click.argument("file", type=click.Path(readable=False))
def reputation(file: str, as_json: bool) -> None:
    # A hash needs no index, and any kind of file has one.
    with json_errors(as_json):
        key = load_key()
        with naming(file):
            sha256 = sha256_of(resolve(file))
        show(look_up(sha256, key), as_json)


COMMANDS = [_triage(), _transform(), reputation]
