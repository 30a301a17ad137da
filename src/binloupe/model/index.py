"""What binloupe works out about a program's code."""

from enum import IntEnum
from typing import Literal

from msgspec import Struct

from binloupe.model.annotations import MappedRegion
from binloupe.model.image import Symbol
from binloupe.model.managed import Method

FunctionKind = Literal["function", "library", "thunk", "fragment"]
MANAGED = "metadata"
"""The `source` of a .NET method."""
StringKind = Literal["ascii", "utf-8", "utf-16"]


class Exit(IntEnum):
    """How a block ends. A call that returns does not end a block."""

    FALL = 0
    JUMP = 1
    BRANCH = 2
    """Successors are the taken side, then the fall-through. A side that leaves the function is left out."""
    SWITCH = 3
    RETURN = 4
    TAIL_CALL = 5
    STOP = 6
    """A trap, or a call that never returns."""
    UNKNOWN = 7
    """An indirect jump whose targets were not found, or bytes that do not decode."""


class Block(Struct, array_like=True, gc=False):
    start: int
    end: int
    last: int
    """The address of the last instruction."""
    instructions: int
    exit: int
    """An `Exit`."""
    successors: tuple[int, ...]
    """Blocks of the same function, of its fragments or of its parent."""


class Function(Struct, gc=False):
    addr: int
    size: int
    """Of the run of code that begins at `addr`. Outlying blocks and fragments do not count."""
    kind: FunctionKind
    source: str
    """The strongest evidence that a function starts here, such as `symbol`, `unwind` or `call`."""
    name: str | None = None
    """Only a name that the file's symbols do not give: `main`, an import stub's, Go's."""
    noreturn: bool = False
    thumb: bool = False
    parent: int | None = None
    """For a fragment, the function that it was split from."""
    target: int | None = None
    """For a thunk, the function or import slot that it leads to."""


class RefKind(IntEnum):
    CALL = 0
    JUMP = 1
    """Only a jump that leaves its function. Jumps inside one are the successors of its blocks."""
    READ = 2
    WRITE = 3
    ADDRESS = 4


Reference = tuple[int, int, int, int | None]
"""Source, target, `RefKind`, and the function or fragment that holds the source (None for data).

A call or jump through an import slot has the slot as its target.
"""


class JumpTable(Struct, gc=False):
    jump: int
    """The address of the indirect jump."""
    function: int
    table: int
    entry_size: int
    targets: list[int]
    """One for each entry, in the table's order."""


class String(Struct, gc=False):
    addr: int
    size: int
    """In bytes, without the terminator."""
    kind: StringKind
    text: str


class Vtable(Struct):
    addr: int
    """That objects point to: the first method's place."""
    class_name: str
    bases: list[str]
    """Every ancestor of the class."""
    methods: list[int]
    """An imported one is given by its slot, and one that the compiler left out by 0."""
    offset: int = 0
    """Where in the object the pointer to it is. A class with several bases has a table for each."""


class CxxClass(Struct):
    name: str
    addr: int
    """Of its type information, as is `size`."""
    size: int
    bases: list[str] = []
    vtables: list[Vtable] = []


Pads = dict[int, list[tuple[int, int]]]
"""Landing pads, each with the runs of code whose exceptions it may catch. One that only cleans up has none."""


class Index(Struct):
    functions: list[Function]
    blocks: dict[int, list[Block]]
    """By function address, each list in address order."""
    references: list[Reference]
    jump_tables: list[JumpTable]
    strings: list[String]
    warnings: list[str]
    listings: "dict[int, list[Instruction]]" = {}
    """The code of each method whose `source` is `MANAGED`, since no decoder can read it from memory alone."""
    methods: dict[int, Method] = {}
    names: list[Symbol] = []
    """From the metadata of C++, Objective-C, Go and Rust, and of known GUIDs. None is where a symbol is."""
    classes: list[CxxClass] = []
    selectors: dict[int, str] = {}
    landing_pads: Pads = {}


class Instruction(Struct, gc=False):
    """One decoded instruction. Addresses in `operands` are absolute, lower case and start with `0x`."""

    addr: int
    size: int
    mnemonic: str
    """With its prefixes. Bytes that do not decode are `(bad)`."""
    operands: str
    constants: tuple[int, ...] = ()
    """Immediate operands, unsigned, without branch targets."""


class Overrides(Struct, frozen=True):
    """What the user has decided about a program's bytes, against whatever the evidence says."""

    patches: tuple[tuple[int, bytes], ...] = ()
    functions: tuple[tuple[int, int, bool], ...] = ()
    """Start, size (0 to trace it to its end), and whether it is Thumb code."""
    not_code: tuple[tuple[int, int], ...] = ()
    """Ranges that no function may start in or run into."""
    regions: tuple[tuple[int, MappedRegion], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.patches or self.functions or self.not_code or self.regions)
