"""C's grammar of one declaration: specifiers, then declarators.

binloupe reads this itself because layouts depend on where an attribute stands, which parsers of standard C drop.
"""

from dataclasses import dataclass, field
from dataclasses import replace as changed
from typing import NamedTuple

from msgspec.structs import replace

from binloupe.arch import PROCESSORS
from binloupe.model.text import shorten
from binloupe.types.attributes import AttributeReader, Attributes
from binloupe.types.c_types import Array, CType, Field, Named, Pointer, Signature
from binloupe.types.constants import Constants
from binloupe.types.names import Names
from binloupe.types.scope import Scope
from binloupe.types.spellings import KEYWORDS
from binloupe.types.tokens import TAGGED, Tokens

_SCALAR_WORDS = {
    **{word: word for word in "void char short int long float double signed unsigned _Bool __int128".split()},  # noqa: SIM905
    "__signed": "signed", "__signed__": "signed", "__int8": "char", "__int16": "short", "__int32": "int",
    "__int64": "long long", "_Complex": "_Complex", "__complex__": "_Complex",
}  # fmt: skip
_STORAGE = """typedef extern static register auto inline __inline __inline__ __forceinline _Thread_local __thread
    """.split()  # noqa: SIM905
_TYPEOF = ("typeof", "__typeof", "__typeof__")
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long", 16: "__int128"}
_VOID = Named("void")


@dataclass
class Specifiers:
    kind: CType = _VOID
    attributes: Attributes = field(default_factory=Attributes)
    storage: set[str] = field(default_factory=set)
    has_body: bool = False
    atomic: bool = False


class Declarator(NamedTuple):
    name: str
    kind: CType
    attributes: Attributes


