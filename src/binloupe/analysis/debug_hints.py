"""The prototypes, types and locals that debug information gives for one function, as far as its code bears them out."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from msgspec import structs

from binloupe.analysis.stack_slots import StackRegisters
from binloupe.arch import PROCESSORS
from binloupe.arch.record import Shape
from binloupe.decompiler.types import Type, Typer
from binloupe.formats.debug.dwarf.directory import read_directory
from binloupe.formats.debug.dwarf.entries import Info
from binloupe.formats.debug.dwarf.reader import DwarfReader
from binloupe.formats.debug.dwarf.sections import Sections
from binloupe.formats.debug.pdb.directory import Contents
from binloupe.formats.debug.pdb.reader import PdbReader
from binloupe.formats.debug.pdb.streams import Database
from binloupe.formats.debug.records import DAMAGE, Described, Location, Reader, cause
from binloupe.model.debug import DebugSection, Directory
from binloupe.model.errors import BinloupeError
from binloupe.store.program import Program, StoredFunction
from binloupe.types.c_types import CType, DebugLocal, Signature, TypeHints
from binloupe.types.layout import Types

_COPY = re.compile(r"\.(?!llvm\.|lto_priv\.|__uniq\.)[a-z_]+(?:\.|$)")
"""An optimiser's copy, such as `parse.isra.0`, takes other arguments than its source says."""
_DECORATED = re.compile(r"([_@])\w+@\d+")
_LARGEST_FRAME = 1 << 31


def _dwarf(program: Program, data: bytes, shared: bytes, places: dict[str, DebugSection]) -> Info | None:
    source = program.summary.debug
    if source is None or source.kind != "dwarf":
        return None
    form = program.memory.pointer_size, program.memory.byte_order
    return Info(Sections(data, source.sections, *form), Sections(shared, places, *form) if places else None)


def _shared_sections(program: Program, shared: bytes) -> dict[str, DebugSection]:
    source = program.summary.debug
    if not (shared and source and source.shared):
        return {}
    from binloupe.formats import elf

    return elf.shared_sections(shared, source.shared.id)


def directory_of(program: Program, data: bytes, shared: bytes = b"") -> Directory:
    """`shared` is the file that dwz made, if there is one."""
    try:
        places = _shared_sections(program, shared)
        if info := _dwarf(program, data, shared, places):
            return structs.replace(read_directory(info), shared_sections=places)
        return Contents(Database(data), program.header, program.summary.sections).directory
    except DAMAGE as error:
        return Directory(damage=cause(error))


def _reader(program: Program, data: bytes, directory: Directory, shared: bytes) -> Reader:
    if info := _dwarf(program, data, shared, directory.shared_sections):
        return DwarfReader(info, program.header, directory)
    return PdbReader(Database(data), program.header, program.summary.sections, directory)


def types_named(
    program: Program, data: bytes, directory: Directory, names: list[str], shared: bytes
) -> dict[str, CType]:
    """Those of the names that are types, with the definitions behind them."""
    try:
        reader = _reader(program, data, directory, shared)
        kinds = [reader.type(directory.types[name]) for name in names if name in directory.types]
        return reader.definitions.behind(filter(None, kinds))
    except DAMAGE:
        return {}


def hints_for(
    program: Program, data: bytes, directory: Directory, addr: int, shared: bytes = b""
) -> tuple[TypeHints, str]:
    """With the damage that has cost some of them."""
    function = program.function(addr)
    if function is None:
        return TypeHints(), ""
    try:
        hints = _Gatherer(program, _reader(program, data, directory, shared), directory).hints(function)
    except (BinloupeError, *DAMAGE) as error:
        return TypeHints(), cause(error)
    if (source := program.summary.debug) and source.shared and not directory.shared_sections:
        return hints, "the file to which dwz has moved them is missing, or belongs to another build"
    return hints, "" if addr in directory.functions else directory.damage


