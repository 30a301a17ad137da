"""What a file carries: an archive's members, or programs, archives, compressed streams, resources and its overlay."""

from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from binloupe.model.containers import Member
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.survey import Detail
from binloupe.model.text import safe_name, shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import Row, about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.produced_bytes import Delivery, Produced, deliver
from binloupe.operations.framework.views import View, table_of
from binloupe.queries.file_details import applies, details
from binloupe.workers.task import Task
from binloupe.workers.tasks.carve import CarveTask, FindEmbeddedTask
from binloupe.workers.tasks.member import ListMembersTask, MemberTask
from binloupe.workspace.source_file import naming

Password = Annotated[str, about("If not infected or malware")]
_LONGEST_NAME = 300


class Extract(Delivery, kw_only=True, frozen=True):
    item: Annotated[int, Meta(description="Its number in the list; leave out to list", ge=0)] = 0
    password: Password = ""


class Item(Row, kw_only=True):
    item: int
    kind: str
    file_offset: str
    size: int | None
    name: str = ""
    note: str = ""


class Extracted(Produced, kw_only=True):
    items: list[Item] | UnsetType = UNSET

    def present(self) -> list[View]:
        return super().present() if self.items is UNSET else [table_of(self.items)]


def extract(call: Call, request: Extract) -> Extracted:
    """List an archive's members, or carve embedded programs, archives, streams, resources and the overlay; or
    read, open or save one."""
    result = Extracted()
    if not request.item and (request.open or request.out or request.child_arch):
        raise BinloupeError(Code.BAD_ARGUMENT, "Name the item to open or save.")
    if call.data_file and call.data_file.is_archive():
        with naming(call.data_file.path):
            listing = call.run(ListMembersTask(call.original(), request.password))
        items = [member_item(number, listing.kind, m) for number, m in enumerate(listing.members, 1)]
        found = []
    else:
        found = _carved(call, result)
        items = [_item(number, detail) for number, detail in enumerate(found, 1)]
    if not request.item:
        result.items = call.fill(result, items, lambda item: item)
        return result
    assert call.source
    with naming(call.source.path.name if call.data_file else call.binary.name):
        if (position := request.item - 1) >= len(items):
            raise BinloupeError(
                Code.UNKNOWN_TARGET, f"There are {len(items)} items, and no item {request.item}."
            )
        task: Task[bytes]
        if found:
            task = CarveTask(call.original(), found[position], request.password)
            how = f"{safe_name(found[position].name)} at file:{found[position].offset or 0:#x}"
        else:
            task = MemberTask(call.original(), position, request.password)
            how = f"the member {items[position].name}"
        data = call.remember(lambda: call.run(task), weight=lambda data: len(data) // 100)
    deliver(call, request, result, data, how)
    return result


def _carved(call: Call, result: Extracted) -> list[Detail]:
    if call.data_file:
        return call.run(FindEmbeddedTask(call.original()))
    found: list[Detail] = []
    for part in ("embedded", "overlay", "resources"):
        try:
            rows = details(call, part) if applies(call, part) else []
        except BinloupeError as error:
            call.control.check()
            result.warnings.append(str(error))
        else:
            found += [
                Detail(f"resource:{r.name}", r.value, None, r.offset, r.size) if part == "resources" else r
                for r in rows
            ]
    return found


def member_item(number: int, kind: str, member: Member) -> Item:
    return Item(
        item=number,
        kind=f"{kind} member",
        file_offset=hex(member.offset),
        size=member.size,
        name=shorten(safe_name(member.name), _LONGEST_NAME),
        note=shorten(member.note, _LONGEST_NAME),
    )


def _item(number: int, detail: Detail) -> Item:
    kind, _, name = detail.name.partition(":")
    size = None if kind in ("zip", "7z", "resources") and name else detail.size
    kind += " member" * (kind not in ("resource", "kernel") and bool(name))
    return Item(
        item=number,
        kind=kind,
        file_offset=hex(detail.offset or 0),
        size=size,
        name=shorten(safe_name(name), _LONGEST_NAME),
        note=detail.value,
    )


OPERATION = Operation(extract, "extract", ("item",), read_only=False, repeatable=False, any_file=True)
