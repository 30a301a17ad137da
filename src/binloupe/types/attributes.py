"""What stands beside a type and is not one: attributes, conventions, and the words that Windows and IDA add."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from binloupe.types.tokens import Tokens

_CONVENTIONS = {
    "cdecl": "__cdecl _cdecl WINAPIV CDECL",
    "stdcall": "__stdcall _stdcall WINAPI NTAPI APIENTRY CALLBACK PASCAL STDMETHODCALLTYPE WSAAPI",
    "fastcall": "__fastcall _fastcall FASTCALL",
    "thiscall": "__thiscall",
}
_CONVENTION_OF = {word: name for name, words in _CONVENTIONS.items() for word in words.split()}
_QUALIFIERS = """volatile __volatile __volatile__ restrict __restrict __restrict__ __extension__ __unaligned
    _Nullable _Nonnull _Null_unspecified __sptr __uptr __w64 __cppobj __hidden""".split()  # noqa: SIM905
_DECORATION = re.compile(
    r"IN|OUT|OPTIONAL|FAR|NEAR|UNALIGNED|WIN(?:BASE|USER|ADV)API|NTSYS(?:CALL)?API|__(?:user|iomem|force|rcu|bitwise)"
    r"|__(?:in|out|inout)(?:_opt)?"
)
_SAL = re.compile(r"_(?:In|Out|Inout|Outptr|Ret|Reserved|Success|Must|Check|Field|Post|Pre|When|Null)\w*_")
_NAMELESS = re.compile(r"DUMMY(?:UNION|STRUCT)NAME\d?")
_AFTER_A_NAME = (";", ",", ")", "[", "=", ":")
_MODES = {"QI": 1, "byte": 1, "HI": 2, "SI": 4, "DI": 8, "TI": 16, "word": -1, "pointer": -1}
_UNSUPPORTED = ("ext_vector_type", "neon_vector_type", "scalar_storage_order", "randomize_layout")


@dataclass
class Attributes:
    const: bool = False
    packed: bool = False
    align: int = 0
    for_record: bool = False
    """Microsoft's and Arm's compilers take these two before `struct`, where gcc's do nothing for it."""
    convention: str = ""
    noreturn: bool = False
    vector_bytes: int = 0
    integer_bytes: int = 0
    """From `mode`; -1 for a pointer's."""
    pointer_bytes: int = 0
    bit_fields: str = ""
    """`ms_struct` or `gcc_struct`."""
    register: str = ""
    """From IDA's `@<eax>` after a parameter."""


class AttributeReader:
    def __init__(
        self,
        tokens: Tokens,
        number: Callable[[], int],
        alignment: Callable[[], int],
        is_own: Callable[[str], bool],
    ) -> None:
        """`alignment` reads a type or a number, or nothing. `is_own` tells a name that the user has made a type."""
        self._tokens, self._number, self._alignment, self._is_own = tokens, number, alignment, is_own

    def read(self, into: Attributes, *, name_may_follow: bool = False) -> Attributes:
        while self._keyword(into) or self._macro(into, name_may_follow):
            pass
        return into

    def _keyword(self, into: Attributes) -> bool:
        tokens = self._tokens
        word = tokens.peek()
        if tokens.accept("const", "__const", "__const__", "CONST"):
            into.const = True
        elif tokens.accept("__attribute__", "__attribute", "__declspec"):
            self._list(into, "(" if word == "__declspec" else "((")
        elif word == "[" and tokens.peek(1) == "[":
            self._list(into, "[[")
        elif word == "[" and tokens.peek(1) in ("in", "out") and tokens.peek(2) in (",", "]"):
            tokens.skip()  # As Microsoft's manual marks parameters.
        elif word in ("_Alignas", "alignas", "__aligned", "DECLSPEC_ALIGN") and tokens.peek(1) == "(":
            tokens.take()
            into.for_record |= word == "DECLSPEC_ALIGN"
            self._align(into)
        elif tokens.accept("__packed", "__attribute_packed__"):
            into.packed = into.for_record = True
        elif tokens.accept("__noreturn", "_Noreturn", "DECLSPEC_NORETURN"):
            into.noreturn = True
        elif tokens.accept("__ptr32", "__ptr64"):
            into.pointer_bytes = int(word[-2:]) // 8
        elif word in ("__asm__", "__asm", "asm") and tokens.peek(1) == "(":
            tokens.take()
            tokens.skip()
        elif tokens.accept("__usercall", "__userpurge"):
            # The registers say the rest. In the second, the callee pops what is on the stack.
            into.convention = "stdcall" if word == "__userpurge" else into.convention
        elif word == "__spoils" and tokens.peek(1) == "<":
            tokens.skip_to(">")
            tokens.take()
        elif word in _QUALIFIERS or _NAMELESS.fullmatch(word):
            tokens.take()
        else:
            return False
        return True

    def _macro(self, into: Attributes, name_may_follow: bool) -> bool:
        """These are macros of headers that may not be there, and a program is free to use them as names."""
        tokens = self._tokens
        word = tokens.peek()
        if not (word in _CONVENTION_OF or _DECORATION.fullmatch(word) or _SAL.fullmatch(word)):
            return False
        if self._is_own(word) or (name_may_follow and tokens.peek(1) in _AFTER_A_NAME):
            return False
        tokens.take()
        into.convention = _CONVENTION_OF.get(word, into.convention)
        if _SAL.fullmatch(word) and tokens.peek() == "(":
            tokens.skip()
        return True

    def _list(self, into: Attributes, opening: str) -> None:
        tokens, closing = self._tokens, ")" if opening[0] == "(" else "]"
        for bracket in opening:
            tokens.expect(bracket)
        while tokens.peek() != closing:
            self._attribute(into, tokens.take().strip("_"))
        for _ in opening:
            tokens.expect(closing)

    def _attribute(self, into: Attributes, name: str) -> None:
        tokens = self._tokens
        if name in _UNSUPPORTED:
            raise tokens.error(f"The attribute {name} is not supported.")
        if name in ("aligned", "align"):
            into.for_record |= name == "align"
            self._align(into)
        elif name in ("vector_size", "mode"):
            tokens.expect("(")
            if name == "vector_size":
                into.vector_bytes = self._number()
            elif (mode := tokens.take().strip("_")) in _MODES:
                into.integer_bytes = _MODES[mode]
            else:
                raise tokens.error(f"The mode {mode} is not supported.")
            tokens.expect(")")
        elif tokens.peek() == "(":
            tokens.skip()
        into.packed |= name == "packed"
        into.noreturn |= name == "noreturn"
        into.convention = name if name in _CONVENTIONS else into.convention
        into.bit_fields = name if name in ("ms_struct", "gcc_struct") else into.bit_fields

    def _align(self, into: Attributes) -> None:
        alignment = self._alignment()
        if alignment & alignment - 1 or alignment > 1 << 28:
            raise self._tokens.error(f"An alignment of {alignment} is not a power of two below 512 MB.")
        into.align = max(into.align, alignment)
