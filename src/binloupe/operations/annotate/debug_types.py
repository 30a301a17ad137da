"""Lets a user's C name the types of the debug information. Those that it uses become the user's own."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from binloupe.formats.debug.definitions import INTEGERS
from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.annotate.draft import Draft
from binloupe.operations.annotate.scope import ProgramScope
from binloupe.types.c_types import Array, CType, Enumeration, Field, Named, Record
from binloupe.types.layout import Types, mentions, renamed
from binloupe.types.placing import record_with
from binloupe.types.scope import Scope
from binloupe.types.spellings import BUILT_IN, KEYWORDS
from binloupe.workspace.decompiling import debug_types

T = TypeVar("T")
_ANONYMOUS = re.compile(r"anonymous(?:_\d+)?")
_WORD = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def parsed(
    draft: Draft,
    text: str,
    parse: Callable[[str, Scope], T],
    contents: Callable[[T], Mapping[str, CType]],
) -> T:
    """`contents` gives the types in a result, by the names that it defines."""
    call, own = draft.call, draft.types
    source = call.program.summary.debug
    if source is None or source.kind == "symbols":
        return parse(text, ProgramScope(call))

    def is_missing(name: str) -> bool:
        return (
            name not in own.definitions
            and name not in BUILT_IN
            and name not in KEYWORDS
            and not own.scalar_size(name)
        )

    def missing(found: Mapping[str, CType]) -> list[str]:
        return [
            each.name
            for kind in found.values()
            for each in mentions(kind)
            if each.name not in found and is_missing(each.name)
        ]

    try:
        if not missing(contents(result := parse(text, ProgramScope(call)))):
            return result
    except BinloupeError as error:
        if error.code != Code.BAD_DECLARATION:
            raise
    words = sorted(filter(is_missing, set(_WORD.findall(text))))
    described = debug_types(call.workspace.entries, call.binary, call.program, words, call.control)
    scope = ProgramScope(call)
    laid_out = _LaidOut(draft, {name: kind for name, kind in described.items() if is_missing(name)})
    scope.definitions = laid_out
    result = parse(text, scope)
    defined = contents(result)
    for name, kind in laid_out.types.needed_by(list(map(Named, missing(defined)))).items():
        if name in laid_out.described and name not in defined:
            draft.set("declaration", 0, kind, name)
    return result


class _LaidOut(Mapping[str, CType]):
    """The known types, and then the described ones, with members that C would put where they are."""

    def __init__(self, draft: Draft, described: dict[str, CType]) -> None:
        self.described, self._known = described, draft.types.definitions
        self.types = Types(draft.program.header, self)
        self._made: dict[str, CType] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def __len__(self) -> int:
        return len(self._known)

    def __getitem__(self, name: str) -> CType:
        if name not in self.described:
            return self._known[name]
        if name not in self._made:
            # If damage has a type hold itself, the inner one has only its size.
            kind = self._made[name] = self.described[name]
            kind = renamed(kind, self._inlined)
            self._made[name] = self._record(kind) if isinstance(kind, Record) else kind
        return self._made[name]

    def _inlined(self, named: Named) -> CType:
        """The readers number anonymous types as they meet them, so such a name means another type next time."""
        if not _ANONYMOUS.fullmatch(named.name) or named.name not in self.described:
            return named
        kind = self[named.name]
        return Named(INTEGERS[self.types.size(kind)]) if isinstance(kind, Enumeration) else kind

    def _record(self, record: Record) -> Record:
        size, members = record.size or 0, list(self._sized(record.members))
        if not record.union:
            return record_with(self.types, dict(reversed(members)), size)
        union = Record(tuple(member for _, member in members), union=True)
        rest = [Field("gap_0", Array(Named("char"), size))] * (self.types.size(union) < size)
        return Record((*union.members, *rest), union=True)

    def _sized(self, members: Iterable[Field]) -> Iterator[tuple[int, Field]]:
        """One whose type is incomplete becomes a gap. A base class gets a name, unless it is empty."""
        for position, member in enumerate(members):
            try:
                size = self.types.size(member.type)
            except BinloupeError:
                continue
            is_base = not member.name and isinstance(member.type, Named)
            if size > 1 or not is_base:
                yield member.offset or 0, Field(f"base_{position}" if is_base else member.name, member.type)
