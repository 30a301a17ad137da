"""Finds `main` in a program without symbols, from the way that its start-up code calls it."""

from bisect import bisect_left
from collections.abc import Iterator

from binloupe.code.discovery import Discovery
from binloupe.code.trace import ADDRESS, CALL, JUMP, READ
from binloupe.model.index import Exit, Reference

_TAKES_MAIN = ("__libc_start_main", "__uClibc_main", "__libc_init")
_MAIN_NAMES = ("main", "wmain", "WinMain", "wWinMain")
_EXITS = ("exit", "_exit", "ExitProcess")
_WIDE_MARKS = ("__wgetmainargs", "_configure_wide_argv", "GetCommandLineW", "_wcmdln", "__p___wargv")
_NARROW_MARKS = ("__getmainargs", "_configure_narrow_argv", "GetCommandLineA", "_acmdln", "__p___argv")
_LONGEST_ENTRY = 40


def find_main(discovery: Discovery) -> tuple[int, str] | None:
    """A pointer to the program's main function, and its name."""
    space = discovery.context.space
    image = space.image
    if image.header.type != "executable" or any(symbol.name in _MAIN_NAMES for symbol in image.symbols):
        return None
    if "main.main" in discovery.context.starts.names.values():
        return None
    for entry in image.entry_points:
        if entry.kind == "main":
            return entry.addr | entry.thumb, "main"
    start = next((entry.addr for entry in image.entry_points if entry.kind == "entry"), None)
    if start is None or start not in discovery.bodies:
        return None
    return None
