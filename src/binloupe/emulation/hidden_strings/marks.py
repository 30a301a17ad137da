"""The instructions that hint at a string being built or decoded."""

import re
from collections.abc import Callable, Iterator
from enum import IntFlag
from functools import cache
from typing import Any

from binloupe.arch import PROCESSORS
from binloupe.formats.memory import Memory
from binloupe.index.disassembler import engine_for
from binloupe.model.image import Arch

_PRINTABLE = bytes(range(0x20, 0x7F))


class Hint(IntFlag):
    LETTERS = 1
    """Its operand is text."""
    STORE = 2
    NARROW = 4
    """It stores one character."""
    XOR = 8
    BYTEWISE = 16
    """Arithmetic on a byte or on a vector."""


LETTERS, STORE, NARROW, XOR, BYTEWISE = map(int, Hint)
Mark = tuple[int, int, int]
"""An address, its hints, and the number of letters."""
Marker = Callable[[bytes, int, bool], Iterator[Mark]]


def marker_for(memory: Memory, arch: Arch) -> Marker:
    markers: dict[str, Marker] = {
        "x86": lambda code, addr, _thumb: _x86(memory, code, addr, 8 * arch.pointer_size),
        "arm": lambda code, addr, thumb: _arm(memory, code, addr, False, thumb),
        "arm64": lambda code, addr, thumb: _arm(memory, code, addr, True, thumb),
        "pcode": lambda code, addr, _thumb: _pcode(arch, code, addr),
    }
    return markers[PROCESSORS[arch].family]


def _letters(value: int) -> int:
    data = (value % (1 << 64)).to_bytes(8, "little").replace(b"\0", b"")
    return 0 if data.translate(None, _PRINTABLE) else len(data)


@cache
def _x86_hints() -> dict[int, int]:
    from iced_x86 import Code

    patterns = {
        r"MOV_(RM?\d+_IMM\d+)$|PUSHD_IMM32|MOV(APS|DQA)_XMM_XMMM128": LETTERS,
        r"(MOV|ADD|SUB|XOR|NOT|NEG|RO[LR]|INC|DEC)_RM(8|16)(_|$)|STOS[BW]": STORE | NARROW,
        r"(MOV|XOR)_RM(32|64)_|STOS[DQ]|MOV(UPS|APS|DQ[AU]|Q|D)_(XMMM|RM)\d+_XMM": STORE,
        r"XOR_|PXOR|XORPS": XOR,
        r"(ADD|SUB|XOR|NOT|NEG|RO[LR]|INC|DEC)_(RM?8|AL)(_|$)|PXOR|XORPS|P(ADD|SUB)[BW]_": BYTEWISE,
    }
    hints: dict[int, int] = {}
    for pattern, hint in patterns.items():
        for name in filter(re.compile(pattern).match, vars(Code)):
            hints[getattr(Code, name)] = hints.get(getattr(Code, name), 0) | hint
    return hints


def _x86(memory: Memory, code: bytes, addr: int, bits: int) -> Iterator[Mark]:
    from iced_x86 import Decoder, OpKind, Register

    hints_of, register = _x86_hints().get, OpKind.REGISTER
    frame = (Register.RSP, Register.RBP, Register.ESP, Register.EBP)
    for instruction in Decoder(bits, code, ip=addr):
        if not (hints := hints_of(instruction.code)):
            continue
        letters, in_register = 0, instruction.op0_kind == register
        if in_register:
            if hints == STORE or (hints & XOR and instruction.op0_register == instruction.op1_register):
                continue
            hints &= ~(STORE | NARROW)
        elif hints & STORE and instruction.memory_base in frame and not instruction.memory_index:
            # A variable, not an element of an array.
            hints &= ~(STORE | NARROW)
        if hints & LETTERS and instruction.op1_kind == OpKind.MEMORY:
            # A compiler gathers sixteen letters at a time into a constant.
            letters = _letters(memory.integer(instruction.memory_displacement, 8) or 0)
        elif hints & LETTERS and (instruction.op_count == 1 or instruction.op1_kind != register):
            letters = _letters(instruction.immediate(instruction.op_count - 1))
            letters *= letters > 1 or (not in_register and instruction.op1_kind != OpKind.IMMEDIATE32TO64)
        if hints & ~LETTERS or letters:
            yield instruction.ip, hints, letters


