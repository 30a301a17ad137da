"""From C text to types, on pycparser."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from msgspec import structs
from pycparser import c_ast, c_parser

from binloupe.declarations.dialect import MARK, PACKED, standard_c
from binloupe.declarations.spellings import BUILT_IN, KEYWORDS, OPAQUE, POINTER_SIZED
from binloupe.model.c_types import Array, CType, Enumeration, Field, Named, Pointer, Record, Signature
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import quoted, shorten

LONGEST = 1 << 20
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "|": operator.or_,
    "&": operator.and_,
    "^": operator.xor,
    "<<": lambda value, count: value << min(count, 128),
    ">>": operator.rshift,
}
_WORD = re.compile(r"[A-Za-z_]\w*")
_TAG = re.compile(r"\b(?:struct|union|enum)\s+([A-Za-z_]\w*)")
_PLACE = re.compile(r":(\d+)(?::\d+)?: (.*)", re.DOTALL)
_UNKNOWN_TYPE = re.compile(
    r"(?:^|[;{(,])\s*(?:(?:const|volatile|typedef)\s+)*([A-Za-z_]\w*)\b(?=\s*[*\[]|\s+\w)"
)


def _bad(message: str, hint: str = "") -> BinloupeError:
    return BinloupeError(Code.BAD_DECLARATION, message, hint)


@contextmanager
def _bounded(text: str) -> Iterator[None]:
    if len(text) > LONGEST:
        raise _bad(f"The text is longer than {LONGEST:,} characters.", "Declare it in parts.")
    try:
        yield
    except RecursionError:
        raise _bad("The declaration is nested too deeply.") from None


def parse_definitions(text: str, known: Mapping[str, CType]) -> dict[str, CType]:
    """The structs, unions, enums and typedefs in some text. A prototype defines a function type."""
    with _bounded(text):
        source = standard_c(text)
        reader = _Reader(known)
        for node in _parse(source + "\n;", source, known):
            reader.top_level(node)
    if not reader.defined:
        raise _bad("The text defines no type.", "Write a struct, union, enum or typedef.")
    return reader.defined


def parse_type(text: str, known: Mapping[str, CType]) -> CType:
    """One type, with or without a name in it: `char *`, `int count[4]`, `int f(char *text)`."""
    with _bounded(text):
        source = standard_c(text).strip().removesuffix(";")
        reader = _Reader(known)
        # As a parameter, a declarator needs no name.
        nodes = _parse(f"void f({source});", source, known)
        arguments = (
            nodes[0].type.args if len(nodes) == 1 and isinstance(nodes[0].type, c_ast.FuncDecl) else None
        )
        if arguments is None or len(arguments.params) != 1:
            raise _bad(f"{quoted(shorten(text, 80))} is not one type.")
        kind = reader.field(arguments.params[0]).type
    if reader.defined:
        raise _bad(f"Declare {next(iter(reader.defined))} first, then use its name.")
    return kind


def _parse(program: str, source: str, known: Mapping[str, CType]) -> list[Any]:
    words = set(_WORD.findall(source))
    names = {*known, *BUILT_IN, *POINTER_SIZED, *OPAQUE, "wchar_t", *_TAG.findall(source)} & words - KEYWORDS
    # The parser only needs to know which words are types. One line, so that the user's start at 2.
    prelude = "".join(f"typedef int {name};" for name in sorted(names))
    try:
        nodes: list[Any] = c_parser.CParser().parse(f"{prelude}\n{program}").ext[len(names) :]
    except (c_parser.ParseError, AssertionError, ValueError, AttributeError) as error:
        raise _explain(str(error), source, names) from None
    return nodes


def _explain(error: str, source: str, names: set[str]) -> BinloupeError:
    lines = source.split("\n")
    place = _PLACE.search(error)
    number = min(max(int(place[1]) - 1, 1), len(lines)) if place else len(lines)
    # The parser may notice only on the line after.
    for suspect in range(max(number - 1, 1), number + 1):
        for word in _UNKNOWN_TYPE.finditer(lines[suspect - 1]):
            earlier = " ".join([*lines[: suspect - 1], lines[suspect - 1][: word.start(1)]])
            if word[1] not in names | KEYWORDS and not re.search(rf"\b{word[1]}\s*[;,)]", earlier):
                return _bad(f"Line {suspect}: {word[1]} is not a known type.", "Declare it first.")
    cause = (place[2] if place else error.lstrip(": ")).replace("before: ", "unexpected ")
    line = re.sub(rf"int {MARK}\w+[,;]?|{MARK}\w+@", "", lines[number - 1]).strip()
    return _bad(f"Line {number} is not valid C ({shorten(cause, 100)}): {quoted(shorten(line, 100))}.")


def _scalar(words: list[str]) -> str:
    """One spelling for each type: `long unsigned int` is `unsigned long`."""
    base = [word for word in words if word not in ("signed", "unsigned")]
    if len(base) > 1 and "int" in base:
        base.remove("int")
    name = " ".join(sorted(base, key=lambda word: word != "long")) or "int"
    if len(base) > 1 and name not in ("long long", "long double"):
        raise _bad(f"{' '.join(words)} is not a type.")
    if "unsigned" in words:
        return f"unsigned {name}"
    return "signed char" if name == "char" and "signed" in words else name


class _Reader:
    def __init__(self, known: Mapping[str, CType]) -> None:
        self.defined: dict[str, CType] = {}
        self._bodies: dict[int, CType] = {}
        self._packs = [0]
        enumerations = (kind for kind in known.values() if isinstance(kind, Enumeration))
        self._constants = {name: value for kind in enumerations for name, value in kind.members}

    def top_level(self, node: Any) -> None:
        if isinstance(node, c_ast.Pragma):
            self._pack(node.string)
        elif isinstance(node, c_ast.Typedef):
            direct = node.type.type if isinstance(node.type, c_ast.TypeDecl) else None
            if isinstance(direct, c_ast.Struct | c_ast.Union | c_ast.Enum) and not direct.name:
                direct.name = node.name
            kind = self._type(node.type)
            if not (isinstance(kind, Named) and kind.name == node.name and node.name in self.defined):
                self.defined[node.name] = kind
        elif isinstance(node, c_ast.Decl):
            kind = self._type(node.type)
            if isinstance(kind, Signature):
                self.defined[node.name] = kind
            elif isinstance(kind, Enumeration) and not node.name:
                self.defined[f"{kind.members[0][0]}_enum"] = kind
        else:
            raise _bad("Only declarations can be given, not a function's body.")

    def _pack(self, pragma: str) -> None:
        words = _WORD.findall(pragma)
        value = int(number[0]) if (number := re.search(r"\b\d\d?\b", pragma)) else 0
        if "pop" in words:
            self._packs = self._packs[:-1] or [0]
        elif "push" in words:
            self._packs.append(value or self._packs[-1])
        else:
            self._packs[-1] = value

    def field(self, node: Any) -> Field:
        if isinstance(node, c_ast.ID | c_ast.EllipsisParam):
            raise _bad(f"{getattr(node, 'name', '...')} is not a known type.", "Declare it first.")
        bits = getattr(node, "bitsize", None)
        return Field(node.name or "", self._type(node.type), None if bits is None else self._count(bits))

    def _type(self, node: Any) -> CType:
        match node:
            case c_ast.TypeDecl():
                kind = self._type(node.type)
                return (
                    structs.replace(kind, const=True)
                    if isinstance(kind, Named) and "const" in node.quals
                    else kind
                )
            case c_ast.IdentifierType():
                return Named(_scalar(node.names))
            case c_ast.PtrDecl():
                return Pointer(self._type(node.type))
            case c_ast.ArrayDecl():
                return Array(self._type(node.type), self._count(node.dim) if node.dim else 0)
            case c_ast.FuncDecl():
                return self._signature(node)
        # `typedef struct {…} A, *B` shares one node between its declarators.
        if id(node) not in self._bodies:
            self._bodies[id(node)] = self._tagged(node)
        return self._bodies[id(node)]

    def _signature(self, node: Any) -> Signature:
        given = list(node.args.params) if node.args else []
        variadic = bool(given) and isinstance(given[-1], c_ast.EllipsisParam)
        fields = [self.field(parameter) for parameter in given[: len(given) - variadic]]
        marks = {field.name.removeprefix(MARK) for field in fields if field.name.startswith(MARK)}
        parameters = [
            structs.replace(field, type=Pointer(field.type.of)) if isinstance(field.type, Array) else field
            for field in fields
            if not field.name.startswith(MARK) and field.type not in (Named("void"), Named("VOID"))
        ]
        _check_distinct(parameters)
        convention = min(marks - {"noreturn"}, default="")
        return Signature(self._type(node.type), tuple(parameters), variadic, convention, "noreturn" in marks)

    def _tagged(self, node: Any) -> CType:
        keyword = type(node).__name__.lower()
        body: CType | None = None
        if keyword == "enum" and node.values:
            value = -1
            for member in node.values.enumerators:
                value = self._constants[member.name] = (
                    self._number(member.value) if member.value else value + 1
                )
            body = Enumeration(tuple((m.name, self._constants[m.name]) for m in node.values.enumerators))
        elif keyword != "enum" and node.decls is not None:
            fields = [self.field(member) for member in node.decls if isinstance(member, c_ast.Decl)]
            members = tuple(field for field in fields if field.name != PACKED)
            _check_distinct(list(members))
            body = Record(members, keyword == "union", 1 if len(members) < len(fields) else self._packs[-1])
        if body and not node.name:
            return body
        if body:
            self.defined[node.name] = body
        return Named(node.name, keyword)

    def _count(self, node: Any) -> int:
        if not 0 <= (value := self._number(node)) < 1 << 32:
            raise _bad(f"{value} is out of range for a size.")
        return value

    def _number(self, node: Any) -> int:
        match node:
            case c_ast.Constant(type="char") if len(node.value) == 3:
                return ord(node.value[1])
            case c_ast.Constant() if "int" in node.type and node.value[0].isdigit():
                digits = node.value.rstrip("uUlL")[:40]
                value = int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
            case c_ast.ID() if node.name in self._constants or node.name == "MAX_PATH":
                return self._constants.get(node.name, 260)
            case c_ast.Cast():
                return self._number(node.expr)
            case c_ast.UnaryOp(op="-" | "~" | "+"):
                inner = self._number(node.expr)
                value = {"-": -inner, "~": ~inner, "+": inner}[node.op]
            case c_ast.BinaryOp() if node.op in _OPERATORS:
                try:
                    value = _OPERATORS[node.op](self._number(node.left), self._number(node.right))
                except (ZeroDivisionError, ValueError) as error:
                    raise _bad(f"A constant cannot be worked out: {error}.") from None
            case _:
                what = node.name if isinstance(node, c_ast.ID) else "An expression"
                raise _bad(
                    f"{what} is not a known integer constant.", "Write the number, or #define it above."
                )
        if not -(1 << 63) <= value < 1 << 64:
            raise _bad("A constant is wider than 64 bits.")
        return value


def _check_distinct(fields: list[Field]) -> None:
    seen = set()
    for field in fields:
        if field.name in seen:
            raise _bad(f"{field.name} is declared twice.")
        if field.name:
            seen.add(field.name)
