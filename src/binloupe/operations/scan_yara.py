"""Scanning with the user's YARA rules, or with one that is written from the file."""

import hashlib
import io
import re
from pathlib import Path
from typing import Annotated

from msgspec import UNSET, UnsetType

from binloupe.analysis.triage.structure import place_of
from binloupe.model import extras
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Region
from binloupe.model.survey import Detail, YaraMatch
from binloupe.model.text import one_line, quoted, safe_name, shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import ListRequest, PagedResult, Row, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Source, Table, View
from binloupe.queries.corpus_scan import scan_corpus
from binloupe.queries.reader import Reader
from binloupe.queries.yara_rules import write_rule
from binloupe.workers.tasks.scan_yara import YaraTask
from binloupe.workspace.paths import PathPolicy, resolve
from binloupe.workspace.source_file import naming, open_regular

_INCLUDE = re.compile(r'^[ \t]*include[ \t]+"([^"\n]+)"', re.MULTILINE)
_RULE_OR_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)|(\b(?:rule|include)\s)", re.DOTALL)
_MOST_TEXT = 64 << 20
_MOST_PATHS = 8


class ScanYara(ListRequest, kw_only=True, frozen=True):
    rules: Annotated[str, about("A rule file, or a folder of them")] = ""
    source: Annotated[str, about("The text of rules, instead")] = ""
    function: Annotated[str, about("Write a rule from it")] = ""
    strings: Annotated[tuple[str, ...], about("Write a rule from these texts or addresses")] = ()


class Hit(Row, kw_only=True):
    string: str
    addr: str | None
    data: str


class RuleMatch(Row, kw_only=True):
    rule: str
    source: str
    tags: list[str] = []
    meta: dict[str, str] = {}
    count: int
    strings: list[Hit]


class CorpusTest(Row, kw_only=True):
    scanned: int
    """Files other than the sample."""
    matched: int
    paths: list[str]
    """The first few that match."""


class YaraResult(PagedResult, kw_only=True):
    rule: str | UnsetType = UNSET
    """The one that was written."""
    corpus: CorpusTest | UnsetType = UNSET
    matches: list[RuleMatch] = []

    def present(self) -> list[View]:
        if self.rule is not UNSET:
            return [Source(self.rule + "".join(f"// {one_line(line)}\n" for line in self._tests()), "yara")]

        def title(match: RuleMatch) -> str:
            words = [
                match.rule,
                *(f"[{tag}]" for tag in match.tags),
                f"({match.count} hits)",
                match.meta.get("description", ""),
            ]
            return one_line(" ".join(words).strip())

        tables = [
            Table(("string", "addr", "data"), [(h.string, h.addr, h.data) for h in m.strings], title(m))
            for m in self.matches
        ]
        return [*tables] or ["No rule matches."]

    def _tests(self) -> list[str]:
        lines = [f"It {'matches' if self.total else 'does not match'} the sample."]
        if self.corpus is UNSET:
            return [*lines, "There is no corpus to test it against."]
        lines.append(
            f"Of {self.corpus.scanned:,} other files in the corpus, it matches {self.corpus.matched:,}."
        )
        return [*lines, *(f"  {path}" for path in self.corpus.paths)]


def scan(call: Reader, sources: list[list[tuple[str, str]]]) -> list[YaraMatch]:
    name = f"yara-{hashlib.sha256(repr(sources).encode()).hexdigest()[:20]}"
    task = YaraTask(call.original(), sources)
    return call.derive(name, task)


