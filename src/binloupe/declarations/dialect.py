"""Rewrites C as people paste it, from Windows headers and from IDA, into the standard C that the parser reads.

Line breaks are kept, so that an error's line number is the user's.
"""

import re

from binloupe.model.errors import BinloupeError, Code

CONVENTIONS = {
    "cdecl": "__cdecl _cdecl WINAPIV",
    "stdcall": "__stdcall _stdcall WINAPI NTAPI APIENTRY CALLBACK PASCAL STDMETHODCALLTYPE",
    "fastcall": "__fastcall _fastcall",
    "thiscall": "__thiscall",
    "noreturn": "__noreturn _Noreturn DECLSPEC_NORETURN",
}
MARK = "binloupe_mark_"
"""A convention travels through the parser as a first parameter with a name that starts like this."""
PACKED = f"{MARK}packed"

_CONVENTION_OF = {word: name for name, words in CONVENTIONS.items() for word in words.split()}
_WORDS = {
    "__int8": "char",
    "__int16": "short",
    "__int32": "int",
    "__int64": "long long",
    "CONST": "const",
    **dict.fromkeys(
        [
            "IN",
            "OUT",
            "OPTIONAL",
            "FAR",
            "NEAR",
            "UNALIGNED",
            "WINBASEAPI",
            "WINUSERAPI",
            "WINADVAPI",
            "NTSYSAPI",
            "NTSYSCALLAPI",
            "__ptr32",
            "__ptr64",
            "__unaligned",
            "__restrict",
            "__restrict__",
            "__inline",
            "__forceinline",
            "__extension__",
            "__cppobj",
            "__hidden",
            "DUMMYUNIONNAME",
            "DUMMYSTRUCTNAME",
        ],
        "",
    ),
}
_COMMENT = re.compile(r"""'(?:\\.|[^'\\\n])'|//[^\n]*|/\*.*?(?:\*/|\Z)""", re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)((?:\\\n|[^\n])*)", re.MULTILINE)
_NESTED = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_ATTRIBUTE = re.compile(rf"\b(?:__attribute__|__declspec)\s*({_NESTED})")
_SAL = re.compile(
    rf"\b_(?:In|Out|Inout|Outptr|Ret|Reserved|Success|Must|Check|Field|Post|Pre)_\w*(?<=_)(?:{_NESTED})?"
)
_DOCUMENTED_DIRECTION = re.compile(r"\[\s*(?:in|out)\b[\s\w,]*\]")
_WORD = re.compile(r"\b[A-Za-z_]\w*\b")
_PENDING = re.compile(rf"{MARK}(\w+)@([^(;]*)\(\s*(void\s*\)|\))?")
_PACKED_BEFORE = re.compile(rf"{PACKED}@([\s\w]*)\{{")
_PACKED_AFTER = re.compile(rf"\}}(\s*){PACKED}@")
_MOST_MACRO_TEXT = 1000


def _blank(match: re.Match[str]) -> str:
    return " " + "\n" * match[0].count("\n")


def standard_c(text: str) -> str:
    text = "\n".join(text.removeprefix("\ufeff").replace("\xa0", " ").splitlines())
    text = _COMMENT.sub(lambda match: match[0] if match[0][0] == "'" else _blank(match), text)
    macros: dict[str, str] = {}
    text = _DIRECTIVE.sub(lambda match: _directive(match, macros), text)
    text = _WORD.sub(lambda word: macros.get(word[0], word[0]), text)
    text = _DOCUMENTED_DIRECTION.sub(_blank, _SAL.sub(_blank, _ATTRIBUTE.sub(_attribute, text)))
    text = _WORD.sub(_word, text)
    text = _PACKED_BEFORE.sub(rf"\1{{ int {PACKED};", _PACKED_AFTER.sub(rf"int {PACKED}; }}\1", text))
    moved = 1
    while moved:
        # A convention belongs to the next parameter list, wherever in the declarator it was written.
        text, moved = _PENDING.subn(lambda m: f"{m[2]}(int {MARK}{m[1]}{')' if m[3] else ','}", text)
    return text


def _directive(match: re.Match[str], macros: dict[str, str]) -> str:
    name, rest = match[1], match[2].replace("\\\n", " ")
    if name == "pragma" and rest.split("(")[0].strip() == "pack":
        return match[0]
    if name in ("else", "elif"):
        line = match.string.count("\n", 0, match.start()) + 1
        hint = "Keep only the branch that applies."
        raise BinloupeError(
            Code.BAD_DECLARATION, f"Line {line}: conditions such as #{name} are not evaluated.", hint
        )
    if name == "define" and (constant := re.fullmatch(r"\s+(\w+)(\s.*|)", rest)):
        value = _WORD.sub(lambda word: macros.get(word[0], word[0]), constant[2])
        if len(value) < _MOST_MACRO_TEXT:
            macros[constant[1]] = value
    return _blank(match)


def _attribute(match: re.Match[str]) -> str:
    words = {word.strip("_") for word in _WORD.findall(match[1])}
    if words & {"aligned", "align"}:
        raise BinloupeError(
            Code.BAD_DECLARATION, "Alignment attributes are not supported.", "Add padding members."
        )
    return "".join(f" {MARK}{word}@" for word in sorted(words & {*CONVENTIONS, "packed"})) + _blank(match)


def _word(match: re.Match[str]) -> str:
    if match[0] in ("__usercall", "__userpurge"):
        raise BinloupeError(
            Code.BAD_DECLARATION, f"{match[0]} is not supported.", "Use a standard convention."
        )
    if match[0] in _CONVENTION_OF:
        return f"{MARK}{_CONVENTION_OF[match[0]]}@"
    return _WORDS.get(match[0], match[0])
