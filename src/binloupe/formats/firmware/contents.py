"""What a container gives: bytes, and where it says that they go."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Region

MOST_RUNS = 4096


class Run(NamedTuple):
    addr: int
    data: bytes | bytearray
    offset: int = Region.NOT_IN_FILE
    """Where the file has these bytes as they are."""


@dataclass
class Contents:
    runs: list[Run]
    """In address order, and apart."""
    is_placed: bool = True
    """If not, there is one run, and the file does not say where it goes."""
    entry: int | None = None
    details: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def refuse(container: str, problem: str) -> NoReturn:
    raise BinloupeError(Code.DAMAGED, f"The {container} file is damaged: {problem}.")


def joined(container: str, unit: str, records: Iterable[tuple[int, bytes, int]]) -> list[Run]:
    """Each record has its address, its bytes, and the number of its line or block. Gaps take no memory."""
    runs: list[tuple[int, bytearray]] = []
    for addr, data, number in sorted(record for record in records if record[1]):
        if not runs or addr > runs[-1][0] + len(runs[-1][1]):
            if len(runs) == MOST_RUNS:
                message = f"The {container} file has more than {MOST_RUNS:,} separate runs of bytes."
                raise BinloupeError(Code.TOO_LARGE, message, "Fill the gaps, as objcopy --gap-fill does.")
            runs.append((addr, bytearray()))
        start, held = runs[-1]
        shared = held[addr - start : addr - start + len(data)]
        if not data.startswith(shared):
            refuse(container, f"{unit} {number} and another give different bytes at or after {addr:#x}")
        held += data[len(shared) :]
    if not runs:
        refuse(container, "it holds no data")
    return [Run(*run) for run in runs]
