"""Writes the patched program as a new file."""

import os
from pathlib import Path

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Region
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.produced_bytes import save_new
from binloupe.queries.file_details import applies, details
from binloupe.queries.targets import fail
from binloupe.workspace.source_file import naming

_CHECKSUM = 88
"""Its place after the PE signature."""


def save_patched(call: Call, name: str, warnings: list[str]) -> str:
    # The patches may have been made in this very call.
    program = call.workspace.current(call.binary, call.control)
    if not (patches := program.annotations.patches()):
        raise fail(call, Code.BAD_ARGUMENT, "It has no patch, so there is nothing to export.")
    container = program.header.details.get("container")
    if container and not any(s.offset != Region.NOT_IN_FILE for s in program.memory.segments):
        hint = "Convert it to a plain image, as objcopy -O binary does, and patch that."
        raise fail(call, Code.UNSUPPORTED, f"A patched {container} file cannot be written.", hint)
    original = call.original()
    with naming(call.binary.name):
        data = bytearray(original.read())
        mode = Path(os.fsdecode(original.path)).stat().st_mode
    pointers, word = call.binary.program.pointers, program.memory.pointer_size
    for start, patch in patches:
        for addr, byte in enumerate(patch, start):
            if (offset := program.memory.file_offset(addr)) is None:
                raise fail(call, Code.UNMAPPED, f"The patch at {addr:#x} is not in the file.", "Restore it.")
            data[offset] = byte
        if place := min(pointers.keys() & range(start - word + 1, start + len(patch)), default=0):
            warnings.append(f"The loader may relocate {place:#x}, and so change the patch at {start:#x}.")
    if program.header.format == "pe":
        _mend_checksum(data)
    if _is_signed(call):
        remedy = " macOS runs it only once it is signed again." * (program.header.format == "macho")
        warnings.append(f"The file is signed, and the patches break its signature.{remedy}")
    return os.fspath(save_new(call.workspace.policy, name, bytes(data), mode & 0o755))


def _mend_checksum(data: bytearray) -> None:
    """A file that has none is left with none."""
    at = int.from_bytes(data[0x3C:0x40], "little") + _CHECKSUM
    if any(data[at : at + 4]):
        data[at : at + 4] = bytes(4)
        # A sum of 16-bit words with the carries added back is the whole file's remainder by 0xffff.
        total = (int.from_bytes(data, "little") - 1) % 0xFFFF + 1
        data[at : at + 4] = (total + len(data) & 0xFFFF_FFFF).to_bytes(4, "little")


def _is_signed(call: Call) -> bool:
    try:
        return applies(call, "signature") and bool(details(call, "signature"))
    except BinloupeError:
        call.control.check()
        return True  # Only a signature that is there can be unreadable.
