"""What one decompilation knows of the program around the function."""

import re
from collections.abc import Collection
from copy import copy
from functools import cache, cached_property
from typing import NamedTuple

from binloupe.arch import with_code
from binloupe.arch.record import Place
from binloupe.decompiler import go
from binloupe.decompiler.types import Type, Typer
from binloupe.ir.lifting import lifter_of
from binloupe.ir.values import Value
from binloupe.library.decorated_names import decorated_prototype
from binloupe.library.type_library import type_library
from binloupe.model.image import Import, Region
from binloupe.store.program import Program, StoredFunction
from binloupe.types import c_types
from binloupe.types.c_types import TypeHints

_SET_BY_LOADER = frozenset({
    ".got", ".got.plt", ".data.rel.ro", "__got", "__auth_got", "__la_symbol_ptr", "__nl_symbol_ptr", "__const",
    ".got2", ".toc", ".plt", ".opd", "__objc_classrefs", "__objc_superrefs", "__thread_vars",
})  # fmt: skip
"""Sections that can be written, but that only the loader writes."""
_LONGEST_CHAIN = 4
_RUST = re.compile(rb"/rustc/|library/core/src/")


class Callee(NamedTuple):
    addr: int
    """What the code names: a function, a stub or an import's slot."""
    name: str
    """The symbol of what it leads to in the end, if that has one."""
    function: StoredFunction | None
    """That code, if it is in the file."""
    imported: Import | None
    chain: tuple[int, ...]


