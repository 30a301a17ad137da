"""32-bit Arm's vector instructions, from Capstone's text. SLEIGH only names most of them, and has others wrong."""

import re

from binloupe.ir import floats
from binloupe.ir.code import Variable
from binloupe.ir.emitter import Emitter, constant
from binloupe.ir.processors import lanes, neon
from binloupe.ir.processors.arm_text import text_of

_OPERAND = re.compile(r"\{.*\}|\[.*\]!?|[^, ]+")
_GENERAL = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12"}
_RENAMED = {
    "movl": "xtl", "movn": "xtn", "qmovn": "qxtn", "qmovun": "qxtun", "paddl": "addlp", "padal": "adalp",
    "padd": "addp", "pmax": "maxp", "pmin": "minp", "tst": "cmtst", "fmla": "fmuladd", "fmls": "fmulsub",
    "ffma": "fmla", "ffms": "fmls", "ucge": "cmhs", "ucgt": "cmhi",
    **{f"c{test}": f"cm{test}" for test in ("eq", "ge", "gt", "le", "lt")},
    **{f"sc{test}": f"cm{test}" for test in ("ge", "gt", "le", "lt")},
    **{f"s{name}": name for name in ("abs", "neg", "cls")},
}  # fmt: skip
_LONG = re.compile(r"(add|sub)[lw]|(ab[ad]|q?d?m(ul|la|ls)|mov|shl)l")


def _is_multiple(word: int) -> bool:
    """`vldm`, `vstm`, `vpush` or `vpop`."""
    return word & 0x0F800E00 == 0x0C800A00 or word & 0x0FA00E00 == 0x0D200A00


def is_vector(word: int, is_thumb: int) -> bool:
    """For Thumb, the first half of `word` is its high one."""
    if word & 0x0F000F10 == 0x0E000B10 or _is_multiple(word):
        return word >> 28 == 14 if is_thumb else word >> 28 < 15
    if word & 0xFF800E10 == 0xFE800A00:
        return True
    if is_thumb:
        return word & 0xEF000000 == 0xEF000000 or word & 0xFF100000 == 0xF9000000
    return word & 0xFE000000 == 0xF2000000 or word & 0xFF100000 == 0xF4000000


def is_malformed(data: bytes, word: int, is_thumb: int) -> bool:
    """Such as a list of registers that is empty or runs past the last, on which SLEIGH can crash."""
    if _is_multiple(word):
        return not _listed(word)
    mnemonic, operands = text_of(data, "thumb" if is_thumb else "arm")
    listed = re.findall(r"\w+(?=(?:\[\d*\])?[,}])", operands.partition("{")[2].partition("}")[0] + ",")
    numbers = [int(name[1:]) if re.fullmatch(r"d\d+", name) else -1 for name in listed]
    return not mnemonic or numbers != sorted(numbers) or -1 in numbers


