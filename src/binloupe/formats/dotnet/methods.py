"""Gives a method's instructions their operands in full."""

import re
from collections.abc import Callable
from typing import Any

from binloupe.formats.dotnet.metadata import FIELD, MEMBER_REF, METHOD, METHOD_SPEC, SIGNATURE, Metadata
from binloupe.formats.dotnet.signatures import Generics
from binloupe.model.managed import Handler, Member, Method, Op, primitive

USER_STRING = 0x70
_NUMBERED = re.compile(r"(ldarg|ldloc|stloc|ldc\.i4)\.(m1|\d)")
Text = Callable[[int], tuple[int, bytes]]
"""The address and the bytes of a user string."""


def method_of(metadata: Metadata, token: int, addr: int, body: Any, text: Text) -> Method:
    generics = metadata.generics(token)
    member = metadata.member(token, generics)
    named = {each.row.Sequence: str(each.row.Name) for each in metadata.row(token).ParamList if each.row}
    declared = body.local_var_sig_tok
    variables = metadata.blob(metadata.row(declared.value).Signature, generics).types() if declared else []
    return Method(
        member,
        metadata.modifiers(token),
        [named.get(number, "") for number in range(1, len(member.parameters or ()) + 1)],
        [kind for kind, _ in variables],
        [number for number, (_, is_pinned) in enumerate(variables) if is_pinned],
        [_handler(metadata, generics, addr + body.header_size, each) for each in body.exception_handlers],
        [_op(metadata, generics, addr, step, text) for step in body.instructions],
    )


def _handler(metadata: Metadata, generics: Generics, start: int, given: Any) -> Handler:
    places = [start + at for at in (given.try_start, given.try_end, given.handler_start, given.handler_end)]
    first, second, third, fourth = places
    if given.is_catch():
        return Handler(
            "catch", first, second, third, fourth, 0, metadata.type(given.catch_type.value, generics)
        )
    if given.is_filter():
        return Handler("filter", first, second, third, fourth, start + given.filter_start)
    return Handler("finally" if given.is_finally() else "fault", first, second, third, fourth)


def _op(metadata: Metadata, generics: Generics, addr: int, step: Any, text: Text) -> Op:
    name, operand = step.opcode.name.removesuffix(".s"), step.operand
    op = Op(addr + step.offset, name)
    if numbered := _NUMBERED.fullmatch(name):
        op.name, op.number = numbered[1], -1 if numbered[2] == "m1" else int(numbered[2])
    elif name == "switch" or step.is_br() or step.is_cond_br() or step.is_leave():
        op.targets = tuple(addr + target for target in (operand if name == "switch" else [operand]))
    elif isinstance(operand, int | float):
        op.number = operand
    elif hasattr(operand, "index"):
        op.number = operand.index
    elif operand is not None:
        token, table = operand.value, operand.value >> 24
        if table == USER_STRING:
            op.number, op.text = text(token)
        elif table in (FIELD, METHOD, MEMBER_REF, METHOD_SPEC):
            op.member = metadata.member(token, generics)
        elif table == SIGNATURE:
            kind, parameters, is_static = metadata.blob(metadata.row(token).Signature, generics).member()
            op.member = Member(primitive("object"), "", kind, parameters, is_static, 0)
        else:
            op.type = metadata.type(token, generics)
    return op
