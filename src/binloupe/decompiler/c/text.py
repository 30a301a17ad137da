"""Text in which each name remembers what it stands for."""

from typing import Literal, NamedTuple

from binloupe.model.pseudocode import Line, Span


class Mark(NamedTuple):
    text: str
    kind: Literal["function", "global", "label", "string", "variable"]
    ref: int | str


Text = list[str | Mark]


def join(separator: str, parts: list[Text]) -> Text:
    return [
        token for position, part in enumerate(parts) for token in ([separator] if position else []) + part
    ]


def to_line(text: Text, addrs: list[int]) -> Line:
    written = ""
    spans = []
    for token in text:
        if isinstance(token, Mark):
            spans.append(Span(len(written), len(written) + len(token.text), token.kind, token.ref))
        written += token.text if isinstance(token, Mark) else token
    return Line(written, list(dict.fromkeys(addrs)), spans)