def _listed(word: int) -> list[str]:
    low, extra, count = word >> 12 & 15, word >> 22 & 1, word & 255
    letter, first, count = (
        ("d", extra << 4 | low, count // 2) if word & 0x100 else ("s", low << 1 | extra, count)
    )
    return (
        [f"{letter}{n}" for n in range(first, first + count)]
        if first + count <= 32 and word >> 16 & 15 < 15
        else []
    )


def _multiple(e: Emitter, word: int) -> None:
    base = ("sp", "lr")[(word >> 16 & 15) - 13] if word >> 16 & 15 > 12 else f"r{word >> 16 & 15}"
    before, is_down = e.get(base), word >> 24 & 1
    after = e.with_number("Sub" if is_down else "Add", before, 4 * (word & 255))
    for position, name in enumerate(_listed(word)):
        size = e.node(name)[2]
        addr = e.with_number("Add", after if is_down else before, position * size)
        if word >> 20 & 1:
            e.put(name, e.op("Load", addr, size=size))
        else:
            e.effect("Store", addr, e.get(name))
    if word >> 21 & 1:
        e.put(base, after)


def emit_vector(e: Emitter, data: bytes, word: int, is_thumb: int) -> bool:
    """False if there is no model of it."""
    if _is_multiple(word):
        _multiple(e, word)
        return True
    mnemonic, operands = text_of(data, "thumb" if is_thumb else "arm")
    name, *kinds = mnemonic[1:].split(".")
    return mnemonic[:1] == "v" and _Vector(e, name, kinds or ["64"], _OPERAND.findall(operands)).emit()


def emit_saturating(e: Emitter, data: bytes, is_thumb: int) -> bool:
    """Those that work on general registers. The flag that records a saturation is not followed."""
    mnemonic, text = text_of(data, "thumb" if is_thumb else "arm")
    target, *sources = (_GENERAL.get(operand, operand) for operand in text.split(", "))
    if found := re.fullmatch(r"(u?)q(add|sub)(8|16|)", mnemonic):
        compute = lanes.saturating(found[2].title(), signed=not found[1])
        e.put(target, lanes.each(e, compute, int(found[3] or 32) // 8, *map(e.get, sources)))
    elif mnemonic in ("usad8", "usada8"):
        rows = zip(*(e.lanes(e.get(source), 1) for source in sources[:2]), strict=True)
        gaps = [e.resize(lanes.distance(e, left, right), 4) for left, right in rows]
        e.put(target, lanes.folded(e, lanes.plain("Add"), [*map(e.get, sources[2:]), *gaps]))
    elif mnemonic in ("ssat", "usat"):
        value, is_signed = e.get(sources[1]), mnemonic == "ssat"
        for shift in sources[2:]:
            value = e.with_number("Shl" if shift[0] == "l" else "Sar", value, int(shift[5:], 0))
        end = 1 << int(sources[0][1:], 0) - is_signed
        e.put(target, lanes.bounded(e, value, -end * is_signed, end - 1))
    else:
        return False
    return True


class _Vector:
    def __init__(self, e: Emitter, name: str, kinds: list[str], operands: list[str]) -> None:
        self._e, self._name, self._kinds, self._operands = e, name, kinds, operands
        self._sign, self._lane = kinds[-1].rstrip("0123456789"), int(kinds[-1].lstrip("suifpb")) // 8

    def _get(self, text: str) -> Variable:
        name, _, index = text.rstrip("]").partition("[")
        value = self._e.get(_GENERAL.get(name, name))
        return self._e.slice(value, int(index) * self._lane, self._lane) if index else value

    def _put(self, text: str, value: Variable) -> None:
        e, (name, _, index) = self._e, text.rstrip("]").partition("[")
        if index:
            value = e.op("Insert", e.get(name), value, constant(int(index) * self._lane, 1))
        e.put(_GENERAL.get(name, name), value)

    def _lanes(self, text: str, count: int) -> list[Variable]:
        if text[0] == "#":
            is_real = "." in text
            number = floats.from_python(float(text[1:]), self._lane) if is_real else int(text[1:], 0)
            return [constant(number, self._lane)] * count
        value = self._get(text)
        if re.fullmatch(r"[sdq]\d+", text):
            return self._e.lanes(value, value.size // count)
        return [self._e.slice(value, 0, self._lane)] * count

    def emit(self) -> bool:
        e, name, (target, *sources) = self._e, self._name, self._operands
        if re.fullmatch(r"(ld|st)\d", name):
            self._transfer(int(name[2]))
        elif name in ("tbl", "tbx"):
            table = [*map(e.get, sources[0][1:-1].split(", "))]
            e.put(
                target, neon.looked_up(e, table, e.get(sources[1]), e.get(target) if name == "tbx" else None)
            )
        elif name == "ext":
            offset = int(sources[2][1:], 0) * self._lane
            e.put(target, lanes.window(e, e.get(sources[0]), e.get(sources[1]), offset))
        elif name in ("zip", "uzp", "trn", "swp"):
            pair = [e.lanes(e.get(text), self._lane) for text in self._operands]
            for side, text in enumerate(self._operands):
                e.put(
                    text,
                    e.join(neon.result(e, f"{name}{side + 1}", self._lane, pair, list) or pair[1 - side]),
                )
        elif "[" in target or not re.fullmatch(r"[sdq]\d+", target):
            size = self._lane if "[" in target else 4
            self._put(target, e.resize(self._get(sources[0]), size, "SExt" if self._sign == "s" else "ZExt"))
        elif found := self._computed(target, sources):
            e.put(target, e.join(found))
        else:
            return False
        return True

    def _computed(self, target: str, texts: list[str]) -> list[Variable] | None:
        e, name, size = self._e, self._name, self._e.node(target)[2]
        widest = max([size, *(e.node(text)[2] for text in texts if re.fullmatch(r"[dq]\d+", text))])
        count = 8 // self._lane if _LONG.fullmatch(name) else widest // self._lane
        if name in ("orr", "bic") and texts[0][0] == "#":
            texts = [target, *texts]
        if name == "cvt" and self._kinds == ["f32", "f16"]:
            count = 4
        elif target[0] == "s" and self._lane == 2:
            return None
        sources = [self._lanes(text, count) for text in texts]
        if name.startswith(("mov", "dup")) and name not in _RENAMED:
            return sources[0]
        lane = 2 * self._lane if name in ("paddl", "padal") else size // count
        return neon.result(e, self._canonical(), lane, sources, lambda: e.lanes(e.get(target), lane))

    def _canonical(self) -> str:
        name, sign, first = self._name, self._sign.replace("i", ""), self._kinds[0][0]
        if name.startswith("cvt"):
            return (
                f"fcvt{name[3:] or 'z'}{first}" if first != "f" else "fcvtl" if sign == "f" else f"{sign}cvtf"
            )
        return _RENAMED.get(sign + name) or sign + _RENAMED.get(name, name)

    def _transfer(self, members: int) -> None:
        e, lane, (listed, place, *step) = self._e, self._lane, self._operands
        texts, base = listed[1:-1].split(", "), re.split(r"[:\]]", place[1:])[0]
        addr, size = self._get(base), lane if "[" in listed else 8
        count = members if "[" in listed else len(texts)
        if self._name[0] == "s":
            neon.store(e, addr, [*map(self._get, texts)], members, lane)
        else:
            values = neon.loaded(e, addr, count, size, members, lane)
            for text, value in zip(texts, values * len(texts), strict=False):
                self._put(text.removesuffix("[]"), e.join([value] * (8 // lane)) if "[]" in text else value)
        if step or place[-1] == "!":
            self._put(base, e.op("Add", addr, self._get(step[0]) if step else constant(count * size, 4)))
