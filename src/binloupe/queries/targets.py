"""From what a user typed to an address."""

import re

from binloupe.model import notation
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import quoted, safe_name, shorten
from binloupe.queries import address_notations
from binloupe.queries.reader import Reader
from binloupe.store.program import Program, StoredFunction

_ADDRESS = re.compile(r"(?:0x|sub_|g_|loc_|label_)([0-9a-f]{1,16})", re.IGNORECASE)
_FILE_OFFSET = re.compile(r"file:\s*(\w{1,24})", re.IGNORECASE)
_DISPLACED = re.compile(r"(.*\S)\s*(\+|-(?=\s*\d))\s*([\w`]{1,24})")
_ENTRY_NAMES = ("entry", "start", "_start")
_LONGEST = 5000


def fail(reader: Reader, code: Code, message: str, hint: str = "") -> BinloupeError:
    return BinloupeError(code, f"{reader.binary.name}: {message}", hint)


def find_address(reader: Reader, target: str) -> int:
    """A mapped address, or an error that says why there is none."""
    text = target.strip().removeprefix("&")
    addr = _displaced(reader, text)
    if addr is None and (bare := text.strip("<>*&:")) != text:
        addr = _displaced(reader, bare)
    if addr is None:
        addr = reader.names.pointers.address_named(text)
    if addr is None:
        near = ", ".join(_near_names(reader.program, text))
        hint = f"Did you mean {near}?" if near else "The lists of functions and symbols show what has a name."
        if string := next((s for s in reader.program.strings() if s.text.strip() == text), None):
            hint = f"It is the text of the string at {string.addr:#x}. {hint * bool(near)}".strip()
        raise fail(reader, Code.UNKNOWN_TARGET, f"Nothing is named {quoted(shorten(text, 200))}.", hint)
    if addr not in reader.program.memory:
        segments = reader.program.memory.segments
        hint = f"Its segments lie between {segments[0].start:#x} and {segments[-1].end:#x}."
        if addr >= 0 and reader.program.memory.address_of_offset(addr) is not None:
            hint += f" For a file offset, write file:{addr:#x}."
        raise fail(reader, Code.UNMAPPED, f"The address {addr:#x} is not mapped.", hint)
    return addr


def find_function(reader: Reader, target: str) -> StoredFunction:
    """The function that holds a target. A fragment stands for its parent."""
    addr = find_address(reader, target)
    if function := function_holding(reader.program, addr):
        return function
    if imported := reader.program.import_slots.get(addr):
        message = f"{safe_name(imported.name)} is imported, so its code is not in this file."
        raise fail(reader, Code.NOT_A_FUNCTION, message, "xrefs shows where it is used.")
    hint = "disassemble and read_memory work on any address."
    raise fail(reader, Code.NOT_A_FUNCTION, f"The address {addr:#x} is not inside a function.", hint)


def function_holding(program: Program, addr: int) -> StoredFunction | None:
    function = program.function_at(addr)
    if function and function.parent is not None:
        return program.function(function.parent) or function
    return function


def file_offset_in(reader: Reader, target: str) -> int | None:
    found = _FILE_OFFSET.fullmatch(target.strip())
    return found and notation.place(
        found[1], "file offset", lambda offset: offset < reader.binary.source.size
    )


def _displaced(reader: Reader, text: str) -> int | None:
    """A place, with or without an offset."""
    if (addr := _look_up(reader, text)) is not None:
        return addr
    parts = _DISPLACED.fullmatch(text[:_LONGEST])
    if not parts or not notation.readings(parts[3]):
        return None
    start = _look_up(reader, parts[1])
    if start is None and address_notations.is_module(parts[1], reader.binary.name):
        start = reader.program.header.base
    return None if start is None else start + notation.place(parts[3], "offset") * int(parts[2] + "1")


def _look_up(reader: Reader, text: str) -> int | None:
    program = reader.program
    # A file can give a symbol any name, and must not be able to redirect an address with one.
    if address := _ADDRESS.fullmatch(text):
        addr = int(address[1], 16)
        if text[:2].lower() == "0x" or addr in program.memory or not program.named(text):
            return addr
    if (position := file_offset_in(reader, text)) is not None:
        if (loaded := program.memory.address_of_offset(position)) is None:
            raise fail(
                reader,
                Code.UNMAPPED,
                f"The file offset {position:#x} is not loaded into memory.",
                "transform, with no steps, reads any part of the file.",
            )
        return loaded
    if (named := _named(reader, text)) is not None:
        return named
    if text in _ENTRY_NAMES:
        entries = [entry.addr for entry in program.summary.entry_points if entry.kind in ("entry", "main")]
        return entries[0] if entries else program.header.base if program.header.format == "raw" else None
    bare = _bare_number(reader, text)
    return _foreign(reader, text[:_LONGEST]) if bare is None else bare