class Context:
    """It does not depend on the user's types, so it serves any number of functions."""

    def __init__(self, program: Program, *, is_go: bool = False) -> None:
        self.program, self.header = program, program.header
        self.processor = with_code(program.header)
        self.word = self.processor.word
        self.is_big_endian = program.memory.byte_order == "big"
        self.lifter = lifter_of(self.processor)
        self.is_go = is_go
        self.library = type_library(program.header)
        self.convention = convention = (
            is_go and self.processor.conventions.get("go")
        ) or self.processor.convention(program.header.convention)
        self.registers = registers = copy(self.lifter.registers)
        registers.threads = registers.threads | {
            registers.cell(name): shown for name, shown in convention.threads.items()
        }
        registers.resting = registers.resting | dict.fromkeys(registers.cells(convention.zeros), 0)
        self._barrier = go.write_barrier(program) if is_go else None
        kept = [*registers.cells(convention.preserved), *registers.resting, *registers.threads]
        self.preserved = frozenset([*kept, registers.stack_pointer])
        self.volatile = registers.ordinary - self.preserved
        self.link = registers.cell(self.processor.link) if self.processor.link else None
        self.global_pointer = registers.cell_named(self.processor.global_pointer)
        self.integers = [registers.cell(name) for name in convention.integers]
        self.floats = [registers.cell(name) for name in convention.floats]
        private = [*convention.private, *filter(None, [convention.result_pointer])]
        self.private = [registers.cell(name) for name in private]
        self.results = [registers.cell(name) for name in convention.results]
        self.float_results = [registers.cell(name) for name in convention.float_results]
        self.function = cache(program.function)
        self._callees: dict[int, Callee] = {}
        self._regions: dict[int, Region | None] = {}

    @cached_property
    def is_placed(self) -> bool:
        """Whether its code may hold addresses as plain numbers."""
        header = self.header
        return header.format in ("pe", "raw") or not (header.mitigations.get("aslr") or header.base < 0x1000)

    @cached_property
    def has_counted_strings(self) -> bool:
        """Go's and Rust's lie end to end, with no zero between them."""
        regions = (
            r
            for r in self.program.summary.sections
            if not r.executable and not r.writable and r.perms != "---"
        )
        return self.is_go or any(_RUST.search(self.program.memory.view(r.start, r.size)) for r in regions)

    def private_order(self, used: Collection[str]) -> list[str]:
        """Those of the private registers that are used, as the convention that has just these would list them."""
        names = [name for name in self.convention.private if name in used]
        orders = (convention.integers for convention in self.processor.conventions.values())
        return next((list(order) for order in orders if sorted(order) == sorted(names)), names)

    def is_int(self, value: Value, *, is_float: bool) -> bool:
        """Whether a register holds no more than passing its low four bytes would give it."""
        if is_float and self.convention.widens_floats:
            return False
        if is_float or not self.convention.extends_to_word:
            return value.mask < 1 << 32
        is_small = value.op == "Const" and -value.number % (1 << 64) <= 1 << 31
        return value.mask < 1 << 31 or is_small or (value.op == "SExt" and value.args[0].size <= 4)

    def halves(self, places: tuple[Place, ...]) -> tuple[Place, ...]:
        """A result in two registers of 32 bits is taken for one number, whose low half comes first."""
        is_pair = self.word == 4 and tuple(place.register for place in places) == self.convention.results
        return self.convention.low_first([*places]) if is_pair else places

    def region(self, addr: int) -> Region | None:
        if addr not in self._regions:
            self._regions[addr] = self.program.section_at(addr)
        return self._regions[addr]

    def is_read_only(self, addr: int) -> bool:
        region = self.region(addr)
        return region is not None and not region.writable

    def import_at(self, slot: int) -> Import | None:
        """Unless the slot is a variable, which only starts as a pointer to the import."""
        imported, region = self.program.import_slots.get(slot), None
        if imported and self.header.format != "pe" and self.program.summary.sections:
            region = self.region(slot)
        return None if region and region.writable and region.name not in _SET_BY_LOADER else imported

    def fixed(self, addr: int, size: int) -> int | None:
        """What is at an address, if nothing can change it."""
        if addr == self._barrier:
            return 0
        region = self.region(addr)
        if region is None or addr + size > region.end or addr in self.program.import_slots:
            return None
        is_pool = region.executable and self.processor.literal_pools
        is_pointer = size == self.word and region.name in _SET_BY_LOADER and self.holds_pointer(addr)
        return (
            self.program.memory.integer(addr, size) if is_pool or is_pointer or not region.writable else None
        )

    def holds_pointer(self, addr: int) -> bool:
        """In a program that cannot move, the offset table is filled in by the linker and has no relocations."""
        if addr in self.program.pointers:
            return True
        region, memory = self.region(addr), self.program.memory
        return bool(
            self.is_placed
            and region
            and region.name in (".got", ".toc")
            and (memory.integer(addr, self.word) or -1) in memory
        )

    def outer_entry(self, addr: int) -> int:
        """Calls within a module may jump over the two instructions that set the global pointer."""
        return (
            addr - 8
            if self._preamble and self._preamble.match(self.program.memory.view(addr - 8, 8))
            else addr
        )

    @cached_property
    def _preamble(self) -> re.Pattern[bytes] | None:
        from binloupe.index.processors.patterns import any_of

        tracing = self.processor.tracing
        return (
            any_of(tracing.preambles, self.program.memory.byte_order)
            if tracing and tracing.preambles
            else None
        )

    def callee(self, addr: int) -> Callee:
        if addr not in self._callees:
            self._callees[addr] = self._follow(
                addr if addr in self.program.import_slots else addr & ~self.processor.mode_bit
            )
        return self._callees[addr]

    def _follow(self, start: int) -> Callee:
        program, chain = self.program, [start]
        while not (imported := program.import_slots.get(chain[-1])):
            function = self.function(chain[-1])
            if function is None or function.target is None or len(chain) > _LONGEST_CHAIN:
                name = program.name_at(chain[-1])
                return Callee(start, name.raw or name.name if name else "", function, None, tuple(chain))
            chain.append(function.target)
        return Callee(start, imported.raw, None, imported, tuple(chain))

    def prototype(self, callee: Callee) -> c_types.Signature | None:
        """The library's, for its name, or the one that an import's decorated name spells out."""
        if callee.imported and callee.name.startswith("?"):
            return self.library.prototype(callee.name) or decorated_prototype(callee.name)
        return self.library.prototype(self.library_name(callee)) if callee.name else None

    def library_name(self, callee: Callee) -> str:
        return callee.name.removeprefix("_") if self.header.format == "macho" else callee.name

    @cached_property
    def exported(self) -> frozenset[int | None]:
        return frozenset(export.addr for export in self.program.exports)


class Given:
    """The types that the user or the debug information gives for one function."""

    def __init__(self, context: Context, hints: TypeHints) -> None:
        self.hints = hints
        self.types = Typer(context.header, hints.definitions, context.library.definitions)
        self._data = [
            (addr, self.types.of(kind))
            for addr, kind in hints.addresses.items()
            if not isinstance(kind, c_types.Signature)
        ]
        self._data += [
            (addr, self.types.api(name, prototype))
            for addr, name in hints.apis.items()
            if addr not in hints.addresses and (prototype := context.library.prototype(name))
        ]

    def prototype(self, callee: Callee) -> c_types.Signature | None:
        kinds = (self.hints.addresses.get(addr) for addr in callee.chain)
        return next((kind for kind in kinds if isinstance(kind, c_types.Signature)), None)

    def variable(self, key: str) -> Type | None:
        kind = self.hints.variables.get(key)
        return self.types.of(kind) if kind else None

    def data_around(self, addr: int) -> tuple[int, Type] | None:
        """The start and the type of the typed global that holds an address."""
        holding = ((start, kind) for start, kind in self._data if start <= addr < start + (kind.size or 1))
        return max(holding, key=lambda found: found[0], default=None)
