"""From C text to types."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import quoted, shorten
from binloupe.types.bodies import Reader
from binloupe.types.c_types import CType
from binloupe.types.names import Names
from binloupe.types.preprocessing import Preprocessor
from binloupe.types.scope import Scope
from binloupe.types.tokens import END, bad

LONGEST = 1 << 22
_GUARD = re.compile(r"^#ifndef (\w+)\s+#define \1\b", re.MULTILINE)


class Parsed(NamedTuple):
    definitions: dict[str, CType]
    warnings: list[str]


@contextmanager
def _bounded(text: str) -> Iterator[None]:
    if len(text) > LONGEST:
        raise bad(f"The text is longer than {LONGEST:,} characters.", "Declare it in parts.")
    try:
        yield
    except RecursionError:
        raise bad("The declaration is nested too deeply.") from None


def parse_definitions(text: str, scope: Scope) -> Parsed:
    """The structs, unions, enums and typedefs in some text and in what it includes.

    A prototype defines a function type.
    """
    with _bounded(text):
        try:
            return _definitions(text, scope)
        except BinloupeError as error:
            if error.code != Code.BAD_DECLARATION or scope.header.os != "windows":
                raise
            # Most headers for Windows count on their user to have included this one.
            try:
                return _definitions(text, scope, "windows.h")
            except BinloupeError:
                raise error from None


def _definitions(text: str, scope: Scope, first: str = "") -> Parsed:
    preprocessor, names = Preprocessor(scope), Names(scope)
    if first:
        preprocessor.include_system(first)
        # The text may be one of the files that it includes.
        if guard := _GUARD.search(text):
            preprocessor.macros.pop(guard[1], None)
    try:
        tokens = preprocessor.tokens_of(text)
        names.wide = "UNICODE" in preprocessor.macros or "_UNICODE" in preprocessor.macros
        Reader(tokens, names, scope).file()
        if not (defined := names.result()):
            raise bad("The text defines no type.", "Write a struct, union, enum or typedef.")
    except BinloupeError as error:
        if error.code != Code.BAD_DECLARATION or not preprocessor.missing:
            raise
        hint = 'Name its folder with --include, or with #pragma include_path "FOLDER".'
        raise bad(f"{error.message} {_missing(preprocessor)}", hint) from None
    warning = f"{_missing(preprocessor)} A macro or a #pragma pack in it could change a layout."
    return Parsed(defined, [warning] * bool(preprocessor.missing) + preprocessor.warnings)


def _missing(preprocessor: Preprocessor) -> str:
    return f"An included file was not found: {shorten(', '.join(map(quoted, preprocessor.missing)), 200)}."


def parse_type(text: str, scope: Scope) -> CType:
    """One type, with or without a name in it: `char *`, `int count[4]`, `int f(char *text)`."""
    with _bounded(text):
        tokens, names = Preprocessor(scope).tokens_of(text), Names(scope)
        reader = Reader(tokens, names, scope)
        kind = reader.declarator(reader.specifiers(), abstract=True).kind
        if tokens.peek() == "," or (tokens.accept(";") and tokens.peek() != END):
            raise bad(f"{quoted(shorten(text, 80))} is not one type.")
        if tokens.peek() != END:
            raise tokens.unexpected()
    if names.defined:
        raise bad(f"Declare {next(iter(names.defined))} first, then use its name.")
    return kind