class Declarators:
    def __init__(self, tokens: Tokens, names: Names, scope: Scope) -> None:
        self.tokens, self.names, self.types = tokens, names, names.types
        self._processor = PROCESSORS[scope.header.arch]
        self.constants = Constants(tokens, names, scope, self._type_in_parentheses)
        self.attributes = AttributeReader(tokens, self.count, self._alignment, names.is_own)

    def tagged(self, into: Specifiers) -> CType:
        """A struct, union or enum, with its body if it has one."""
        raise NotImplementedError

    def count(self) -> int:
        if not 0 <= (number := self.constants.expression().number) < 1 << 32:
            raise self.tokens.error(f"{number} is out of range for a size.")
        return number

    def _alignment(self) -> int:
        if self.tokens.peek() != "(":
            return self.types.usual_alignment
        if kind := self._type_in_parentheses():
            return self.types.layout(kind).alignment
        return self.constants.unary().number

    def starts_type(self, ahead: int) -> bool:
        word = self.tokens.peek(ahead)
        is_keyword = word in _SCALAR_WORDS or word in (*TAGGED, *_TYPEOF, "const", "volatile", "_Atomic")
        return is_keyword or (word.isidentifier() and self.names.type_named(word) is not None)

    def _type_in_parentheses(self) -> CType | None:
        if self.tokens.peek() != "(" or not self.starts_type(1):
            return None
        self.tokens.take()
        kind = self.declarator(self.specifiers(), abstract=True).kind
        self.tokens.expect(")")
        return kind

    def specifiers(self, *, parameter: bool = False) -> Specifiers:
        tokens, found = self.tokens, Specifiers()
        words: list[str] = []
        kind: CType | None = None
        while True:
            self.attributes.read(found.attributes, name_may_follow=bool(kind or words))
            word = tokens.peek()
            if word in _STORAGE:
                found.storage.add(tokens.take())
            elif word in _SCALAR_WORDS and (not kind or word == "_Complex"):
                words += _SCALAR_WORDS[tokens.take()].split()
            elif tokens.accept("_Atomic"):
                found.atomic, kind = True, kind or (None if words else self._type_in_parentheses())
            elif kind or [each for each in words if each != "_Complex"]:
                break
            elif word in TAGGED:
                kind = self.tagged(found)
            elif tokens.accept(*_TYPEOF):
                if not (kind := self._type_in_parentheses()):
                    raise tokens.error(f"{word} is supported only for a type.")
            elif not word.isidentifier() or word in KEYWORDS:
                raise tokens.unexpected()
            elif kind := self.names.type_named(word, parameter=parameter):
                tokens.take()
            else:
                raise tokens.error(
                    f"{word} is not a known type.", "Declare it first, or #define it if it is a macro."
                )
        kind = kind or self._scalar([word for word in words if word != "_Complex"])
        kind = replace(kind, const=True) if found.attributes.const and isinstance(kind, Named) else kind
        found.kind = Array(kind, 2) if "_Complex" in words else kind
        return found

    def _scalar(self, words: list[str]) -> Named:
        """One spelling for each type: `long unsigned int` is `unsigned long`."""
        base = [word for word in words if word not in ("signed", "unsigned")]
        if len(base) > 1 and "int" in base:
            base.remove("int")
        name = " ".join(sorted(base, key=lambda word: word != "long")) or "int"
        if len(base) > 1 and name not in ("long long", "long double"):
            raise self.tokens.error(f"{' '.join(words)} is not a type.")
        if "unsigned" in words:
            return Named(f"unsigned {name}")
        return Named("signed char" if name == "char" and "signed" in words else name)

    def declarator(
        self, specifiers: Specifiers, *, abstract: bool = False, parameter: bool = False
    ) -> Declarator:
        attributes = changed(specifiers.attributes)
        name, steps, _ = self._steps(attributes, abstract, parameter)
        self.attributes.read(attributes)
        kind = self._resized(specifiers.kind, attributes)
        if specifiers.atomic and all(isinstance(step, Array) for step in steps):
            size = self.types.size(kind)
            attributes.align = max(attributes.align, size if size in _INTEGERS else 0)
        nearest = next((step for step in steps if isinstance(step, Signature)), None)
        for step in reversed(steps):
            if isinstance(step, Signature):
                marked = _marked(step, attributes) if step is nearest else step
                kind = replace(marked, returns=kind)
                self._check_registers(kind)
            elif isinstance(step, Array):
                kind = Array(kind, step.count)
            else:
                kind = step if isinstance(step, Named) else Pointer(kind)
        return Declarator(name, kind, attributes)

    def _resized(self, kind: CType, attributes: Attributes) -> CType:
        if attributes.integer_bytes:
            resolved = self.types.resolve(kind)
            unsigned = isinstance(resolved, Named) and not self.types.is_signed(resolved)
            size = attributes.integer_bytes if attributes.integer_bytes > 0 else self.types.pointer_size
            kind = self._scalar(["unsigned" if unsigned else "signed", *_INTEGERS[size].split()])
        if size := attributes.vector_bytes:
            if size & size - 1 or size < (lane := self.types.size(kind)) or not lane:
                raise self.tokens.error(f"A vector of {size} bytes does not fit its elements.")
            kind = Array(kind, size // lane, True)
        return kind

    def _steps(
        self, attributes: Attributes, abstract: bool, parameter: bool
    ) -> tuple[str, list[CType], Attributes]:
        """What is done to the specifiers' type, from the name outward. Each step has `void` for its operand.

        With them comes a convention that stood before the first `*`, and so belongs to what is pointed to.
        """
        tokens, pointers = self.tokens, []
        before = self.attributes.read(Attributes(), name_may_follow=True)
        own = before if tokens.peek() not in ("*", "^") else Attributes()
        while tokens.accept("*", "^"):
            own.pointer_bytes = 0
            self.attributes.read(own, name_may_follow=True)
            tokens.accept("_Atomic")
            is_other_width = own.pointer_bytes not in (0, self.types.pointer_size)
            pointers.append(Named(f"uint{8 * own.pointer_bytes}_t") if is_other_width else Pointer(_VOID))
        attributes.align = max(attributes.align, own.align, before.align)
        attributes.packed |= own.packed or before.packed
        attributes.vector_bytes |= own.vector_bytes
        name, steps, pointed = "", list[CType](), Attributes()
        if tokens.peek() == "(" and not (abstract and self._starts_parameters()):
            tokens.take()
            name, steps, pointed = self._steps(attributes, abstract, parameter)
            tokens.expect(")")
        elif tokens.peek().isidentifier() and tokens.peek() not in KEYWORDS:
            name = tokens.take()
        elif not abstract:
            raise tokens.unexpected()
        register = self._register()
        while tokens.peek() == "(" or (tokens.peek() == "[" and tokens.peek(1) != "["):
            if tokens.peek() == "(":
                steps.append(_marked(replace(self._parameters(), result_register=register), pointed))
                register = ""
            else:
                steps.append(Array(_VOID, self._length(unused=parameter and not steps)))
        if register := register or self._register():
            if not parameter:
                raise tokens.error(f"@<{register}> can follow only a function's name or a parameter.")
            attributes.register = register
        attributes.convention = own.convention or attributes.convention
        attributes.noreturn |= own.noreturn
        return name, steps + pointers[::-1], before

    def _register(self) -> str:
        """As IDA writes it: `@<ecx>`."""
        tokens, processor = self.tokens, self._processor
        if not tokens.accept("@"):
            return ""
        tokens.expect("<")
        name = ""
        while not tokens.accept(">"):
            name += tokens.take().lower()
        if name == ":".join(processor.convention("").results[1::-1]) and tokens.peek() == "(":
            return ""  # Where a result of two words is anyway.
        if not name.isalnum():
            hint = "Leave @<…> out for what is on the stack."
            raise tokens.error(f"@<{shorten(name, 40)}> is not one register.", hint)
        if name not in processor.passing:
            usual = [each for each in processor.general if each in processor.passing]
            message = f"{processor.name} has no register {shorten(name, 40)} that can pass a value."
            raise tokens.error(message, f"It has {', '.join(usual)}, their low parts, and those for floats.")
        return name

    def _check_registers(self, signature: Signature) -> None:
        passing, taken = self._processor.passing, dict[str, str]()
        placed = [Field("the result", signature.returns, register=signature.result_register)]
        for position, each in enumerate([*placed, *signature.parameters]):
            if not each.register:
                continue
            subject, (whole, room) = each.name or f"parameter {position}", passing[each.register]
            if self.types.resolve(each.type) == _VOID:
                raise self.tokens.error(f"A void function has no result to put in {each.register}.")
            if (size := self.types.size(each.type)) > room:
                raise self.tokens.error(f"{each.register} can pass {room} bytes, and {subject} has {size}.")
            if position and taken.setdefault(whole, subject) != subject:
                raise self.tokens.error(f"{taken[whole]} and {subject} are both in {whole}.")

    def _starts_parameters(self) -> bool:
        """In `int (…`, with no name yet."""
        tokens, start = self.tokens, self.tokens.position
        tokens.take()
        self.attributes.read(Attributes())
        starts = tokens.peek() in (")", "...") or self.starts_type(0)
        starts |= tokens.peek().isidentifier() and tokens.peek(1) not in (")", "(", "[")
        tokens.position = start
        return starts

    def _length(self, *, unused: bool) -> int:
        """A parameter's first length is dropped, and may be any expression."""
        if unused or self.tokens.peek(1) == "]":
            self.tokens.skip()
            return 0
        self.tokens.take()
        count = self.count()
        self.tokens.expect("]")
        return count

    def _parameters(self) -> Signature:
        tokens, parameters, variadic = self.tokens, list[Field](), False
        tokens.take()
        while tokens.peek() != ")" and not (variadic := tokens.accept("...")):
            name, kind, marks = self.declarator(
                self.specifiers(parameter=True), abstract=True, parameter=True
            )
            resolved = self.types.resolve(kind)
            if isinstance(resolved, Array) and not resolved.vector:
                kind = Pointer(resolved.of)
            if not (isinstance(resolved, Named) and resolved.name == "void"):
                kind = Pointer(kind) if isinstance(resolved, Signature) else kind
                parameters.append(Field(name, kind, register=marks.register))
            if not tokens.accept(","):
                break
        self.check_distinct(parameters)
        tokens.expect(")")
        return Signature(_VOID, tuple(parameters), variadic)

    def check_distinct(self, fields: list[Field]) -> None:
        seen = set()
        for name in (each.name for each in fields if each.name):
            if name in seen:
                raise self.tokens.error(f"{name} is declared twice.")
            seen.add(name)


def _marked(signature: Signature, attributes: Attributes) -> Signature:
    convention = signature.convention or attributes.convention
    return replace(signature, convention=convention, noreturn=signature.noreturn or attributes.noreturn)
