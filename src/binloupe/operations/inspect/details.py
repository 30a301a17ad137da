"""The parts that a worker reads from the file."""

from collections.abc import Iterator

from binloupe.analysis.triage.structure import place_of
from binloupe.model.errors import BinloupeError
from binloupe.model.survey import Detail
from binloupe.model.text import safe_name
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import Row
from binloupe.queries import file_details

_LONGEST_VALUE = 1000


class DetailRow(Row, kw_only=True):
    addr: str | None = None
    """A target: an address, or `file:` and an offset for what is not loaded."""
    size: int | None = None
    name: str
    value: str
    continued: bool = False


def rows_of(call: Call, found: list[Detail]) -> Iterator[DetailRow]:
    for detail in found:
        value, addr = detail.value, place_of(call.program, detail)
        step = _LONGEST_VALUE if call.paged else len(value) + 1
        for at in range(0, len(value) or 1, step):
            yield DetailRow(
                addr=addr,
                size=detail.size,
                name=safe_name(detail.name),
                value=value[at : at + step],
                continued=at > 0,
            )


def hashes(call: Call, warnings: list[str]) -> Iterator[DetailRow]:
    stored = call.program.summary.file
    found = [Detail(name, getattr(stored, name)) for name in ("md5", "sha1", "sha256")]
    for part in (part for part in ("imphash", "tlsh", "ssdeep") if file_details.applies(call, part)):
        try:
            found += file_details.details(call, part)
        except BinloupeError as error:
            call.control.check()
            warnings.append(f"{part} is missing: {error}")
    return rows_of(call, found)
