"""Opens or saves a region of an emulated process, and lists the programs that appeared in it."""

from binloupe.formats.sniff import kind_of
from binloupe.model.emulation import Memories
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.notation import number
from binloupe.operations.emulate.result import Emulation, ProgramRow
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.produced_bytes import Delivery, Produced, deliver
from binloupe.queries.targets import find_address

_LARGEST = 64 << 20


def wanted(call: Call, text: str) -> tuple[int | None, int] | None:
    if not text.strip():
        return None
    place, colon, count = text.strip().rpartition(":")
    place, size = (place, number(count, "size")) if colon and count[:1].isdigit() else (text.strip(), 0)
    if not 0 <= size <= _LARGEST:
        raise BinloupeError(Code.TOO_LARGE, f"A dump has at most {_LARGEST >> 20} MB.")
    if place == "result":
        return None, size
    # The stack and the heap are in no segment of the file.
    return number(place, "address") if place.lower().startswith("0x") else find_address(call, place), size


def hand_over(call: Call, head: Emulation, memories: Memories, asked: str, out: str) -> None:
    if memories.offers:
        head.programs = [
            ProgramRow(kind=each.kind, addr=hex(each.addr), size=each.size) for each in memories.offers
        ]
    if not asked:
        return
    if (dump := memories.dump) is None or not dump.data:
        head.warnings.append("Nothing was dumped, since no memory is there when the run ends.")
        return
    is_raw = dump.is_code and not kind_of(dump.data[:4096])
    arch, base = (str(call.program.header.arch), hex(dump.addr)) if is_raw else ("", "")
    produced = Produced()
    deliver(
        call,
        Delivery(open=True, child_arch=arch, child_base=base, out=out),
        produced,
        dump.data,
        f"dumped at {dump.addr:#x}",
    )
    head.child, head.path = produced.child, produced.path
    head.detail = f"{head.detail} The dump has {len(dump.data):,} bytes from {dump.addr:#x}.".strip()
