"""Gets a function's pseudocode from the cache or a worker, with what the debug information says of it."""

from typing import NamedTuple

from msgspec import structs

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.pseudocode import Pseudocode
from binloupe.model.resolved import Resolved
from binloupe.store.annotated import AnnotatedProgram
from binloupe.store.cache import derived_path, digest, load_derived, save_derived
from binloupe.types.c_types import CType, TypeHints
from binloupe.workers.control import Control
from binloupe.workers.task import path_of
from binloupe.workers.tasks.decompile import DecompileTask
from binloupe.workers.tasks.decompile_batch import DecompileBatchTask
from binloupe.workers.tasks.read_debug import DirectoryTask, HintsTask, Holder, TypesTask
from binloupe.workers.tasks.resolve_pointers import ResolvePointersTask
from binloupe.workspace.binary import Binary
from binloupe.workspace.entries import Entries


class _Failure(NamedTuple):
    code: Code
    message: str
    hint: str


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
    known, problem = _debug_hints(entries, binary, program, addr, control, wait)
    hints = _merged(known, hints)
    name = _name("standalone" if standalone else "c", addr, hints)
    task = DecompileTask(bytes(program.folder), addr, hints, standalone)
    limit = limit or entries.settings.decompile_seconds
    found = entries.derive(binary, program, name, task, control, limit, wait)
    return structs.replace(found, warnings=[*found.warnings, problem]) if problem else found


def decompile_ahead(
    entries: Entries,
    binary: Binary,
    program: AnnotatedProgram,
    wanted: dict[int, TypeHints],
    control: Control,
    limit: float = 0,
) -> dict[int, BinloupeError]:
    """Fills the cache in the background, and gives the errors. They are kept too: no job waits twice for one."""
    limit = limit or entries.settings.decompile_seconds
    hints = {
        addr: _merged(_debug_hints(entries, binary, program, addr, control, None)[0], given)
        for addr, given in wanted.items()
    }
    names = {addr: _name("c", addr, each) for addr, each in hints.items()}
    missing = [addr for addr, name in names.items() if not derived_path(program, name).exists()]
    records = {
        addr: derived_path(program, f"{names[addr]}-failed-{limit:g}-{entries.settings.worker_memory_mb}")
        for addr in missing
    }
    known = {addr: load_derived(path, _Failure) for addr, path in records.items()}
    errors = {addr: BinloupeError(*failure) for addr, failure in known.items() if failure}

    def attempt(addrs: list[int]) -> None:
        task = DecompileBatchTask(bytes(program.folder), [(addr, hints[addr]) for addr in addrs])
        try:
            found = entries.derive_each(binary, program, [names[a] for a in addrs], task, control, limit)
        except BinloupeError as error:
            if error.code == Code.CANCELLED:
                raise
            if len(addrs) == 1:
                errors[addrs[0]] = error
                if error.code != Code.WORKER_CRASHED:  # It may have been killed from outside.
                    save_derived(records[addrs[0]], _Failure(error.code, error.message, error.hint))
                return
            found = [None] * len(addrs)
        for addr, result in zip(addrs, found, strict=True):
            if result is None:
                attempt([addr])

    if waiting := [addr for addr in missing if addr not in errors]:
        attempt(waiting)
    return errors


def _merged(known: TypeHints, given: TypeHints) -> TypeHints:
    """The user's types go before those of the debug information."""
    if not known:
        return given
    return structs.replace(
        given,
        addresses=known.addresses | given.addresses,
        definitions=known.definitions | given.definitions,
        locals=known.locals,
    )


def _name(form: str, addr: int, hints: TypeHints) -> str:
    return f"{form}-{addr:x}" + (f"-{digest(hints)}" if hints else "")


def inferred_pointers(
    entries: Entries, binary: Binary, program: AnnotatedProgram, control: Control
) -> list[Resolved]:
    task = ResolvePointersTask(bytes(program.folder))
    return entries.derive(binary, program, "resolved", task, control, entries.settings.decompile_seconds)


def debug_types(
    entries: Entries, binary: Binary, program: AnnotatedProgram, names: list[str], control: Control
) -> dict[str, CType]:
    """Those of the names that the debug information has as types, with the definitions behind them."""
    if not names or (holder := _holder(entries, binary, program)) is None:
        return {}
    _prepare(entries, binary, program, holder, control, None)
    name, task = holder.name_for(f"types-{digest(names)}"), TypesTask(bytes(program.folder), holder, names)
    return entries.derive(binary, program, name, task, control, entries.settings.index_seconds)


def _holder(entries: Entries, binary: Binary, program: AnnotatedProgram) -> Holder | None:
    source = program.summary.debug
    if source is None or source.kind == "symbols":
        return None
    holder = Holder(separate=None if source.file is None else binary.source.debug_files[source.file])
    if source.shared:
        near = path_of(holder.separate.path) if holder.separate else binary.source.path
        holder.shared = entries.files.debug.shared(near, source.shared)
    return holder


def _prepare(
    entries: Entries,
    binary: Binary,
    program: AnnotatedProgram,
    holder: Holder,
    control: Control,
    wait: float | None,
) -> None:
    """Gives a holder its file, and has the directory made once for all tasks."""
    holder.program = None if holder.separate else entries.files.original(binary)
    if not derived_path(program, name := holder.name_for()).exists():
        task = DirectoryTask(bytes(program.folder), holder)
        entries.derive(binary, program, name, task, control, entries.settings.index_seconds, wait)


def _debug_hints(
    entries: Entries,
    binary: Binary,
    program: AnnotatedProgram,
    addr: int,
    control: Control,
    wait: float | None,
) -> tuple[TypeHints, str]:
    """With a warning. Damaged debug information costs its types, not the function."""
    if (holder := _holder(entries, binary, program)) is None:
        return TypeHints(), ""
    name, limit = holder.name_for(f"{addr:x}"), entries.settings.index_seconds
    found = load_derived(derived_path(program, name), HintsTask.result_type())
    try:
        if found is None:
            _prepare(entries, binary, program, holder, control, wait)
            task = HintsTask(bytes(program.folder), holder, addr)
            found = entries.derive(binary, program, name, task, control, limit, wait)
    except BinloupeError as error:
        control.check()
        return TypeHints(), f"Types and locals from the debug information are missing. {error.message}"
    hints, damage = found
    return hints, damage and f"Types and locals from the debug information are missing: {damage}."
