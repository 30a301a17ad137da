"""One instruction at a time, so that an error can name it."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keystone

from binloupe.arch import PROCESSORS, starts_in_mode
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Arch
from binloupe.model.text import quoted, shorten

# A directive such as .incbin reads files, and a label or a carriage return could hide one.
_INSTRUCTION = re.compile(r"[A-Za-z][\w.]*(?:[ \t][\w \t,.+*#!@$:\[\]{}()'-]*)?", re.ASCII)
_DIRECTIVE = re.compile(r"(?<!\w)\.[A-Za-z_]|\binc(?:bin|lude)\b", re.IGNORECASE)
_NUMBER = r"(?:0x[0-9a-f]+|[1-9]\d*|0)\b"
_ABSOLUTE = re.compile(rf"\[\s*({_NUMBER})\s*(?:([-+])\s*({_NUMBER})\s*)?]", re.IGNORECASE)
_OFFSET = re.compile(rf"\[[^]]*[-+]\s*({_NUMBER})\s*]", re.IGNORECASE)
_IMMEDIATE = re.compile(rf"[ \t,](-?{_NUMBER})\s*$", re.IGNORECASE)
_FAR = 1 << 40


def assemble(arch: Arch, addr: int, spellings: Sequence[str]) -> bytes:
    """The first spelling that assembles. So a register wins over a symbol of the same name."""
    processor = PROCESSORS[arch]
    if not processor.engines.keystone:
        raise BinloupeError(Code.UNSUPPORTED, f"There is no assembler for {arch}.", "Give the bytes instead.")
    (kind, *modes), encodings = processor.engines.keystone, processor.encodings
    mode = getattr(keystone, f"KS_MODE_{modes[starts_in_mode(arch)]}")
    mode |= keystone.KS_MODE_BIG_ENDIAN * (arch.byte_order == "big")
    cause = "it is not an instruction"
    for text in dict.fromkeys(spellings):
        if _INSTRUCTION.fullmatch(text) and not _DIRECTIVE.search(text):
            try:
                encode = partial(_encoded, keystone.Ks(getattr(keystone, f"KS_ARCH_{kind}"), mode))
                code = (
                    _relative(encode, text, addr) if encodings.has_relative_operands else encode(text, addr)
                )
            except keystone.KsError as error:
                cause = str(error).replace("Unknown error", "no instruction has such operands")
            else:
                if code and encodings.has_whole_addresses and _loses_bits(arch, text, addr, code):
                    cause = "a number in it is too large"
                elif code:
                    # Keystone fills a delay slot with a `nop` of its own.
                    return (
                        code[:4]
                        if encodings.delay_slot
                        and encodings.delay_slot(int.from_bytes(code[:4], arch.byte_order))
                        else code
                    )
    raise BinloupeError(
        Code.BAD_ARGUMENT, f"Failed to assemble {quoted(shorten(spellings[0], 200))}: {cause}."
    )


def _encoded(engine: Any, text: str, addr: int) -> bytes:
    return bytes(engine.asm(text, addr, True)[0] or b"")


def _address_in(found: re.Match[str]) -> int:
    return int(found[1], 0) + int((found[2] or "+") + (found[3] or "0"), 0)


def _relative(encode: Callable[[str, int], bytes], text: str, addr: int) -> bytes:
    """An address is made relative to the instruction, so that it holds wherever the program is loaded.
    Keystone does that only at times, and gets it wrong above 4 GB and after a segment's name."""
    found = _ABSOLUTE.search(text)
    if not found or text.lower().startswith("movabs"):
        return encode(text, addr)
    distance = _address_in(found) - addr
    if re.search(r"\b[fg]s\s*:", text, re.IGNORECASE) or abs(distance) > 0x7FFF_FF00:
        return encode(text, _FAR)
    before, after = text[: found.start()], text[found.end() :]
    size = len(encode(f"{before}[rip+0x1000]{after}", addr))
    return encode(f"{before}[rip{distance - size:+#x}]{after}", addr)


def _loses_bits(arch: Arch, text: str, addr: int, code: bytes) -> bool:
    """Keystone cuts a number down to its field, and says nothing."""
    from iced_x86 import Decoder, OpKind

    made = Decoder(8 * arch.pointer_size, code, ip=addr).decode()
    if (found := _ABSOLUTE.search(text)) and made.memory_displacement != _address_in(found):
        return True
    if not found and (offset := _OFFSET.search(text)) and int(offset[1], 0) >> 32:
        return True
    kinds = {kind: name for name, kind in vars(OpKind).items() if name.startswith("IMMEDIATE")}
    name = kinds.get(made.op_kind(made.op_count - 1), "") if made.op_count else ""
    if not name or not (given := _IMMEDIATE.search(text)):
        return False
    wanted, limit = int(given[1], 0), 1 << int(re.findall(r"\d\d|8", name)[-1])
    return not -limit // 2 <= wanted < limit or bool((made.immediate(made.op_count - 1) - wanted) % limit)
