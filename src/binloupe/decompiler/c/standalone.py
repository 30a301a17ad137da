"""Writes a function as a file that gcc compiles alone, and that can be called in place of the original.

Its statements are those of the pseudocode. Arguments are declared so that they travel where the original's do, and
the objects on the stack lie as they do in the original's frame.
"""

import re
from typing import NamedTuple

from binloupe.decompiler.c import numbers
from binloupe.decompiler.c.function import Function
from binloupe.decompiler.c.prelude import Declarations, builtin_definition
from binloupe.decompiler.c.printer import INDENT, Printer
from binloupe.decompiler.c.spelling import ASSIGNMENT, POSTFIX, UNARY, Speller
from binloupe.decompiler.c.syntax import Code
from binloupe.decompiler.c.text import Mark, Text, join
from binloupe.decompiler.c.tree import Local, Statement
from binloupe.decompiler.calls.signatures import Argument, Signature
from binloupe.decompiler.types import Type
from binloupe.model.pseudocode import Line, Span

_HEAD = """\
#pragma GCC optimize("O0", "wrapv", "no-strict-aliasing", "fp-contract=off")
#define NULL ((void *)0)
#define __bit_cast(type, value) ({ union { __typeof__(value) from; type to; } __both = {value}; __both.to; })"""
_SHIFT = (
    "#define __shift(value, op, count) ({ __auto_type __v = +(value); unsigned long long __c = (count);"
    " __c < 8 * sizeof __v ? __v op __c : __v op (8 * sizeof __v - 1) op 1; })"
)
"""C leaves a shift by the whole width open."""
_WORD = re.compile(r"""(?:")(?:\\.|[^"])*"|'(?:\\.|[^'])'|(?:\.|->)?\w+""")
"""A name, or what may look like one: a literal or a member."""
_ALIGNMENT, _UNNAMED = 64, 512
"""The second is how many bytes of arguments on the stack can be reached through a pointer."""


class Standalone(NamedTuple):
    lines: list[Line]
    line_of: dict[Statement, int]
    name: str
    externals: dict[str, int]
    """The address of each name that it needs from the program itself."""


def standalone(function: Function) -> Standalone:
    return _Writer(function).write()


def _may_be_whole(shift: Code) -> bool:
    most = shift.operands[1].bound
    return most is None or most >= 8 * shift.type.size


def _marked(line: Line, marks: dict[str, Mark]) -> Line:
    found = ((word, marks[word[0]]) for word in _WORD.finditer(line.text) if word[0] in marks)
    return Line(line.text, line.addrs, [Span(*word.span(), mark.kind, mark.ref) for word, mark in found])


