"""The parts of a processor's record that do not bear on what its code means."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

STUB_SIZE = 16
ALWAYS, IF_TAKEN = 1, 2
"""When the instruction in a delay slot runs."""


def runs(firsts: Mapping[int, Iterable[str]]) -> dict[int, str]:
    """Names by their numbers, from the first number of each run."""
    return {number: name for first, names in firsts.items() for number, name in enumerate(names, first)}


class Encodings(Struct, frozen=True, kw_only=True):
    """Of a pair, the second is for code whose address has the mode bit."""

    alignments: tuple[int, ...]
    no_ops: tuple[bytes, ...]
    condition_bit: Callable[[int, int, bool], int | None]
    """From an instruction as a number, its size and its mode bit: the bit that inverts it, if it is a branch."""
    delay_slot: Callable[[int], int] | None = None
    """Zero, `ALWAYS` or `IF_TAKEN`."""
    long_bits: int = 0
    """An instruction that lacks one of these takes two bytes, and not four."""
    branches: str = ""
    """A pattern for the mnemonics that end with a target."""
    misread: Mapping[bytes, str] = {}
    """What Capstone has wrong or lacks, each with its text up to any target."""
    lists_distances: bool = False
    """Capstone gives that as a distance."""
    has_whole_addresses: bool = False
    """An address in an instruction takes whole bytes, and is not scattered among its fields."""
    has_pages: bool = False
    """An address is made from that of its page, and a constant 16 bits at a time."""
    has_relative_operands: bool = False
    """Any operand in memory can be given by its distance from the next instruction."""
    slowness: int = 1
    """How many times as long its decoder takes for an instruction as the quickest."""


class Halves(NamedTuple):
    """Two instructions that build a constant. Each has a mask, its bits, and the shift of the register they share."""

    upper: tuple[int, int, int]
    lower: tuple[int, int, int]
    is_signed: bool
    bits: int = 16
    """Those of the lower part. With fewer than 16, both parts lie at the top of their words."""


class Tracing(Struct, frozen=True, kw_only=True):
    """What the tracer that reads P-code cannot learn from it.

    A pattern is instructions in hex. A dot is any digit, and a mask may follow a slash.
    """

    form: Callable[[int], tuple[int, int]]
    """An instruction with a standard number in it, and how much more its own stands for. Each form is lifted once."""
    padding: tuple[str, ...]
    prologues: tuple[str, ...]
    halves: tuple[Halves, ...]
    preambles: tuple[str, ...] = ()
    """Two instructions at the start of a function, which calls from its own module jump over."""
    stubs: tuple[str, ...] = ()
    """Those for imports that lie among the functions."""
    stub_registers: tuple[str, ...]
    """What a stub may change."""
    stub_base: str = ""
    """A stub finds its slot from what its caller has in this register."""
    has_trailers: bool = False
    """What follows a word of zeros at the end of a function is a table that describes it."""
    main_table: str = ""
    """The register in which glibc's `_start` passes a table, whose second word is `main`."""


class Relocations(NamedTuple):
    """The numbers of those that ELF's loader applies."""

    relative: tuple[int, ...] = ()
    resolved: tuple[int, ...] = ()
    """The place gets what the function at the addend returns."""
    slots: tuple[int, ...] = ()
    """The one to write comes first."""
    absolute: tuple[int, ...] = ()
    copy: int = -1


class Fixup(NamedTuple):
    """What a relocation in an object file writes."""

    size: int
    runs: tuple[tuple[int, int, int], ...]
    """Each run's lowest bit in the value, its lowest bit in the word, and its length."""
    target: Literal["symbol", "callee", "slot", "page", "local page", "gp", "partner"] = "symbol"
    """A page is a slot that holds the rounded address. A partner is the value of the relocation at the symbol."""
    origin: Literal["zero", "place", "gp"] = "zero"
    carry: int = 0
    """Added first, to an upper part, since the lower one is signed."""
    sign: int = 1
    accumulates: bool = False
    offset: int = 0


