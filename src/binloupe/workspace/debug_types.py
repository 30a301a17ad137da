"""Adds the prototypes in a program's DWARF to what the user has said about a function."""

from bisect import bisect_right
from typing import TYPE_CHECKING

from binloupe.declarations.layout import Types
from binloupe.formats.dwarf import Unit
from binloupe.model.c_types import CType, TypeHints
from binloupe.store.annotated import AnnotatedProgram
from binloupe.workspace.binary import Binary
from binloupe.workspace.control import Control
from binloupe.workspace.workers.protocol import Engine
from binloupe.workspace.workers.tasks import SURVEYING, DwarfTask

if TYPE_CHECKING:
    from binloupe.workspace.workspace import Workspace

_SOURCES = ("formats/dwarf.py", "model/c_types.py")
_RANGES = Engine(SURVEYING, list[tuple[int, int, int]], "Reading DWARF", _SOURCES)
_UNIT = Engine(SURVEYING, Unit, "Reading DWARF", _SOURCES)


def has_debug_types(program: AnnotatedProgram) -> bool:
    """In an object file, every section's addresses start at 0, so DWARF's do not say which code they mean."""
    linked = program.header.format == "elf" and program.header.type in ("executable", "library")
    return linked and any(section.name == ".debug_info" for section in program.summary.sections)


def with_debug_types(
    workspace: "Workspace",
    binary: Binary,
    program: AnnotatedProgram,
    addr: int,
    given: TypeHints,
    control: Control,
) -> TypeHints:
    original = workspace.original(binary)
    ranges = workspace.derive(binary, program, _RANGES, "dwarf", DwarfTask(original, None), control)
    position = bisect_right(ranges, addr, key=lambda entry: entry[0]) - 1
    if position < 0 or addr >= ranges[position][1]:
        return given
    offset = ranges[position][2]
    unit = workspace.derive(binary, program, _UNIT, f"dwarf-{offset:x}", DwarfTask(original, offset), control)
    found: dict[int, CType] = {}
    for target in sorted({addr, *(reference[1] for reference in program.references_of(addr))}):
        name, function = program.indexed.name_at(target), program.indexed.function(target)
        raw = (name.raw or name.name) if name else ""
        # An optimiser's copy, such as `parse.isra.0`, takes other arguments than its source says. The
        # decompiler knows the C library better than a declaration does.
        if function and "." not in raw and function.target not in program.import_slots:
            signature = unit.defined.get(target) or unit.declared.get(raw)
            found |= {target: signature} if signature else {}
    needed = Types(program.header, unit.definitions).needed_by(list(found.values()))
    return TypeHints(found | given.addresses, given.variables, needed | given.definitions, given.kept)
