"""Users' patterns, matched in time that grows only with the text."""

import fnmatch
import re
from collections.abc import Callable

from binloupe.model.errors import BinloupeError, Code

Matcher = Callable[[str], object]


def name_filter(pattern: str) -> Matcher:
    """Matches a substring or, with `*` or `?`, also the whole text as a glob. Case does not matter."""
    wanted = pattern.lower()
    if "*" not in wanted and "?" not in wanted:
        return lambda text: wanted in text.lower()
    glob = re.compile(fnmatch.translate(wanted.replace("[", "[[]")))
    return lambda text: wanted in text.lower() or glob.match(text.lower())


def regular_expression(pattern: str, *, ignore_case: bool = False) -> Matcher:
    """RE2 never backtracks, so no pattern can stall the process."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.case_sensitive = not ignore_case
    try:
        matcher: Matcher = re2.compile(pattern, options).search
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        hint = "The syntax is RE2's: no back-references and no look-around."
        raise BinloupeError(Code.BAD_ARGUMENT, f"Bad regular expression: {cause}.", hint) from None
    return matcher
