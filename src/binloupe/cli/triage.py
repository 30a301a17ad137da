"""The commands whose input or output is more than their operation's: `triage`, `transform` and `reputation`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from binloupe.cli import output
from binloupe.cli.destination import force_option, refuse_the_input
from binloupe.cli.operation_commands import (
    answer_on_file,
    command_for,
    json_errors,
    json_option,
    show,
    take_load_options,
    waiting,
)
from binloupe.model.survey import Detail
from binloupe.operations.catalogue import CATALOGUE
from binloupe.operations.framework.operation import execute
from binloupe.operations.reputation import look_up
from binloupe.operations.triage import documents, indicator_formats
from binloupe.operations.triage.report import Triage
from binloupe.queries.file_details import details
from binloupe.queries.reader import Reader
from binloupe.store.destination import Destination
from binloupe.store.keys import load_key
from binloupe.workers.control import Control
from binloupe.workspace.paths import resolve
from binloupe.workspace.source_file import naming, sha256_of
from binloupe.workspace.workspace import Workspace

_FORMS = {".html": "html", ".htm": "html", ".md": "markdown", ".csv": "csv", ".stix": "stix"}


def _triage() -> click.Command:
    operation = CATALOGUE["triage"]
    command = command_for(operation)

    def run(file: str, form: str, out: Path | None, force: bool, whole: bool, **given: Any) -> None:
        form = form or _FORMS.get(out.suffix.lower() if out else "", "text")
        if out and form in ("text", "json"):
            raise click.UsageError(
                "--out needs --format markdown, html, csv or stix, or a file name that ends in .md, .html or .csv."
            )
        refuse_the_input(out, file)
        as_json = given.pop("as_json") or form == "json"

        def work(control: Control) -> tuple[Triage, list[Detail]]:
            report: Triage = answer_on_file(operation, given, file, options, workspace, control)
            if form != "html" or not report.binary:
                return report, []
            return report, details(
                Reader(workspace, control, workspace.binary(report.binary, control)), "entropy"
            )

        with json_errors(as_json), Workspace(author="command line") as workspace:
            options = take_load_options(given)
            report, entropy = waiting(work)
        if form in ("text", "json"):
            show(report, as_json, [report.summary, *report.tables(), *report.more] if whole else None)
            return
        is_earlier = indicator_formats.is_export if form in ("csv", "stix") else documents.is_report
        writers: dict[str, Callable[[Triage], str]] = {
            "markdown": documents.markdown,
            "html": partial(documents.html, entropy=entropy),
            "csv": indicator_formats.as_csv,
            "stix": indicator_formats.as_stix,
        }
        what = f"a report on {file} as {form}"
        Destination(out, what, partial(is_earlier, form, report.sha256), force).write(writers[form](report))
        for warning in report.warnings if form in ("csv", "stix") else ():
            output.complain("warning", warning)

    command.callback = run
    command.params += [
        click.Option(["--all", "whole"], is_flag=True, help="Show every row, with the sections and imports."),
        click.Option(
            ["--format", "form"],
            type=click.Choice(["text", "json", "markdown", "html", "csv", "stix"]),
            help="csv and stix give the indicators.",
        ),
        click.Option(
            ["--out"], type=click.Path(dir_okay=False, path_type=Path), help="Write the document here."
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
