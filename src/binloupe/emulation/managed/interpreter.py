"""Runs the IL of methods, with models for what they call in the framework."""

import time
import zlib
from functools import cache
from typing import Any

from binloupe.emulation.managed import arithmetic, ciphers  # noqa: F401 (it adds its models)
from binloupe.emulation.managed.framework import MODELS
from binloupe.emulation.managed.values import (
    Array,
    Instance,
    Long,
    Pointer,
    Stop,
    Unknown,
    as_stored,
    keyword_of,
    limited,
    units,
    zero_of,
)
from binloupe.model.managed import SUFFIXES, Member, Method, Op
from binloupe.store.program import Program

FAULTS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, zlib.error)
"""What a wrong value makes of an instruction or a model. The real runtime would throw, or has another overload."""
_DEEPEST = 60
_SILENT = ("nop", "volatile", "tail", "unaligned", "readonly", "constrained", "castclass", "break")


class Frame:
    def __init__(self, method: Method, arguments: list[Any]) -> None:
        self.method, self.arguments = method, arguments
        self.locals = list(map(zero_of, method.locals))
        self.stack: list[Any] = []

    def pop(self, count: int) -> list[Any]:
        if count > len(self.stack):
            raise Stop("its stack runs empty")
        taken, self.stack = self.stack[len(self.stack) - count :], self.stack[: len(self.stack) - count]
        return taken


def taken_by(op: Op) -> int:
    """The values that a call takes from the stack."""
    assert op.member
    return len(op.member.parameters or ()) + (not op.member.is_static and op.name != "newobj")


