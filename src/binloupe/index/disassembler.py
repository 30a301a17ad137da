"""Decodes instructions to text, in address order and only as far as the caller reads.

This runs in the front process, so a decoder is imported when its processor is first asked for.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from binloupe.arch import PROCESSORS
from binloupe.arch.record import Processor
from binloupe.formats.memory import Memory
from binloupe.model.image import Arch
from binloupe.model.index import Instruction

BAD = "(bad)"
_WINDOW = 1024
_LONGEST = 15

_IMMEDIATES: dict[int, list[tuple[int, int]]] = {}
"""For each x86 encoding seen so far, which operands are immediate, each with its mask."""
_IMMEDIATE = re.compile(r"#(-?(?:0x[0-9a-f]+|\d+))(?![\w.])")
_NUMBER = re.compile(r"-?(?:0x[0-9a-f]+|[1-9]\d*|0)")
_NOT_A_CONSTANT = re.compile(r"\[.*|, (?:[lam]s[lr]|ror|[su]xt[bhwx]) #\d+")
_PC_RELATIVE = re.compile(r"\[pc(?:, #(-?\w+))?\]$")
_CONDITION = "(?:eq|ne|[hl][sote]|c[sc]|mi|pl|v[sc]|hi|g[et]|al|nv)"
_ARM_BRANCH = re.compile(rf"(?:(?:b|blx?){_CONDITION}?(?:\.w)?|cbn?z)$")
_ARM64_ADDRESS = re.compile(r"(?:bl?|bc?\.\w+|[ct]bn?z|adrp?|ldr|ldrsw|prfm)$")


def decode(memory: Memory, arch: Arch, start: int, end: int, *, thumb: bool = False) -> Iterator[Instruction]:
    """The instructions that start from `start` up to `end`, or up to the last byte that the file gives."""
    addr, processor = start, PROCESSORS[arch]
    while addr < end and (window := bytes(memory.view(addr, _WINDOW))):
        # An instruction that the window may have cut is left for the next window.
        stop = min(end, addr + len(window) - (_LONGEST if len(window) == _WINDOW else 0))
        for instruction in _DECODERS[processor.family](window, addr, stop, processor, thumb):
            addr += instruction.size
            yield instruction


def _decode_x86(code: bytes, start: int, stop: int, processor: Processor, _: bool) -> Iterator[Instruction]:
    from iced_x86 import Decoder, Formatter, FormatterSyntax, MemorySizeOptions, OpKind

    formatter = Formatter(FormatterSyntax.INTEL)
    formatter.hex_prefix, formatter.hex_suffix, formatter.uppercase_hex = "0x", "", False
    formatter.space_after_operand_separator = True
    formatter.branch_leading_zeros = formatter.show_branch_size = False
    formatter.memory_size_options = MemorySizeOptions.ALWAYS
    masks = {
        OpKind.IMMEDIATE8: 0xFF,
        OpKind.IMMEDIATE8_2ND: 0xFF,
        **dict.fromkeys((OpKind.IMMEDIATE16, OpKind.IMMEDIATE8TO16), 0xFFFF),
        **dict.fromkeys((OpKind.IMMEDIATE32, OpKind.IMMEDIATE8TO32), 0xFFFF_FFFF),
        **dict.fromkeys((OpKind.IMMEDIATE64, OpKind.IMMEDIATE8TO64, OpKind.IMMEDIATE32TO64), (1 << 64) - 1),
    }
    decoder = Decoder(8 * processor.word, code, ip=start)
    while (addr := start + decoder.position) < stop:
        decoded = decoder.decode()
        if decoded.is_invalid:
            yield Instruction(addr, 1, BAD, "")
            decoder.position, decoder.ip = addr + 1 - start, addr + 1
            continue
        if (immediates := _IMMEDIATES.get(decoded.code)) is None:
            kinds = map(decoded.op_kind, range(decoded.op_count))
            immediates = _IMMEDIATES[decoded.code] = [
                (n, masks[k]) for n, k in enumerate(kinds) if k in masks
            ]
        constants = tuple([decoded.immediate(n) & mask for n, mask in immediates]) if immediates else ()
        mnemonic, operands = formatter.format_mnemonic(decoded), formatter.format_all_operands(decoded)
        yield Instruction(addr, decoded.len, mnemonic, operands, constants)


def engine_for(processor: Processor) -> Any:
    import capstone

    kind, names = processor.engines.capstone
    names += " BIG_ENDIAN" * (processor.name.byte_order == "big")
    mode = sum(getattr(capstone, f"CS_MODE_{name}") for name in names.split())
    return capstone.Cs(getattr(capstone, f"CS_ARCH_{kind}"), mode)


def _decode_plain(
    code: bytes, start: int, stop: int, processor: Processor, _mode: bool
) -> Iterator[Instruction]:
    engine, addr, encodings = engine_for(processor), start, processor.encodings
    is_branch, mask = re.compile(encodings.branches).fullmatch, (1 << 8 * processor.word) - 1
    while addr < stop:
        for _, size, mnemonic, operands in engine.disasm_lite(code[addr - start :], addr):
            if addr >= stop:
                return
            before, space, last = operands.strip().rpartition(" ")
            if is_branch(mnemonic) and _NUMBER.fullmatch(last):
                target = int(last, 0) + addr * encodings.lists_distances & mask
                if text := encodings.misread.get(code[addr - start : addr - start + size]):
                    mnemonic, _, before = text.partition(" ")
                yield Instruction(addr, size, mnemonic, f"{before}{space}{target:#x}")
            else:
                numbers = (int(text, 0) & mask for text in operands.split(", ") if _NUMBER.fullmatch(text))
                yield Instruction(addr, size, mnemonic, operands.strip(), tuple(numbers))
            addr += size
        if addr < stop:
            is_short = code[addr - start] & encodings.long_bits != encodings.long_bits
            size = min(2 if is_short else 4, start + len(code) - addr)
            mnemonic, _, operands = encodings.misread.get(
                code[addr - start : addr - start + size], BAD
            ).partition(" ")
            yield Instruction(addr, size, mnemonic, operands)
            addr += size


def _decode_nothing(code: bytes, start: int, stop: int, *_: object) -> Iterator[Instruction]:
    return (Instruction(addr, 1, BAD, "") for addr in range(start, stop))


def _decode_arm(
    code: bytes, start: int, stop: int, processor: Processor, thumb: bool
) -> Iterator[Instruction]:
    import capstone

    kind, *modes = processor.engines.capstone
    thumb = thumb and bool(processor.mode_bit)
    engine = capstone.Cs(getattr(capstone, f"CS_ARCH_{kind}"), getattr(capstone, f"CS_MODE_{modes[thumb]}"))
    addr = start
    while addr < stop:
        for _, size, mnemonic, operands in engine.disasm_lite(code[addr - start :], addr):
            # Capstone forgets an IT block between calls, so a window must not end inside one.
            opens_block = thumb and mnemonic.startswith("it")
            if addr >= stop or (opens_block and addr > start and addr + 18 > stop and len(code) == _WINDOW):
                return
            if processor.word == 8:
                yield _arm64_instruction(addr, mnemonic, operands)
            else:
                yield _arm_instruction(addr, size, mnemonic, operands, thumb)
            addr += size
        if addr < stop:
            size = min(2 if thumb else 4, start + len(code) - addr)
            yield Instruction(addr, size, BAD, "")
            addr += size


def _arm64_instruction(addr: int, mnemonic: str, operands: str) -> Instruction:
    if "[" not in operands and _ARM64_ADDRESS.match(mnemonic):
        before, _, target = operands.rpartition("#")
        return Instruction(
            addr, 4, mnemonic, f"{before}{int(target, 0) % (1 << 64):#x}", _constants(before, 64)
        )
    return Instruction(addr, 4, mnemonic, operands, _constants(operands, 32 if operands[:1] == "w" else 64))


def _arm_instruction(addr: int, size: int, mnemonic: str, operands: str, thumb: bool) -> Instruction:
    pc = (addr + 4) & ~3 if thumb else addr + 8
    before, immediate, last = operands.rpartition("#")
    if literal := _PC_RELATIVE.search(operands):
        operands = f"{operands[: literal.start()]}[{pc + int(literal[1] or '0', 0):#x}]"
    elif immediate and _ARM_BRANCH.match(mnemonic):
        operands = f"{before}{int(last, 0) % (1 << 32):#x}"
    elif immediate and mnemonic.startswith("adr"):
        operands = f"{before}{pc + int(last, 0):#x}"
    return Instruction(addr, size, mnemonic, operands, _constants(operands, 32))


def _constants(operands: str, bits: int) -> tuple[int, ...]:
    if "#" not in operands:
        return ()
    return tuple(int(text, 0) % (1 << bits) for text in _IMMEDIATE.findall(_NOT_A_CONSTANT.sub("", operands)))


_DECODERS: dict[str, Callable[[bytes, int, int, Processor, bool], Iterator[Instruction]]] = {
    "pcode": _decode_plain,
    "": _decode_nothing,
    "x86": _decode_x86,
    "arm": _decode_arm,
    "arm64": _decode_arm,
}
