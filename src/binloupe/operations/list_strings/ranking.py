"""What makes one string more worth an analyst's time than another."""

import re

from binloupe.analysis.triage import indicators
from binloupe.library.format_strings import split_format
from binloupe.model.plausible_text import is_plausible

_KINDS = "diouxXeEfFgGcsSpnvqTw"
"""With Go's."""
_NOT_A_FORMAT = re.compile(r"%[A-Za-z_]{3,}%|%[0-9A-F]{2}%[0-9A-F]{2}|%[YH]\W?%[mM]")
_PATTERNS = {
    "command": r"cmd\.exe|powershell|/bin/(?:ba|z)?sh\b|\b(?:schtasks|rundll32|regsvr32|wmic|vssadmin|certutil|"
    r"launchctl|osascript|crontab|systemctl)\b|\b(?:curl|wget|chmod|rm) -",
    "secret": r"passw(?:or)?d|passphrase|secret|credential|api[_-]?key|private key|bearer|wallet|flag\{",
    "http": r"user-agent|mozilla/\d|content-type|http/[12]|^(?:GET|POST) ",
    "sql": r"^\s*(?:select\s.{1,300}?\sfrom|insert\s+into|delete\s+from|create\s+table)\s",
    "file": r"\w\.(?:exe|dll|sys|bat|ps1|vbs|lnk|sh|php|conf|cfg|ini|db|sqlite|plist|pem|key|zip|pdb|log)\b",
}
_TAGS = {tag: re.compile(pattern, re.IGNORECASE) for tag, pattern in _PATTERNS.items()}
_WEIGHTS = {
    "url": 40, "ip": 40, "mutex": 40, "command": 40, "registry": 35, "domain": 30, "email": 25, "path": 25,
    "secret": 25, "http": 25, "sql": 25, "format-write": 25, "file": 15, "format": 5,
}  # fmt: skip
_LONGEST = 4000


def format_tags(text: str) -> list[str]:
    """`format-write` marks %n, with which printing stores into memory."""
    if "%" not in text or _NOT_A_FORMAT.search(text):
        return []
    letters, rest = set(), ""
    for piece in split_format(text[:_LONGEST]):
        if isinstance(piece, str):
            rest += piece
        elif " " in piece.flags:
            # Far more often prose, as in "50% done", than a conversion.
            rest += f"% {piece.kind}"
        elif piece.kind in _KINDS:
            letters.add(piece.kind)
        elif piece.kind != "%":
            return []
    if not letters:
        return []
    # A few random letters hold a percent sign too.
    if "%" in rest.replace("% ", "") or (len(rest) > 2 and not re.search(r"[\s:=/.,_-]|[a-z]{3}", rest)):
        return []
    return ["format", *["format-write"] * ("n" in letters)]


def tags_of(text: str) -> list[str]:
    text = text[:_LONGEST]
    found = [kind for kind, _ in indicators.in_text(text)]
    found += [tag for tag, pattern in _TAGS.items() if pattern.search(text)]
    return [*dict.fromkeys(found), *format_tags(text)]


def interest(text: str, *, hidden: bool, used: bool) -> int:
    """Only the order means anything. `used` is whether the program's own code refers to it."""
    weights = sorted((_WEIGHTS.get(tag, 20) for tag in tags_of(text)), reverse=True)
    score = sum(weight >> place for place, weight in enumerate(weights)) + 50 * hidden + 20 * used
    if is_plausible(text):
        score += 10 + min(text.count(" "), 5)
    return score
