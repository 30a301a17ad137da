"""A model of getopt. Like POSIX's, it stops at the first word that is not an option."""

from binloupe.emulation.models.process import Process, model
from binloupe.emulation.models.runtime import homes_of

_DONE, _UNKNOWN = -1, ord("?")


@model("getopt __posix_getopt")
def getopt(p: Process, argc: int, argv: int, letters: int) -> int:
    return getopt_long(p, argc, argv, letters, 0, 0)


@model("getopt_long")
def getopt_long(p: Process, argc: int, argv: int, letters: int, table: int, found: int) -> int:
    word = p.cpu.word
    position = max(next((p.memory.integer(home, 4) for home in homes_of(p, "optind")), _kept(p)), 1)
    words = [
        p.memory.integer(argv + n * word, word) for n in range(position, min(argc % (1 << 32), position + 2))
    ]
    text = p.memory.text(words[0]) if words else b""
    inside = p.variables.pop("inside option", 1)
    if not text.startswith(b"-") or text in (b"-", b"--"):
        return _finish(p, _DONE, position + (text == b"--"))
    if table and text.startswith(b"--"):
        name, equals, _ = text[2:].partition(b"=")
        result, takes = _long_option(p, table, name, found)
        attached = len(name) + 3 if equals else 0
    else:
        known, letter = p.memory.text(letters), text[inside : inside + 1]
        result = letter[0] if letter != b":" and letter in known else _UNKNOWN
        takes = 2 if letter + b"::" in known else int(letter + b":" in known)
        attached = inside + 1 if inside + 1 < len(text) else 0
        if attached and not takes:
            p.variables["inside option"] = attached
            return _finish(p, result, position)
    if takes == 1 and not attached:
        return _finish(p, result, position + 2, words[1]) if words[1:] else _finish(p, _UNKNOWN, position + 1)
    return _finish(p, result, position + 1, attached and words[0] + attached)


def _kept(p: Process) -> int:
    return p.variables.get("next option", 1)


def _long_option(p: Process, table: int, wanted: bytes, found: int) -> tuple[int, int]:
    """What getopt returns for it, and whether it takes an argument."""
    word, rows = p.cpu.word, dict[int, bytes]()
    while name := p.memory.integer(row := table + 4 * word * len(rows), word):
        rows[row] = p.memory.text(name)
    matches = [row for row, name in rows.items() if name == wanted]
    matches = matches or [row for row, name in rows.items() if name.startswith(wanted)]
    if len(matches) != 1:
        return _UNKNOWN, 0
    takes, flag, value = (p.memory.integer(matches[0] + n * word, word if n == 2 else 4) for n in (1, 2, 3))
    p.put(found, (matches[0] - table) // (4 * word))
    p.put(flag, value)
    return 0 if flag else value, takes


def _finish(p: Process, result: int, position: int, argument: int = 0) -> int:
    p.variables["next option"] = position
    for name, value, size in (("optind", position, 4), ("optarg", argument, p.cpu.word)):
        for home in homes_of(p, name):
            p.put(home, value, size)
    return result
