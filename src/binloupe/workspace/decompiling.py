"""Gets a function's pseudocode from the cache or a worker, with what the debug information says of it."""

from msgspec import structs

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.index import MANAGED
from binloupe.model.pseudocode import Pseudocode
from binloupe.model.resolved import Resolved
from binloupe.store.annotated import AnnotatedProgram
from binloupe.store.cache import derived_path, digest, load_derived
from binloupe.types.c_types import TypeHints
from binloupe.workers.control import Control
from binloupe.workers.task import path_of
from binloupe.workers.tasks.decompile import DecompileTask
from binloupe.workers.tasks.read_debug import DirectoryTask, HintsTask, Holder
from binloupe.workers.tasks.resolve_pointers import ResolvePointersTask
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
    known, problem = _debug_hints(entries, binary, program, addr, control, wait)
    if known:
        hints = structs.replace(
            hints,
            addresses=known.addresses | hints.addresses,
            definitions=known.definitions | hints.definitions,
            locals=known.locals,
        )
    name = f"{'standalone' if standalone else 'c'}-{addr:x}" + (f"-{digest(hints)}" if hints else "")
    task = DecompileTask(bytes(program.folder), addr, hints, standalone)
    limit = limit or entries.settings.decompile_seconds
    found = entries.derive(binary, program, name, task, control, limit, wait)
    return structs.replace(found, warnings=[*found.warnings, problem]) if problem else found


def inferred_pointers(
    entries: Entries, binary: Binary, program: AnnotatedProgram, control: Control
) -> list[Resolved]:
    task = ResolvePointersTask(bytes(program.folder))
    return entries.derive(binary, program, "resolved", task, control, entries.settings.decompile_seconds)


def _debug_hints(
    entries: Entries,
    binary: Binary,
    program: AnnotatedProgram,
    addr: int,
    control: Control,
    wait: float | None,
) -> tuple[TypeHints, str]:
    """With a warning. Damaged debug information costs its types, not the function."""
    source, folder = program.summary.debug, bytes(program.folder)
    if source is None or source.kind == "symbols":
        return TypeHints(), ""
    holder = Holder(separate=None if source.file is None else binary.source.debug_files[source.file])
    if source.shared:
        near = path_of(holder.separate.path) if holder.separate else binary.source.path
        holder.shared = entries.files.debug.shared(near, source.shared)
    name, limit = holder.name_for(f"{addr:x}"), entries.settings.index_seconds
    found = load_derived(derived_path(program, name), HintsTask.result_type())
    try:
        if found is None:
            holder.program = None if holder.separate else entries.files.original(binary)
            if not derived_path(program, whole := holder.name_for()).exists():
                entries.derive(binary, program, whole, DirectoryTask(folder, holder), control, limit, wait)
            task = HintsTask(folder, holder, addr)
            found = entries.derive(binary, program, name, task, control, limit, wait)
    except BinloupeError as error:
        control.check()
        return TypeHints(), f"Types and locals from the debug information are missing. {error.message}"
    hints, damage = found
    return hints, damage and f"Types and locals from the debug information are missing: {damage}."
