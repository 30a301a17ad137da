"""The arguments that a format string calls for."""

from binloupe.decompiler.c.literals import text_at
from binloupe.decompiler.calls.signatures import Argument, Signature
from binloupe.decompiler.context import Callee, Context
from binloupe.decompiler.types import Type, Typer
from binloupe.library.format_strings import conversions, is_made_of

_USUAL = "diouxXcspfeEgG"
_WORDS = ("form", "fmt", "printf", "scanf")


def formatted(
    context: Context, types: Typer, signature: Signature, callee: Callee | None, text: int
) -> list[Argument] | None:
    """Those that follow the named ones, if the last of these is a format and the string at `text` is given for it."""
    if (position := signature.format) is None:
        return None
    argument, name = signature.arguments[position], callee.name if callee else ""
    if signature.owner and not any(word in argument.name.lower() + name for word in _WORDS):
        return None
    unit = argument.type.text_unit if argument.type else 1
    string = text_at(context.program, text, unit=unit)
    # A program's own function may give the letters other meanings.
    if string is None or (
        not signature.owner and ("%" not in string.text or not is_made_of(string.text, _USUAL))
    ):
        return None
    found = conversions(string.text)
    if any(conversion.position for conversion in found):
        return None
    names = [
        n for conversion in found for n in conversion.argument_types(scanning="scanf" in name, wide=unit > 1)
    ]
    kinds = [_type(types, name) for name in names]
    pointer = signature.convention.result_pointer
    named = [a for a in signature.arguments if not pointer or a.places[0].register != pointer]
    shapes = [(a.type or types.integer(a.size)).shape() for a in named] + [kind.shape() for kind in kinds]
    fixed = 0 if signature.convention.variadic == "integers" else len(named)
    return list(map(Argument, signature.convention.arguments(shapes, fixed)[len(named) :], kinds))


def _type(types: Typer, name: str) -> Type:
    return types.pointer(_type(types, name[:-1])) if name[-1] == "*" else types.named(name).plain
