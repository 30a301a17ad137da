"""Saying what bytes are, and patching them. Neither touches the file."""

from binloupe.arch import PROCESSORS, starts_in_mode
from binloupe.index.disassembler import decode
from binloupe.model.annotations import PATCH_CHUNK, DefinedAs, Definition
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.notation import HEX, hex_bytes
from binloupe.model.text import quoted, shorten
from binloupe.operations.annotate.draft import Draft, Edit
from binloupe.queries.listing import instruction_at

_KINDS: dict[str, DefinedAs] = {
    "function": "function",
    "thumb": "function",
    "arm": "function",
    "code": "code",
    "data": "data",
    "string": "string",
    "utf-16": "utf-16",
}
LARGEST_PATCH = _LONGEST_STRING = 1 << 20


def _check_mapped(draft: Draft, addr: int, size: int) -> None:
    segment = draft.program.memory.segment_at(addr)
    if size < 0 or segment is None or addr + size > segment.end:
        raise BinloupeError(Code.UNMAPPED, f"{size} bytes from {addr:#x} do not lie in one segment.")


def _clear(draft: Draft, start: int, end: int) -> None:
    """Make room for a definition. Undefined bytes are trimmed; anything else that is cut goes whole."""
    for addr, definition in draft.annotations.definitions_in(start, end):
        draft.set("define", addr, None)
        if definition.kind != "function" and addr < start:
            draft.set("define", addr, Definition("undefined", start - addr))
        if definition.kind != "function" and addr + definition.size > end:
            draft.set("define", end, Definition("undefined", addr + definition.size - end))


def define(draft: Draft, edit: Edit) -> str:
    addr, word = draft.address(edit), draft.value(edit).strip().lower()
    if not word:
        draft.set("define", addr, None)
        return draft.keep(f"left {draft.label(addr)} to the analysis", addr)
    if word not in _KINDS:
        raise BinloupeError(Code.BAD_ARGUMENT, f"Cannot define {quoted(word)}.", f"Use {', '.join(_KINDS)}.")
    _check_mapped(draft, addr, edit.size)
    kind, program = _KINDS[word], draft.program
    if word in ("thumb", "arm") and not PROCESSORS[program.header.arch].mode_bit:
        raise BinloupeError(Code.BAD_ARGUMENT, f"{program.header.arch} has no {word} code.")
    thumb = word == "thumb" or (word != "arm" and starts_in_mode(program.header.arch))
    size = edit.size
    if kind in ("function", "code"):
        first = next(decode(program.memory, program.header.arch, addr, addr + 1, thumb=thumb), None)
        if first is None or first.mnemonic == "(bad)":
            raise BinloupeError(Code.BAD_ARGUMENT, f"The bytes at {addr:#x} are not an instruction.")
        if kind == "function":
            return _define_function(draft, addr, Definition(kind, size, thumb))
        holder = program.function_at(addr)
        covered = holder and any(block.start <= addr < block.end for block in program.blocks(holder.addr))
        if covered and not draft.annotations.definitions_in(addr, addr + 1):
            return draft.keep(f"{draft.label(addr)} is already code", addr)
        size = size or first.size
    elif kind == "data":
        size = size or program.data_size(addr) or 1
    else:
        size = size or _terminated(draft, addr, 2 if kind == "utf-16" else 1)
    _clear(draft, addr, addr + size)
    draft.set("define", addr, Definition(kind, size, thumb and kind == "code"))
    return draft.keep(f"defined {size} bytes at {addr:#x} as {word}", addr)


def _terminated(draft: Draft, addr: int, unit: int) -> int:
    data = bytes(draft.program.memory.view(addr, _LONGEST_STRING))
    end = next((at for at in range(0, len(data), unit) if not any(data[at : at + unit])), 0)
    if not end:
        raise BinloupeError(Code.BAD_ARGUMENT, f"No terminated string starts at {addr:#x}.", "Give its size.")
    return end + unit


def _define_function(draft: Draft, addr: int, definition: Definition) -> str:
    end = addr + definition.size
    # With no size it takes back the whole stretch that was set aside as undefined or as loose code.
    while not definition.size and (found := draft.annotations.definitions_in(end, end + 1)):
        start, other = found[0]
        if other.kind == "function" or (other.kind not in ("undefined", "code") and end > addr):
            break
        end = start + other.size
    _clear(draft, addr, max(end, addr + 1))
    draft.set("define", addr, definition)
    return draft.keep(f"defined a function at {addr:#x}", addr)


def undefine(draft: Draft, edit: Edit) -> str:
    """By default the whole of what starts at the target: a function, a string, a datum or an instruction."""
    addr, program = draft.address(edit), draft.program
    label = draft.label(addr)
    size = edit.size
    if not size and not draft.annotations.definitions_in(addr, addr + 1):
        draft.reanalyse()
    if not size:
        program = draft.program
        function, string, name = program.function_at(addr), program.string_at(addr), program.name_at(addr)
        defined: Definition | None = draft.annotations.get("define", addr)
        if defined and defined.kind == "function":
            draft.reanalyse()
            function = draft.program.function(addr)
        if function and function.addr == addr:
            size = function.size
        elif defined and defined.size:
            size = defined.size
        elif function and (instruction := instruction_at(program, addr)):
            size = instruction.size
        else:
            size = (string.addr + string.size - addr if string else name.size if name else 0) or 1
    _check_mapped(draft, addr, size)
    _clear(draft, addr, addr + size)
    draft.set("define", addr, Definition("undefined", size))
    draft.set("type", addr, None)
    return draft.keep(f"undefined {size} bytes at {label}", addr)


def patch_bytes(text: str) -> bytes:
    try:
        data = hex_bytes(text.removeprefix(HEX))
    except ValueError:
        data = b""
    if not 0 < len(data) <= LARGEST_PATCH:
        hint = f"Write up to {LARGEST_PATCH:,} pairs of hex digits, such as 90 90."
        raise BinloupeError(Code.BAD_ARGUMENT, f"{quoted(shorten(text, 60))} is not a patch.", hint)
    return data


def patch(draft: Draft, edit: Edit) -> str:
    """With no bytes and a size, that many are put back as the file has them."""
    addr, text = draft.address(edit), draft.value(edit).strip()
    digits = ".." * edit.size if not text and 0 < edit.size <= LARGEST_PATCH else patch_bytes(text).hex()
    size = len(digits) // 2
    if len(draft.program.memory.view(addr, size)) < size:
        raise BinloupeError(Code.UNMAPPED, f"The file does not have {size} bytes at {addr:#x} to patch.")
    for chunk in range(addr - addr % PATCH_CHUNK, addr + size, PATCH_CHUNK):
        old = draft.annotations.get("patch", chunk) or ".." * PATCH_CHUNK
        start, end = max(addr, chunk), min(addr + size, chunk + PATCH_CHUNK)
        new = (
            old[: 2 * (start - chunk)]
            + digits[2 * (start - addr) : 2 * (end - addr)]
            + old[2 * (end - chunk) :]
        )
        draft.set("patch", chunk, new if new.strip(".") else None)
    verb = "restored" if "." in digits else "patched"
    return draft.keep(f"{verb} {size} bytes at {draft.label(addr)}", addr)
