"""Marks the functions that a signature recognises as a library's."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from binloupe.arch import PROCESSORS
from binloupe.formats.demangling import short_name
from binloupe.formats.image import Image
from binloupe.model.image import Symbol
from binloupe.model.index import Function, Index, RefKind
from binloupe.store.signatures import bundled_signatures

_WINDOW = 0x10000
_SMALLEST = 16
"""Shorter functions are alike by chance, unless a reference confirms the match."""
_ROUNDS = 4


def name_library_functions(image: Image, index: Index, files: list[Path]) -> None:
    import flirt

    signatures = []
    for path in files:
        try:
            signatures += (
                flirt.parse_sig(path.read_bytes())
                if path.suffix == ".sig"
                else flirt.parse_pat(path.read_text("latin-1"))
            )
        except (OSError, ValueError) as error:
            index.warnings.append(f"The signatures in {path} cannot be read: {error}")
    matcher = flirt.compile(signatures)
    functions = {function.addr: function for function in index.functions if function.kind == "function"}
    candidates = {
        addr: found
        for addr, function in functions.items()
        if function.name != "main" and (found := matcher.match(bytes(image.memory.view(addr, _WINDOW))))
    }
    calls: defaultdict[int | None, list[tuple[int, int]]] = defaultdict(list)
    for source, target, kind, owner in index.references:
        if owner in candidates and kind <= RefKind.JUMP:
            calls[owner].append((source, target))
    # A function that a signature refers to may be one that only another signature names.
    known = {entry.addr: {entry.raw} for entry in image.imports if entry.addr is not None}
    known |= {function.addr: {function.name} for function in index.functions if function.name}
    names: dict[int, set[str]] = {}
    for _ in range(_ROUNDS):
        for addr, found in candidates.items():
            confirmed = [s for s in found if _is_confirmed(s, functions[addr], calls[addr], known)]
            if confirmed:
                known[addr] = names[addr] = {
                    name for s in confirmed for name, kind, at in s.names if at == 0 and kind != "reference"
                }
    symbols = {symbol.addr for symbol in image.symbols}
    for addr, found in names.items():
        functions[addr].kind = "library"
        # Several names are identical twins. `free` may stand for `free_base`; otherwise no name is sure.
        if {"memcpy", "memmove"} == set(map(_bare, found)):
            found = {name for name in found if _bare(name) == "memcpy"}
        raw = min(sorted(found), key=lambda name: len(_bare(name)), default="?")
        if raw != "?" and addr not in symbols and all(_bare(name).startswith(_bare(raw)) for name in found):
            plain = raw.removeprefix("_") if image.memory.pointer_size == 4 else raw
            image.symbols.append(
                Symbol(
                    addr,
                    short_name(plain if raw[0] == "?" else plain.strip("@").partition("@")[0]),
                    raw,
                    "function",
                )
            )


def _is_confirmed(
    signature: Any, function: Function, calls: list[tuple[int, int]], known: dict[int, set[str]]
) -> bool:
    """A reference to a function has to agree with what is known of it. One to data cannot be checked."""
    confirmed = False
    for name, kind, at in signature.names:
        # The offset is that of the operand, a byte or two into its instruction.
        targets = [
            target for source, target in calls if kind == "reference" and 0 < function.addr + at - source <= 2
        ]
        if targets and _bare(name) not in {_bare(other) for other in known.get(targets[0], ())}:
            return False
        confirmed |= bool(targets)
    return confirmed or function.size >= _SMALLEST


def _bare(name: str) -> str:
    return name.removeprefix("__imp_").lstrip("_").partition("@")[0] or name


def bundled_for(data: bytes, image: Image, index: Index) -> list[Path]:
    """Each set takes a second or two to load, so only those that the program can hold are."""
    header = image.header
    if header.format != "pe" or not PROCESSORS[header.arch].engines.has_flirt or b"Rich" not in data[:0x400]:
        return []
    wanted = {
        "rtf": True,
        "atlmfc": b".?AVCWnd@@" in data or b"@ATL@@" in data,
        "common": len(index.functions) > 1000,
    }
    return [
        path
        for path in bundled_signatures()
        if any(key in path.name and is_wanted for key, is_wanted in wanted.items())
    ]
