"""64-bit Arm."""

import re
import struct

from binloupe.ir import floats
from binloupe.ir.code import Variable
from binloupe.ir.emitter import Emitter, constant
from binloupe.ir.evaluate import ones
from binloupe.ir.processors import lanes, neon
from binloupe.ir.processors.arm import subtract_with_borrow
from binloupe.ir.processors.arm_text import text_of
from binloupe.ir.semantics import SYSTEM_CALL, TRAP, Model, Semantics
from binloupe.ir.sleigh import Instruction
from binloupe.ir.templates import Unit

_SIZES = {"b": 1, "h": 2, "s": 4, "d": 8, "q": 16}
_VECTOR = re.compile(r"v(\d+)\.(\d*)([bhsd])(?:\[(\w+)\])?")
_PLAIN = re.compile(r"[wxbhsd]\d+|[wx]zr|v\d+\.\d*[bhsd](\[\w+\])?|#?-?\d[\dxa-f.]*")
_ATOMIC_EXTREME = re.compile(r"(?:ld|st)([su]m(?:ax|in))a?l?([bh]?)")
_WRONG = re.compile(r"fml[as]l2?|fmulx|frint\d\d[xz]|fcvtxn2?|suqadd|usqadd|sqrdml[as]h")
"""SLEIGH has these wrong, and compilers do not use them for plain C."""
_CRASHING = re.compile(rb"(?:....)*?(.[\xf0-\xf3\xf8-\xfb].[\x0f\x4f])", re.DOTALL)
"""Products of mixed signs or of bfloat16 by one element, for which SLEIGH reads memory that is not its own."""
_DISTANCE = 0x1000


def _distance_field(top: int) -> tuple[int, int] | None:
    """From an instruction's top byte, the lowest bit and the width of its distance in words."""
    if top & 0x7C == 0x14:
        return 0, 26  # b, bl
    if top & 0x7E == 0x36:
        return 5, 14  # tbz, tbnz
    is_other = top & 0x7E == 0x34 or top == 0x54 or top & 0x3B == 0x18 or top & 0x1F == 0x10
    return (5, 19) if is_other else None  # cbz, cbnz, b.cond, literals, adr, adrp


_DISTANCE_FIELDS = [*map(_distance_field, range(256))]


class _Operands:
    """An instruction's registers, by their text."""

    def __init__(self, e: Emitter, texts: list[str]) -> None:
        self._e, self.texts = e, texts
        self.size, self.lane = self.shape(0)

    def shape(self, position: int) -> tuple[int, int]:
        """The size of the whole, and of a lane."""
        text = self.texts[position]
        if found := _VECTOR.fullmatch(text):
            return int(found[2] or 1) * _SIZES[found[3]], _SIZES[found[3]]
        size = {"w": 4, "x": 8}.get(text[0]) or _SIZES[text[0]]
        return size, size

    def number(self, position: int) -> int:
        text = self.texts[position].lstrip("#")
        return 0 if text == "0.0" else int(text, 0)

    def __getitem__(self, position: int) -> Variable:
        e, text = self._e, self.texts[position]
        if text[0] in "#0123456789":
            return constant(self.number(position), self.lane)
        size = self.shape(position)[0]
        if found := _VECTOR.fullmatch(text):
            return e.slice(e.get(f"q{found[1]}"), int(found[4] or "0", 0) * size, size)
        return constant(0, size) if text[1:] == "zr" else e.get(text)

    def lanes(self, position: int, count: int) -> list[Variable]:
        """A number, or one element of a vector, is repeated for each of the result's lanes."""
        text, value = self.texts[position], self[position]
        if text[0] in "#0123456789":
            return [value] * count
        return self._e.lanes(value, self.shape(position)[1]) * (count if text[-1] == "]" else 1)

    def give(self, value: Variable, position: int = 0) -> None:
        e, text = self._e, self.texts[position]
        whole = f"q{text[1:].partition('.')[0]}"
        if text[-1] == "]":
            offset = int(text[text.index("[") + 1 : -1], 0) * value.size
            e.put(whole, e.op("Insert", e.get(whole), value, constant(offset, 1)))
        elif text[0] not in "wx":
            e.put(whole, e.resize(value, 16))
        elif text[1:] != "zr":
            e.put(text, e.resize(value, self.shape(position)[0]))


