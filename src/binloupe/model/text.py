"""Makes text from a file safe to show: it cannot drive a terminal, hide itself or start a line of its own."""

import re

HIDDEN = (
    r"\x7f-\x9f\xad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f\ud800-\udfff\ufeff\ufff9-\ufffb"
    r"\U000e0000-\U000e007f"
)
"""The inside of a character class: controls above ASCII's, direction marks and invisible characters."""

_UNSAFE = re.compile(rf"[\x00-\x1f{HIDDEN}]")
_COLOUR = re.compile(r"\x1b\[(?!(?:[0-9]*;)*?(?<!;5;)0*8[;m])(?:[0-9;]|%[0-9]*[dusi])*m(?:\x1b\[K)?")
"""With those that printf completes, and the erasing that grep and gcc put after one. The code 8 conceals text."""
_EMPTY_LINK = re.compile(r"\x1b]8;;(?:\x1b\\|\x07|\Z)")
"""A terminal's hyperlink with no address hides nothing, and the help of every GNU tool has one."""
_DECEPTIVE = re.compile(r"\x1b[\[\]]|[\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]")
_SHORT = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}
_LONGEST_NAME = 600


def spell(character: str) -> str:
    """A character as a backslash escape."""
    code = ord(character)
    if character in _SHORT:
        return _SHORT[character]
    return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


def one_line(text: str) -> str:
    return text if text.isprintable() else _UNSAFE.sub(lambda match: spell(match[0]), text)


def quoted(text: str) -> str:
    return '"' + one_line(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def spreadsheet_cell(text: str) -> str:
    """One line that no spreadsheet takes for a formula."""
    text = one_line(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def safe_name(name: str) -> str:
    return shorten(one_line(name), _LONGEST_NAME)


def is_deceptive(text: str) -> bool:
    """Whether text holds characters whose purpose is to change how it looks, other than its colour."""
    if not _DECEPTIVE.search(text):
        return False
    return _DECEPTIVE.search(_EMPTY_LINK.sub(" ", _COLOUR.sub(" ", text))) is not None
