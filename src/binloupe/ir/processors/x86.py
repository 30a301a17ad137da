"""x86 and x86-64."""

import math
import re

from iced_x86 import Decoder, OpKind, Register

from binloupe.ir import floats
from binloupe.ir.code import Variable
from binloupe.ir.emitter import Emitter, Node, constant
from binloupe.ir.processors import lanes
from binloupe.ir.processors.x86_vectors import vector_model
from binloupe.ir.semantics import SYSTEM_CALL, TRAP, Model, Semantics
from binloupe.ir.sleigh import NO_NODE, Instruction
from binloupe.ir.templates import Unit

_DISTANCE = 0x70
_BRANCHES = (OpKind.NEAR_BRANCH32, OpKind.NEAR_BRANCH64)
_SYSTEM_INTERRUPTS = (0x80, 0x2E)
_MEMORY_SIZES = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "xmmword": 16, "ymmword": 32}
_MEMORY = re.compile(rf"({'|'.join(_MEMORY_SIZES)}) ptr (?:(\w+):)?\[([^m]*)\]")
_X87_CONSTANTS = {
    "fldl2t": 0x4000D49A784BCD1B8AFE, "fldl2e": 0x3FFFB8AA3B295C17F0BC, "fldpi": 0x4000C90FDAA22168C235,
    "fldlg2": 0x3FFD9A209A84FBCFF799, "fldln2": 0x3FFEB17217F7D1CF79AC,
}  # fmt: skip
"""SLEIGH has only a double's digits of them."""
_STRING_SIZES = {"b": 1, "w": 2, "d": 4, "q": 8}


