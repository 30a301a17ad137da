"""Lines of text whose pieces know what they stand for. Every view is made of them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from binloupe.model.text import one_line

WORD = re.compile(r"[\w$@?]+(?:(?:::|\.)[\w$@?~]+)*")
_TOKEN = re.compile(
    r"""(?P<comment>//.*|/\*.*?\*/)|(?P<string>L?"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])+')"""
    r"|(?P<number>\b\d[\w.]*)|(?P<word>[A-Za-z_$@?][\w$@?]*)"
)
_NOT_A_NAME = re.compile(
    r"[re]?(?:[abcd]x|[sd]i|[sbi]p)l?|[abcd][lh]|r\d+[dwb]?|[xyz]?mm\d+|[cdefgs]s|st|[wxvqdshbk]\d+|[wx]zr|lr|pc|fp"
    r"|s[bl]|[la]s[lr]|[su]xt[bhwx]|ptr|offset|short|near|far|dup|byte|tbyte|(?:[dqfo]|[xyz]mm)?word"
)
_C_KEYWORDS = "break case continue default do else for goto if return sizeof switch while"
_C_TYPES = (
    "bool char const double enum float int long short signed struct union unsigned void __int64 __int128"
)
_C_WORDS = dict.fromkeys(_C_KEYWORDS.split(), "keyword") | dict.fromkeys(_C_TYPES.split(), "type")


class Piece(NamedTuple):
    text: str
    kind: str = ""
    """Chooses its style. A `variable` can be renamed, and a `byte` is at `ref` rather than pointing to it."""
    ref: int | str | None = None
    """Where it leads: an address, or a name that is yet to be looked up."""


class Line:
    """Its text is escaped here and is never parsed again, so nothing in it can act as markup or a control."""

    __slots__ = ("addr", "addrs", "data", "end", "pieces", "text")

    def __init__(
        self,
        pieces: Iterable[Piece] = (),
        addr: int | None = None,
        *,
        end: int = 0,
        addrs: Sequence[int] = (),
        data: bytes | None = None,
    ) -> None:
        self.pieces = [p if p.text.isprintable() else p._replace(text=one_line(p.text)) for p in pieces]
        self.text = "".join([piece.text for piece in self.pieces])
        self.addr = addr
        self.end = end
        """In a listing, where the next item starts."""
        self.addrs = addrs or (() if addr is None else (addr,))
        """The instructions behind it."""
        self.data = data
        """The bytes of an item. Its label and the other lines around it have None."""

    def spans(self) -> Iterator[tuple[int, Piece]]:
        start = 0
        for piece in self.pieces:
            yield start, piece
            start += len(piece.text)

    def piece_at(self, column: int) -> Piece | None:
        return next((piece for start, piece in self.spans() if column < start + len(piece.text)), None)

    def word_at(self, column: int) -> str:
        return next((word[0] for word in WORD.finditer(self.text) if word.start() <= column < word.end()), "")


def _tokens(text: str) -> Iterator[Piece]:
    done = 0
    for token in _TOKEN.finditer(text):
        if token.start() > done:
            yield Piece(text[done : token.start()])
        yield Piece(token[0], token.lastgroup or "")
        done = token.end()
    if done < len(text):
        yield Piece(text[done:])


def c_pieces(text: str, known: Mapping[str, Piece] | None = None) -> Iterator[Piece]:
    """`known` says what some of the words and strings stand for."""
    for piece in _tokens(text):
        if known and piece.text in known:
            yield known[piece.text]
        else:
            yield Piece(piece.text, _C_WORDS.get(piece.text, "")) if piece.kind == "word" else piece


def assembly_pieces(text: str, known: Mapping[str, int]) -> Iterator[Piece]:
    """`known` has the names and numbers that the instruction refers to."""
    mnemonic, _, operands = text.partition(" ")
    yield Piece(f"{mnemonic:<7} " if operands else mnemonic, "mnemonic")
    yield from _operands(operands.lstrip(), known)


def _operands(text: str, known: Mapping[str, int]) -> Iterator[Piece]:
    # A demangled name can hold anything, so it is cut out whole before the rest is split.
    for name in known:
        if not name.isidentifier() and not name.startswith("0x") and name in text:
            before, _, after = text.partition(name)
            yield from (*_operands(before, known), Piece(name, "name", known[name]), *_operands(after, known))
            return
    for piece in _tokens(text):
        if piece.text in known:
            yield Piece(piece.text, "name", known[piece.text])
        elif piece.kind == "word":
            yield (
                Piece(piece.text)
                if _NOT_A_NAME.fullmatch(piece.text)
                else Piece(piece.text, "name", piece.text)
            )
        else:
            yield piece


def as_characters(data: bytes) -> str:
    return "".join(chr(byte) if 0x20 <= byte < 0x7F else "." for byte in data)