class Interpreter:
    def __init__(self, program: Program, deadline: float) -> None:
        self.program, self.deadline = program, deadline
        self.method = cache(program.method)
        self.statics: dict[int, Any] = {}
        self.read_statics: set[int] = set()
        self._initialised: set[str] = set()
        self._depth = 0

    def call(self, member: Member, arguments: list[Any], *, is_new: bool = False) -> Any:
        if unknown := next((each for each in arguments if isinstance(each, Unknown)), None):
            raise Stop(f"an argument {unknown.reason}")
        if member.outs is None:
            if (model := MODELS.get((member.owner.name, member.name))) is None:
                raise Stop(f"{member.owner.full_name}::{member.name} has no model")
            try:
                found = model(member, *arguments)
            except FAULTS as error:
                raise Stop(
                    f"{member.owner.name}::{member} fails, or has no model: {str(error)[:80]}"
                ) from None
            return as_stored(found, keyword_of(member.type))
        if (method := self.method(member.addr)) is None:
            raise Stop(f"{member.owner.full_name}::{member.name} has no IL")
        made = [Instance(member.owner.full_name)] * is_new
        found = self._run(Frame(method, [*made, *arguments]), method.code[0].addr)
        return made[0] if made else as_stored(found, keyword_of(member.type))

    def _run(self, frame: Frame, start: int) -> Any:
        """Until it returns, or a `finally` ends."""
        code = frame.method.code
        places = {op.addr: n for n, op in enumerate(code)}
        if self._depth > _DEEPEST:
            raise Stop("its calls nest too deeply")
        self._depth += 1
        at = places[start]
        try:
            while (op := code[at]).name not in ("ret", "endfinally"):
                if not op.targets:
                    self.step(frame, op)
                target = self.jump(frame, op) if op.targets else None
                at = at + 1 if target is None else places[target]
        except FAULTS as error:
            op = code[min(at, len(code) - 1)]
            raise Stop(f"{op.name} at {op.addr:#x} fails: {str(error)[:80]}") from None
        finally:
            self._depth -= 1
        return frame.stack[-1] if frame.stack else None

    def jump(self, frame: Frame, op: Op) -> int | None:
        if time.monotonic() > self.deadline:
            raise Stop("the time ran out")
        if op.name == "leave":
            for handler in frame.method.handlers:
                is_left = (
                    handler.start <= op.addr < handler.end
                    and not handler.start <= op.targets[0] < handler.end
                )
                if handler.kind == "finally" and is_left:
                    self._run(frame, handler.first)
        if op.name in ("br", "leave"):
            return op.targets[0]
        given = frame.pop(1 if op.name in ("switch", "brtrue", "brfalse") else 2)
        if unknown := next((each for each in given if isinstance(each, Unknown)), None):
            raise Stop(f"a test {unknown.reason}")
        if op.name == "switch":
            return op.targets[given[0]] if 0 <= given[0] < len(op.targets) else None
        is_taken = (
            arithmetic.compare(op.name[1:], *given)
            if given[1:]
            else (given[0] not in (None, 0)) == (op.name == "brtrue")
        )
        return op.targets[0] if is_taken else None

    def step(self, frame: Frame, op: Op) -> None:
        word = op.name.partition(".")[0]
        if word in ("call", "callvirt", "newobj") and op.member:
            if time.monotonic() > self.deadline:
                raise Stop("the time ran out")
            found = self.call(op.member, frame.pop(taken_by(op)), is_new=word == "newobj")
            frame.stack += [found] * (word == "newobj" or op.member.type.name != "void")
        elif word.startswith("st") or word == "initobj":
            (value,) = frame.pop(1) if word != "initobj" else [zero_of(op.type)]
            place, name = self._place(frame, op, word)
            place.holder[place.key] = as_stored(value, name)
        elif word in ("ldloc", "ldarg", "ldsfld", "ldfld", "ldelem", "ldind", "ldobj"):
            place, name = self._place(frame, op, word)
            frame.stack.append(as_stored(place.get(), SUFFIXES.get(op.name.partition(".")[2], name)))
        elif word in ("ldloca", "ldarga", "ldsflda", "ldflda", "ldelema"):
            place = self._place(frame, op, word)[0]
            frame.stack.append(place)
        elif word not in _SILENT:
            found = self._compute(frame, op, word)
            frame.stack += found

    def _place(self, frame: Frame, op: Op, word: str) -> tuple[Pointer, str]:
        """With the keyword of its type, if that is known."""
        if "loc" in word:
            return Pointer(frame.locals, int(op.number)), keyword_of(frame.method.locals[int(op.number)])
        if "arg" in word:
            return Pointer(frame.arguments, int(op.number)), ""
        if op.member:
            holder = self._statics_for(op.member, word) if "sfld" in word else self._fields_of(*frame.pop(1))
            holder.setdefault(op.member.addr, zero_of(op.member.type))
            return Pointer(holder, op.member.addr), keyword_of(op.member.type)
        if "elem" in word:
            array, index = frame.pop(2)
            if not 0 <= index < len(array.items):
                raise Stop("it throws IndexOutOfRangeException")
            return Pointer(array.items, index), array.element
        return frame.pop(1)[0], keyword_of(op.type) or SUFFIXES[op.name.partition(".")[2]]

    @staticmethod
    def _fields_of(owner: Any) -> dict[Any, Any]:
        if not isinstance(owner, Instance):
            raise Stop("it uses a field of a structure, of null, or of an object that is not known")
        return owner.fields

    def _statics_for(self, field: Member, word: str) -> dict[int, Any]:
        if field.outs is None:
            if (field.owner.name, field.name) != ("string", "Empty"):
                raise Stop(f"{field.owner.full_name}::{field.name} has no model")
            return {field.addr: ""}
        self.initialise(field.owner.full_name)
        self.read_statics |= {field.addr} if word != "stsfld" else set()
        return self.statics

    def initialise(self, owner: str) -> None:
        """Runs a type's static constructor, once."""
        if owner not in self._initialised:
            self._initialised.add(owner)
            for name in self.program.named(f"{owner}::.cctor"):
                if method := self.method(name.addr):
                    self.run_initialiser(method)

    def run_initialiser(self, method: Method) -> None:
        self.call(method.member, [])

    def _compute(self, frame: Frame, op: Op, word: str) -> list[Any]:
        if word in arithmetic.BINARY:
            return [arithmetic.binary(op.name, *frame.pop(2))]
        if word in ("ceq", "cgt", "clt"):
            given = frame.pop(2)
            if any(isinstance(each, Unknown) for each in given):
                raise TypeError("a value is not known")
            return [int(arithmetic.compare(op.name[1:], *given))]
        match word:
            case "ldc":
                return [Long(op.number) if op.name == "ldc.i8" else op.number]
            case "ldstr":
                return [units(op.text.decode("utf-16-le", "surrogatepass"))]
            case "ldnull":
                return [None]
            case "ldtoken" if op.member and op.member.size:
                return [self.program.memory.read(op.member.addr, limited(op.member.size))]
            case "throw" | "rethrow":
                raise Stop("it throws an exception")
            case "dup" | "pop":
                return frame.pop(1) * 2 * (word == "dup")
            case "neg" | "not":
                (value,) = frame.pop(1)
                return [arithmetic.binary("mul" if word == "neg" else "xor", value, -1)]
            case "conv":
                return [arithmetic.convert(op.name, *frame.pop(1))]
            case "newarr":
                return [Array(keyword_of(op.type), [zero_of(op.type)] * limited(*frame.pop(1)))]
            case "ldlen":
                return [len(frame.pop(1)[0].items)]
            case "box":
                return [
                    Instance(keyword_of(op.type), {"boxed": each}) if isinstance(each, int | float) else each
                    for each in frame.pop(1)
                ]
            case "unbox" if op.name == "unbox.any":
                return [
                    each.fields.get("boxed", each) if isinstance(each, Instance) else each
                    for each in frame.pop(1)
                ]
        raise Stop(f"{op.name} at {op.addr:#x} has no model")