class _Gatherer:
    def __init__(self, program: Program, reader: Reader, directory: Directory) -> None:
        self._program, self._reader, self._directory = program, reader, directory
        self._processor = PROCESSORS[program.header.arch]

    def hints(self, function: StoredFunction) -> TypeHints:
        program = self._program
        parts = [function, *program.fragments(function.addr)]
        targets = {function.addr, *(ref[1] for part in parts for ref in program.references_of(part.addr))}
        described = dict(self._functions(targets))
        data = list(self._globals(targets))
        own = described[function.addr].locations if function.addr in described else []
        kinds = [*(each.prototype for each in described.values()), *(each.type for each in own)]
        definitions = self._reader.definitions.behind(filter(None, [*kinds, *(kind for *_, kind in data)]))
        typer = Typer(program.header, definitions)
        addresses = {start: kind for target, start, kind in data if target < start + typer.of(kind).size}
        for addr, each in described.items():
            if signature := self._prototype(addr, each, typer):
                addresses[addr] = signature
        locals_ = list(dict.fromkeys(self._locals(function, own, typer)))
        used = [*addresses.values(), *(local.type for local in locals_ if local.type)]
        needed = Types(program.header, definitions).needed_by(used)
        return TypeHints(dict(sorted(addresses.items())), definitions=needed, locals=locals_)

    def _raw_name(self, addr: int) -> str:
        name = self._program.name_at(addr)
        return (name.raw or name.name) if name else ""

    def _functions(self, targets: set[int]) -> Iterator[tuple[int, Described]]:
        program, directory = self._program, self._directory
        found = {function.addr: function for function in filter(None, map(program.function, targets))}
        for function in list(found.values()):
            if function.target is not None and (behind := program.function(function.target)):
                found[behind.addr] = behind
        for addr, function in sorted(found.items()):
            key = directory.functions.get(addr)
            # The type library knows an import better than a declaration does.
            if key is None and function.target not in program.import_slots:
                key = directory.declared.get(self._raw_name(addr) or "?")
            if key is not None:
                yield addr, self._reader.function(key)

    def _globals(self, targets: set[int]) -> Iterator[tuple[int, int, CType]]:
        """Each target, with the start and the type of the nearest global at or before it."""
        starts = sorted(self._directory.variables)
        for target in sorted(targets):
            position = bisect_right(starts, target) - 1
            if position < 0 or target in self._program.import_slots or self._program.function(target):
                continue
            if kind := self._reader.variable(self._directory.variables[starts[position]]):
                yield target, starts[position], kind

    def _prototype(self, addr: int, described: Described, typer: Typer) -> Signature | None:
        signature, raw, processor = described.prototype, self._raw_name(addr), self._processor
        if signature is None or _COPY.search(raw):
            return None
        # gcc's DWARF does not give the convention.
        if processor.files.pe_decorates and (decorated := _DECORATED.fullmatch(raw)):
            signature = structs.replace(signature, convention={"_": "stdcall", "@": "fastcall"}[decorated[1]])
        if signature.convention not in processor.conventions:
            signature = structs.replace(signature, convention="")
        result, kinds = typer.of(signature.returns), [typer.of(each.type) for each in signature.parameters]
        if not all(map(_can_be_passed, kinds if result.kind == "void" else [result, *kinds])):
            return None
        convention = processor.convention(signature.convention or self._program.header.convention)
        is_indirect = result.kind == "record" and convention.result(result.shape()) is None
        hidden = [Shape(processor.word, processor.word)] * (is_indirect and not convention.result_pointer)
        shapes = [*hidden, *(kind.shape() for kind in kinds)]
        places = convention.arguments(shapes, len(shapes))[len(hidden) :]
        # A function that only its own program calls may be given a convention of its own.
        for each in described.locations:
            is_at_entry = each.is_exact and each.displacement is None and each.start == addr
            if (
                is_at_entry
                and each.parameter is not None
                and each.register in (*convention.integers, *convention.private)
                and all(each.register != place.register for place in places[each.parameter])
            ):
                return None
        return signature

    def _locals(
        self, function: StoredFunction, locations: list[Location], typer: Typer
    ) -> Iterator[DebugLocal]:
        frame = None
        for each in locations:
            kind = each.type if each.type and typer.of(each.type).size else None
            if not each.name or not 0 < each.start < each.end < 1 << 64:
                continue
            if each.displacement is None:
                yield DebugLocal(each.name, kind, None, each.register, each.start, each.end)
                continue
            base: int | None = 0
            if each.register:
                frame = frame or StackRegisters(self._program, function)
                base = frame.at(each.register, each.start) if each.is_exact else frame.settled(each.register)
            if base is not None and abs(offset := base + each.displacement) < _LARGEST_FRAME:
                yield DebugLocal(each.name, kind, offset, "", each.start, each.end)


def _can_be_passed(kind: Type) -> bool:
    """By C's rules. An incomplete or empty class, and a vector, are not."""
    return kind.is_scalar or (kind.kind == "record" and any(True for _ in kind.leaves()))
