"""What a file's format says about it, in the same shape for every format.

Addresses are the file's own linked addresses. A Thumb address never has its low bit set: `thumb` says it.
"""

from enum import StrEnum
from typing import ClassVar, Literal

from msgspec import Struct

Format = Literal["pe", "elf", "macho", "coff", "raw"]
ByteOrder = Literal["little", "big"]
NO_BASE = "No base address was given, so the code is placed at 0."
"""The one warning about a file that leaves nothing out of an answer."""


class Arch(StrEnum):
    """A processor. `THUMB` is 32-bit ARM whose code is Thumb unless shown otherwise.

    The last four stand for any whose code binloupe cannot read.
    """

    X86 = "x86"
    X86_64 = "x86-64"
    ARM = "arm"
    THUMB = "thumb"
    ARM64 = "arm64"
    MIPS = "mips"
    MIPSEL = "mipsel"
    MIPS64 = "mips64"
    MIPS64EL = "mips64el"
    RISCV32 = "riscv32"
    RISCV64 = "riscv64"
    PPC = "ppc"
    PPC64 = "ppc64"
    PPC64LE = "ppc64le"
    OTHER32 = "other32"
    OTHER32BE = "other32be"
    OTHER64 = "other64"
    OTHER64BE = "other64be"

    @property
    def pointer_size(self) -> int:
        return 8 if "64" in self else 4

    @property
    def byte_order(self) -> ByteOrder:
        return "big" if self in ("mips", "mips64", "ppc", "ppc64", "other32be", "other64be") else "little"


class LoadOptions(Struct, frozen=True):
    """How to read a file: `arch` picks a fat Mach-O's slice or, with `base`, describes raw code."""

    arch: Arch | None = None
    base: int | None = None
    slice: str = ""
    """Which of a fat Mach-O's slices for `arch`, such as `arm64e`."""
    debug_file: bytes = b""
    """The path of one that the user names, or of its folder."""
    afresh: bool = False
    """Forget how the user chose to read it before."""


class Region(Struct, frozen=True):
    """A segment or a section. Bytes past `file_size` are zero in memory."""

    NOT_IN_FILE: ClassVar[int] = -1
    """The `offset` of a region whose bytes the loader made up."""

    name: str
    start: int
    size: int
    offset: int
    file_size: int
    perms: str
    """Three characters, such as `r-x`. `---` marks a section that is not loaded."""
    kind: Literal["", "ram", "peripheral", "copy"] = ""
    """Only a region of the memory map has one: the file does not describe it."""

    @property
    def end(self) -> int:
        return self.start + self.size

    @property
    def executable(self) -> bool:
        return "x" in self.perms

    @property
    def writable(self) -> bool:
        return "w" in self.perms


class Symbol(Struct, gc=False):
    """A name that the file gives to one of its addresses."""

    addr: int
    name: str
    """For display: demangled, without parameters or the platform's leading underscore."""
    raw: str
    kind: Literal["function", "data", "label"]
    """`label` where the file does not say; a label in code may or may not start a function."""
    size: int = 0
    exported: bool = False
    thumb: bool = False


class Import(Struct, gc=False):
    """A slot that the loader fills from another module. One name can have several slots."""

    addr: int | None
    name: str
    raw: str
    library: str = ""
    ordinal: int | None = None
    is_data: bool = False
    delayed: bool = False


class Export(Struct, gc=False):
    addr: int | None
    name: str
    raw: str
    ordinal: int | None = None
    forward: str | None = None


class EntryPoint(Struct):
    """Code that the loader calls."""

    addr: int
    kind: Literal["entry", "main", "tls", "init", "fini"]
    thumb: bool = False


class Header(Struct, kw_only=True):
    """The facts that identify a file."""

    format: Format
    arch: Arch
    os: Literal["windows", "linux", "macos", "unknown"]
    """Decides calling conventions. Every ELF system counts as `linux`."""
    type: Literal["executable", "library", "driver", "object", "raw"]
    base: int
    libraries: list[str] = []
    details: dict[str, str] = {}
    """Fields that only this format has, ready to show."""
    mitigations: dict[str, bool] = {}
    slices: list[str] = []
    """The names of the programs in a fat Mach-O."""
    slice: str = ""
    """This one's, if an earlier one is for the same processor."""
    abi: str = ""
    """The name of its calling convention, if that is not the system's usual one."""
    global_pointer: int = 0
    """What the register holds from which its code reaches globals, such as MIPS's `gp` or PowerPC's TOC pointer."""

    @property
    def convention(self) -> str:
        return self.abi or self.os
