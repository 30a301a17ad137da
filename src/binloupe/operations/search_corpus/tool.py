"""Where else a string, an import or a function has been seen."""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType

from binloupe.formats.demangling import short_name
from binloupe.ir.graph import strongly_connected
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import safe_name, shorten
from binloupe.operations.annotate.draft import Edit
from binloupe.operations.annotate.naming import usable_name
from binloupe.operations.annotate.tool import Annotate, annotate
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import ListRequest, PagedResult, Row, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import View, facts, table_of
from binloupe.operations.search_corpus.naming import Namer, learnt_names, with_learnt_names
from binloupe.queries.targets import fail, find_function
from binloupe.store.corpus.queries import File, Queries
from binloupe.store.corpus.schema import default_corpus, opened
from binloupe.workers.tasks.sketch import SketchTask
from binloupe.workspace.paths import resolve
from binloupe.workspace.source_file import naming

OF_A_BINARY = ("like", "names", "providers")
MOST_ROWS = 20_000
_MOST_BODIES, _MOST_COPIES = 50, 20
_DEFAULT_LEAST = {"like": 0.3, "names": 0.6, "families": 0.5}


class SearchCorpus(ListRequest, kw_only=True, frozen=True):
    kind: Literal[
        "string", "import", "export", "indicator", "capability", "yara", "hash",
        "like", "names", "providers", "families", "totals",
    ]  # fmt: skip
    query: Annotated[str, about("Text to find; for like, a function; for families, a folder")] = ""
    exact: Annotated[bool, about("The whole text, in that case")] = False
    least: Annotated[float, Meta(description="Lowest similarity or confidence", ge=0, le=1)] = 0
    apply: Annotated[bool, about("Keep the names")] = False
    corpus: Annotated[str, about("Its file, if not the default")] = ""


class Hit(Row, kw_only=True):
    family: int | None = None
    own_addr: str | None = None
    """In the binary that was asked about."""
    similarity: float | None = None
    confidence: float | None = None
    name: str = ""
    text: str = ""
    evidence: str = ""
    addr: str | None = None
    sha256: str
    copies: int | None = None
    """How many paths have this content, if several do."""
    path: str


class Hits(PagedResult, kw_only=True):
    matches: list[Hit] = []
    totals: dict[str, int] | UnsetType = UNSET

    def present(self) -> list[View]:
        if self.totals is not UNSET and not self.matches:
            return [facts(self.totals.items())]
        table = table_of(self.matches)
        kept = [n for n, column in enumerate(table.columns) if column != "sha256"]
        shown = table._replace(
            columns=[table.columns[n] for n in kept], rows=[[row[n] for n in kept] for row in table.rows]
        )
        return [shown, *([facts(self.totals.items())] if self.totals else [])]


def search_corpus(call: Call, request: SearchCorpus) -> Hits:
    """Search the files that `binloupe batch` indexed: for a string, import, capability and so on; for files like
    `binary` or functions like one of its; for names for its unnamed functions; for the providers of its imports."""
    result, policy = Hits(), call.workspace.policy
    path = resolve(request.corpus) if request.corpus else default_corpus()
    if request.corpus:
        with naming(request.corpus):
            policy.check(path)
    if request.apply and request.kind != "names":
        raise BinloupeError(Code.BAD_ARGUMENT, "Only names can be applied.")
    if request.least and request.kind not in _DEFAULT_LEAST:
        raise BinloupeError(Code.BAD_ARGUMENT, "least is for like, names and families.")
    if request.exact and request.kind in (*OF_A_BINARY, "families", "totals"):
        raise BinloupeError(Code.BAD_ARGUMENT, "exact is for a search by text.")

    def whole() -> list[Hit]:
        with opened(path) as db:
            db.set_progress_handler(lambda: call.control.cancelled, 10_000)
            # A server that is kept to some folders tells nothing about files elsewhere.
            queries = Queries(db, lambda found: policy.allows(Path(found), program=True))
            if request.kind == "totals":
                result.totals = queries.totals()
                return []
            return list(islice(_hits(call, request, queries), MOST_ROWS + 1))

    hits = call.remember(whole, reuse=bool(request.cursor), of_binary=False)
    if len(hits) > MOST_ROWS and request.kind != "names":
        result.warnings.append(f"There are more than these {MOST_ROWS:,}. Narrow the search.")
    if request.apply and not request.cursor:
        result.totals = {"renamed": _apply(call, hits)}
    result.matches = call.fill(result, hits, lambda hit: hit)
    return result


def _hit(file: File, **fields: Any) -> Hit:
    copies = len(file.paths) if len(file.paths) > 1 else None
    return Hit(sha256=file.sha256, path=safe_name(file.paths[0]), copies=copies, **fields)


def _hits(call: Call, request: SearchCorpus, queries: Queries) -> Iterator[Hit]:
    kind, query = request.kind, request.query.encode(errors="replace").decode()
    least = request.least or _DEFAULT_LEAST.get(kind, 0)
    if kind == "like":
        return _functions_like(call, queries, query, least) if query else _files_like(call, queries, least)
    if kind == "names":
        return _names(call, queries, least)
    if kind == "providers":
        return _providers(call, queries, query)
    if kind == "families":
        return _families(call, queries, request.query, least)
    if not query or "\0" in query:
        raise BinloupeError(Code.BAD_ARGUMENT, f"Give the {kind} to look for.")
    found = queries.holding(kind, query.strip().lower() if kind == "hash" else query, exact=request.exact)
    return (
        _hit(file, text=shorten(text, 300), addr=(addr and hex(addr)) or None) for file, text, addr in found
    )


