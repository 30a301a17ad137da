"""Makes a command from an operation of the catalogue."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click
from msgspec import NODEFAULT
from msgspec import inspect as types

from binloupe.arch import NAMES
from binloupe.cli import output
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.model.notation import number
from binloupe.operations.framework.marking import mark
from binloupe.operations.framework.messages import Failure, PagedResult, Problem, R, Result
from binloupe.operations.framework.operation import Operation, execute
from binloupe.operations.framework.views import View
from binloupe.workers.control import Control
from binloupe.workspace.binary import Binary
from binloupe.workspace.jobs import Job
from binloupe.workspace.load_options import load_options
from binloupe.workspace.workspace import Workspace

T = TypeVar("T")
_SERVER_ONLY = ("binary", "cursor", "max_chars")
_MOST_COMPLETIONS = 200


class _Integer(click.ParamType[int]):
    name = "integer"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return number(str(value), "value")
        except BinloupeError as error:
            self.fail(str(error), param, ctx)


def load_parameters() -> list[click.Parameter]:
    arch_help = f"Open raw code, or pick a fat Mach-O's slice: {', '.join(NAMES)}."
    return [
        click.Option(
            ["--arch"],
            default="",
            help=arch_help,
            shell_complete=lambda _c, _p, start: [a for a in NAMES if a.startswith(start)],
        ),
        click.Option(["--base"], default="", metavar="ADDRESS", help="Where raw code is loaded."),
        click.Option(
            ["--debug-file"],
            default="",
            type=click.Path(readable=False),
            help="A PDB, a file of DWARF or a dSYM bundle that does not lie beside the program.",
        ),
    ]


def take_load_options(values: dict[str, Any]) -> LoadOptions:
    """Takes what `load_parameters` gave out of a command's values."""
    return load_options(*(values.pop(name, None) or "" for name in ("arch", "base", "debug_file")))


def json_option() -> click.Option:
    return click.Option(["--json", "as_json"], is_flag=True, help="Print the structured result.")


def command_for(operation: Operation[Any, Any]) -> click.Command:
    described = types.type_info(operation.request)
    assert isinstance(described, types.StructType)
    fields = {field.name: field for field in described.fields if field.name not in _SERVER_ONLY}
    arguments = [_parameter(fields.pop(name), positional=True) for name in operation.arguments]
    if "targets" in operation.arguments:
        del fields["target"]

    def run(file: str, as_json: bool, **values: Any) -> None:
        with json_errors(as_json):
            options = take_load_options(values)
            operation.parse(values)
            with Workspace(author="command line") as workspace:
                result = waiting(partial(answer_on_file, operation, values, file, options, workspace))
        show(result, as_json)

    return click.Command(
        operation.command,
        callback=run,
        help=operation.description,
        params=[
            click.Argument(["file"], type=click.Path(readable=False)),
            *arguments,
            *(_parameter(field, positional=False) for field in fields.values()),
            *load_parameters(),
            json_option(),
        ],
    )


def _parameter(field: types.Field, *, positional: bool) -> click.Parameter:
    kind, description = field.type, ""
    if isinstance(kind, types.Metadata):
        description = (kind.extra_json_schema or {}).get("description", "")
        kind = kind.type
    if isinstance(kind, types.UnionType):
        kind = kind.types[0]
    settings: dict[str, Any] = {}
    if isinstance(kind, types.LiteralType):
        settings["type"] = click.Choice(kind.values, case_sensitive=False)
    elif isinstance(kind, types.IntType | types.FloatType):
        settings["type"] = _Integer() if isinstance(kind, types.IntType) else float
    if field.name in ("target", "targets", "function", "to"):
        settings["shell_complete"] = complete_name
    if positional:
        several = isinstance(kind, types.VarTupleType)
        return click.Argument(
            [field.name],
            required=field.required,
            nargs=-1 if several else 1,
            **settings,
        )
    if field.default is not NODEFAULT and field.default:
        settings |= {"default": field.default, "show_default": True}
    if isinstance(kind, types.BoolType):
        settings["is_flag"] = True
    settings["multiple"] = isinstance(kind, types.VarTupleType)
    return click.Option(
        [f"--{field.name.replace('_', '-')}"], help=description and f"{description}.", **settings
    )


def waiting(work: Callable[[Control], T]) -> T:
    """Do some work with a progress bar, and stop it on Ctrl-C."""
    job = Job("command", work)
    try:
        output.watch(job)
    except BaseException:
        job.control.cancel()
        raise
    return job.future.result()


Work = Callable[[Workspace, Binary, Control], T]


def with_binary(file: str, options: LoadOptions, work: Work[T], to_decompile: bool = False) -> T:
    with Workspace(author="command line") as workspace:
        return waiting(
            lambda control: work(
                workspace, workspace.open(file, options, control, to_decompile=to_decompile), control
            )
        )


def answer(
    operation: Operation[Any, R],
    values: dict[str, Any],
    workspace: Workspace,
    binary: Binary,
    control: Control,
) -> R:
    return execute(operation, operation.parse({**values, "binary": binary.id}), workspace, control)


def answer_on_file(
    operation: Operation[Any, R],
    values: dict[str, Any],
    file: str,
    options: LoadOptions,
    workspace: Workspace,
    control: Control,
) -> R:
    try:
        binary = workspace.open(file, options, control, to_decompile=operation.decompiles)
    except BinloupeError as error:
        if error.code != Code.UNKNOWN_FORMAT or not operation.any_file:
            raise
        return execute(operation, operation.parse({**values, "binary": file}), workspace, control)
    return answer(operation, values, workspace, binary, control)


@contextmanager
def json_errors(as_json: bool) -> Iterator[None]:
    try:
        yield
    except BinloupeError as error:
        if as_json:
            mark(failure := Failure(error=Problem.of(error)))
            output.show_json(failure)
        raise


def show(result: Result, as_json: bool, views: list[View] | None = None) -> None:
    if as_json:
        output.show_json(result)
        return
    # In the same stream as the text, so that whatever reads one reads the other.
    output.show([*[f"Notice: {result.caution()}"] * bool(result.notice), *(views or result.present())])
    if sys.stdout.isatty():
        output.show([*result.remarks()])
    for warning in result.warnings:
        output.complain("warning", warning)
    if isinstance(result, PagedResult) and result.next_cursor and not result.warnings:
        output.complain("note", f"There are {result.total} in all.")


def complete_name(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    """Only from the cache: pressing Tab must not start an analysis."""
    try:
        options = take_load_options(dict(context.params))
        program = Workspace().cached_program(Path(context.params.get("file") or ""), options)
    except BinloupeError:
        return []
    # A shell would act on anything else in a name.
    names = {name.name for name in program.names() if name.name.isascii()} if program else set()
    plain = (name for name in names if name.startswith(start) and name.replace(".", "_").isidentifier())
    return sorted(plain)[:_MOST_COMPLETIONS]
