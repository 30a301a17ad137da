"""From the words that `emulate` and `solve` are given to what their workers need."""

import re
import struct
from typing import Annotated, Literal

from msgspec import Meta

from binloupe.arch import PROCESSORS
from binloupe.index.disassembler import decode
from binloupe.model.emulation import EVERY_OTHER, Spot, Value, Watch
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.index import MANAGED
from binloupe.model.notation import is_number, number, text_or_bytes
from binloupe.model.text import quoted, shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import about
from binloupe.queries.address_notations import is_segment
from binloupe.queries.targets import fail, find_address

Words = Annotated[tuple[str, ...], Meta(max_length=256)]
Hooks = Annotated[Words, about("NAME[=VALUE] skips it; * all unmodelled; NAME=model:scanf")]
_LARGEST_BUFFER = 16 << 20
_LARGEST_WATCH = 64 << 10
_NAME = re.compile(r"[A-Za-z_?#][\w@?$]*")
_FORMS = "Write a number, a name, str:TEXT, wstr:TEXT, hex:BYTES, buf:SIZE, float:N or double:N."
_WATCH = re.compile(r"(?:(read|write|at):)?(.+?)(?::(\d\w*))?", re.DOTALL)
_MODEL = "=model:"


def _bad(text: str, problem: str, hint: str = "") -> BinloupeError:
    return BinloupeError(Code.BAD_ARGUMENT, f"{quoted(shorten(text, 100))} {problem}.", hint)


def value_of(call: Call, text: str, *, unknowns: bool = False) -> Value:
    kind, _, rest = text.partition(":")
    if unknowns and text in ("?", "str:?"):
        return Value("unknown number" if text == "?" else "unknown text")
    if is_number(text):
        if not -(1 << 63) <= (given := number(text.strip(), "value")) < 1 << 64:
            raise _bad(text, "does not fit in 64 bits")
        if not -(1 << (bits := 8 * call.program.header.arch.pointer_size) - 1) <= given < 1 << bits:
            raise _bad(text, "does not fit in 32 bits", "Give its two halves, the low one first.")
        return Value("number", given % (1 << bits))
    match kind if ":" in text else "":
        case "hex":
            return Value("buffer", data=text_or_bytes(text))
        case "str":
            return Value("buffer", data=rest.encode(errors="surrogateescape") + b"\0")
        case "wstr":
            encoding = (
                "utf-16-le"
                if call.program.header.os == "windows"
                else f"utf-32-{call.program.memory.byte_order[0]}e"
            )
            return Value("buffer", data=(rest + "\0").encode(encoding, "replace"))
        case "buf":
            if not 0 < (size := number(rest, "size")) <= _LARGEST_BUFFER:
                raise _bad(text, f"is not between 1 byte and {_LARGEST_BUFFER >> 20} MB")
            return Value("buffer", data=bytes(size))
        case "float" | "double":
            try:
                return Value("float", data=struct.pack("<f" if kind == "float" else "<d", float(rest)))
            except (ValueError, OverflowError):
                raise _bad(text, f"is not a {kind}") from None
    try:
        addr = find_address(call, text)
    except BinloupeError as error:
        raise error if error.code != Code.UNKNOWN_TARGET else _bad(text, "is not a value", _FORMS) from None
    function = call.program.function(addr)
    return Value("number", addr | bool(function and function.thumb))


def code_at(call: Call, target: str) -> int:
    program, addr = call.program, find_address(call, target)
    if addr in program.import_slots:
        raise fail(
            call, Code.NOT_A_FUNCTION, f"{quoted(target)} is imported, so its code is not in this file."
        )
    if (function := program.function_at(addr)) and function.source == MANAGED:
        raise fail(call, Code.UNSUPPORTED, "It is a .NET method, and those run only in the mode sites.")
    return addr & ~PROCESSORS[program.header.arch].mode_bit


def spot_of(call: Call, text: str, *, any_name: bool = False) -> Spot:
    """With `any_name`, what the file does not name may be a system call, or an import that is looked up later."""
    program = call.program
    try:
        addr = find_address(call, text)
    except BinloupeError as error:
        if any_name and error.code == Code.UNKNOWN_TARGET and _NAME.fullmatch(text):
            return text
        if any_name and error.code == Code.UNMAPPED and is_number(text):
            return number(text, "address") % (1 << 64)
        raise
    slots = filter(None, map(program.import_slots.get, program.import_places.get(addr, ())))
    return next((slot.name for slot in slots), None) or _outside_conditions(call, code_at(call, hex(addr)))