def whole(size: int) -> Fixup:
    return Fixup(size, ((0, 0, 8 * size),))


def little_words(*words: int) -> bytes:
    return b"".join((word & 0xFFFF_FFFF).to_bytes(4, "little") for word in words)


class Variant(NamedTuple):
    """What some flags in ELF's header say."""

    mask: int
    bits: int
    unreadable: str = ""
    """The name of a kind of code that cannot be read."""
    convention: str = ""
    warning: str = ""


class CodeView(NamedTuple):
    """A part of a register stands for the whole."""

    registers: Mapping[int, str] = {}
    frame_pointer: str = ""
    base_pointer: str = ""


class Files(Struct, frozen=True, kw_only=True):
    """How executable files name it, and what they hold for it alone."""

    elf: int
    relocations: Relocations = Relocations()
    fixups: Mapping[int, tuple[Fixup, ...]] = {}
    """An object file's relocations by their numbers, if LIEF has no names for them."""
    variants: tuple[Variant, ...] = ()
    lists_got: bool = False
    """The dynamic section says what is in the offset table, which has no relocations."""
    got_bias: int = 0
    """How far past the start of `.got` the global pointer is."""
    soft_float: int = 0
    """The value of GNU's attribute which says that floating-point arguments travel in general registers."""
    dwarf: Mapping[int, str] = {}
    """Registers by their numbers."""
    codeview: CodeView = CodeView()
    elf_hard_float: int = 0
    """The flag without which floating-point arguments travel in general registers."""
    wraps_main: bool = False
    """glibc's `_start` passes a stub that lies within itself."""
    pe: tuple[int, ...] = ()
    """The one to write comes first."""
    pe_in_mode: tuple[int, ...] = ()
    """Those of them whose code has the mode bit."""
    pe_unwinding: str = ""
    """The layout of the exception table, if it is one that is read."""
    pe_decorates: bool = False
    """C names have a prefix, and the size of their arguments."""
    pe_lists_handlers: bool = False
    """SafeSEH applies."""
    macho: int = 0
    macho_variants: Mapping[int, str] = {}
    """Subtypes whose slices can stand side by side in a fat file."""
    macho_relocations: str = ""
    """What each type does, in the order of their numbers."""
    stub: Callable[[int, int], bytes] | None = None
    """Code of `STUB_SIZE` that jumps through a slot, from the slot's address and its own. It is little-endian."""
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
    keystone: tuple[str, ...] = ()
    unicorn: tuple[str, ...] = ()
    unicorn_model: str = ""
    lief: str = ""
    """How the names of ELF's relocations start."""
    capa: str = "any"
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
    first_float: int = 0
    float_step: int = 1
    """The number of the first argument's register, and how many registers each takes."""
    float_result: str | None = None
    mode_flag: tuple[str, int] | None = None
    """The register and the bit that stand for the mode bit."""
    start_values: Mapping[str, int]
    """They switch floating point on."""
    thread_registers: tuple[str, ...] = ()
    """Each points at the thread's block. With none, a table of segments does."""
    finds_peb: bytes = b""
    """A pattern for the instructions that fetch the TEB or the PEB, which mark raw code as Windows's."""
    locals_lie_below: bool = False
    """ELF's thread-local data ends at that block. If not, it starts two words past it."""
    thread_bias: int | None = None
    """Or it starts this far below where the thread's register points."""
    system_interrupt: int | None
    """None if a system call is an instruction of its own."""
    system_error: str = ""
    """A register that is set if a system call fails. The result is then the error's number, and not its negative."""
    trap_skip: int = 0
    """How far Unicorn moves the counter on before it reports a trap."""
    traps: Mapping[int, str]
    features: int = 0
    """What Linux tells the C library that the processor can do."""
    stat_mode: int = 16
    """Where Linux has `st_mode`."""


INVALID = "The processor does not know this instruction"
