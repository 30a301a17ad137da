"""A kernel module's own description, and the tables through which the kernel calls it."""

from collections.abc import Iterator

from binloupe.arch import PROCESSORS
from binloupe.formats import kernel_module
from binloupe.model.survey import Detail
from binloupe.store.program import Program

_DATA = (".data", ".rodata", ".init.data", ".init.rodata", ".ref.data", "__param")


def modinfo(program: Program) -> Iterator[Detail]:
    for addr, key, value in kernel_module.modinfo(program.memory, program.summary.sections):
        yield Detail(key, value, addr)


def operations(program: Program) -> Iterator[Detail]:
    """Each pointer to a function in the module's data. The layout of `file_operations` and its like changes with
    the kernel's version and options, so members go by their offsets."""
    mode_bit = PROCESSORS[program.header.arch].mode_bit
    for place, value in sorted(program.pointers.items()):
        section = program.section_at(place)
        if not section or not section.name.startswith(_DATA) or "__dyndbg" in section.name:
            continue
        function, imported = program.function(value & ~mode_bit), program.import_slots.get(value)
        table = program.name_around(place)
        if function and function.kind != "fragment":
            target = function.name or f"sub_{function.addr:x}"
        elif imported and table and _has_function(program, table.addr, table.size, mode_bit):
            target = f"{imported.name} (imported)"
        else:
            continue
        yield Detail(f"{table.name}+{place - table.addr:#x}" if table else section.name, target, place)


def _has_function(program: Program, start: int, size: int, mode_bit: int) -> bool:
    places = range(start, start + min(size, 1 << 12), program.memory.pointer_size)
    return any(program.function(program.pointers[at] & ~mode_bit) for at in places if at in program.pointers)
