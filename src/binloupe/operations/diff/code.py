"""How one function's pseudocode changed, leaving out what only moved or was only renumbered."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from difflib import SequenceMatcher

from binloupe.model.pseudocode import Line, Span

_CONTEXT = 3


def _outline(line: Line, word_for: Callable[[Span, str], str]) -> str:
    text = line.text
    for span in sorted(line.spans, key=lambda span: -span.start):
        text = text[: span.start] + word_for(span, text[span.start : span.end]) + text[span.end :]
    return text.strip()


def _variables(line: Line) -> list[str]:
    return [str(span.ref) for span in line.spans if span.kind == "variable"]


def unified(old: list[Line], new: list[Line], partners: Mapping[int, int]) -> Iterator[str]:
    """`partners` gives the new address of each old function. Context lines are the new build's."""
    paired = set(partners.values())

    def outlines(
        lines: list[Line], function: Callable[[int], int | None], names: Mapping[str, str] | None
    ) -> list[str]:
        def word_for(span: Span, word: str) -> str:
            if span.kind == "variable":
                return "?" if names is None else names.get(str(span.ref), str(span.ref))
            if isinstance(span.ref, int) and (partner := function(span.ref)) is not None:
                return hex(partner)
            return span.kind if word.endswith(f"_{span.ref:x}") else word

        return [_outline(line, word_for) for line in lines]

    def matcher(names: Mapping[str, str] | None) -> "SequenceMatcher[str]":
        after = outlines(new, lambda addr: addr if addr in paired else None, None if names is None else {})
        return SequenceMatcher(None, outlines(old, partners.get, names), after, autojunk=False)

    # Lines are first lined up with no regard to variables, which shows what each variable has become.
    votes = Counter(
        pair
        for a, b, size in matcher(None).get_matching_blocks()
        for n in range(size)
        for pair in zip(_variables(old[a + n]), _variables(new[b + n]), strict=False)
    )
    names = dict(pair for pair, _ in reversed(votes.most_common()))
    for group in matcher(names).get_grouped_opcodes(_CONTEXT):
        sides = (old[group[0][1] : group[-1][2]], new[group[0][3] : group[-1][4]])
        starts = (next((hex(line.addrs[0]) for line in side if line.addrs), "") for side in sides)
        yield "@@ -{} +{} @@".format(*starts)
        for kind, a, a_end, b, b_end in group:
            if kind != "equal":
                yield from (f"-{line.text}" for line in old[a:a_end])
            yield from (f"{' ' if kind == 'equal' else '+'}{line.text}" for line in new[b:b_end])
