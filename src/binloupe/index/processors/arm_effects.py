"""What ARM and Thumb instructions do, read from Capstone's text: its operand details cost ten times more."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from binloupe.index import effects
from binloupe.index.effects import FLAGS, Compare, Effect, Load, Mask, Place, Scale, Sum, Value, Var

IP, SP, LR, PC = 12, 13, 14, 15
ALIGNED_PC = 16
"""The program counter as literals and `adr` see it."""
SCRATCH = (0, 1, 2, 3, IP, LR)

_REGISTERS = {f"r{n}": n for n in range(16)} | {
    "sb": 9,
    "sl": 10,
    "fp": 11,
    "ip": IP,
    "sp": SP,
    "lr": LR,
    "pc": PC,
}
_STACK = (SP, 7, 11)
_MNEMONIC = re.compile(
    r"(?:(b|blx?|bx|cbn?z|tb[bh]|v?ldr(?:s?[bh]|d)??|v?str[bhd]??|ldm(?:ia|ib|da|db)?|pop|push|cmp|cmn|tst|teq"
    r"|mov[wt]|addw|subw|adr|[su]xt[bh]|udf|trap|nop)|(mov|add|sub|lsl|and)(s)??)"
    r"(eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?(?:\.[wn])?"
)
_MEMORY = re.compile(r"\[(\w+)(?:, ([^\]]+))?\](!|, .+)?")
_GUARDS = {"hi": effects.ABOVE, "hs": effects.NOT_BELOW, "ls": effects.NOT_ABOVE, "lo": effects.BELOW}
_SIZES = {"": 4, "b": 1, "h": 2, "sb": 1, "sh": 2, "d": 8}
_ODD = re.compile(
    r"cdp|ldc|stc|mcrr|mrrc|rfe|srs|setend|bxj|smc|hvc|hlt|fldm|fstm|(?:ldr|str)s?[bh]?t(?:..)?$"
)

Flow = Literal[
    "on", "jump", "call", "switching call", "indirect jump", "indirect call", "return", "trap", "odd"
]


class Operation(NamedTuple):
    flow: Flow
    effect: Effect
    conditional: bool = False
    access: Load | None = None
    stores: bool = False


@lru_cache(maxsize=1 << 16)
def parse(mnemonic: str, text: str) -> Operation:
    operands = text.split(", ")
    first = _REGISTERS.get(operands[0].rstrip("!"))
    match = _MNEMONIC.fullmatch(mnemonic)
    if match is None:
        flow: Flow = "odd" if _ODD.match(mnemonic) or first == PC else "on"
        written: list[Place] = [] if first is None or mnemonic.startswith(("st", "vst")) else [first]
        return Operation(
            flow, Effect(dict.fromkeys([*written, FLAGS] if mnemonic.endswith("s") else written))
        )
    name, condition = match[1] or match[2], match[4]
    operation = _parse_known(name, text, operands, first)
    if match[3] and FLAGS not in operation.effect.writes:
        operation.effect.writes[FLAGS] = None
    if operation.flow in ("jump", "indirect jump", "return"):
        operation.effect.guard = _GUARDS.get(condition or "")
    return operation._replace(conditional=bool(condition) or name.startswith("cb"))


def _parse_known(name: str, text: str, operands: list[str], first: int | None) -> Operation:
    if name in ("b", "cbz", "cbnz"):
        return Operation("jump", Effect(target=int(operands[-1][1:], 0)))
    if name in ("bl", "blx"):
        clobbered: dict[Place, Value | None] = dict.fromkeys((*SCRATCH, FLAGS))
        if first is not None:
            return Operation("indirect call", Effect(clobbered, target=Var(first)))
        return Operation(
            "call" if name == "bl" else "switching call", Effect(clobbered, target=int(text[1:], 0))
        )
    if name in ("udf", "trap"):
        return Operation("trap", Effect())
    if name.startswith(("pop", "ldm")):
        loaded = [_REGISTERS.get(r, IP) for r in text.partition("{")[2].partition("}")[0].split(", ")]
        return Operation("return" if PC in loaded else "on", Effect(dict.fromkeys(loaded)))
    if memory := _MEMORY.search(text):
        return _memory(name, first, operands, memory)
    if first is None:
        return Operation("on", Effect({SP: None} if name == "push" else {}))
    if name == "bx":
        return _assign(PC, Var(first))
    if name in ("cmp", "cmn", "tst", "teq"):
        limit = _shifted(operands[1:])
        return Operation(
            "on", Effect({FLAGS: Compare(Var(first), limit) if name == "cmp" and limit is not None else None})
        )
    return _assign(first, _result(name, first, operands[1:]))


def _assign(register: int, value: Value | None) -> Operation:
    if register != PC:
        return Operation("on", Effect({register: value}))
    return Operation(
        "return" if value in (Var(LR), Sum(Var(LR), -4)) else "indirect jump", Effect(target=value)
    )


def _shifted(operands: list[str]) -> Value | None:
    """An immediate or a register, with its rotation or shift."""
    head, *rest = operands
    if head.startswith("#"):
        value, rotation = int(head[1:], 0), int(rest[0][1:], 0) if rest else 0
        return (value >> rotation | value << 32 - rotation) & 0xFFFF_FFFF if rotation else value
    if head not in _REGISTERS:
        return None
    if not rest:
        return Var(_REGISTERS[head])
    return Scale(Var(_REGISTERS[head]), 1 << int(rest[0][5:], 0)) if rest[0].startswith("lsl #") else None


def _result(name: str, destination: int, sources: list[str]) -> Value | None:
    if name in ("mov", "movw") or "xt" in name:
        return _shifted(sources)
    left: Value = Var(ALIGNED_PC if name == "adr" else destination)
    if len(sources) > 1 and sources[0] in _REGISTERS:
        left, sources = Var(_REGISTERS[sources[0]]), sources[1:]
    right = _shifted(sources)
    if left == Var(PC) and isinstance(right, int):
        left = Var(ALIGNED_PC)
    if name in ("add", "addw", "adr") and right is not None:
        return Scale(left, 2) if left == right else Sum(left, right)
    if not isinstance(right, int):
        return None
    if name == "movt":
        return Sum(Mask(left, 0xFFFF), right << 16)
    if name == "and":
        return Mask(left, right)
    return Scale(left, 1 << right % 32) if name == "lsl" else Sum(left, -right)


def _memory(name: str, first: int | None, operands: list[str], memory: re.Match[str]) -> Operation:
    base = _REGISTERS.get(memory[1], IP)
    offset = _shifted(memory[2].split(", ")) if memory[2] else 0
    if isinstance(offset, Var) and name in ("tbb", "ldrb", "ldrsb"):
        # This says which of the two registers is the index.
        offset = Scale(offset, 1)
    literal = base == PC and isinstance(offset, int)
    address = None if offset is None else Sum(Var(ALIGNED_PC if literal else base), offset)
    if name.startswith("tb"):
        entry = None if address is None else Load(address, _SIZES[name[2]])
        return _assign(PC, entry and Sum(Var(PC), Scale(entry, 2)))
    suffix = name.lstrip("v")[3:]
    size = (8 if operands[0][0] == "d" else 4) if name[0] == "v" else _SIZES[suffix]
    access = None if address is None else Load(address, size, suffix.startswith("s") or size == 4)
    slot = Var((base, offset)) if base in _STACK and isinstance(offset, int) and not memory[3] else None
    stores = "str" in name
    if stores or first is None:
        operation = Operation("on", Effect({slot.place: Var(first)} if slot and first is not None else {}))
    elif first == PC and base == SP:
        operation = Operation("return", Effect())
    else:
        operation = _assign(first, slot or access)
        if suffix == "d":
            operation.effect.writes |= {first: None, _REGISTERS.get(operands[1], first + 1): None}
    if memory[3]:
        operation.effect.writes[base] = None
    return operation._replace(access=access, stores=stores)
