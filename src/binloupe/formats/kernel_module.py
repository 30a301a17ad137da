"""What makes an ELF object a Linux kernel module."""

from collections.abc import Iterator

from binloupe.formats.image import Image
from binloupe.formats.memory import Memory
from binloupe.formats.parts import EntryKind
from binloupe.model.image import EntryPoint, Region

_ENTRIES: dict[str, EntryKind] = {"init_module": "init", "cleanup_module": "fini"}
_IN_THE_HEADER = {"name": "module", "license": "license", "vermagic": "vermagic"}
_LONGEST_INFO = 1 << 20


def modinfo(memory: Memory, sections: list[Region]) -> Iterator[tuple[int, str, str]]:
    """The address, key and value of each field."""
    for section in sections:
        if section.name == ".modinfo" and section.perms != "---":
            addr = section.start
            for field in bytes(memory.view(addr, min(section.size, _LONGEST_INFO))).split(b"\0"):
                key, equals, value = field.decode(errors="replace").partition("=")
                if equals:
                    yield addr, key, value
                addr += len(field) + 1


def describe(image: Image) -> None:
    if image.header.type != "driver":
        return
    for _, key, value in modinfo(image.memory, image.sections):
        if key in _IN_THE_HEADER:
            image.header.details.setdefault(_IN_THE_HEADER[key], value.strip())
    image.header.libraries = [
        name
        for _, key, value in modinfo(image.memory, image.sections)
        if key == "depends"
        for name in filter(None, value.split(","))
    ]
    for symbol in image.symbols:
        if symbol.raw in _ENTRIES and symbol.kind == "function":
            image.entry_points.append(EntryPoint(symbol.addr, _ENTRIES[symbol.raw], symbol.thumb))