def _foreign(reader: Reader, text: str) -> int | None:
    program = reader.program
    if addrs := address_notations.made_up_name(program.header, text):
        mapped = [addr for addr in addrs if addr in program.memory]
        starts = [addr for addr in mapped if program.function(addr)] if "FUN_" in text else []
        if len(likely := starts or mapped) > 1:
            hint = f"Write {likely[0]:#x} if Ghidra moved the file, as it does by default, or else {likely[1]:#x}."
            raise fail(reader, Code.AMBIGUOUS, f"{text} could be either of two addresses.", hint)
        return (likely or addrs)[0]
    segment, colon, rest = text.partition(":")
    if colon and ":" not in rest and address_notations.is_segment(program, segment):
        is_hex = any(map(str.isdigit, rest)) and notation.readings(rest)
        return notation.readings(rest)[0] if is_hex else _look_up(reader, rest)
    if (plain := address_notations.undecorated(text)) != text and (addr := _named(reader, plain)) is not None:
        # `__imp_` names the slot, not the stub.
        slots = (place for place in program.import_places.get(addr, ()) if place in program.import_slots)
        return next(slots, addr) if "imp_" in text[:6] else addr
    return _in_module(reader, *parts) if (parts := address_notations.module_and_name(text)) else None


def _in_module(reader: Reader, module: str, name: str, is_certain: bool) -> int | None:
    """A debugger names the library that holds the code, which need not be the one that the file asks for."""
    program = reader.program
    if address_notations.is_module(module, reader.binary.name):
        return _named(reader, address_notations.undecorated(name))
    imports = [
        i for i in program.import_slots.values() if address_notations.undecorated(name) in (i.name, i.raw)
    ]
    meant = [
        entry for entry in imports if address_notations.is_module(module, entry.library)
    ] or imports * is_certain
    places = program.import_places[meant[0].addr or 0] if meant else []
    return next((place for place in places if program.function(place)), next(iter(places), None))


def _named(reader: Reader, text: str) -> int | None:
    program = reader.program
    found = program.named(text.encode(errors="replace").decode())
    if not found:
        return None

    def rank(addr: int) -> int:
        """A function, then a stub that leads to it, then anything else, then an import slot."""
        function = program.function(addr)
        return (function.kind == "thunk") if function else 3 if addr in program.import_slots else 2

    ranks = {name.addr: rank(name.addr) for name in found}
    best = min(ranks.values())
    addrs = [addr for addr, value in ranks.items() if value == best]
    # Several stubs or slots of one name are all the same import.
    if len(addrs) > 1 and best in (0, 2):
        raws = {name.addr: f" ({safe_name(name.raw)})" if name.raw else "" for name in found}
        choices = ", ".join(f"{addr:#x}{shorten(raws[addr], 150)}" for addr in addrs[:8])
        message = f"{len(addrs)} things are named {quoted(shorten(text, 200))}: {choices}."
        raise fail(reader, Code.AMBIGUOUS, message, "Give the address of one.")
    return addrs[0]


def _bare_number(reader: Reader, text: str) -> int | None:
    """Listings of other tools print addresses without `0x`."""
    readings = notation.readings(text)
    if not readings or not any(character.isdigit() for character in text):
        return None
    mapped = sorted({addr for addr in readings if addr in reader.program.memory})
    if len(mapped) > 1:
        hint = f"Write {mapped[1]:#x} if it is hex, or {mapped[0]:#x} if it is decimal."
        raise fail(reader, Code.AMBIGUOUS, f"{text} is mapped both as a hex and as a decimal address.", hint)
    return mapped[0] if mapped else readings[0]


def _near_names(program: Program, text: str) -> list[str]:
    from rapidfuzz import distance, process

    known = list({name.name for name in program.names()})
    wanted = text.lower()
    similar = process.extract(
        wanted,
        known,
        scorer=distance.OSA.normalized_similarity,
        processor=str.lower,
        limit=3,
        score_cutoff=0.6,
    )
    holding = sorted((name for name in known if len(wanted) > 2 and wanted in name.lower()), key=len)
    return [shorten(safe_name(name), 100) for name in dict.fromkeys([*(m[0] for m in similar), *holding[:3]])]
