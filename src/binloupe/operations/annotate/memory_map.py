"""Edits of the memory map, by hand or from a CMSIS-SVD file."""

from binloupe.arch import cortex_m
from binloupe.index.blocks import merge
from binloupe.model import notation
from binloupe.model.annotations import Definition, MappedRegion
from binloupe.model.chip import Chip
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import quoted, shorten
from binloupe.operations.annotate.draft import Draft, Edit
from binloupe.workers.tasks.read_svd import ReadSvdTask
from binloupe.workspace.paths import resolve
from binloupe.workspace.source_file import naming, open_regular

_MOST_REGIONS, _LARGEST_COPY, _LARGEST_SVD = 1024, 64 << 20, 64 << 20
_PAGE = 0x1000
_FORMS = "Write ram, peripheral, or copy and the address to copy from. A name may follow."


def spelled(region: MappedRegion) -> str:
    return " ".join([region.kind, *([] if region.source is None else [hex(region.source)]), region.name])


def map_region(draft: Draft, edit: Edit) -> str:
    value = draft.value(edit).strip()
    if not edit.target:
        return _map_chip(draft, value)
    start = notation.place(edit.target, "address")
    if not value:
        if draft.annotations.get("region", start) is None:
            raise BinloupeError(Code.UNKNOWN_TARGET, f"You have mapped no region at {start:#x}.")
        draft.set("region", start, None)
        draft.is_map_stale = True
        return draft.keep(f"unmapped the region at {start:#x}", start)
    kind, *rest = value.split()
    kind = kind.lower()
    source = draft.address(Edit(action="map", target=rest.pop(0))) if kind == "copy" and rest else None
    if kind not in ("ram", "peripheral", "copy") or len(rest) > 1 or (kind == "copy" and source is None):
        raise BinloupeError(Code.BAD_ARGUMENT, f"{quoted(shorten(value, 80))} is not a region.", _FORMS)
    region = MappedRegion(kind, edit.size, shorten(rest[0], 60) if rest else kind, source)  # type: ignore[arg-type]
    _check(draft, start, region)
    draft.set("region", start, region)
    draft.is_map_stale = True
    return draft.keep(f"mapped {region.size:#x} bytes at {start:#x} as {spelled(region)}", start)


def _taken(draft: Draft) -> list[tuple[int, int]]:
    """By the file or by the user. What binloupe has worked out gives way."""
    own = [(s.start, s.end) for s in draft.call.binary.program.memory.segments if not s.kind]
    return own + [(start, start + region.size) for start, _, region in draft.annotations.all("region")]


def _check(draft: Draft, start: int, region: MappedRegion) -> None:
    memory, end = draft.call.binary.program.memory, start + region.size
    if not 0 <= start < end <= 1 << min(8 * memory.pointer_size, 63):
        raise BinloupeError(
            Code.BAD_ARGUMENT, "A region needs a size, and must fit in the processor's memory."
        )
    is_replaced = draft.annotations.get("region", start) is not None
    taken = [span for span in _taken(draft) if not (is_replaced and span[0] == start)]
    for first, last in taken:
        if first < end and start < last:
            raise BinloupeError(Code.CONFLICT, f"It overlaps what is mapped from {first:#x} to {last:#x}.")
    if len(taken) >= _MOST_REGIONS + len(memory.segments):
        raise BinloupeError(Code.TOO_LARGE, f"A memory map holds at most {_MOST_REGIONS:,} regions.")
    if region.source is not None:
        holder = memory.segment_at(region.source)
        if not holder or holder.kind or len(memory.view(region.source, region.size)) < region.size:
            message = f"The file does not have {region.size:#x} bytes at {region.source:#x} to copy."
            raise BinloupeError(Code.UNMAPPED, message)
        if (
            region.size + sum(r.size for _, _, r in draft.annotations.all("region") if r.kind == "copy")
            > _LARGEST_COPY
        ):
            raise BinloupeError(Code.TOO_LARGE, f"Copies may take at most {_LARGEST_COPY >> 20} MB in all.")


def _read_chip(draft: Draft, name: str) -> Chip:
    if not name or name.split()[0] in ("ram", "peripheral", "copy"):
        raise BinloupeError(Code.BAD_ARGUMENT, "map needs a target, or the path of an SVD file as its value.")
    with naming(name):
        draft.call.workspace.policy.check(path := resolve(name))
        with open_regular(path) as file:
            data = file.read(_LARGEST_SVD + 1)
        if len(data) > _LARGEST_SVD:
            raise BinloupeError(Code.TOO_LARGE, f"It is larger than {_LARGEST_SVD >> 20} MB.")
        return draft.call.run(ReadSvdTask(data))


def _map_chip(draft: Draft, path: str) -> str:
    """It becomes ordinary regions, names and definitions, so that an export needs no other file."""
    chip, program = _read_chip(draft, path), draft.program
    limit, taken = 1 << 8 * min(program.memory.pointer_size, 7), merge(_taken(draft))
    wanted = [
        (register.addr, register.size, register.name)
        for peripheral in chip.peripherals
        for register in peripheral.registers
        if 0 <= register.addr <= limit - register.size and register.size <= 8
    ]
    pages = merge((addr & -_PAGE, addr + size + _PAGE - 1 & -_PAGE) for addr, size, _ in wanted)
    for start, end in pages[:_MOST_REGIONS]:
        inside = [each.name for each in chip.peripherals if start <= each.base < end]
        for first, last in [*taken, (end, end)]:
            if start < (stop := min(first, end)):
                name = inside[0] if len(inside) == 1 else "peripherals"
                draft.set("region", start, MappedRegion("peripheral", stop - start, name))
            start = max(start, last)
    draft.is_map_stale = True
    registers = handlers = 0
    # Of registers that overlap, the first and widest has the place. The user's own work stays.
    free, done = [], 0
    for addr, size, name in sorted(wanted, key=lambda register: (register[0], -register[1])):
        is_used = draft.annotations.definitions_in(addr, addr + size) or program.function_at(addr)
        if addr >= done and not is_used and not program.name_at(addr):
            free.append((addr, size, name))
        done = max(done, addr + size)
    for addr, size, name in free:
        if not program.named(name):
            draft.set("name", addr, name)
            draft.set("define", addr, Definition("data", size))
            registers += 1
    for number, name in chip.interrupts.items():
        for handler in program.named(cortex_m.interrupt_handler(number)):
            if not program.given_name(handler.addr) and not program.named(f"{name}_IRQHandler"):
                draft.set("name", handler.addr, f"{name}_IRQHandler")
                handlers += 1
    return draft.keep(
        f"named {registers} registers and {handlers} interrupt handlers from {resolve(path).name}", None
    )
