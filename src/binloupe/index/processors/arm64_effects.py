"""The effects of ARM64 instructions."""

from binloupe.index import effects
from binloupe.index.effects import FLAGS, Compare, Effect, Load, Mask, Scale, Sum, Value, Var

_FRAME, _STACK = 29, 31
_GUARDS = {8: effects.ABOVE, 2: effects.NOT_BELOW, 9: effects.NOT_ABOVE, 3: effects.BELOW}
_CALL = Effect(dict.fromkeys((*range(19), 30, FLAGS)))


def field(word: int, shift: int, bits: int) -> int:
    """A signed field."""
    value = word >> shift & (1 << bits) - 1
    return value - (value >> bits - 1 << bits)


def page_or_address(word: int, addr: int) -> int:
    """What `adrp` or `adr` yields."""
    offset = field(word, 5, 19) << 2 | word >> 29 & 3
    return max((addr & ~0xFFF) + (offset << 12) if word >> 31 else addr + offset, 0)


def effect(word: int, addr: int) -> Effect:
    if word & 0x1C00_0000 == 0x1400_0000:
        return _branch(word)
    if word & 0x0A00_0000 == 0x0800_0000:
        return _memory(word, addr)
    if word & 0x1F00_0000 in (0x1100_0000, 0x0B00_0000):
        return _add_or_subtract(word)
    if word & 0x1FE0_0000 == 0x1A40_0000 or word & 0xFF20_FC00 == 0x1E20_2000:  # ccmp, fcmp
        return Effect({FLAGS: None})
    if word & 0x1C00_0000 != 0x1000_0000 and word & 0x0E00_0000 != 0x0A00_0000:
        return Effect()
    result = Effect({word & 31: _other_result(word, addr)})
    if word & 0x7F80_0000 == 0x7200_0000 or word & 0x7F00_0000 == 0x6A00_0000:  # ands
        result.writes[FLAGS] = None
    return result


def _branch(word: int) -> Effect:
    if word >> 24 == 0x54:
        return Effect(guard=_GUARDS.get(word & 15))
    if word >> 25 == 0x6B:
        return Effect(_CALL.writes if word >> 21 & 7 == 1 else {}, target=Var(word >> 5 & 31))
    return _CALL if word >> 26 == 0x25 else Effect()


def _add_or_subtract(word: int) -> Effect:
    left = Var(word >> 5 & 31)
    right: Value | None = Var(word >> 16 & 31)
    if word >> 28 & 1:
        right = (word >> 10 & 0xFFF) << (12 if word >> 22 & 1 else 0)
    elif word >> 21 & 1:
        right = Scale(Var(word >> 16 & 31), 1 << (word >> 10 & 7), signed=bool(word >> 15 & 1))
    elif amount := word >> 10 & 63:
        right = None if word >> 22 & 3 else Scale(Var(word >> 16 & 31), 1 << amount)
    subtracts, sets_flags = word >> 30 & 1, word >> 29 & 1
    result = Effect()
    if sets_flags:
        result.writes[FLAGS] = Compare(left, right) if subtracts and right is not None else None
    if subtracts:
        right = -right if isinstance(right, int) else None
    if word & 31 != _STACK or not sets_flags:
        result.writes[word & 31] = None if right is None else Sum(left, right)
    return result


def _other_result(word: int, addr: int) -> Value | None:
    source, rotation, top = Var(word >> 5 & 31), word >> 16 & 63, word >> 10 & 63
    if word & 0x1F00_0000 == 0x1000_0000:
        return page_or_address(word, addr)
    if word & 0x7FE0_FFE0 == 0x2A00_03E0:  # mov
        return Var(word >> 16 & 31) if word >> 16 & 31 != 31 else 0
    if word & 0x7F80_0000 == 0x5280_0000:  # movz
        return (word >> 5 & 0xFFFF) << 16 * (word >> 21 & 3)
    if word & 0x7F80_0000 == 0x7280_0000:  # movk
        shift = 16 * (word >> 21 & 3)
        return Sum(Mask(Var(word & 31), ~(0xFFFF << shift)), (word >> 5 & 0xFFFF) << shift)
    if word & 0x7FBF_0000 == 0x1200_0000 and (word >> 22 & 1 or top < 32):  # and with low bits
        return source if top in (7, 15, 31) else Mask(source, (2 << top) - 1)
    if word & 0x3F80_0000 == 0x1300_0000:  # sbfm and ubfm: extensions and left shifts
        if rotation == 0:
            return source
        if top < rotation:
            return Scale(source, 1 << (64 if word >> 31 else 32) - rotation % (64 if word >> 31 else 32))
    return None


def _memory(word: int, addr: int) -> Effect:
    register, base = word & 31, word >> 5 & 31
    if word >> 26 & 1:
        return Effect({base: None} if word & 0x3A80_0000 == 0x2880_0000 else {})
    if word & 0x3B00_0000 == 0x1800_0000:
        return Effect({register: Load(addr + 4 * field(word, 5, 19), 8 if word >> 30 == 1 else 4)})
    if word >> 27 & 7 != 7:
        loaded = (register, word >> 10 & 31) if word >> 27 & 7 == 5 else (register,)
        stepped = (base,) if word >> 27 & 7 == 5 and word >> 23 & 1 else ()
        return Effect(dict.fromkeys((*loaded, *stepped) if word >> 22 & 1 else stepped))
    size, operation = 1 << (word >> 30), word >> 22 & 3
    offset: Value
    if word >> 24 & 1:
        offset = (word >> 10 & 0xFFF) * size
    elif word & 0x20_0C00 == 0x20_0800:
        index = Var(word >> 16 & 31)
        offset = Scale(index, size) if word >> 12 & 1 or size == 1 else index
    elif word & 0x20_0C00 == 0:
        offset = field(word, 12, 9)
    else:
        return Effect({base: None, register: None} if operation else {base: None})
    if base in (_FRAME, _STACK) and isinstance(offset, int):
        return Effect({register: Var((base, offset))} if operation else {(base, offset): Var(register)})
    return Effect({register: Load(Sum(Var(base), offset), size, operation > 1)}) if operation else Effect()
