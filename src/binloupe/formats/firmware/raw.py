"""Loads code that has no headers, from a plain image or from a container."""

import io

from binloupe.arch import cortex_m, starts_in_mode
from binloupe.formats import sniff
from binloupe.formats.firmware import usb_images, vector_table
from binloupe.formats.firmware.contents import Contents, Run
from binloupe.formats.image import Image
from binloupe.formats.memory import Memory
from binloupe.formats.parts import add_entry_points
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import NO_BASE, Arch, Header, LoadOptions, Region


class NeedsProcessor(BinloupeError):
    """Nothing says what code it is. It has the contents, so that a caller can look for a likely answer."""

    def __init__(self, container: str, contents: Contents) -> None:
        if container:
            message = f"The {container} file does not say what processor it is for."
        else:
            message = f"{sniff.NOT_A_PROGRAM} data of an unknown kind."
        hint = "Give arch." if contents.is_placed else sniff.GIVE_OPTIONS
        super().__init__(Code.UNKNOWN_FORMAT, message, hint)
        self.contents = contents


def _unwrap(data: bytes, container: str) -> Contents:
    if container in (sniff.INTEL_HEX, sniff.S_RECORDS):
        from binloupe.formats.firmware.text_records import read_intel_hex, read_s_records

        return read_intel_hex(data) if container == sniff.INTEL_HEX else read_s_records(data)
    if container in (sniff.UF2, sniff.DFU):
        return usb_images.read_uf2(data) if container == sniff.UF2 else usb_images.read_dfu(data)
    return Contents([Run(0, data, 0)], is_placed=False)


def load_raw(data: bytes, options: LoadOptions) -> Image:
    program = sniff.executable_format(io.BytesIO(data))
    container = "" if program else sniff.container_of(io.BytesIO(data))
    contents, arch, base = _unwrap(data, container), options.arch, options.base
    warnings = contents.warnings
    if program:
        warnings.append(
            f"The file's {program.upper()} headers are ignored, because a base address was given."
        )
    if container:
        contents.details = {"container": container} | contents.details
    if kernel := sniff.boot_image(data):
        # It runs wherever it is put.
        arch, base = arch or kernel.arch, base or 0
    may_be_cortex = arch is None or arch in (cortex_m.ARCH, cortex_m.PROCESSOR)
    if base is None and contents.is_placed:
        base = contents.runs[0].addr
    elif base is None and may_be_cortex and (found := vector_table.base_of(contents.runs[0].data)):
        base, evidence = found
        contents.details["base_from"] = f"the vector table: {evidence or 'a guess'}"
        if not evidence:
            warnings.append(f"The base {base:#x} is a guess: others fit the vector table as well. Give base.")
    elif base is None:
        warnings.append(NO_BASE)
    image = _image(contents, arch or cortex_m.ARCH, base or 0)
    if may_be_cortex and vector_table.note_table(image):
        add_entry_points(image, "entry", [image.memory.pointer(image.tables["vectors"][0] + 4) or 0])
    elif arch is None:
        raise NeedsProcessor(container, contents)
    elif (
        contents.entry
        and (entry := contents.entry + image.header.base - contents.runs[0].addr) in image.memory
    ):
        add_entry_points(image, "entry", [entry | starts_in_mode(arch)])
    return image


def _image(contents: Contents, arch: Arch, base: int) -> Image:
    """A base that differs from a container's own moves all of it."""
    shift = base - contents.runs[0].addr
    segments = [
        Region("raw", run.addr + shift, len(run.data), run.offset, len(run.data), "rwx")
        for run in contents.runs
    ]
    if segments[-1].end > 1 << 8 * arch.pointer_size:
        raise BinloupeError(Code.BAD_ARGUMENT, f"At base {base:#x} the file does not fit in {arch} memory.")
    held = [memoryview(bytearray(run.data)) for run in contents.runs]
    memory = Memory(segments, held, arch.pointer_size, arch.byte_order)
    header = Header(format="raw", arch=arch, os="unknown", type="raw", base=base, details=contents.details)
    return Image(header, memory, warnings=contents.warnings)
