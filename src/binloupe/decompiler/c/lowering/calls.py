"""Calls, with their arguments and results, and what stands for an instruction."""

from binloupe.decompiler.c import numbers
from binloupe.decompiler.c.literals import identifier, quote
from binloupe.decompiler.c.lowering.memory import MemoryLowering
from binloupe.decompiler.c.syntax import Builtin, Called, Code
from binloupe.decompiler.c.tree import Expression
from binloupe.decompiler.calls.signatures import Argument
from binloupe.decompiler.types import Type
from binloupe.decompiler.work import Site
from binloupe.ir.semantics import UNREADABLE
from binloupe.library.constants import Constants
from binloupe.types.c_types import Signature


class CallLowering(MemoryLowering):
    def carrier(self, argument: Argument) -> Type:
        """A type that travels in those places."""
        if argument.type and argument.type.size >= argument.size:
            return argument.type
        registers, types = self._work.context.registers, self.types
        parts = [
            types.floating(place.size)
            if place.register
            and registers.cell_named(place.register) not in registers.general
            and place.size in (4, 8, 10)
            else types.integer(place.size)
            for place in argument.places
        ]
        is_number = argument.size <= 8 and all(part.kind == "int" for part in parts)
        return (
            parts[0]
            if len(parts) == 1
            else types.integer(argument.size)
            if is_number
            else types.several(parts)
        )

    def _call(self, node: Expression, wanted: Type | None) -> Code:
        site: Site = node.value
        signature, (target, *values) = site.signature, node.operands
        returns = self.carrier(signature.result) if signature.result else self.types.void
        is_open = signature.result and not signature.result.type and returns.kind == "int"
        if known := self.results.get(site):
            returns = known
        elif (wanted and wanted.is_tuple and returns.is_tuple and _are_alike(wanted, returns)) or (
            is_open and wanted and wanted.size == returns.size and wanted.kind in ("int", "pointer")
        ):
            returns = wanted
        kinds, arguments = [], []
        for position, (argument, value) in enumerate(zip(signature.arguments, values, strict=True)):
            kind = self.carrier(argument)
            code = self._named_constant(signature.owner, argument, value, kind) or self._argument(
                argument, value, kind
            )
            if not argument.type and self.is_pointer(code):
                kind = self.decayed(code.type)
            if signature.fixed is None or position < signature.fixed:
                kinds.append(kind)
            elif code.type.kind == "int":
                code = (
                    self.widened(code, kind.size)
                    if self.promoted(code.type).size <= max(kind.size, 4)
                    else self.cast(kind, code)
                )
            arguments.append(code)
        if site.piece.ending == "system":
            if signature.owner:
                arguments[0] = Code("number", kinds[0], [], values[0].value, f"SYS_{signature.owner}")
            return self.make(
                "call",
                returns,
                self.make("builtin", self.types.void, text="__syscall"),
                *arguments,
                value=Called(site, kinds),
            )
        callee = self._callee(target, returns)
        typed = callee.operands[0] if callee.op == "cast" else callee
        made = self.make("call", returns, callee, *arguments, value=Called(site, kinds))
        made.constants, made.remark = self.result_constants(site), self.virtual_calls.remark(node)
        own = typed.type.target if typed.type.kind == "pointer" else typed.type
        if isinstance(own.declared, Signature) and not signature.is_declared and site.callee is None:
            self._work.prototypes.setdefault(site.piece.last, (own.declared, own.library_name))
        return made

    def result_constants(self, site: Site) -> Constants | None:
        owner = site.signature.owner
        return self._work.context.library.constants(owner, "") if owner else None

    def _argument(self, argument: Argument, value: Expression, kind: Type) -> Code:
        if (
            value.op == "Address"
            and kind.text_unit
            and (literal := self._string(value, kind, is_declared=True))
        ):
            return self.assignable(literal, kind)
        if argument.type or kind.kind != "int":
            return self.given_to(value, kind)
        code = self.lower(value)
        return code if self.is_pointer(code) else self.assignable(code, kind)

    def _named_constant(self, owner: str, argument: Argument, value: Expression, kind: Type) -> Code | None:
        if (
            value.op != "Const"
            or not owner
            or kind.kind not in ("int", "pointer")
            or (kind.kind == "pointer" and not value.value)
        ):
            return None
        constants = self._work.context.library.constants(owner, argument.name)
        text = constants and constants.spell(value.value)
        number = numbers.natural(value.value, value.size) if kind.signed else value.value
        return Code("number", kind, [], number, text) if text else None

    def _callee(self, target: Expression, returns: Type) -> Code:
        if target.op in ("Global", "Import"):
            return self.lower(target)
        if (
            target.op == "Address"
            and target.local
            and target.local.addr is not None
            and not target.local.is_imported
        ):
            return self._global(
                Expression("Global", target.size, value=target.local.addr + target.value), None
            )
        kind = self.types.pointer(self.types.function(returns))
        code = self.lower(target, kind)
        own = code.type.target if code.type.kind == "pointer" else code.type
        is_callable = own.kind == "function" and (returns.kind == "void" or own.target.plain is returns.plain)
        return code if is_callable else self.cast(kind, code if self.is_pointer(code) else self.integer(code))

    def _vastart(self, node: Expression, _: Type | None) -> Code:
        last = self._symbols.mark(self.parameters[-1]) if self.parameters else ""
        return self.make("va_start", self.types.void, *map(self.lower, node.operands), text=last)

    def _alloca(self, node: Expression, _: Type | None) -> Code:
        kind = self.types.address
        size = self.given_to(node.operands[0], kind)
        return self.make(
            "builtin",
            self.types.void_pointer,
            size,
            value=Builtin("Alloca", [kind], node.value),
            text="alloca",
        )

    def _intrinsic(self, node: Expression, _: Type | None) -> Code:
        def holder(size: int) -> Type:
            return (
                self.types.floating(size)
                if size == 10
                else self.types.vector(size)
                if size > 8
                else self.types.integer(size, False)
            )

        operands = node.operands
        if node.value[:-1] in ("movs", "stos") and operands[-1].integer == 0:
            operands = operands[:-1]  # Forwards.
        returns = holder(node.size) if node.size else self.types.void
        kinds, arguments = [holder(operand.size) for operand in operands], []
        for position, operand in enumerate(operands):
            code = self._argument(Argument(()), operand, kinds[position])
            kinds[position] = self.decayed(code.type) if self.is_pointer(code) else kinds[position]
            arguments.append(code)
        name = f"__{identifier(node.value)}"
        if node.value == UNREADABLE and node.addr is not None:
            instruction = self._work.body.instruction(node.addr)
            arguments.append(
                self.make(
                    "symbol",
                    self.types.text,
                    value=0,
                    text=quote(f"{instruction.mnemonic} {instruction.operands}".strip()),
                )
            )
        about = node.value, node.size, [operand.size for operand in node.operands]
        return self.make("builtin", returns, *arguments, value=Builtin(node.op, kinds, about), text=name)


def _are_alike(first: Type, second: Type) -> bool:
    return [(m.type.size, m.type.kind == "float") for m in first.members] == [
        (m.type.size, m.type.kind == "float") for m in second.members
    ]
