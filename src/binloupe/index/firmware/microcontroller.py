"""A Cortex-M image's memory map, and the handlers in its vector table."""

from collections import Counter
from collections.abc import Iterator

from binloupe.arch import cortex_m
from binloupe.formats.image import Image
from binloupe.formats.memory_map import add_region
from binloupe.index.function_starts import Starts
from binloupe.index.space import Space
from binloupe.model.annotations import MappedRegion
from binloupe.model.image import Symbol
from binloupe.model.index import Reference, RefKind

_BANK, _PAGE, _STEP = 1 << 20, 1 << 12, 1 << 10
_CLEARED = 128


def add_memory_map(image: Image) -> None:
    """The user's regions go first, so they replace what is worked out here."""
    for start, region in image.overrides.regions:
        add_region(image, start, region)
    if "vectors" not in image.tables:
        return
    table = image.tables["vectors"][0]
    stack, reset = (image.memory.pointer(table + offset) or 0 for offset in (0, 4))
    used = [stack - 1]
    if image.header.format == "raw":
        from binloupe.index.firmware.startup import Startup

        startup = Startup(image, stack)
        startup.run(reset)
        # Some chips have peripherals where others have RAM, but nothing clears those.
        sizes = Counter(addr // _BANK for addr in startup.written)
        used += [addr for addr in startup.written if sizes[addr // _BANK] >= _CLEARED]
        for copy in startup.copies():
            add_region(image, copy.start, MappedRegion("copy", copy.size, "data", copy.source))
    for bank in _banks(used):
        add_region(image, bank.start, MappedRegion("ram", len(bank), "ram"))
    for name, span in (("peripherals", cortex_m.PERIPHERALS), ("system", cortex_m.SYSTEM)):
        add_region(image, span.start, MappedRegion("peripheral", len(span), name))
    image.symbols += [Symbol(addr, name, name, "data", 4) for addr, name in cortex_m.REGISTERS.items()]


def _banks(used: list[int]) -> Iterator[range]:
    """A bank of RAM starts at a round address, or ends at one, as some do just below 0x20000000."""
    for bank in {addr // _BANK for addr in used}:
        inside = [addr for addr in used if addr // _BANK == bank]
        if min(inside) % _BANK > _BANK * 3 // 4:
            yield range(min(inside) & -_STEP, (bank + 1) * _BANK)
        else:
            yield range(bank * _BANK, max(inside) + _STEP & -_STEP)


def add_handlers(space: Space, starts: Starts) -> None:
    table = space.image.tables["vectors"][0]
    handlers: dict[int, int] = {}
    end = first_code = table + 4 * cortex_m.MOST_VECTORS
    for number, place in enumerate(range(table + 4, end, 4), 1):
        pointer = space.memory.integer(place, 4)
        is_handler = pointer is not None and pointer & 1 and space.area_at(pointer)
        if place >= first_code or (number >= cortex_m.FIRST_INTERRUPT and not is_handler and pointer != 0):
            break
        end = place + 4
        if pointer and is_handler and (number in cortex_m.EXCEPTIONS or number >= cortex_m.FIRST_INTERRUPT):
            if table <= pointer < end:
                break
            handlers[number] = pointer - 1
            first_code = min(first_code, pointer - 1) if pointer > table else first_code
    uses = Counter(handlers.values())
    for number, addr in handlers.items():
        starts.add(addr, "vector", thumb=True)
        if uses[addr] == 1 or number == 1:
            irq = cortex_m.interrupt_handler(number - cortex_m.FIRST_INTERRUPT)
            starts.names[addr] = cortex_m.EXCEPTIONS.get(number, irq)
    for addr, count in uses.most_common(1):
        if count > 2:
            starts.names.setdefault(addr, "Default_Handler")
    if area := space.area_at(table):
        area.claim(table, end, table)


def believable(image: Image, references: list[Reference]) -> list[Reference]:
    """Peripherals' addresses are also floats and masks. One is believed on a page that code reads or writes, or in
    a region that the user has mapped."""
    accessed = {target for _, target, kind, _ in references if kind in (RefKind.READ, RefKind.WRITE)}
    used = {target // _PAGE for target in accessed}
    chosen = [range(start, start + region.size) for start, region in image.overrides.regions]

    def is_believed(target: int, kind: int) -> bool:
        if (segment := image.memory.segment_at(target)) is None or segment.kind != "peripheral":
            return segment is not None
        if kind != RefKind.ADDRESS:
            return True
        # 0x40000000 is 2.0, and a single bit.
        is_likely = target % 4 == 0 and target.bit_count() > 1
        return is_likely and (target // _PAGE in used or any(target in span for span in chosen))

    return [reference for reference in references if is_believed(*reference[1:3])]
