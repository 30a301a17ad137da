"""A struct that C lays out with its members at given offsets."""

from collections.abc import Mapping

from binloupe.types.c_types import Array, Field, Named, Record
from binloupe.types.layout import Types


def record_with(types: Types, members: Mapping[int, Field], size: int = 0) -> Record:
    """The gaps become arrays of bytes. Of two members that overlap, the first in memory stays."""
    fields, end, alignment, is_aligned = list[Field](), 0, 1, True

    def fill_to(offset: int) -> None:
        if offset > end:
            fields.append(Field(f"gap_{end:x}", Array(Named("char"), offset - end)))

    for offset, member in sorted(members.items()):
        if offset >= end:
            fill_to(offset)
            fields.append(member)
            own = types.layout(member.type)
            end, alignment = offset + own.size, max(alignment, own.alignment)
            is_aligned &= offset % own.alignment == 0
    fill_to(size)
    return Record(tuple(fields), pack=0 if is_aligned and not (size >= end and size % alignment) else 1)