def scan_yara(call: Call, request: ScanYara) -> YaraResult:
    """Scan the file with YARA rules, or write a rule and test it on the file and the corpus."""
    extras.require("yara")
    if sum(map(bool, (request.rules, request.source, request.function or request.strings))) != 1:
        hint = "To write a rule, give function or strings instead."
        raise BinloupeError(Code.BAD_ARGUMENT, "Give either rules or source.", hint)
    result = YaraResult()
    if request.function or request.strings:
        result.rule = write_rule(call, request.function, request.strings)
        if call.paged and len(result.rule) > request.max_chars // 2 + 1000:
            raise BinloupeError(
                Code.TOO_LARGE, "The rule does not fit a page.", "Give fewer strings, or max_chars."
            )
        _test_on_corpus(call, result.rule, result)
    if request.source and not _has_rule(_with_line_feeds(request.source)):
        raise BinloupeError(Code.BAD_RULE, "The source holds no rule.")
    text = result.rule or _with_line_feeds(request.source)
    found = scan(
        call, [[("source", text)]] if text else RuleReader(call.workspace.policy).read(request.rules)
    )
    if result.rule and not found:
        result.warnings.append(
            "The rule does not match the sample: the file has other bytes than are loaded."
        )

    def row(match: YaraMatch) -> RuleMatch:
        hits = [
            Hit(
                string=shorten(s.identifier, 40),
                addr=place_of(call.program, Detail("", "", offset=s.offset)),
                data=_shown(s.data),
            )
            for s in match.strings
        ]
        meta = {shorten(key, 40): shorten(value, 200) for key, value in list(match.meta.items())[:8]}
        return RuleMatch(
            rule=match.rule,
            source=match.source,
            tags=match.tags[:16],
            meta=meta,
            count=match.count,
            strings=hits,
        )

    header, first = call.program.header, call.program.memory.segments[0]
    if "container" in header.details and first.offset == Region.NOT_IN_FILE:
        result.warnings.append(
            f"The {header.details['container']} file was scanned as it is, not the image in it."
        )
    result.matches = call.fill(result, found, row)
    return result


def _test_on_corpus(call: Call, rule: str, result: YaraResult) -> None:
    if (found := scan_corpus(call, rule)) is None:
        return
    paths = [shorten(safe_name(path), 150) for path in found.matching[:_MOST_PATHS]]
    result.corpus = CorpusTest(scanned=found.files, matched=len(found.matching), paths=paths)
    if found.missing:
        result.warnings.append(
            f"{found.missing:,} files of the corpus are gone or have changed, and were not scanned."
        )


def _has_rule(text: str) -> bool:
    """Outside its comments. An `include` that is left is for the compiler to refuse."""
    return any(found[1] for found in _RULE_OR_COMMENT.finditer(text))


def _with_line_feeds(text: str) -> str:
    """YARA ends a comment only at a line feed, so with CR alone the first would swallow every rule."""
    return io.StringIO(text, newline=None).read()


def _shown(data: bytes) -> str:
    text = data.replace(b"\0", b"").decode("latin-1")
    return quoted(text) if text and text.isascii() and text.isprintable() else data.hex(" ")


class RuleReader:
    """Reads rule files and what they include, each under the path policy."""

    def __init__(self, policy: PathPolicy) -> None:
        self._policy = policy
        self._reading: list[Path] = []
        self._size = 0

    def read(self, name: str) -> list[list[tuple[str, str]]]:
        root = resolve(name)
        with naming(name):
            self._policy.check(root)
        files = (
            sorted(p for p in root.rglob("*") if p.suffix.lower() in (".yar", ".yara"))
            if root.is_dir()
            else [root]
        )
        if not files:
            raise BinloupeError(Code.BAD_RULE, f"{name} has no .yar or .yara files.")
        sources = [list(dict.fromkeys(self._texts(path))) for path in files]
        # Otherwise an export that failed would pass every file as clean.
        if not any(_has_rule(text) for texts in sources for _, text in texts):
            raise BinloupeError(Code.BAD_RULE, f"{name} holds no rule.")
        return sources

    def _texts(self, given: Path) -> list[tuple[str, str]]:
        path = resolve(given)
        with naming(given):
            self._policy.check(path)
            if path in self._reading or len(self._reading) > 16:
                raise BinloupeError(Code.BAD_RULE, "It includes itself, or includes nest too deeply.")
            with open_regular(path) as file:
                data = file.read(_MOST_TEXT + 1 - self._size)
            self._size += len(data) + 100
            if self._size > _MOST_TEXT:
                raise BinloupeError(Code.TOO_LARGE, f"The rules are larger than {_MOST_TEXT >> 20} MB.")
            try:
                text = _with_line_feeds(data.decode("utf-8-sig"))
            except UnicodeDecodeError as error:
                line = len((data[: error.start] + b".").splitlines())
                raise BinloupeError(
                    Code.BAD_RULE, f"Line {line} is not UTF-8.", "Save it as UTF-8."
                ) from None
        self._reading.append(path)
        included = [path.parent / name.replace("\\", "/") for name in _INCLUDE.findall(text)]
        texts = [found for other in included for found in self._texts(other)]
        self._reading.pop()
        # Each file stays a text of its own, so that an error has its true file and line.
        return [*texts, (one_line(str(given)), _INCLUDE.sub("", text))]


OPERATION = Operation(scan_yara, "yara", ("rules",), repeatable=False)
