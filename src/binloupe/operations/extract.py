"""What a file carries: programs, archives, compressed streams, resources and its overlay."""

from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.survey import Detail
from binloupe.model.text import safe_name
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import Row
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.produced_bytes import Delivery, Produced, deliver
from binloupe.operations.framework.views import View, table_of
from binloupe.queries.file_details import applies, details
from binloupe.queries.targets import fail
from binloupe.workers.tasks.carve import CarveTask


class Extract(Delivery, kw_only=True, frozen=True):
    item: Annotated[int, Meta(description="Its number in the list; leave out to list", ge=0)] = 0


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
    """Carve embedded files. Lists programs, archives and their members, compressed streams, resources and the
    overlay; or reads, opens or saves one of them."""
    result = Extracted()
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
    if not request.item:
        if request.open or request.out or request.child_arch:
            raise BinloupeError(Code.BAD_ARGUMENT, "Name the item to open or save.")
        result.items = call.fill(
            result, range(len(found)), lambda position: _item(position + 1, found[position])
        )
        return result
    if request.item > len(found):
        raise fail(call, Code.UNKNOWN_TARGET, f"There are {len(found)} items, and no item {request.item}.")
    chosen = found[request.item - 1]
    data = call.remember(
        lambda: call.run(CarveTask(call.original(), chosen)), weight=lambda data: len(data) // 100
    )
    deliver(call, request, result, data, f"{safe_name(chosen.name)} at file:{chosen.offset or 0:#x}")
    return result


def _item(number: int, detail: Detail) -> Item:
    kind, _, name = detail.name.partition(":")
    size = None if kind == "zip" and name else detail.size
    kind += " member" * (kind in ("zip", "tar") and bool(name))
    return Item(
        item=number,
        kind=kind,
        file_offset=hex(detail.offset or 0),
        size=size,
        name=safe_name(name),
        note=detail.value,
    )


OPERATION = Operation(extract, "extract", ("item",), read_only=False, repeatable=False)
