"""Finds prompt injection, leaked secrets and dangerous tool calls. It works offline, and detection is partial."""

from importlib import import_module
from typing import TYPE_CHECKING

from binloupe.shield.findings import Finding, Scan, ShieldError, TooLarge

__all__ = ["Finding", "Scan", "Scanner", "ShieldClient", "ShieldError", "ShieldUnavailable", "TooLarge"]
_HOMES = {"Scanner": "scanner", "ShieldClient": "client", "ShieldUnavailable": "client"}

# Marking a result needs neither, and a client needs no scanner.
if TYPE_CHECKING:
    from binloupe.shield.client import ShieldClient, ShieldUnavailable
    from binloupe.shield.scanner import Scanner


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