class X86(Semantics):
    SUSPECTS = re.compile(
        rb"""\xcc | \xcd | \xf4 | \x0f\xa2 | [\x40-\x4f]?\x0f[\xc8-\xcf]   # int3, int, hlt, cpuid, bswap
        | \x66?\xf3\x66?[\x40-\x4f]?[\xa4\xa5\xaa\xab]                    # rep movs, rep stos
        | [\x40-\x4f]?[\x9c\x9d]                                          # pushf, popf
        | \xdb[\xd0-\xd7] | \xd9[\xe5\xe9-\xed\xf1\xf5\xf8\xf9]          # fcmovnbe, fxam, constants, logarithms, fprem
        | [\x2e\x3e\x64\x65]?[\xc4\xc5]                                    # AVX
        | \x66?[\x66\xf2\xf3][\x40-\x4f]?\x0f[\x5b\xbd\xe6\xd1-\xd3\xe1\xe2\xf1-\xf3]  # lzcnt, conversions, shifts
        | \x66?[\x40-\x4f]?(?:[\x18-\x1d]|[\x81\x83][\x18-\x1f\x58-\x5f\x98-\x9f\xd8-\xdf])  # sbb
        """,
        re.VERBOSE,
    )
    RELATIVE = re.compile(rb"\xe8|[\x48-\x4f]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]")  # call; lea from rip
    IGNORED = frozenset({"LOCK", "UNLOCK", "ffree"})
    RENAMED = {"syscall": SYSTEM_CALL, "sysenter": SYSTEM_CALL, "invalidInstructionException": TRAP}
    IMPURE = (
        "in",
        "rd",
        "xgetbv",
        "xbegin",
        "xtest",
        "segment",
        "ver",
        "Global",
        "Local",
        "Interrupt",
        "Task",
    )

    def units(self, data: bytes, addr: int) -> list[Unit]:
        units, start, data = [], 0, bytes(data)
        decoder = Decoder(8 * self.processor.word, data, ip=addr)
        for found in decoder:
            code, target = data[start : (start := start + found.len)], found.near_branch_target
            is_cut_short = found.op0_kind == OpKind.NEAR_BRANCH16 or found.memory_base == Register.EIP
            if found.is_invalid or is_cut_short or 0 <= target - found.ip <= len(code):
                return []
            if found.is_ip_rel_memory_operand:
                offsets = decoder.get_constant_offsets(found)
                at, size, target = offsets.displacement_offset, 4, found.ip_rel_memory_address
            elif found.op0_kind in _BRANCHES:
                offsets = decoder.get_constant_offsets(found)
                at, size = offsets.immediate_offset, offsets.immediate_size
            else:
                units.append(Unit(code))
                continue
            code = code[:at] + _DISTANCE.to_bytes(size, "little") + code[at + size :]
            units.append(Unit(code, target, len(code) + _DISTANCE))
        return units

    def correct(self, e: Emitter, instruction: Instruction, mnemonic: str, operands: list[str]) -> bool:
        if mnemonic in ("bsf", "bsr", "tzcnt"):
            self._scan_bits(e, instruction, mnemonic)
        elif mnemonic == "bswap":
            e.put(operands[0], e.op("Bswap", e.get(operands[0])))
        elif mnemonic == "cpuid":
            found = e.op("Intrinsic", e.get("eax"), e.get("ecx"), size=16, name="cpuid")
            for register, lane in zip(("eax", "ebx", "ecx", "edx"), e.lanes(found, 4), strict=True):
                e.put(register, lane)
        elif mnemonic == "int" and int(operands[0], 16) in _SYSTEM_INTERRUPTS:
            e.control("system")
        elif mnemonic == "int":
            e.effect("Intrinsic", constant(int(operands[0], 16), 4), name="interrupt")
        elif mnemonic in ("int3", "hlt"):
            e.effect("Intrinsic", name=TRAP if mnemonic == "int3" else "halt")
        elif mnemonic.endswith(".rep"):
            self._repeat(e, mnemonic[:5])
        elif mnemonic.startswith(("pushf", "popf")):
            self._move_flags(e, instruction, is_push=mnemonic[1] == "u")
        elif mnemonic == "sbb":
            self._subtract(e, instruction)
        elif mnemonic == "fcmovnbe":
            e.put("st0", e.select(e.op("Or", e.get("cf"), e.get("zf")), e.get("st0"), e.get(operands[1])))
        elif mnemonic.startswith(("fprem", "fyl2x", "fxam")):
            self._x87(e, instruction, mnemonic)
        elif mnemonic in _X87_CONSTANTS:
            self.emit_pcode(e, instruction)
            e.put("st0", constant(_X87_CONSTANTS[mnemonic], 10))
        else:
            return _by_text(e, mnemonic, operands)
        return True

    def _subtract(self, e: Emitter, instruction: Instruction) -> None:
        """SLEIGH's flags are right, but do not show that they order two numbers of twice the size."""
        borrow = e.get("cf")
        first = next(op for op in instruction.ops if op[0] == "INT_SUB")
        if any(node[0] not in ("register", "const") for node in first[2]):
            loaded = instruction.ops[: instruction.ops.index(first)]
            self.emit_pcode(e, Instruction(instruction.addr, instruction.data, loaded))
        left, right = (e.held(e.read(node)) for node in first[2])
        e.put("cf", borrow)
        self.emit_pcode(e, instruction)
        negative = e.with_number(
            "SLess", e.op("Sub", e.op("Sub", left, right), e.resize(borrow, left.size)), 0
        )
        is_less = [
            e.select(borrow, e.op(f"{test}Eq", left, right), e.op(test, left, right))
            for test in ("Less", "SLess")
        ]
        e.put("cf", is_less[0])
        e.put("of", e.op("Xor", is_less[1], negative))

    def _x87(self, e: Emitter, instruction: Instruction, mnemonic: str) -> None:
        """SLEIGH has simple arithmetic in the place of these."""
        top, second = e.get("st0"), e.get("st1")
        if mnemonic == "fxam":
            e.put("fpustatusword", _class_of(e, top))
            return
        self.emit_pcode(e, instruction)
        e.put("st0", e.op("Opaque", top, second, name=mnemonic))
        if mnemonic.startswith("fprem"):
            e.put("fpustatusword", e.op("Opaque", top, second, size=2, name=f"{mnemonic}_status"))

    def _scan_bits(self, e: Emitter, instruction: Instruction, mnemonic: str) -> None:
        """SLEIGH counts in a loop. The ops that lead up to its first look at the operand are kept."""
        ops = instruction.ops
        first = next(n for n, op in enumerate(ops) if op[0] in ("INT_EQUAL", "INT_AND"))
        self.emit_pcode(e, Instruction(instruction.addr, instruction.data, ops[:first]))
        source = e.held(e.read(ops[first][2][0]))
        if mnemonic == "bsr":
            count = e.with_number("Xor", e.op("Clz", source), 8 * source.size - 1)
        else:
            count = e.op("Ctz", source)
        e.put("zf", e.with_number("Eq", count if mnemonic == "tzcnt" else source, 0))
        e.put("cf", e.with_number("Eq", source, 0))
        e.write(next(op[1] for op in reversed(ops) if op[0] == "COPY" and op[1][2] == source.size), count)

    def _repeat(self, e: Emitter, name: str) -> None:
        prefix, size = "r" if e.word == 8 else "e", _STRING_SIZES[name[-1]]
        count, backward = e.get(f"{prefix}cx"), e.get("df")
        pointers = [f"{prefix}di", f"{prefix}si"] if name.startswith("movs") else [f"{prefix}di"]
        filler = [e.slice(e.get(f"{prefix}ax"), 0, size)] if name.startswith("stos") else []
        e.effect("Intrinsic", *map(e.get, pointers), *filler, count, backward, name=name)
        distance = e.op("Mul", count, e.select(backward, constant(-size, e.word), constant(size, e.word)))
        for pointer in pointers:
            e.put(pointer, e.op("Add", e.get(pointer), distance))
        e.put(f"{prefix}cx", constant(0, e.word))

    def _move_flags(self, e: Emitter, instruction: Instruction, *, is_push: bool) -> None:
        """The other bits, such as the trap flag, matter to the program as much as the arithmetic ones."""
        pointer = self.processor.stack_pointer
        if is_push:
            e.put(pointer, e.with_number("Sub", e.get(pointer), e.word))
            e.effect("Store", e.get(pointer), e.op("Intrinsic", size=e.word, name="readeflags"))
            return
        value = e.op("Load", e.get(pointer))
        e.put(pointer, e.with_number("Add", e.get(pointer), e.word))
        e.effect("Intrinsic", value, name="writeeflags")
        for flag, bit in (("cf", 0), ("pf", 2), ("af", 4), ("zf", 6), ("sf", 7), ("of", 11)):
            e.put(flag, e.with_number("Ne", e.with_number("And", value, 1 << bit), 0))

    def emit_named(self, e: Emitter, name: str, out: Node, inputs: list[Node]) -> None:
        if name.startswith(("vmovnt", "vmovdq")) and out is not NO_NODE and out[2] == inputs[-1][2]:
            e.write(out, e.read(inputs[-1]))
        else:
            super().emit_named(e, name, out, inputs)

    def model(self, name: str) -> Model | None:
        return (lambda e, inputs, _: e.op("Bswap", inputs[0])) if name == "swap_bytes" else vector_model(name)

    def rounding(self, e: Emitter, size: int) -> Variable:
        if size != 10:
            return constant(floats.NEAREST, 1)
        return e.slice(e.with_number("And", e.with_number("Shr", e.get("fpucontrolword"), 10), 3), 0, 1)


