"""Joins what several units declare for one target."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from binloupe.model.errors import BinloupeError
from binloupe.model.image import Header
from binloupe.types.c_types import CType, Named, Signature
from binloupe.types.layout import Types, renamed
from scripts.type_libraries.reading import Declarations, with_names
from scripts.type_libraries.targets import Unit


def extent(types: Types, name: str) -> tuple[int, int] | None:
    """The size and the alignment, if the type has them."""
    try:
        return types.layout(Named(name))[:2]
    except BinloupeError:
        return None


def merge(into: Declarations, more: Declarations, header: Header, unit: Unit) -> None:
    """Add what is not there yet. A type that is there with another size is added under another name."""
    ours, theirs = Types(header, into.types), Types(header, more.types)
    sizes = {
        name: (extent(ours, name), extent(theirs, name)) for name in into.types.keys() & more.types.keys()
    }
    apart = {
        name: name + unit.suffix for name, (one, other) in sizes.items() if one and other and one != other
    }
    moved: Callable[[CType], CType] = partial(
        renamed, rename=lambda named: replace(named, name=apart.get(named.name, named.name))
    )
    for name, kind in more.types.items():
        is_opaque = isinstance(known := into.types.get(name), Named) and known.name == name
        if name in apart or known is None or is_opaque:
            into.types[apart.get(name, name)] = moved(kind)
    redirected = more.redirected if unit.plain_names else {}
    for table, additions in ((into.functions, more.functions), (into.redirected, redirected)):
        for name, signature in additions.items():
            added = moved(signature)
            assert isinstance(added, Signature)
            table[name] = with_names(table[name], added) if name in table else added
    for name, kind in more.variables.items():
        into.variables.setdefault(name, moved(kind))
    into.left_out += more.left_out
