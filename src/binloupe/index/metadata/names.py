"""Runs each reader of metadata, and keeps the names that nothing better has given."""

from itertools import chain

from binloupe.index.metadata.data import Data
from binloupe.index.metadata.go_types import go_types
from binloupe.index.metadata.guids import known_guids
from binloupe.index.metadata.objective_c import add_objective_c
from binloupe.index.metadata.rust_panics import panic_locations
from binloupe.index.metadata.virtuals import add_classes
from binloupe.model.index import Index


def add_metadata(data: Data, index: Index, *, is_go: bool) -> None:
    found = list(
        chain(
            add_objective_c(data, index),
            add_classes(data, index),
            known_guids(data),
            go_types(data) if is_go else (),
            panic_locations(data, index),
        )
    )
    if not found:
        return
    taken = {symbol.addr for symbol in data.image.symbols}
    unnamed = {each.addr: each for each in index.functions if not each.name and each.kind != "fragment"}
    for symbol in found:
        if symbol.addr not in taken and (symbol.kind == "data" or symbol.addr in unnamed):
            taken.add(symbol.addr)
            index.names.append(symbol)
