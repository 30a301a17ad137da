"""The definitions of types and of built-in functions that a standalone file needs."""

import re

from binloupe.decompiler.c.syntax import Builtin, Code
from binloupe.decompiler.context import Context
from binloupe.decompiler.frame import RETURN_ADDRESS
from binloupe.decompiler.types import Member, Type, Typer

_BODIES = {
    "Rol": "b %= BITS; return b ? a << b | a >> (BITS - b) : a;",
    "Popcount": "int n = 0; for (; a; a >>= 1) n += a & 1; return n;",
    "Clz": "int n = BITS; for (; a; a >>= 1) n--; return n;",
    "Ctz": "int n = 0; while (n < BITS && !(a >> n & 1)) n++; return n;",
    "Bswap": "__typeof__(a) r = 0; for (int n = 0; n < BITS; n += 8) r = r << 8 | (a >> n & 0xff); return r;",
    "Rbit": "__typeof__(a) r = 0; for (int n = 0; n < BITS; n++) r = r << 1 | (a >> n & 1); return r;",
    "Carry": "return __builtin_add_overflow(a, b, &a);",
    "SCarry": "return (~(a ^ b) & (a ^ (a + b))) >> (BITS - 1) & 1;",
    "SBorrow": "return ((a ^ b) & (a ^ (a - b))) >> (BITS - 1) & 1;",
}
_ROTATE_RIGHT = "b %= BITS; return b ? a >> b | a << (BITS - b) : a;"
_BULK = {
    "__equals": "char *text, int size) { while (size--) if (((char *)to)[size] != text[size]) return 0; return 1; }",
    "__fill": "int byte, int size) { while (size--) ((char *)to)[size] = byte; }",
    "__copy": "void *from, int size) { char held[size]; for (int n = 0; n < size; n++) held[n] = ((char *)from)[n];"
    " while (size--) ((char *)to)[size] = held[size]; }",
}
_UNITS = {"b": "char", "w": "short", "d": "int", "q": "long long"}
_REPEATED = {"movs": "((UNIT *)__a)[__n] = ((UNIT *)__b)[__n]", "stos": "((UNIT *)__a)[__n] = (UNIT)__b"}


class Declarations:
    """Types go by their plain names, so that only structures have to be defined."""

    def __init__(self, types: Typer) -> None:
        self._types = types
        self.lines: list[str] = []
        self._tags: dict[Type, str] = {}
        self._complete: set[Type] = set()

    def declare(self, kind: Type, name: str, *, is_held: bool = True) -> str:
        kind = kind.plain
        if kind.kind == "pointer" and kind.target.kind == "int" and kind.target.size == 2 * kind.size:
            return f"{self._unaligned(kind.target.plain)} *{name}"
        if kind.kind == "pointer":
            inner = f"(*{name})" if kind.target.kind in ("array", "function") else f"*{name}"
            return self.declare(kind.target, inner, is_held=kind.target.kind == "array")
        if kind.kind == "array":
            return self.declare(kind.target, f"{name}[{kind.size // kind.stride or ''}]")
        if kind.kind == "function":
            return self.declare(kind.target, f"{name}()")
        if kind.kind == "record" and is_held:
            self.complete(kind)
        word = (
            self._tag(kind)
            if kind.kind == "record"
            else "signed char"
            if kind is self._types.char
            else kind.name
        )
        return f"{word} {name}".strip()

    def _unaligned(self, integer: Type) -> str:
        """The original reads it as two words, which need less alignment than one instruction for both."""
        if integer not in self._tags:
            self._tags[integer] = f"__unaligned_{'int' if integer.signed else 'uint'}{8 * integer.size}"
            self.lines.append(f"typedef {integer.name} {self._tags[integer]} __attribute__((aligned(1)));")
        return self._tags[integer]

    def _tag(self, record: Type) -> str:
        if record not in self._tags:
            if record.name.startswith("__m") and record.size:
                self._tags[record] = record.name
                self.lines.append(
                    f"typedef long long {record.name} __attribute__((vector_size({record.size}), aligned(1)));"
                )
                self._complete.add(record)
            else:
                name = re.sub(r"\W+", "_", record.name.removeprefix("struct ").removeprefix("union "))[:60]
                self._tags[record] = f"struct {name}_{len(self._tags)}"
                self.lines.append(f"{self._tags[record]};")
        return self._tags[record]

    def complete(self, kind: Type) -> None:
        record = kind.plain
        if record.kind != "record" or not self._tag(record) or record in self._complete:
            return
        self._complete.add(record)
        members = [member for member in record.members if member.name]
        ends = [0, *(member.offset + member.type.size for member in members)]
        if (
            all(member.offset == end for member, end in zip(members, ends, strict=False))
            and ends[-1] == record.size
        ):
            fields = " ".join(self._field(member) for member in members)
            body = f"__attribute__((packed)) {self._tag(record).split()[1]} {{ {fields} }}"
        else:
            placed = (
                f"struct __attribute__((packed)) {{ char before_{m.name}[{m.offset}]; {self._field(m)} }};"
                for m in members
            )
            body = f"{self._tag(record).split()[1]} {{ union {{ char whole_[{record.size}]; {' '.join(placed)} }}; }}"
        self.lines.append(f"struct {body};")

    def _field(self, member: Member) -> str:
        return f"{self.declare(member.type, member.name).replace('[]', '[0]')};"


def builtin_definition(call: Code, name: str, types: Declarations, context: Context) -> str:
    """Empty if gcc has it. What stands for an instruction that C cannot express is only declared."""
    builtin: Builtin = call.value
    if name.startswith("__builtin_"):
        return ""
    parameters = [types.declare(kind, chr(ord("a") + n)) for n, kind in enumerate(builtin.parameters)]
    head = types.declare(call.type, f"{name}({', '.join(parameters) or 'void'})")
    if builtin.op == "Entry":
        cell = context.registers.cell_named(builtin.about)
        is_return = builtin.about == RETURN_ADDRESS or cell is context.link
        return (
            f"#define {name}() {'__builtin_return_address(0)' if is_return else '__builtin_thread_pointer()'}"
        )
    if builtin.op in _BODIES:
        body = _ROTATE_RIGHT if builtin.about == "right" else _BODIES[builtin.op]
        return f"static {head} {{ {body.replace('BITS', str(8 * builtin.parameters[0].size))} }}"
    if name in _BULK:
        return f"static {'int' if name == '__equals' else 'void'} {name}(void *to, {_BULK[name]}"
    if name in ("__unset", "__threw", "__exception", "__catch_number"):
        return f"#define {name}() 0"
    if (copy := _REPEATED.get(name[2:-1])) and name[-1] in _UNITS:
        step = copy.replace("UNIT", _UNITS[name[-1]])
        start = "void *__a = (void *)(to); __auto_type __b = (from); __SIZE_TYPE__ __n = 0, __c = (count);"
        return f"#define {name}(to, from, count) ({{ {start} for (; __n < __c; __n++) {step}; }})"
    return (
        f"#define {name}(...) __builtin_trap()"
        if name in ("__trap", "__halt")
        else f"extern {types.declare(call.type, name + '()')};"
    )