def _outside_conditions(call: Call, addr: int) -> int:
    """The emulator cannot stop inside a Thumb `it` block, so the `it` stands for its instructions."""
    program, function = call.program, call.program.function_at(addr)
    blocks = program.blocks(function.addr) if function and function.thumb else []
    start = next((block.start for block in blocks if block.start <= addr < block.end), addr)
    before = list(decode(program.memory, program.header.arch, start, addr, thumb=True))
    for distance, instruction in enumerate(reversed(before[-4:]), 1):
        if re.fullmatch("it[te]*", instruction.mnemonic) and distance < len(instruction.mnemonic):
            return instruction.addr
    return addr


def hooks_of(call: Call, words: Words) -> list[tuple[Spot, Value]]:
    hooks = []
    for name, _, result in (word.partition("=") for word in words if _MODEL not in word):
        value = value_of(call, result or "0")
        if value.kind == "float":
            raise _bad(result, "cannot be the result of a hook")
        hooks.append((name if name == EVERY_OTHER else spot_of(call, name.strip(), any_name=True), value))
    return hooks


def models_of(call: Call, words: Words) -> list[tuple[int, str]]:
    pairs = (word.partition(_MODEL) for word in words if _MODEL in word)
    return [(code_at(call, target), name) for target, _, name in pairs]


def _register(call: Call, name: str) -> str | None:
    """A 32-bit name stands for the whole register."""
    emulation, name = PROCESSORS[call.program.header.arch].emulation, name.strip().lower()
    return name if name in emulation.registers else emulation.spellings.get(name)


def _place(call: Call, text: str) -> int:
    """Memory, where a register could have been meant."""
    try:
        return find_address(call, text)
    except BinloupeError as error:
        if error.code != Code.UNKNOWN_TARGET:
            raise
        hint = f"The registers are {' '.join(PROCESSORS[call.program.header.arch].emulation.registers)}."
        raise fail(
            call, error.code, f"No register or place is named {quoted(shorten(text, 100))}.", hint
        ) from None


def assignments(call: Call, words: Words) -> tuple[list[tuple[str, Value]], list[tuple[int, bytes]]]:
    """To registers, and to memory."""
    registers, memory = [], []
    for word in words:
        place, equals, text = word.partition("=")
        if not equals:
            raise _bad(word, "is not PLACE=VALUE")
        value = value_of(call, text)
        if register := _register(call, place):
            bits = Value("number", int.from_bytes(value.data, "little"))
            registers.append((register, bits if value.kind == "float" else value))
            continue
        addr = _place(call, place)
        name = call.program.name_at(addr)
        is_int = value.number < 1 << 32 or (
            text.strip().startswith("-") and -value.number % (1 << 64) <= 1 << 31
        )
        size = name.size if name and name.size in (1, 2, 4, 8) else 4 if is_int else 8
        whole = (value.number % (1 << 8 * size)).to_bytes(size, order := call.program.memory.byte_order)
        data = value.data[::-1] if value.kind == "float" and order == "big" else value.data
        memory.append((addr, whole if value.kind == "number" else data))
    return registers, memory


def watch_of(call: Call, word: str) -> Watch:
    if register := _register(call, word):
        return Watch("register", register=register)
    if not (parts := _WATCH.fullmatch(word)):
        raise _bad(word, "is nothing to watch")
    prefix, place, length = parts.groups()
    if length and (place == "file" or (is_segment(call.program, place) and not call.program.named(place))):
        place, length = f"{place}:{length}", None
    size = number(length or "0", "size")
    if prefix == "at":
        return Watch("at", code_at(call, place))
    if size > _LARGEST_WATCH:
        raise _bad(word, f"covers more than {_LARGEST_WATCH >> 10} KB")
    kind: Literal["read", "write", "access"] = "read" if prefix == "read" else "write" if prefix else "access"
    if argument := re.fullmatch(r"arg(\d{1,3})", place):
        return Watch(kind, size=size, argument=int(argument[1]))
    addr = _place(call, place)
    name = call.program.name_at(addr)
    return Watch(kind, addr, size or min(name.size if name else 0, _LARGEST_WATCH) or 1)
