"""Preprocessed C, read one token at a time."""

from collections.abc import Mapping
from typing import NamedTuple

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import quoted, shorten

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
END = ""
TAGGED = ("struct", "union", "enum")
_BEFORE_A_TAG = ("__attribute__", "__attribute", "__declspec", "__packed", "__cppobj", "__unaligned", "class")


class Token(NamedTuple):
    text: str
    line: int
    file: str = ""
    """Empty for the text that the user gave."""
    pack: int = 0
    """The `#pragma pack` in force."""


def bad(message: str, hint: str = "") -> BinloupeError:
    return BinloupeError(Code.BAD_DECLARATION, message, hint)


def place(token: Token) -> str:
    return f"Line {token.line}" + (f" of {quoted(token.file)}" if token.file else "")


class Tokens:
    def __init__(self, tokens: list[Token], lines: Mapping[str, list[str]]) -> None:
        """`lines` has each file's text, for errors to quote."""
        self._tokens = [*tokens, (tokens[-1] if tokens else Token(END, 1))._replace(text=END)]
        self._lines = lines
        self.position = 0

    @property
    def next(self) -> Token:
        return self._tokens[min(self.position, len(self._tokens) - 1)]

    def peek(self, ahead: int = 0) -> str:
        return self._tokens[min(self.position + ahead, len(self._tokens) - 1)].text

    def take(self) -> str:
        if (text := self.next.text) == END:
            raise self.unexpected()
        self.position += 1
        return text

    def accept(self, *texts: str) -> bool:
        found = self.next.text in texts
        self.position += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected()

    def name(self) -> str:
        if not self.peek().isidentifier():
            raise self.unexpected()
        return self.take()

    def skip(self) -> None:
        """One token, or all up to the bracket that closes it."""
        waiting: list[str] = []
        while True:
            text = self.take()
            if text in _CLOSERS:
                waiting.append(_CLOSERS[text])
            elif waiting and text == waiting[-1]:
                waiting.pop()
            if not waiting:
                return

    def skip_to(self, *texts: str) -> None:
        while self.peek() not in texts:
            self.skip()

    def tags(self) -> dict[str, str]:
        """Each name that follows `struct`, `union` or `enum` anywhere, with that keyword."""
        found: dict[str, str] = {}
        keyword, depth = "", 0
        for text, *_ in self._tokens:
            if text in TAGGED:
                keyword, depth = text, 0
            elif keyword and (depth or text == "("):
                depth += (text == "(") - (text == ")")
            elif keyword and text not in _BEFORE_A_TAG:
                found[text], keyword = keyword, ""
        return found

    def substitute(self, texts: list[str]) -> None:
        """Put others in the place of the next token."""
        self._tokens[self.position : self.position + 1] = [self.next._replace(text=text) for text in texts]

    def error(self, message: str, hint: str = "") -> BinloupeError:
        return bad(f"{place(self.next)}: {message}", hint)

    def unexpected(self) -> BinloupeError:
        token = self.next
        cause = f"unexpected {quoted(shorten(token.text, 40))}" if token.text else "it ends too soon"
        line = "".join(self._lines.get(token.file, [])[token.line - 1 : token.line]).strip()
        return bad(
            f"{place(token)} is not valid C ({cause})" + (f": {quoted(shorten(line, 100))}." if line else ".")
        )