class Arm64(Semantics):
    SUSPECTS = re.compile(
        rb"""...[\x0c-\x0f\x1e\x1f\x2e\x2f\x4c-\x4f\x5e\x5f\x6e\x6f\x7e\x7f\x9e\xce]  # vectors and floating point
        | ..[\xc0-\xdf][\x1a\x5a\x9a\xda] | ..[\x00-\x1f][\x7a\xfa]                 # division, rev, rbit; sbcs
        | ..[\x80-\xff][\x08\x48\x38\x39\x78\x79\x88] | ...[\x68\x69]               # signed and ordered access
        | .[\x40-\x43\x50-\x53\x60-\x63\x70-\x73\xc0-\xc3][\x20-\x3f\x60-\x7f\xa0-\xbf\xe0-\xff][\x38\x78\xb8\xf8]
        """,
        re.VERBOSE | re.DOTALL,
    )
    RELATIVE = re.compile(rb"...[\x10\x30\x50\x70\x90\xb0\xd0\xf0]", re.DOTALL)  # adr, adrp
    IGNORED = frozenset({"Hint_Prefetch", "LORelease", "LOAcquire", "ClearExclusiveLocal"})
    RENAMED = {
        "CallSupervisor": SYSTEM_CALL, "SoftwareBreakpoint": TRAP, "UndefinedInstructionException": TRAP,
        "DataMemoryBarrier": "memory_barrier",
    }  # fmt: skip
    IMPURE = ("Unk", "Sys", "SVE", "Random")

    def emit_all(self, e: Emitter, data: bytes, addr: int) -> int:
        done = 0
        while found := _CRASHING.match(data, done):
            if (start := found.start(1)) > done:
                done += super().emit_all(e, data[done:start], addr + done)
            mnemonic, text = text_of(found[1], "arm64")
            if done < start or not mnemonic:
                return done
            e.begin(addr + done)
            operands = _Operands(e, text.split(", "))
            operands.give(e.op("Opaque", *(operands[n] for n in range(3)), size=operands.size, name=mnemonic))
            done += 4
        return done + (super().emit_all(e, data[done:], addr + done) if done < len(data) else 0)

    def units(self, data: bytes, addr: int) -> list[Unit]:
        if len(data) % 4:
            return []
        units = []
        for here, (word,) in zip(
            range(addr, addr + len(data), 4), struct.iter_unpack("<I", data), strict=True
        ):
            if not (field := _DISTANCE_FIELDS[word >> 24]):
                units.append(Unit(word.to_bytes(4, "little")))
                continue
            low, sign = field[0], 1 << field[1] - 1
            distance, shift = 4 * ((word >> low & 2 * sign - 1 ^ sign) - sign), 0
            if word >> 24 & 0x1F == 0x10:
                distance, shift, word = distance + (word >> 29 & 3), 12 * (word >> 31), word & ~(3 << 29)
            elif distance in (0, 4):
                return []
            code = (word & ~(2 * sign - 1 << low) | _DISTANCE // 4 << low).to_bytes(4, "little")
            units.append(Unit(code, (here >> shift) + distance << shift & ones(8), _DISTANCE << shift))
        return units

    def text(self, instruction: Instruction) -> tuple[str, list[str]]:
        mnemonic, operands = text_of(instruction.data, "arm64")
        return mnemonic, operands.split(", ")

    def correct(self, e: Emitter, instruction: Instruction, mnemonic: str, operands: list[str]) -> bool:
        if re.fullmatch(r"(ld|st)\dr?", mnemonic):
            _transfer(e, mnemonic, operands)
            return True
        if not _PLAIN.fullmatch(operands[0]) or operands[0][0] in "#0123456789":
            return False
        found = _Operands(e, [text.strip("{}") for text in operands])
        if mnemonic.startswith(("ld", "st")):
            return _ordered(e, mnemonic, found) or self._load(e, instruction, mnemonic, found)
        if mnemonic == "fmov" and instruction.data[3] & 0x9F == 0x0F:
            bits = floats.from_python(float(operands[1][1:]), found.lane)
            found.give(e.join([constant(bits, found.lane)] * (found.size // found.lane)))
        elif all(map(_PLAIN.fullmatch, found.texts)) and (result := _computed(e, mnemonic, found)):
            found.give(result)
        else:
            return False
        return True

    def _load(self, e: Emitter, instruction: Instruction, mnemonic: str, operands: _Operands) -> bool:
        """SLEIGH has the wrong sign or distance in these."""
        ops = instruction.ops
        if mnemonic == "ldpsw":
            ops[[at for at, op in enumerate(ops) if op[0] == "LOAD"][1] - 1][2][1] = ("const", 4, 8)
        self.emit_pcode(e, instruction)
        if re.fullmatch(r"ld\w*rs[bh]", mnemonic):
            operands.give(e.resize(e.slice(operands[0], 0, _SIZES[mnemonic[-1]]), operands.size, "SExt"))
        return True

    def model(self, name: str) -> Model | None:
        if name.startswith("ExclusiveMonitor"):
            return lambda e, inputs, size: constant(name.endswith("Pass"), size)
        return None


def _ordered(e: Emitter, mnemonic: str, operands: _Operands) -> bool:
    """SLEIGH has the wrong size, address or comparison in these."""
    extreme = _ATOMIC_EXTREME.fullmatch(mnemonic)
    if not (extreme or re.fullmatch(r"(ldap?r|ldlar|stl?lr)[bh]?", mnemonic)):
        return False
    addr, size = e.get(operands.texts[-1].strip("[]")), _SIZES.get(mnemonic[-1], operands.size)
    if not extreme and mnemonic[0] == "s":
        e.effect("Store", addr, e.slice(operands[0], 0, size))
        return True
    old = e.op("Load", addr, size=size)
    if extreme and (chooser := neon.operation(extreme[1])):
        e.effect("Store", addr, chooser.compute(e, size, old, e.slice(operands[0], 0, size)))
    if mnemonic[0] == "l":
        operands.give(old, bool(extreme))
    return True


def _transfer(e: Emitter, mnemonic: str, texts: list[str]) -> None:
    """Loads and stores of structures."""
    place = next(position for position, text in enumerate(texts) if text[0] == "[")
    index = texts[place - 1].partition("}")[2]
    listed = _Operands(e, [text.lstrip("{").partition("}")[0] + index for text in texts[:place]])
    base, members, lane = texts[place].strip("[]"), int(mnemonic[2]), listed.lane
    addr, size = e.get(base), lane if mnemonic[-1] == "r" else listed.size
    if mnemonic[0] == "s":
        neon.store(e, addr, [listed[position] for position in range(place)], members, lane)
    else:
        for position, value in enumerate(neon.loaded(e, addr, place, size, members, lane)):
            listed.give(e.join([value] * (listed.size // size)), position)
    for step in texts[place + 1 :]:
        e.put(base, e.op("Add", addr, e.get(step) if step[0] == "x" else constant(place * size, 8)))


def _computed(e: Emitter, mnemonic: str, operands: _Operands) -> Variable | None:
    positions, lane = range(1, len(operands.texts)), operands.lane
    if mnemonic in ("sbcs", "ngcs"):
        left = operands[1] if mnemonic == "sbcs" else constant(0, lane)
        return subtract_with_borrow(e, left, operands[positions[-1]], e.get("cy"))
    if mnemonic == "ext":
        return lanes.window(e, operands[1], operands[2], operands.number(3))
    if mnemonic in ("tbl", "tbx"):
        *table, indexes = (operands[position] for position in positions)
        return neon.looked_up(e, table, indexes, operands[0] if mnemonic == "tbx" else None)
    if _WRONG.fullmatch(mnemonic):
        given = (operands[position] for position in (0, *positions))
        return e.op("Opaque", *given, size=operands.size, name=f"{mnemonic}_{lane}")
    if mnemonic in ("and", "orr", "eor", "bic", "orn", "mvn", "not", "bsl", "bit", "bif", "eor3", "bcax"):
        if operands.texts[1][0] != "v":
            return None
        whole = [e.lanes(operands[position], 8) for position in positions]
        return e.join(neon.result(e, mnemonic, 8, whole, lambda: e.lanes(operands[0], 8)) or [])
    if mnemonic.startswith(("mov", "fmov", "dup", "mvni")) or (
        mnemonic[3:].isdigit() and operands.texts[0][0] != "v"
    ):
        return None
    # A form that ends in 2 reads the high half of its narrow sources, or writes that of its narrow result.
    is_high = mnemonic[-1] == "2" and mnemonic[-2] in "lwn" and mnemonic != "trn2"
    keeps_low, count = is_high and mnemonic[-2] == "n", operands.size // lane
    sources = [operands.lanes(position, count >> keeps_low) for position in positions]
    if is_high:
        sources = [source[-(count >> keeps_low) :] for source in sources]
    name = mnemonic[:-1] if is_high else mnemonic
    found = neon.result(e, name, lane, sources, lambda: e.lanes(operands[0], lane))
    return e.join([e.slice(operands[0], 0, 8), e.join(found)] if keeps_low else found) if found else None


SEMANTICS = Arm64
