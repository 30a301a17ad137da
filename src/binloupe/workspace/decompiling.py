"""Gets a function's pseudocode from the cache or a worker, with the prototypes in the program's DWARF."""

from bisect import bisect_right
from contextlib import suppress

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.index import MANAGED
from binloupe.model.pseudocode import Pseudocode
from binloupe.store.annotated import AnnotatedProgram
from binloupe.store.cache import digest
from binloupe.types.c_types import CType, TypeHints
from binloupe.types.layout import Types
from binloupe.workers.control import Control
from binloupe.workers.tasks.decompile import DecompileTask
from binloupe.workers.tasks.read_dwarf import UnitRangesTask, UnitTask
from binloupe.workspace.binary import Binary
from binloupe.workspace.entries import Entries


def pseudocode(
    entries: Entries,
    binary: Binary,
    program: AnnotatedProgram,
    addr: int,
    hints: TypeHints,
    control: Control,
    limit: float = 0,
    wait: float | None = None,
    *,
    standalone: bool = False,
) -> Pseudocode:
    """As the decompiler wrote it, without the user's names."""
    if (function := program.function(addr)) and function.source == MANAGED:
        raise BinloupeError(Code.UNSUPPORTED, "It is a .NET method, and only native code is decompiled.")
    if _has_debug_types(program):
        # Damaged debug information costs its types, not the function.
        with suppress(BinloupeError):
            hints = _with_debug_types(entries, binary, program, addr, hints, control)
        control.check()
    name = f"{'standalone' if standalone else 'c'}-{addr:x}" + (f"-{digest(hints)}" if hints else "")
    task = DecompileTask(bytes(program.folder), addr, hints, standalone)
    return entries.derive(
        binary, program, name, task, control, limit or entries.settings.decompile_seconds, wait
    )


def _has_debug_types(program: AnnotatedProgram) -> bool:
    """In an object file, every section's addresses start at 0, so DWARF's do not say which code they mean."""
    linked = program.header.format == "elf" and program.header.type in ("executable", "library")
    return linked and any(section.name == ".debug_info" for section in program.summary.sections)


def _with_debug_types(
    entries: Entries,
    binary: Binary,
    program: AnnotatedProgram,
    addr: int,
    given: TypeHints,
    control: Control,
) -> TypeHints:
    original = entries.files.original(binary)
    ranges = entries.derive(binary, program, "dwarf", UnitRangesTask(original), control)
    position = bisect_right(ranges, addr, key=lambda entry: entry[0]) - 1
    if position < 0 or addr >= ranges[position][1]:
        return given
    offset = ranges[position][2]
    unit = entries.derive(binary, program, f"dwarf-{offset:x}", UnitTask(original, offset), control)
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
