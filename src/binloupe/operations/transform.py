"""Decoding given bytes, or a range of a program's."""

from typing import Annotated

from msgspec import Meta

from binloupe.model.containers import LARGEST
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.notation import number
from binloupe.model.text import shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import about
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.produced_bytes import Delivery, Produced, deliver
from binloupe.queries.targets import fail, file_offset_in, find_address
from binloupe.workers.tasks.decode import DecodeTask


class Transform(Delivery, kw_only=True, frozen=True):
    steps: Annotated[tuple[str, ...], Meta(max_length=32)] = ()
    data: Annotated[str, about("The input as text, instead of a target")] = ""
    target: Annotated[str, about("Where the input starts; file:0x… reaches the overlay")] = ""
    size: Annotated[
        int, Meta(description="By default the string or datum at the target", ge=0, le=LARGEST)
    ] = 0


def transform(call: Call, request: Transform) -> Produced:
    """Decode, decrypt or decompress bytes. Steps: hex, base64[:alphabet], xor:KEY, xor-search[:known text], add:N,
    sub:N, rc4:KEY, aes-ecb:KEY, aes-cbc:KEY:IV, aes-ctr:KEY:IV, zlib, gzip, deflate, bzip2, xz, lzma, zstd, lz4,
    brotli, lznt1, xpress, reverse, slice:FROM:TO, utf-16, demangle. A key is hex:BYTES or str:TEXT."""
    if bool(request.data) == bool(request.target):
        raise BinloupeError(Code.BAD_ARGUMENT, "Give either data or a target.")
    task = DecodeTask(list(request.steps), request.data.encode())
    if request.target:
        _read_target(call, request, task)
    decoded = call.remember(
        lambda: call.run(task), weight=lambda found: len(found.data) // 100, of_binary=bool(request.target)
    )
    result = Produced(notes=decoded.notes)
    deliver(
        call,
        request,
        result,
        decoded.data,
        shorten(" | ".join([request.target or "data", *request.steps]), 200),
    )
    return result


def _read_target(call: Call, request: Transform, task: DecodeTask) -> None:
    if source := call.data_file:
        if not request.target.startswith("file:"):
            raise BinloupeError(
                Code.BAD_ARGUMENT, "It is not a program, so it has no addresses.", "Write file:0."
            )
        start = number(request.target.removeprefix("file:"), "target")
        if start < 0 or (left := source.size - start) < max(request.size, 1):
            raise BinloupeError(Code.UNMAPPED, f"The file has only {source.size:#x} bytes.")
        task.original, task.extent = source.original, (start, request.size or min(left, LARGEST))
        return
    program, offset = call.program, file_offset_in(call, request.target)
    if offset is not None:
        left = call.binary.source.size - offset
        if left < max(request.size, 1):
            raise fail(call, Code.UNMAPPED, f"The file has only {call.binary.source.size:#x} bytes.")
        task.original, task.extent = (
            call.original(),
            (offset, request.size or min(left, LARGEST)),
        )
        return
    addr = find_address(call, request.target)
    name, string = program.name_at(addr), program.string_at(addr)
    size = request.size or (name.size if name else 0) or (string.addr + string.size - addr if string else 0)
    if not size:
        raise fail(call, Code.BAD_ARGUMENT, f"Nothing says how many bytes are at {addr:#x}.", "Give size.")
    task.data = program.memory.read(addr, min(size, LARGEST))
    if len(task.data) < size:
        raise fail(call, Code.UNMAPPED, f"Only {len(task.data)} of {size} bytes are mapped at {addr:#x}.")


OPERATION = Operation(transform, "transform", ("steps",), read_only=False, repeatable=False, any_file=True)
