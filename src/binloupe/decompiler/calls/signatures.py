"""Where a function's arguments and result travel, and their types where those are known."""

from collections.abc import Iterator

from msgspec import Struct

from binloupe.arch.record import Convention, Place, Shape
from binloupe.decompiler.context import Context
from binloupe.decompiler.types import Type, Typer
from binloupe.model.errors import BinloupeError, Code
from binloupe.types import c_types


class Argument(Struct):
    places: tuple[Place, ...]
    """The low part first."""
    type: Type | None = None
    name: str = ""
    is_sized: bool = True
    """If not, nothing shows how much of its register the callee reads."""

    @property
    def size(self) -> int:
        return sum(place.size for place in self.places)


class Signature(Struct):
    convention: Convention
    arguments: list[Argument] = []
    result: Argument | None = None
    fixed: int | None = None
    """How many arguments have names, if more may follow."""
    pops: int = 0
    is_declared: bool = False
    owner: str = ""
    """Its name in the type library."""

    @property
    def variadic(self) -> bool:
        return self.fixed is not None

    @property
    def format(self) -> int | None:
        """The argument that may say what the variadic ones are."""
        kind = self.arguments[self.fixed - 1].type if self.fixed else None
        return self.fixed - 1 if self.fixed and kind and kind.text_unit else None

    def places(self) -> Iterator[Place]:
        return (place for argument in self.arguments for place in argument.places)

    def stack_bytes(self, context: Context) -> int:
        end = max((place.offset + place.size for place in self.places() if not place.register), default=0)
        return max(end + -end % context.word - self.convention.first_stack, 0)


def declared_signature(context: Context, types: Typer, prototype: c_types.Signature) -> Signature:
    usual = context.convention
    convention = context.processor.conventions.get(prototype.convention or usual.name, usual)
    if prototype.variadic and convention.callee_pops:
        convention = usual
    returns = _widened(types.of(prototype.returns), types, convention)
    kinds = [
        _widened(_as_passed(types.of(field.type), types), types, convention) for field in prototype.parameters
    ]
    names = [field.name for field in prototype.parameters]
    fixed = 0 if prototype.variadic and convention.variadic == "integers" else len(kinds) + 1
    signature = Signature(convention, is_declared=True)
    places = convention.result(returns.shape()) if returns.size else ()
    if returns.kind == "float" and returns.size == 10:
        places = (Place("st0", 10),) if "st0" in context.registers.spans else places
    if places is None:
        returns = types.pointer(returns)
        if convention.result_pointer:
            signature.arguments.append(
                Argument((Place(convention.result_pointer, context.word),), returns, "result")
            )
        else:
            kinds, names = [returns, *kinds], ["result", *names]
            places = (Place(convention.results[0], context.word),)
            signature.pops = (
                context.word if convention.records == "stack" and not convention.largest_result else 0
            )
    if places:
        named = prototype.result_register
        signature.result = Argument(_in_register(context, named, returns.size) if named else places, returns)
        if convention.is_big_endian and not returns.is_scalar:
            signature.result = Argument(context.halves(places[::-1]))
    shapes = [kind.shape() if kind.size else Shape(context.word, context.word) for kind in kinds]
    registers = [""] * (len(kinds) - len(prototype.parameters)) + [p.register for p in prototype.parameters]
    unnamed = [shape for shape, register in zip(shapes, registers, strict=True) if not register]
    usual_places = iter(convention.arguments(unnamed, fixed))
    for kind, name, shape, register in zip(kinds, names, shapes, registers, strict=True):
        found = _in_register(context, register, shape.size) if register else next(usual_places)
        kind = types.pointer(kind) if convention.is_passed_by_pointer(shape) else kind
        if convention.is_big_endian and not kind.is_scalar:
            signature.arguments += _as_words(found[::-1], context.word)
        else:
            signature.arguments.append(Argument(found, kind, name))
    if prototype.variadic:
        signature.fixed = len(signature.arguments)
    if convention.callee_pops:
        signature.pops = signature.stack_bytes(context)
    return signature


def _widened(kind: Type, types: Typer, convention: Convention) -> Type:
    return types.floating(8) if convention.widens_floats and (kind.kind, kind.size) == ("float", 4) else kind


def _as_words(places: tuple[Place, ...], word: int) -> list[Argument]:
    """A structure's first member is at the high end of a big-endian register, so it is shown as plain words."""
    stacked = [p for p in places if not p.register]
    words = [
        Place("", word, at)
        for p in stacked
        for at in range(p.offset - p.offset % word, p.offset + p.size, word)
    ]
    return [
        Argument((place,))
        for place in (*(p._replace(size=max(p.size, word)) for p in places if p.register), *words)
    ]


def _in_register(context: Context, name: str, size: int) -> tuple[Place, ...]:
    parts = context.registers.named(name) if name in context.registers.spans else ()
    if (
        not parts
        or parts[0].offset
        or parts[0].cell not in context.registers.ordinary
        or size > parts[0].cell.size
    ):
        raise BinloupeError(
            Code.BAD_ARGUMENT, f"A prototype puts {size} bytes in `{name}`, which cannot pass them."
        )
    return (Place(parts[0].cell.name, size),)


def _as_passed(kind: Type, types: Typer) -> Type:
    if kind.name == "va_list" and kind.kind != "pointer":
        return types.void_pointer
    return (
        types.pointer(kind.target if kind.kind == "array" else kind)
        if kind.kind in ("array", "function")
        else kind
    )