_PLAIN_HINTS = {
    r"s[bh]|st[bh]u?x?": STORE | NARROW,
    r"(c\.)?s[wd][lr]?|st[wd]u?x?": STORE,
    r"(c\.)?xori?s?": XOR,
}


@cache
def _engine(arch: Arch) -> Any:
    return engine_for(PROCESSORS[arch])


@cache
def _plain_hints(arch: Arch, word: int) -> int:
    from binloupe.index.processors.pcode_forms import SPILL, roles_of

    engine, roles = _engine(arch), roles_of(arch)
    for _, _, mnemonic, operands in engine.disasm_lite(roles.code(word), 0, 1):
        if mnemonic in ("li", "c.li", "addiu", "addi") and ("zero" in operands or "li" in mnemonic):
            return LETTERS * bool(_letters(int(operands.rpartition(" ")[2], 0)))
        if roles[word][0] != SPILL:
            return next(
                (hint for pattern, hint in _PLAIN_HINTS.items() if re.fullmatch(pattern, mnemonic)), 0
            )
    return 0


def _pcode(arch: Arch, code: bytes, start: int) -> Iterator[Mark]:
    from binloupe.index.processors.pcode_forms import roles_of

    for at, word, _, constant in roles_of(arch).walk(code, {}):
        if constant is not None and (letters := _letters(constant & 0xFFFF_FFFF)):
            yield start + at, LETTERS, (letters + 1) // 2
        elif hints := _plain_hints(arch, word):
            yield start + at, hints, 1 if hints == LETTERS else 0


_ARM_HINTS = {
    r"mov[kzwts]?": LETTERS,
    r"stu?r[bh]": STORE | NARROW,
    r"stu?r|stp|strd|v?st[1-4]": STORE,
    r"v?eors?": XOR,
}
_ARM_LITERAL = re.compile(r"\[pc(?:, #(-?\w+))?\]$")
_ARM_VARIABLE = re.compile(r"\[(?:sp|x29|fp|r7|r11)(?:, #[^\]]*)?\]")


@cache
def _arm_hints(mnemonic: str) -> int:
    name = mnemonic.partition(".")[0]
    found = (hint for pattern, hint in _ARM_HINTS.items() if re.fullmatch(pattern, name))
    return next(found, BYTEWISE if name in ("add", "sub", "mvn", "vadd", "vsub", "vmvn") else 0)


@cache
def _capstone(wide: bool, thumb: bool) -> Any:
    import capstone

    arch = capstone.CS_ARCH_ARM64 if wide else capstone.CS_ARCH_ARM
    engine = capstone.Cs(arch, capstone.CS_MODE_THUMB if thumb else capstone.CS_MODE_ARM)
    engine.skipdata = True
    return engine


def _arm(memory: Memory, code: bytes, start: int, wide: bool, thumb: bool) -> Iterator[Mark]:
    for addr, _, mnemonic, operands in _capstone(wide, thumb).disasm_lite(code, start):
        hints = _arm_hints(mnemonic)
        if not wide and mnemonic in ("ldr", "ldr.w") and (literal := _ARM_LITERAL.search(operands)):
            place = ((addr + 4) & ~3 if thumb else addr + 8) + int(literal[1] or "0", 0)
            if (letters := _letters(memory.integer(place, 4) or 0)) > 2:
                yield addr, LETTERS, letters
        elif hints == LETTERS:
            value = operands.partition("#")[2].partition(",")[0]
            if value.startswith("0x") and (letters := _letters(int(value, 16))):
                yield addr, hints, letters
        elif hints & (XOR | BYTEWISE):
            vector = "b," in operands or mnemonic.endswith(".i8") or mnemonic in ("veor", "vmvn")
            if hints := hints & XOR | BYTEWISE * vector:
                yield addr, hints, 0
        elif hints and not _ARM_VARIABLE.search(operands):
            yield addr, hints, 0
