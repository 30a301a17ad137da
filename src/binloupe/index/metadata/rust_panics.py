"""Names for the records that tell a Rust panic where in the source it is."""

import re
from collections.abc import Iterator

from binloupe.index.metadata.data import Data, datum
from binloupe.model.image import Symbol
from binloupe.model.index import Index

_BUILD_FOLDER = re.compile(r"^/rustc/\w+[/\\]|^.*[/\\]registry[/\\]src[/\\][^/\\]+[/\\]|^/rust/deps/")
_MOST_LINES, _MOST_COLUMNS = 1 << 20, 1 << 10


def panic_locations(data: Data, index: Index) -> Iterator[Symbol]:
    """A record is a file name's address and length, a line and a column."""
    files = {string.addr: string for string in index.strings if string.text.endswith(".rs")}
    for place, addr in data.holders(files):
        after = place + 2 * data.word
        line, column = data.number(after), data.number(after + 4)
        is_record = place in data.targets and data.pointer(place, 1) == files[addr].size
        if (
            is_record
            and 0 < line < _MOST_LINES
            and 0 < column < _MOST_COLUMNS
            and after not in data.image.pointers
        ):
            name = f"location:{_BUILD_FOLDER.sub('', files[addr].text)}:{line}:{column}"
            yield datum(place, name, after + 8 - place)