def _class_of(e: Emitter, value: Variable) -> Variable:
    """What `fxam` puts in the status word."""
    size, found = e.op("FAbs", value), constant(0x400, 2)
    tests = (
        (floats.rounded((1, -16382), 10), floats.LESS, 0x4400),
        (0, floats.EQUAL, 0x4000),
        (floats.from_python(math.inf, 10), floats.EQUAL, 0x500),
        (0, floats.UNORDERED, 0x100),
    )
    for bound, outcome, bits in tests:
        found = e.select(e.compare_floats(size, constant(bound, 10), outcome), constant(bits, 2), found)
    return e.op("Or", found, e.with_number("And", e.with_number("Shr", e.slice(value, 8, 2), 6), 0x200))


def _address(e: Emitter, found: re.Match[str]) -> Variable:
    terms = [e.get(f"{found[2]}_offset")] if found[2] in ("fs", "gs") else []
    for term in found[3].split(" + "):
        base, _, scale = term.partition("*")
        value = e.resize(e.get(base), e.word) if base[0].isalpha() else constant(int(base, 0), e.word)
        terms.append(e.with_number("Mul", value, int(scale, 0)) if scale else value)
    return lanes.folded(e, lanes.plain("Add"), terms)


def _size(e: Emitter, text: str) -> int:
    """Zero for an operand that is not understood."""
    if found := _MEMORY.fullmatch(text):
        return _MEMORY_SIZES[found[1]]
    return int(text[:1].isdigit()) or e.registers.spans.get(text, (0, 0))[1]


def _operand(e: Emitter, text: str) -> Variable:
    if found := _MEMORY.fullmatch(text):
        return e.op("Load", _address(e, found), size=_size(e, text))
    return constant(int(text, 0), 1) if text[0].isdigit() else e.get(text)


def _by_text(e: Emitter, mnemonic: str, operands: list[str]) -> bool:
    """Among much else, SLEIGH forgets the other lanes in some of these, and has FMA at half its width."""
    model = None if mnemonic == "andn" else vector_model(mnemonic)
    if not (model or mnemonic in ("lzcnt", "vtestps", "vtestpd")) or not all(
        _size(e, text) for text in operands
    ):
        return False
    target, is_avx = operands[0], mnemonic[0] == "v"
    inputs = [_operand(e, text) for text in operands[is_avx and not mnemonic.startswith(("vf", "vtest")) :]]
    if mnemonic == "lzcnt":
        e.put(target, count := e.op("Clz", inputs[1]))
        e.put("zf", e.with_number("Eq", count, 0))
        e.put("cf", e.with_number("Eq", inputs[1], 0))
    elif not model:
        size = 4 if mnemonic[-1] == "s" else 8
        for flag, mask in (("zf", inputs[0]), ("cf", e.op("Not", inputs[0]))):
            bits = lanes.folded(e, lanes.plain("Or"), e.lanes(e.op("And", mask, inputs[1]), size))
            e.put(flag, e.op("SLessEq", constant(0, size), bits))
        for flag in ("pf", "af", "sf", "of"):
            e.put(flag, constant(0, 1))
    elif not (result := model(e, inputs, _size(e, target))):
        return False
    elif found := _MEMORY.fullmatch(target):
        e.effect("Store", _address(e, found), result)
    else:
        e.put(target, result)
        if is_avx and target[1:3] == "mm":
            _, start, whole = e.node(f"z{target[1:]}")
            for at in range(result.size, whole, 8):
                e.write(("register", start + at, 8), constant(0, 8))
    return True


SEMANTICS = X86
