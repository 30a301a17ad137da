"""Commands that are printed for the user to paste."""

import re
import shlex
import sys


def command_line(words: list[str]) -> str:
    """Quoted for this system's shell. cmd knows no single quotes, and takes a bare `>` for a redirection."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(word if re.fullmatch(r"[\w:./\\-]+", word) else f'"{word}"' for word in words)