class _Writer(Speller):
    def __init__(self, function: Function) -> None:
        self._function, self._work, self._context = function, function.work, function.work.context
        self._types = Declarations(function.work.given.types)
        self._names: dict[Mark, str] = {}
        self._externals: dict[str, int] = {}
        self._declarations: dict[str, str] = {}
        addr = self._work.body.function.addr
        self._own = self._name(function.symbols.callee(addr))

    def write(self) -> Standalone:
        printer = Printer(self._function, self)
        body, prototype, start = printer.body(), self._prototype(), self._variables()
        head = [
            *_HEAD.split("\n"),
            *self._types.lines,
            *self._declarations.values(),
            "",
            prototype,
            "{",
            *start,
            *[""] * bool(start),
        ]
        marks = {name: mark for mark, name in self._names.items()}
        lines = [_marked(line, marks) for line in (*map(Line, head), *body, Line("}"))]
        line_of = {statement: len(head) + line for statement, line in printer.line_of.items()}
        return Standalone(lines, line_of, self._own, self._externals)

    def _name(self, mark: Mark) -> str:
        if mark not in self._names:
            name = re.sub(r"\W", "_", mark.text)
            while name in self._names.values():
                name += "_"
            self._names[mark] = name
        return self._names[mark]

    # Expressions

    def type_name(self, kind: Type) -> str:
        return self._types.declare(kind, "")

    def spell(self, code: Code, least: int = 0) -> Text:
        self._types.complete(code.type.target if code.type.kind == "pointer" else code.type)
        if code.op == "named":
            return self.spell(code.operands[0], least)
        if code.op == "call":
            return self._call(code)
        if code.op in ("<<", ">>") and _may_be_whole(code):
            self._declarations.setdefault("__shift", _SHIFT)
            value, count = (self.spell(operand, ASSIGNMENT) for operand in code.operands)
            return ["__shift(", *value, f", {code.op}, ", *count, ")"]
        if code.op == "=":
            # A compound assignment would hide a shift.
            text = [*self.spell(code.operands[0], UNARY), " = ", *self.spell(code.operands[1], ASSIGNMENT)]
            return text if least <= ASSIGNMENT else ["(", *text, ")"]
        if code.op == "va_start":
            return ["(", *join(", ", [self.spell(store) for store in code.operands[1:]]), ")"]
        return super().spell(code, least)

    def leaf(self, code: Code) -> Text:
        text = code.text
        if code.op == "builtin":
            name = str(text) if str(text).startswith("__") else f"__builtin_{text}"
            name = "__unmodelled" if name == "__asm" else name
            if definition := builtin_definition(code, name, self._types, self._context):
                self._declarations.setdefault(name, definition)
            return [name]
        if code.op == "number" and not re.fullmatch(r"[-~']?\d.*|'.*|NULL", str(text)):
            return [f"(({self.type_name(code.type)}){numbers.number(code.value)})"]
        if code.op == "real":
            return [re.sub(r"HUGE_VAL(\w?)", lambda found: f"__builtin_inf{found[1].lower()}()", str(text))]
        if not isinstance(text, Mark) or text.kind == "string":
            return [
                re.sub(
                    '^L"',
                    'u"' if code.type.kind == "pointer" and code.type.stride == 2 else 'U"',
                    text.text if isinstance(text, Mark) else text,
                )
            ]
        name = self._name(text)
        if text.kind == "variable" or name == self._own:
            return [name]
        imported = code.op == "import" or (code.op == "name" and code.value.is_imported)
        if not imported:
            self._externals[name] = code.value if text.kind == "function" else code.value.addr
        declaration = f"void {name}()" if text.kind == "function" else self._types.declare(code.type, name)
        self._declarations.setdefault(name, f"extern {declaration};")
        return [name]

    def _call(self, call: Code) -> Text:
        site, kinds = call.value
        target, *operands = call.operands
        values = [self.spell(operand, ASSIGNMENT) for operand in operands]
        if site.piece.ending == "system":
            self._declarations.setdefault("__syscall", "extern long __syscall();")
            return ["__syscall(", *join(", ", [["(long)(", *value, ")"] for value in values]), ")"]
        order = self._order(site.signature, len(kinds))
        parameters = [self.type_name(kinds[at]) if isinstance(at, int) else at for at in order]
        arguments: list[Text] = [values[at] if isinstance(at, int) else ["0"] for at in order]
        arguments += values[len(kinds) :]
        is_open = site.signature.variadic or (
            site.signature.convention.float_count and not site.signature.is_declared
        )
        listed = ", ".join([*parameters, *["..."] * bool(is_open and parameters)]) or "void"
        cast = self._types.declare(call.type, f"({self._attribute(site.signature)}*)({listed})")
        callee: Text = [f"(({cast})(void *)", *self.spell(target, POSTFIX), ")(", *join(", ", arguments), ")"]
        for argument, value in zip(site.signature.arguments, values, strict=True):
            if self._is_result_pointer(argument):
                register = argument.places[0].register
                return [
                    f'({{ register void *__result __asm__("{register}") = (void *)',
                    *value,
                    '; __asm__("" :: "r"(__result)); ',
                    *callee,
                    "; })",
                ]
        return callee

    # Where arguments travel

    def _is_result_pointer(self, argument: Argument) -> bool:
        return (
            bool(argument.places[0].register)
            and argument.places[0].register == self._context.convention.result_pointer
        )

    def _private(self, signature: Signature) -> list[str]:
        """The registers of gcc's `regparm`, if any of them is used in a way that no convention has."""
        used = {place.register for place in signature.places()}
        names = self._context.processor.convention("").private
        return list(names) if not self._context.integers and used & set(names) else []

    def _attribute(self, signature: Signature) -> str:
        pops = (
            signature.pops
            and signature.pops >= signature.stack_bytes(self._context)
            and self._context.header.os == "windows"
        )
        words = [*["regparm(3)"] * bool(self._private(signature)), *["stdcall"] * bool(pops)]
        if self._context.integers and signature.convention.attribute:
            words.append(signature.convention.attribute)
        return f"__attribute__(({', '.join(words)})) " if words else ""

    def _order(self, signature: Signature, count: int) -> list[int | str]:
        """The position of each argument, with the type of a stand-in for each register that is passed over."""
        context, arguments = self._context, signature.arguments[:count]
        kept = [at for at, argument in enumerate(arguments) if not self._is_result_pointer(argument)]
        if (
            signature.convention.positional
            or signature.convention.shadows
            or (context.integers and all(a.type for a in arguments) and signature.is_declared)
        ):
            return list(kept)
        integers = self._private(signature) or signature.convention.integers
        first = {arguments[at].places[0].register: at for at in kept}
        places = [place for argument in arguments for place in argument.places if place.register]
        used = {
            part.cell.name for place in places for part in context.registers.named(place.register, place.size)
        }
        stacked = [at for at in kept if not arguments[at].places[0].register]
        last = (
            len(integers)
            if stacked
            else max((n + 1 for n, name in enumerate(integers) if name in used), default=0)
        )
        whole = [first.get(name, "long") for name in integers[:last] if name in first or name not in used]
        return [*whole, *(at for at in kept if at not in whole and at not in stacked), *stacked]

    def _prototype(self) -> str:
        function, signature, convention = self._function, self._work.signature, self._context.convention
        names = [
            self._name(function.symbols.mark(local)) + "_passed" * local.in_memory
            for local in function.parameters
        ]
        parameters = [
            self._types.declare(function.parameters[at].type, names[at])
            if isinstance(at, int)
            else f"{at} unused{n}"
            for n, at in enumerate(self._order(signature, len(names)))
        ]
        saved = {place.register for place in self._work.saved}
        parameters += [f"__INTPTR_TYPE__ saved_{name}" for name in convention.integers if name in saved]
        parameters += [f"double saved_{name}" for name in convention.floats if name in saved]
        return self._attribute(signature) + self._types.declare(
            function.result, f"{self._own}({', '.join(parameters) or 'void'})"
        )

    def _variables(self) -> list[str]:
        function, lines = self._function, []
        for local, argument in zip(function.parameters, self._work.signature.arguments, strict=True):
            if self._is_result_pointer(argument):
                lines.append(
                    f'register void *__passed __asm__("{argument.places[0].register}"); __asm__("" : "=r"(__passed));'
                )
                lines.append(f"{self._declare(local)} = ({self.type_name(local.type)})__passed;")
        lines += [f"{self._declare(local)};" for local in function.variables if not local.in_memory]
        objects = [local for local in (*function.parameters, *function.variables) if local.in_memory]
        return [
            line if line[0] == "#" else INDENT + line
            for line in (*lines, *(self._frame(objects) if objects else ()))
        ]

    def _declare(self, local: Local) -> str:
        return self._types.declare(local.type, self._name(self._function.symbols.mark(local)))

    def _frame(self, objects: list[Local]) -> list[str]:
        work, pushed = self._work, self._context.processor.return_address
        offsets = [*(local.offset or 0 for local in objects), *(start for start, _ in work.memory), 0]
        below = pushed - min(offsets)
        entry = below + -below % _ALIGNMENT - pushed
        above = max(_UNNAMED, *((local.offset or 0) + local.type.size for local in objects)) * (
            max(offsets[:-1]) >= 0 or bool(work.saved)
        )
        # If gcc aligned the frame itself, it would no longer say truly where the arguments are.
        lines = [
            f"char __room[{entry + pushed + above + _ALIGNMENT}];",
            f"char *__frame = __room + (-(__UINTPTR_TYPE__)__room & {_ALIGNMENT - 1});",
        ]
        if above:
            copy = f"__frame[{entry + pushed} + __at] = ((char *)__builtin_dwarf_cfa())[__at];"
            lines.append(f"for (int __at = 0; __at < {above}; __at++) {copy}")
        for place in work.saved:
            if not place.register.endswith("_8"):
                name = f"saved_{place.register}"
                lines.append(f"*(__typeof__({name}) *)(__frame + {entry + place.offset}) = {name};")
        for local in objects:
            pointer = self.type_name(work.given.types.pointer(local.type))
            self._types.complete(local.type)
            name = self._name(self._function.symbols.mark(local))
            lines.append(f"#define {name} (*({pointer})(__frame + {entry + (local.offset or 0)}))")
        return lines
