"""Adds an indicator of compromise to the report, or dismisses one that triage found."""

import ipaddress
import re

from binloupe.analysis.triage import indicators
from binloupe.model.annotations import DISMISSED
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import quoted
from binloupe.operations.annotate.draft import Draft, Edit

_LONGEST = 2000
_FORMS = {
    "url": r"[a-zA-Z][\w+.-]*://\S+",
    "domain": r"(?:[\w-]{1,63}\.)+[\w-]{2,63}",
    "email": r"[^\s@]+@[^\s@]+\.[^\s@]+",
    "sha256": r"[0-9a-fA-F]{64}",
}


def indicator(draft: Draft, edit: Edit) -> str:
    """The target is the indicator, and the value its kind. With no value, its form decides."""
    text = edit.target.strip()
    if not text or len(text) > _LONGEST or not text.isprintable():
        message = (
            f"indicator needs a target: the indicator itself, as one line of up to {_LONGEST} characters."
        )
        raise BinloupeError(Code.BAD_ARGUMENT, message)
    kind = _kind_of(text) if edit.value is None else edit.value.strip().lower()
    if kind not in ("", DISMISSED, *indicators.KINDS):
        hint = (
            f"The target is the indicator, and the value one of {', '.join(indicators.KINDS)} or {DISMISSED}."
        )
        raise BinloupeError(Code.BAD_ARGUMENT, f"The kind of {quoted(text[:80])} is not known.", hint)
    if not _has_form(kind, text):
        raise BinloupeError(
            Code.BAD_ARGUMENT, f"{quoted(text[:80])} does not have the form of the kind {kind}."
        )
    draft.set("indicator", 0, kind or None, text)
    done = {"": "forgot the indicator", DISMISSED: "dismissed the indicator"}.get(kind, f"added the {kind}")
    return draft.keep(f"{done} {quoted(text)}", None)


def _kind_of(text: str) -> str:
    found = [kind for kind, value in indicators.in_text(text) if value == text]
    return next(
        (kind for kind in (*found, "ip", "url", "email", "sha256") if _has_form(kind, text)), "unknown"
    )


def _has_form(kind: str, text: str) -> bool:
    if kind != "ip":
        return bool(re.fullmatch(_FORMS.get(kind, ".+"), text))
    try:
        ipaddress.ip_address(indicators.without_port(text)[0])
    except ValueError:
        return False
    return "%" not in text
