"""From C text to tokens, on pcpp. It evaluates `#if` through `expressions`, and opens no file by itself."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pcpp
from pcpp.parser import default_lexer

from binloupe.model.errors import BinloupeError
from binloupe.model.text import quoted, shorten
from binloupe.types.expressions import Evaluator, Value
from binloupe.types.includes import Folders, own_text
from binloupe.types.packing import with_packing
from binloupe.types.scope import PREDEFINED, Scope
from binloupe.types.tokens import END, Token, Tokens, bad, place

_MOST_TOKENS = 4_000_000
_DEEPEST_INCLUDE = 64
_TESTS = re.compile(r"__has_(?:include|include_next|(?:c_|declspec_)?attribute|builtin|feature|extension)")
_NEED_MORE = ("define", "undef", "if", "ifdef", "ifndef", "include", "pragma")
_WIDER_ABI = ("_FILE_OFFSET_BITS", "_TIME_BITS", "_USE_32BIT_TIME_T")
_TOKEN = re.compile(
    r"""(?:L|u8?|U)?(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])+')|\.?\d[\w.]*|[\w$]+|\.\.\.|->|[<>=!]=|<<|>>|&&|\|\||\S"""
)
_LINE_ENDS = re.compile(r"\r\n?|\n")
_NOT_LINE_ENDS = re.compile("[\v\f\x1c-\x1e\x85\u2028\u2029\xa0\ufeff]")


@cache
def _lexer() -> Any:
    return default_lexer()


class _Macros(dict[str, Any]):
    """A system header has thousands, so each stays text until it is used."""

    def __init__(self, preprocessor: "Preprocessor") -> None:
        self._preprocessor = preprocessor

    def __getitem__(self, name: str) -> Any:
        if isinstance(text := super().__getitem__(name), str):
            self._preprocessor.define(name + text)
        return super().__getitem__(name)


class _Condition(Evaluator):
    def __init__(self, tokens: Tokens, preprocessor: "Preprocessor") -> None:
        super().__init__(tokens)
        self._preprocessor = preprocessor

    def named(self) -> Value:
        tokens = self.tokens
        name, start = tokens.take(), tokens.position
        if tokens.peek() != "(":
            return self.integer(0)
        if not name.startswith(("__has_", "__is_", "__building_")) and not self._skipping:
            raise tokens.error(f"The macro {name} is not defined.", "Define it, or include its header.")
        tokens.skip()
        if "include" in name:
            inside = "".join(tokens.peek(n) for n in range(start - tokens.position + 1, -1))
            return self.integer(int(self._preprocessor.find(inside) is not None))
        return self.integer(int(name.endswith("attribute")))


class Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def __init__(self, scope: Scope) -> None:
        super().__init__(_lexer().clone())
        self.rewrite_paths: list[str] = []
        self.expand_filemacro = self.auto_pragma_once_enabled = False
        self.macros = _Macros(self)
        self.missing: list[str] = []
        self.warnings: list[str] = []
        self.system_headers: set[str] = set()
        self._scope, self._folders = scope, Folders(scope)
        self._lines: dict[str, list[str]] = {}
        self._reading = [Path()]
        self._saved: dict[str, list[Any]] = {}
        self._spent = self._first_line = 0
        self.include_system(PREDEFINED)

    def tokens_of(self, text: str) -> Tokens:
        """With `#pragma pack` worked into them."""
        tokens: list[Token] = []
        for pieces in self._by_line(self._file(text, "")):
            tokens += self._retokenized(pieces)
        return Tokens(with_packing(Tokens(tokens, self._lines)), self._lines)

    def expansion(self, name: str) -> list[str]:
        return _TOKEN.findall(self._text(self.expand_macros(self.tokenize(name))))

    def _file(self, text: str, name: str) -> Iterator[Any]:
        self._lines[name] = _LINE_ENDS.split(_NOT_LINE_ENDS.sub(" ", text))
        self._spend(len(text) // 8)
        yield from self.parsegen("\n".join(self._lines[name]), name, name)

    @staticmethod
    def _by_line(pieces: Iterator[Any]) -> Iterator[list[Any]]:
        line: list[Any] = []
        for piece in pieces:
            if line and (piece.lineno, piece.source) != (line[0].lineno, line[0].source):
                yield line
                line = []
            line.append(piece)
        yield line

    def _text(self, pieces: list[Any]) -> str:
        """pcpp cuts `1ULL` in two, so its pieces are joined. Only a macro's result is kept from its neighbours."""
        text, previous = [], None
        for piece in pieces:
            origin = getattr(piece, "expanded_from", [])
            text += [" " * (origin != previous), piece.value]
            previous = origin
        return "".join(text)

    def _retokenized(self, pieces: list[Any]) -> list[Token]:
        if not pieces:
            return []
        where = self._token(pieces[0].source, pieces[0].lineno)
        return [Token(text, where.line, where.file) for text in _TOKEN.findall(self._text(pieces))]

    def _token(self, file: str | None, line: int) -> Token:
        return Token(END, line if file else line - self._first_line, file or "")

    def _spend(self, tokens: int) -> None:
        if (self._spent + tokens) >> 14 != self._spent >> 14:
            self._scope.check()
        self._spent += tokens
        if self._spent > _MOST_TOKENS:
            raise bad("The text grows too large with its macros and includes.", "Declare it in parts.")

    # What follows is called by pcpp.

    def expand_macros(self, tokens: list[Any], expanding_from: list[str] | None = None) -> list[Any]:
        expanded: list[Any] = super().expand_macros(tokens, expanding_from or [])
        self._spend(len(expanded) + 1)
        return expanded

    def on_error(self, file: str, line: int, message: str) -> None:
        raise bad(f"{place(self._token(file, line))}: {shorten(' '.join(message.split()), 200)}.")

    def on_unknown_macro_in_defined_expr(self, token: Any) -> bool:
        return bool(_TESTS.fullmatch(token.value))

    def evalexpr(self, pieces: list[Any]) -> tuple[int, None]:
        # pcpp's own evaluator has no `1ULL` and no `__has_include`. It is given the result.
        failures: list[BinloupeError] = []

        def evaluate(expanded: list[Any], **_: Any) -> Any:
            tokens = Tokens(self._retokenized(expanded), self._lines)
            try:
                number = _Condition(tokens, self).expression().number
                tokens.expect(END)
            except BinloupeError as error:
                failures.append(error)
                number = 0
            return pcpp.evaluator.Value(number)

        self.evaluator = evaluate
        result = super().evalexpr(pieces)[0]
        if failures:
            raise failures[0]
        return result, None

    def on_directive_handle(self, directive: Any, pieces: list[Any], *_: Any) -> bool:
        if not pieces and directive.value in _NEED_MORE:
            self.on_error(directive.source, directive.lineno, f"#{directive.value} has nothing after it")
        if directive.value in ("elifdef", "elifndef"):
            self.on_error(directive.source, directive.lineno, f"#{directive.value} needs to be #elif defined")
        return True

    def group_lines(self, text: str, file: str) -> Iterator[list[Any]]:
        for line in super().group_lines(text, file):
            words = [piece for piece in line[:6] if piece.type not in self.t_WS][:3]
            if len(words) == 3 and words[0].value == "#" and words[1].value in ("include_next", "import"):
                words[1].value, words[2].is_next = "include", words[1].value == "include_next"
            yield line

    def on_directive_unknown(
        self, directive: Any, pieces: list[Any], _: bool, before: list[Any]
    ) -> bool | None:
        name, rest = directive.value, "".join(piece.value for piece in pieces)
        if name == "error":
            self.on_error(directive.source, directive.lineno, f"#error {quoted(rest)}")
        if name == "line" and not directive.source and (renamed := re.fullmatch(r'1(?: "(.+)")?', rest)):
            self._first_line = directive.lineno
            self._lines[""] = self._lines[""][directive.lineno :]
            self._folders.own = Path(renamed[1]).parent if renamed[1] else self._folders.own
        elif name == "pragma" and (folder := re.fullmatch(r'include_path "(.+)"', rest)):
            self._folders.given.append(Path(folder[1]))
        elif name == "pragma" and (pushed := re.fullmatch(r'(push|pop)_macro\s*\(\s*"(\w+)"\s*\)', rest)):
            self._save_macro(pushed[2], pushed[1] == "push")
        elif name == "pragma" and re.match(r"pack\b|ms_struct|options\s+align|scalar_storage", rest):
            # To Microsoft's compilers this is the usual packing, and gcc ignores it: neither lowers an alignment.
            for piece in pieces:
                piece.value = "0" if piece.value == "_CRT_PACKING" else piece.value
            # It travels among the tokens as Microsoft's keyword for the same thing.
            directive.value = f" __pragma({pieces[0].value} {self._text(self.expand_macros(pieces[1:]))}) "
            for piece in (*before, *pieces):
                piece.value = ""
            return None
        return True

    def _save_macro(self, name: str, push: bool) -> None:
        saved = self._saved.setdefault(name, [])
        if push:
            saved.append(self.macros.get(name))
        elif saved and (macro := saved.pop()) is not None:
            self.macros[name] = macro
        else:
            self.macros.pop(name, None)

    def include(self, pieces: list[Any], line: list[Any]) -> Iterator[Any]:
        written = "".join(piece.value for piece in pieces)
        if not re.fullmatch(r'<.+>|".+"', written):
            self.on_error(line[0].source, line[0].lineno, "#include needs a name in quotes or in <>")
        found = self.find(written, after=getattr(pieces[0], "is_next", False))
        if found is None:
            self.missing += [written[1:-1]] * (written[1:-1] not in self.missing)
        elif isinstance(found, str):
            self.include_system(found)
        elif str(found[0]) not in self.include_once:
            if len(self._reading) > _DEEPEST_INCLUDE:
                self.on_error(line[0].source, line[0].lineno, f"{quoted(written[1:-1])} includes itself")
            self._reading.append(found[0])
            yield from self._file(found[1], str(found[0]))
            self._reading.pop()

    def find(self, written: str, *, after: bool = False) -> tuple[Path, str] | str | None:
        """A file with its text, or the name of a system header."""
        name = written[1:-1].replace("\\", "/")
        if (text := own_text(name.lower())) is not None:
            return Path(name), text
        beside = self._reading[-1].parent if len(self._reading) > 1 else self._folders.own
        paths = self._folders.before_system(name, beside if written[0] == '"' and not after else None)
        if found := self._first(paths, after):
            return found
        if self._scope.system_macros(name) is not None:
            return name
        return self._first(self._folders.after_system(name), after)

    def _first(self, paths: Iterator[Path], after: bool) -> tuple[Path, str] | None:
        for path in paths:
            if (text := self._scope.read(path)) is not None and not (
                after and path.resolve() in self._reading
            ):
                return path.resolve(), text
        return None

    def include_system(self, name: str) -> None:
        if name in self.system_headers:
            return
        self.system_headers.add(name)
        macros: Mapping[str, str] = self._scope.system_macros(name) or {}
        if self._scope.header.arch.pointer_size == 4 and not self.warnings:
            self.warnings += [
                f"The system's types are those that it has without {switch}, which the text defines."
                for switch in _WIDER_ABI
                if switch in self.macros
            ]
        for macro, text in macros.items():
            self.macros.setdefault(macro, text)
