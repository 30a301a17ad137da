"""The rows for data that differs between two builds."""

from binloupe.model.comparison import DataChange
from binloupe.model.text import safe_name, shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import Row

_MOST_BYTES, _MOST_USERS = 16, 5


class ChangedData(Row, kw_only=True):
    change: str
    old_addr: str | None = None
    new_addr: str | None = None
    section: str
    name: str = ""
    size: int
    old: str = ""
    new: str = ""
    used_by: list[str] = []


def data_row(old: Call, new: Call, change: DataChange) -> ChangedData:
    side, addr = (new, change.new or 0) if change.old is None else (old, change.old)
    section = side.program.section_at(addr)
    users = [shorten(side.names.at(user) or hex(user), 60) for user in change.users[:_MOST_USERS]]
    return ChangedData(
        change="added" if change.old is None else "removed" if change.new is None else "changed",
        old_addr=None if change.old is None else hex(change.old),
        new_addr=None if change.new is None else hex(change.new),
        section=safe_name(shorten(section.name, 60)) if section else "",
        name=shorten(side.names.around(addr) or "", 120),
        size=max(change.old_size, change.new_size),
        old=_bytes(old, change.old, change.old_size),
        new=_bytes(new, change.new, change.new_size),
        used_by=users + ["…"] * (len(change.users) > _MOST_USERS),
    )


def _bytes(call: Call, addr: int | None, size: int) -> str:
    shown = b"" if addr is None else call.program.memory.read(addr, min(size, _MOST_BYTES))
    return shown.hex(" ") + " …" * (size > _MOST_BYTES)
