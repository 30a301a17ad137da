"""The tests that a function makes of a text: those that prove it harmless, and those that only may."""

from collections.abc import Iterator
from functools import cached_property

from binloupe.analysis.dataflow.def_use import Function
from binloupe.analysis.dataflow.places import Place
from binloupe.analysis.taint.numbering import Comparison, Number, Numbering, Site, Test, comparisons
from binloupe.analysis.taint.summary import Grade
from binloupe.library.effects import plain_name

_EQUALS = ("strcmp", "strcasecmp", "wcscmp", "lstrcmp", "lstrcmpi", "stricmp")
_SEARCHES = ("strchr", "strrchr", "strstr", "strcasestr", "strpbrk", "memchr", "wcschr", "wcsstr")
_SPANS = ("strspn", "strcspn", "fnmatch", "regexec", "inet_pton", "inet_aton", "inet_addr")
_HARMFUL = set("\"'`$&|;<>(){}[]*?!#~%\\\n\r")


class TextChecks:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._harmless: dict[int, set[Place]] = {}

    @cached_property
    def _numbering(self) -> Numbering | None:
        names = {plain_name(self._function.callee(call).name) for _, call in self._function.calls}
        return Numbering(self._function) if names & {*_EQUALS, "strspn"} else None

    def grade_of(self, step: int, place: Place) -> Grade:
        if self._numbering and step not in self._harmless:
            self._harmless[step] = {p for test in self._numbering.tests_at(step) for p in _harmless(test)}
        return Grade.CHECKED if place in self._harmless.get(step, ()) else Grade.RAW


def _harmless(test: Test) -> set[Place]:
    node = test.condition
    if node.op in ("LogicalAnd", "LogicalOr"):
        first, second = (_harmless(test._replace(condition=operand)) for operand in node.operands)
        return first | second if test.is_true == (node.op == "LogicalAnd") else first & second
    return {place for each in comparisons(test) if each.op == "CmpEQ" for place in _proven(each)}


def _proven(equal: Comparison) -> Iterator[Place]:
    """A text that equals a constant, or is made only of characters that mean nothing to a shell, a query or a path."""
    for own, other in ((equal.left, equal.right), (equal.right, equal.left)):
        is_zero = other[::2] == ("Const", 0)
        for site in _calls(own):
            function, given = site.numbering.function, site.term.operands[1:3]
            texts = [function.text_of(term) for term in given]
            if site.name in _EQUALS and is_zero and texts.count(None) == 1:
                yield from function.contents(given[texts.index(None)])
            elif site.name == "strspn" and (allowed := texts[-1]) is not None:
                is_whole = any(n.op == "Length" for n in other.walk()) or (is_zero and own.op == "Load")
                if is_whole and _HARMFUL.isdisjoint(allowed) and not {".", "/"} <= set(allowed):
                    yield from function.contents(given[0])


def _calls(number: Number) -> Iterator[Site]:
    """Those whose results it is made of, short of the pointers that it is read through."""
    if number.op == "Opaque" and number.value.name:
        yield number.value
    for operand in number.operands if number.op != "Length" else ():
        yield from (site for site in _calls(operand) if number.op != "Load" or site.name in _SPANS)


def is_check(test: Test, places: list[Place]) -> bool:
    """Whether a test may reject some texts that lie in one of the places."""
    for each in comparisons(test):
        for site in (*_calls(each.left), *_calls(each.right)):
            function = site.numbering.function
            is_absent = site.name in (*_SEARCHES, *_EQUALS) and each.op == "CmpEQ"
            if is_absent or site.name in _SPANS or function.callee(site.term).addr is not None:
                given = (place for term in site.term.operands[1:] for place in function.contents(term))
                if any(place.overlaps(other) for place in given for other in places):
                    return True
    return False
