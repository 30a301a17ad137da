"""The parts of a processor's record that do not bear on what its code means."""

from collections.abc import Callable, Mapping

from msgspec import Struct

STUB_SIZE = 16


class Encodings(Struct, frozen=True, kw_only=True):
    """Of a pair, the second is for code whose address has the mode bit."""

    alignments: tuple[int, ...]
    no_ops: tuple[bytes, ...]
    condition_bit: Callable[[bytes, bool], int | None]
    """The bit that inverts a conditional branch. None for any other instruction."""
    has_whole_addresses: bool = False
    """An address in an instruction takes whole bytes, and is not scattered among its fields."""
    has_pages: bool = False
    """An address is made from that of its page, and a constant 16 bits at a time."""
    has_relative_operands: bool = False
    """Any operand in memory can be given by its distance from the next instruction."""
    slowness: int = 1
    """How many times as long its decoder takes for an instruction as the quickest."""


class Files(Struct, frozen=True, kw_only=True):
    """How executable files name it, and what they hold for it alone."""

    elf: int
    elf_slot: int
    """The relocation that fills an import's slot."""
    elf_hard_float: int = 0
    """The flag without which floating-point arguments travel in general registers."""
    wraps_main: bool = False
    """glibc's `_start` passes a stub that lies within itself."""
    pe: tuple[int, ...]
    """The one to write comes first."""
    pe_in_mode: tuple[int, ...] = ()
    """Those of them whose code has the mode bit."""
    pe_unwinding: str = ""
    """The layout of the exception table, if it is one that is read."""
    pe_decorates: bool = False
    """C names have a prefix, and the size of their arguments."""
    pe_lists_handlers: bool = False
    """SafeSEH applies."""
    macho: int
    macho_variants: Mapping[int, str] = {}
    """Subtypes whose slices can stand side by side in a fat file."""
    macho_relocations: str
    """What each type does, in the order of their numbers."""
    stub: Callable[[int, int], bytes]
    """Code of `STUB_SIZE` that jumps through a slot, from the slot's address and its own."""
    stub_entry: int = 0
    stub_pointer: int | None = None
    """Where in it the slot's address stands as it is."""


class DataModel(Struct, frozen=True, kw_only=True):
    """How C's types are laid out. Each is by system, with `""` for all others."""

    long_double: Mapping[str, int]
    widest_vector: Mapping[str, int]
    """The most that a vector is aligned to."""
    wide_alignment: Mapping[str, int]
    """That of numbers of 8 and 12 bytes, or zero if it is their size."""
    padding_aligns: Mapping[str, bool]
    """A bit field with no name aligns its structure."""


class Engines(Struct, frozen=True, kw_only=True):
    """What other libraries call it: the ends of the names of their constants. Empty if they lack it."""

    capstone: tuple[str, ...] = ()
    """The architecture, then the mode without the mode bit and with it. So for the next two."""
    keystone: tuple[str, ...]
    unicorn: tuple[str, ...]
    unicorn_model: str = ""
    lief: str
    """How the names of ELF's relocations start."""
    capa: str
    speakeasy: str = ""
    has_flirt: bool = False
    """Signatures of Microsoft's libraries come with the extra."""


class Emulation(Struct, frozen=True, kw_only=True):
    """Registers have Unicorn's names here, which are the ones that users give."""

    registers: tuple[str, ...]
    spellings: Mapping[str, str] = {}
    """Other names that users may give them."""
    counter: str
    frame_pointers: tuple[str, ...]
    float_prefix: str
    mode_flag: tuple[str, int] | None = None
    """The register and the bit that stand for the mode bit."""
    start_values: Mapping[str, int]
    """They switch floating point on."""
    thread_registers: tuple[str, ...] = ()
    """Each points at the thread's block. With none, a table of segments does."""
    locals_lie_below: bool = False
    """ELF's thread-local data ends at that block. If not, it starts two words past it."""
    system_interrupt: int | None
    """None if a system call is an instruction of its own."""
    traps: Mapping[int, str]
    features: int = 0
    """What Linux tells the C library that the processor can do."""
    stat_mode: int = 16
    """Where Linux has `st_mode`."""


INVALID = "The processor does not know this instruction"