def _files_like(call: Call, queries: Queries, least: float) -> Iterator[Hit]:
    if not (sketch := call.derive("sketches", SketchTask(call.folder)).whole):
        raise fail(call, Code.UNSUPPORTED, "It has too little code to compare.")
    for share, file in queries.files_like(sketch, least):
        same = file.sha256 == call.binary.source.sha256
        yield _hit(file, similarity=round(share, 2), evidence="the same file" * same)


def _functions_like(call: Call, queries: Queries, target: str, least: float) -> Iterator[Hit]:
    addr, learnt = find_function(call, target).addr, learnt_names(queries)
    if (
        function := next(
            (f for f in call.derive("sketches", SketchTask(call.folder)).functions if f.addr == addr), None
        )
    ) is None:
        raise fail(call, Code.NOT_A_FUNCTION, "It is a thunk, and has no code of its own to compare.")
    for share, is_exact, body in queries.bodies_like(function, least, _MOST_BODIES):
        for found in (with_learnt_names(each, learnt) for each in queries.functions_with(body, _MOST_COPIES)):
            if (found.file.sha256, found.addr) != (call.binary.source.sha256, addr):
                yield _hit(
                    found.file,
                    similarity=round(share, 2),
                    name=_shown(next(iter(found.context.names), "")),
                    text=safe_name(found.member),
                    evidence="same code" * is_exact,
                    addr=hex(found.addr),
                )


def _shown(raw: str) -> str:
    return shorten(safe_name(short_name(raw)), 255) if raw else ""


def _names(call: Call, queries: Queries, least: float) -> Iterator[Hit]:
    functions, program = call.derive("sketches", SketchTask(call.folder)).functions, call.program
    known = {
        f.addr: names
        for f in functions
        if (names := [*filter(None, [program.given_name(f.addr)]), *f.context.names])
    }
    namer = Namer(queries, queries.with_hash(call.binary.source.sha256), call.control.check)
    for addr, offer in namer.offers(functions, known).items():
        if offer.confidence >= least:
            confidence, name = round(offer.confidence, 2), _shown(offer.name)
            yield _hit(
                offer.source.file,
                own_addr=hex(addr),
                confidence=confidence,
                name=name,
                evidence=offer.evidence,
            )


def _apply(call: Call, hits: list[Hit]) -> int:
    """A name that is taken gets a number, as the surest function keeps the plain one."""
    edits, taken = [], set[str]()
    for hit in sorted(hits, key=lambda hit: -(hit.confidence or 0)):
        plain = usable_name(hit.name)
        choices = (plain + f"_{n}" * (n > 1) for n in range(1, len(hits) + 2))
        name = next(choice for choice in choices if choice not in taken and not call.program.named(choice))
        taken.add(name)
        edits.append(Edit(action="rename", target=hit.own_addr or "", value=name))
    return annotate(call.on(call.binary.id), Annotate(edits=tuple(edits))).applied if edits else 0


def _providers(call: Call, queries: Queries, query: str) -> Iterator[Hit]:
    """The file that the import names as its library comes first."""
    header = call.program.header
    for name, library in dict.fromkeys((i.name, i.library) for i in call.program.imports if query in i.name):
        wanted = {each.lower() for each in ([library] if library else header.libraries)}
        hits = [
            _hit(
                file,
                name=safe_name(name),
                addr=(addr and hex(addr)) or None,
                evidence="its library" * any(Path(p).name.lower().startswith((*wanted,)) for p in file.paths),
            )
            for file, _, addr in islice(queries.holding("export", name, exact=True), 200)
            if file.kind == f"{header.format} {header.arch}"
        ]
        yield from sorted(hits, key=lambda hit: not hit.evidence)[:_MOST_COPIES]


def _families(call: Call, queries: Queries, folder: str, least: float) -> Iterator[Hit]:
    """A family is the files that a chain of likenesses joins. The largest comes first."""
    prefix = folder if "://" in folder or not folder else os.path.join(resolve(folder), "")  # noqa: PTH118
    files = {f.id: (f, s) for f, s in queries.files_under(prefix)}
    alike, closest = defaultdict[int, set[int]](set), defaultdict[int, float](float)
    for file, sketch in files.values():
        call.control.check()
        for share, other in queries.files_like(sketch, least):
            if other.id in files and other.id != file.id:
                alike[file.id].add(other.id)
                alike[other.id].add(file.id)
                closest[file.id] = max(closest[file.id], share)
    for number, members in enumerate(
        sorted(map(sorted, strongly_connected(alike, alike.__getitem__)), key=lambda ids: (-len(ids), ids)), 1
    ):
        yield from (_hit(files[n][0], family=number, similarity=round(closest[n], 2)) for n in members)


OPERATION = Operation(search_corpus, read_only=False, repeatable=False)
