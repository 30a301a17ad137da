"""`binloupe rules`: which capability rules are in use."""

import click

from binloupe.cli import output
from binloupe.cli.operation_commands import json_errors, json_option, waiting
from binloupe.model.capabilities import RuleFiles
from binloupe.operations.capabilities import rule_sets
from binloupe.operations.framework.views import facts
from binloupe.store.rules import install_rules, rules_in_use
from binloupe.workspace.workspace import Workspace


def _show(files: RuleFiles, as_json: bool) -> None:
    rows = {"rule_set": files.label, "rules": len(files.files), "source": files.source}
    rows |= {"installed": files.installed} if files.installed else {}
    if as_json:
        output.show_json(rows)
    else:
        output.show([facts(rows.items())])


@click.group(invoke_without_command=True, params=[json_option()])
@click.pass_context
def rules(context: click.Context, as_json: bool) -> None:
    """Show or replace the capa rules in use."""
    if context.invoked_subcommand is None:
        with json_errors(as_json):
            _show(rules_in_use(), as_json)


@rules.command(params=[json_option()])
@click.option(
    "--from",
    "source",
    metavar="FILE|URL",
    default="",
    help="A zip or tar archive of rules, or a folder. By default, the newest release that fits the installed capa.",
)
def update(source: str, as_json: bool) -> None:
    """Download and install capa's own rules, or install others. A set with a bad rule changes nothing."""
    with json_errors(as_json), Workspace() as workspace:
        _show(waiting(lambda control: rule_sets.update(workspace, source, control)), as_json)


@rules.command(params=[json_option()])
def reset(as_json: bool) -> None:
    """Go back to the starter set."""
    with json_errors(as_json):
        install_rules(None)
        _show(rules_in_use(), as_json)
