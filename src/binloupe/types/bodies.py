"""C's grammar of structs, unions and enums, and of a file of declarations."""

import re

from msgspec.structs import replace

from binloupe.types.attributes import Attributes
from binloupe.types.c_types import Array, CType, Enumeration, Field, Named, Record, Signature
from binloupe.types.declarators import Declarator, Declarators, Specifiers
from binloupe.types.layout import enum_size
from binloupe.types.names import Names
from binloupe.types.scope import Scope
from binloupe.types.spellings import KEYWORDS
from binloupe.types.tokens import END, Tokens

_ASSERTIONS = ("_Static_assert", "static_assert")
_LAYOUT_MACRO = re.compile(
    r"[A-Z_\d]*(?:PACK(?:ED)?|ALIGN(?:ED)?\d*)(?:_[A-Z_\d]*)?|__\w*(?:packed|aligned)\w*"
)


class Reader(Declarators):
    def __init__(self, tokens: Tokens, names: Names, scope: Scope) -> None:
        super().__init__(tokens, names, scope)
        self._scope, self._windows = scope, scope.header.os == "windows"
        names.tags_in_text = tokens.tags()

    def file(self) -> None:
        tokens, blocks = self.tokens, 0
        while tokens.peek() != END:
            self._scope.check()
            if tokens.peek() == "extern" and tokens.peek(1).startswith('"'):
                tokens.position += 2
                blocks += tokens.accept("{")
            elif blocks and tokens.accept("}"):
                blocks -= 1
            elif not self._nothing():
                self._declaration()

    def _nothing(self) -> bool:
        tokens = self.tokens
        tokens.accept("__extension__")
        if tokens.peek() in (*_ASSERTIONS, "__asm__", "__asm"):
            tokens.skip_to(";")
        return tokens.accept(";")

    def _declaration(self) -> None:
        tokens, specifiers = self.tokens, self.specifiers()
        if tokens.peek() in (";", END) and isinstance(specifiers.kind, Enumeration):
            self.names.defined[f"{specifiers.kind.members[0][0]}_enum"] = specifiers.kind
        while tokens.peek() not in (";", END):
            declarator = self._named(specifiers)
            if "typedef" in specifiers.storage:
                self._typedef(declarator, specifiers)
            elif isinstance(declarator.kind, Signature) and tokens.peek() == "{":
                tokens.skip()
                return
            elif isinstance(declarator.kind, Signature) and "static" not in specifiers.storage:
                self.names.prototypes[declarator.name] = declarator.kind
            elif tokens.accept("="):
                tokens.skip_to(",", ";")
            if not tokens.accept(","):
                break
        if tokens.peek() != END:
            tokens.expect(";")

    def _named(self, specifiers: Specifiers) -> Declarator:
        """`struct a {…} PACKED;` is valid C, and declares a variable that nobody meant."""
        tokens = self.tokens
        word, is_variable = tokens.peek(), specifiers.has_body and "typedef" not in specifiers.storage
        is_followed = tokens.peek(1).isidentifier() and tokens.peek(1) not in KEYWORDS
        if _LAYOUT_MACRO.fullmatch(word) and specifiers.has_body and (is_variable or is_followed):
            raise tokens.error(f"The macro {word} is not defined.", "Define it, or include its header.")
        return self.declarator(specifiers)

    def _typedef(self, declarator: Declarator, specifiers: Specifiers) -> None:
        name, kind, attributes = declarator
        if kind is specifiers.kind and isinstance(kind, Record | Enumeration):
            # A body with no tag takes the name of its first typedef.
            keyword = "enum" if isinstance(kind, Enumeration) else "union" if kind.union else "struct"
            taken = attributes.align or self.names.is_tag(name)
            specifiers.kind = self.names.tag(name + "_t" * bool(taken), keyword, defining=True)
            self.names.defined[specifiers.kind.name], kind = kind, specifiers.kind
        self.names.typedef(name, replace(kind, align=attributes.align) if attributes.align else kind)

    def tagged(self, into: Specifiers) -> CType:
        tokens = self.tokens
        keyword, attributes = tokens.take(), Attributes()
        if keyword == "enum":
            tokens.accept("class")
        self.attributes.read(attributes, name_may_follow=True)
        tag = tokens.name() if tokens.peek() not in ("{", ":") else ""
        if tag in KEYWORDS:
            raise tokens.error(f"{tag} cannot name a {keyword}.")
        if keyword == "enum" and tokens.peek() == ":" and self.starts_type(1):
            tokens.take()
            attributes.integer_bytes = self.types.size(self.specifiers().kind)
        if tokens.peek() != "{":
            if not tag:
                raise tokens.unexpected()
            return self.names.tag(tag, keyword)
        if into.attributes.for_record:
            attributes.packed |= into.attributes.packed
            attributes.align, into.attributes.align = max(attributes.align, into.attributes.align), 0
        named = self.names.tag(tag, keyword, defining=True) if tag else None
        body = self._enumeration(attributes) if keyword == "enum" else self._record(keyword, attributes)
        into.has_body = True
        into.attributes.const |= attributes.const
        into.attributes.convention = attributes.convention or into.attributes.convention
        if named:
            self.names.defined[named.name] = body
        return named or body

    def _enumeration(self, attributes: Attributes) -> Enumeration:
        tokens, members, value = self.tokens, dict[str, int](), -1
        tokens.take()
        while not members or tokens.peek() != "}":
            name = tokens.name()
            self.attributes.read(Attributes())
            value = self.constants.expression().number if tokens.accept("=") else value + 1
            if name in members or value >> 64 > 0:
                raise tokens.error(
                    f"{name} is declared twice." if name in members else f"{name} is too large."
                )
            members[name] = self.names.constants[name] = value
            if not tokens.accept(","):
                break
        tokens.expect("}")
        self.attributes.read(attributes, name_may_follow=True)
        if attributes.align:
            raise tokens.error("An enum's own alignment is not supported.", "Give it to the member.")
        least = enum_size(list(members.values()))
        # Microsoft's compilers let -1 and 0xffffffff share an int.
        least = (
            min(least, 4)
            if self._windows and all(-(1 << 31) <= n < 1 << 32 for n in members.values())
            else least
        )
        size = (
            attributes.integer_bytes
            if attributes.integer_bytes > 0
            else least
            if attributes.packed
            else max(least, 4)
        )
        return Enumeration(tuple(members.items()), size * (size != 4))

    def _record(self, keyword: str, attributes: Attributes) -> Record:
        tokens, members = self.tokens, list[Field]()
        opening = tokens.next.pack
        tokens.take()
        while tokens.peek() != "}":
            if not self._nothing():
                members += self._members()
        self.check_distinct(members)
        # gcc takes the packing from where the body ends, and clang from where it starts.
        pack = opening if self._scope.header.os == "macos" else tokens.next.pack
        tokens.take()
        self.attributes.read(attributes, name_may_follow=True)
        has_bits = any(member.bits is not None for member in members)
        if has_bits and attributes.bit_fields == ("gcc_struct" if self._windows else "ms_struct"):
            raise tokens.error(f"The attribute {attributes.bit_fields} is not supported.")
        if attributes.packed and any(member.align or (pack and member.bits) for member in members):
            # The attribute gives way to a member's alignment, and the pragma does not.
            members = [replace(member, packed=True) for member in members]
        elif attributes.packed:
            pack = 1
        return Record(tuple(members), keyword == "union", pack, align=attributes.align)

    def _members(self) -> list[Field]:
        tokens, specifiers, members = self.tokens, self.specifiers(), []
        if tokens.peek() == ";" and self._is_anonymous_member(specifiers):
            members.append(Field("", specifiers.kind, align=specifiers.attributes.align))
        while tokens.peek() not in (";", "}"):
            name, kind, attributes = self.declarator(specifiers, abstract=tokens.peek() == ":")
            bits = self.count() if tokens.accept(":") else None
            self.attributes.read(attributes)
            if bits is not None and (
                (name and not bits) or isinstance(self.types.resolve(kind), Record | Array)
            ):
                raise tokens.error(f"The bit field {name} needs an integer type and a width.")
            marks = {"align": attributes.align, "packed": attributes.packed}
            members.append(Field(name, kind, bits, by_abi=bits is not None and not name, **marks))  # type: ignore[arg-type]
            if not tokens.accept(","):
                break
        if tokens.peek() != "}":
            tokens.expect(";")
        return members

    def _is_anonymous_member(self, specifiers: Specifiers) -> bool:
        """A body with a tag and no name is a member only on Windows."""
        is_only_defined = isinstance(specifiers.kind, Named) and specifiers.has_body and not self._windows
        return isinstance(self.types.resolve(specifiers.kind), Record) and not is_only_defined
