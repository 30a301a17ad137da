"""C++ classes, from the run-time type information of Microsoft's compiler."""

import re

from binloupe.formats.demangling import full_name
from binloupe.index.metadata.data import Data
from binloupe.model.index import CxxClass, Vtable

_NAME = re.compile(rb"\.\?A[VU]")
_MOST_BASES = 64
_DESCRIPTOR_FIELD = 12
"""In a complete object locator: after a version, the table's offset in the object, and one more offset."""


def classes(data: Data) -> list[CxxClass]:
    is_wide = data.word == 8
    # 64-bit records hold offsets from the image's base, and 32-bit ones addresses.
    origin = data.image.header.base if is_wide else 0
    found = {}
    for addr in data.search(_NAME):
        mangled, start = data.text(addr), addr - 2 * data.word
        if mangled.endswith("@@") and start in data.memory and not data.pointer(start, 1):
            name = full_name(f"??_R0{mangled[1:]}@8").partition(" `RTTI")[0].partition(" ")[2]
            found[start - origin] = CxxClass(name or mangled[4:-2], start, addr + len(mangled) + 1 - start)
    locators = {
        place - _DESCRIPTOR_FIELD: found[value]
        for place, value in data.holders(found, 4)
        if data.number(place - _DESCRIPTOR_FIELD) == is_wide
    }
    for place, locator in data.holders(locators):
        if not (methods := data.methods(place + data.word)):
            continue
        each, hierarchy = locators[locator], origin + data.number(locator + 16)
        each.vtables.append(Vtable(place + data.word, each.name, [], methods, data.number(locator + 4)))
        count, array = data.number(hierarchy + 8), origin + data.number(hierarchy + 12)
        records = (origin + data.number(array + 4 * n) for n in range(1, min(count, _MOST_BASES)))
        each.bases = [base.name for record in records if (base := found.get(data.number(record)))]
    return list(found.values())
