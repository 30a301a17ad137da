"""`binloupe batch` and `binloupe corpus`."""

import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from binloupe.cli import output
from binloupe.cli.destination import force_option
from binloupe.cli.operation_commands import (
    answer,
    json_errors,
    json_option,
    load_parameters,
    show,
    take_load_options,
    waiting,
    with_binary,
)
from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.catalogue import CATALOGUE
from binloupe.operations.framework.operation import execute
from binloupe.operations.framework.views import facts
from binloupe.operations.search_corpus.tool import OF_A_BINARY, SearchCorpus
from binloupe.store.corpus.schema import default_corpus, opened
from binloupe.store.destination import Destination
from binloupe.workspace.paths import resolve
from binloupe.workspace.workspace import Workspace

if TYPE_CHECKING:
    from binloupe.corpus.rows import Rows

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_FILE = click.Path(dir_okay=False)
_corpus_option = click.option("--corpus", type=_FILE, help="The corpus index, if not the default one.")


@click.command(params=[json_option(), force_option()])
@click.argument("source", metavar="DIR")
@click.option("--out", required=True, type=_FILE, help="The rows, as JSON lines. A run resumes from them.")
@click.option("--csv", "csv_path", type=_FILE, help="Write the rows as CSV too.")
@click.option(
    "--depth",
    type=click.Choice(["index", "triage", "capabilities", "yara"], case_sensitive=False),
    default="triage",
    show_default=True,
    help="Each includes those before it.",
)
@click.option("--rules", default="", metavar="DIR", help="capa rules, instead of the set in use.")
@click.option("--yara", default="", metavar="PATH", help="YARA rules to scan with, at any depth.")
@click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    help="Processes on this machine. By default, one for each core.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option(
    "--time-limit",
    type=click.FloatRange(0, 86400, min_open=True),
    default=900.0,
    help="Seconds for each file.",
)
@click.option("--retry-failed", is_flag=True, help="Analyse again the files whose rows say failed.")
@_corpus_option
@click.option("--no-corpus", is_flag=True, help="Only write the rows.")
def batch(source: str, out: str, as_json: bool, **options: Any) -> None:
    """Analyse many files, and add them to the corpus. DIR is a folder or an fsspec URL."""
    from binloupe.corpus import executors, sources
    from binloupe.corpus.batch import Batch, name_of
    from binloupe.corpus.rows import is_csv_of, open_rows, write_csv
    from binloupe.corpus.rules import make_plan

    if options["workers"] and options["scheduler"]:
        raise click.UsageError("--workers is for this machine, and --scheduler for a cluster.")
    started, rows_path, csv_path = (
        time.monotonic(),
        resolve(out),
        options["csv_path"] and resolve(options["csv_path"]),
    )
    corpus_path = resolve(options["corpus"]) if options["corpus"] else default_corpus()
    if len(outputs := [rows_path, corpus_path, *[csv_path] * bool(csv_path)]) > len(set(outputs)):
        raise click.UsageError("--out, --csv and --corpus must be different files.")
    own = {f"{path}{ending}" for path in outputs for ending in ("", "-wal", "-shm")}
    with json_errors(as_json), ExitStack() as stack:
        items = (item for item in sources.items(source) if item.path not in own)
        plan = make_plan(
            options["depth"],
            options["rules"],
            options["yara"],
            options["time_limit"],
            not options["no_corpus"],
        )
        address, retry = options["scheduler"], options["retry_failed"]
        executor: executors.Executor = (
            executors.Cluster(address) if address else executors.Local(options["workers"] or _CORES)
        )
        stack.enter_context(closing(executor))
        rows = stack.enter_context(
            open_rows(rows_path, name_of(plan), lambda row: not retry or row["status"] != "failed")
        )
        table = None
        if csv_path:
            is_earlier = partial(is_csv_of, sources.membership(source), rows)
            table = Destination(
                Path(options["csv_path"]), "the CSV of a batch of these files", is_earlier, options["force"]
            )
            table.check()
        corpus = stack.enter_context(opened(corpus_path, create=True)) if plan.for_corpus else None
        try:
            with _progress(
                lambda: sum(1 for _ in sources.items(source)) if "://" not in source else None
            ) as advance:
                (run := Batch(plan, rows, executor, corpus, advance)).run(items)
            if table:
                with table.open() as file:
                    write_csv(file, rows)
        except OSError as error:
            message = f"Cannot write {error.filename or out}: {error.strerror}."
            raise BinloupeError(Code.STORAGE, message, "The same command resumes.") from None
        summary = _summary(rows, run.counts) | {"seconds": round(time.monotonic() - started, 1)}
    output.show_json(summary) if as_json else output.show([facts(summary.items())])


def _summary(rows: "Rows", counts: Counter[str]) -> dict[str, float]:
    found = Counter[str]()
    for row in rows:
        found.update([row["status"], *["packed"] * row.get("packed", 0), row.get("severity", "")])
    summary: dict[str, float] = {status: found[status] for status in ("ok", "skipped", "failed")}
    summary |= (
        {"packed": found["packed"], "high_severity": found["high"]}
        if found["info"] + found["low"] + found["medium"] + found["high"]
        else {}
    )
    return summary | {name: counts[name] for name in ("analysed", "copies", "earlier")}


@contextmanager
def _progress(count: Callable[[], int | None]) -> Iterator[Callable[[], object]]:
    if not sys.stderr.isatty():
        yield str
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        yield partial(bar.advance, bar.add_task("", total=count()))


@click.command(params=[*load_parameters(), json_option()])
@click.argument("kind", type=click.Choice(get_args(SearchCorpus.__annotations__["kind"])), metavar="KIND")
@click.argument("words", nargs=-1, metavar="[FILE] [QUERY]")
@click.option("--exact", is_flag=True, help="The whole text, in that case.")
@click.option("--least", type=click.FloatRange(0, 1), help="The lowest similarity or confidence.")
@click.option("--apply", is_flag=True, help="Keep the names.")
@click.option("--limit", type=click.IntRange(0), help="At most this many rows.")
@_corpus_option
def corpus(words: tuple[str, ...], as_json: bool, **values: Any) -> None:
    """Search the files that `batch` indexed.

    \b
    string|import|export|indicator|capability|yara|hash TEXT
                           the files that have it
    like FILE [FUNCTION]   the files or functions that are like it
    names FILE             names for its unnamed functions
    providers FILE [NAME]  the files that export its imports
    families [FOLDER]      groups of files that are alike
    totals                 the size of the corpus
    """
    operation, needs_file = CATALOGUE["search_corpus"], values["kind"] in OF_A_BINARY
    if not needs_file <= len(words) <= needs_file + 1:
        raise click.UsageError(
            f"{values['kind']} takes {'a FILE and ' * needs_file}at most one QUERY. Quote spaces."
        )
    values["query"] = "".join(words[needs_file:])
    with json_errors(as_json):
        options = take_load_options(values)
        if needs_file:
            result = with_binary(words[0], options, partial(answer, operation, values))
        else:
            with Workspace() as workspace:
                result = waiting(partial(execute, operation, operation.parse(values), workspace))
    show(result, as_json)
