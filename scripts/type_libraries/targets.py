"""What is compiled for each system and processor."""

import importlib.util
from pathlib import Path
from typing import NamedTuple

from binloupe.model.image import Arch, Header

HEADERS = Path(__file__).with_name("headers")
ZIG = Path(str(importlib.util.find_spec("ziglang").origin)).parent  # type: ignore[union-attr]


class Unit(NamedTuple):
    """One file of `headers`, compiled one way."""

    file: str
    flags: str = ""
    suffix: str = ""
    """For the name of a type that an earlier unit has given another size."""
    plain_names: bool = False
    """Whether a function that the unit sends to another symbol is also exported under its name in C."""


class Target(NamedTuple):
    header: Header
    triple: str
    """As zig spells it. zig knows where each target's headers are."""
    units: tuple[Unit, ...]
    """What two of them declare is taken from the first."""


_GNU = "-D_GNU_SOURCE"
_GLIBC = (Unit("linux.h", _GNU, plain_names=True), Unit("linux.h", f"{_GNU} -O2 -D_FORTIFY_SOURCE=2"))
_TIME64 = Unit("linux.h", f"{_GNU} -D_FILE_OFFSET_BITS=64 -D_TIME_BITS=64", "_time64")
_MUSL = (Unit("linux.h", f"{_GNU} -D_LARGEFILE64_SOURCE"),)
_WIN32 = Unit("win32.h", suffix="_user")
_KERNEL = Unit("kernel.h", f"-isystem {ZIG}/lib/libc/include/any-windows-any/ddk", "_kernel")
_WINDOWS_REST = (
    Unit("crt.h", "-U__MSVCRT_VERSION__ -D__MSVCRT_VERSION__=0x700", "_msvcrt", plain_names=True),
    Unit("crt.h", suffix="_ucrt"),
    Unit("win32_apart.h", suffix="_apart"),
)


def _linux(arch: Arch, triple: str) -> list[Target]:
    glibc = Header(format="elf", arch=arch, os="linux", type="executable", base=0)
    musl = Header(format="elf", arch=arch, os="linux", type="executable", base=0, libraries=["libc.musl-"])
    return [
        Target(glibc, f"{triple}.2.42", _GLIBC + (_TIME64,) * (arch.pointer_size == 4)),
        Target(musl, triple.replace("gnu", "musl"), _MUSL),
    ]


def _big_powerpc(arch: Arch, triple: str, flags: str = "") -> list[Target]:
    """glibc's headers are the same for every PowerPC, and zig offers them only for the little-endian one."""
    glibc, musl = _linux(arch, triple)
    units = tuple(unit._replace(flags=f"{unit.flags} -target {triple} {flags}") for unit in glibc.units)
    return [glibc._replace(triple="powerpc64le-linux-gnu.2.42", units=units), musl]


def _windows(arch: Arch, triple: str) -> list[Target]:
    program = Header(format="pe", arch=arch, os="windows", type="executable", base=0)
    driver = Header(format="pe", arch=arch, os="windows", type="driver", base=0)
    return [
        Target(program, triple, (_WIN32, _KERNEL, *_WINDOWS_REST)),
        Target(
            driver, triple, (_KERNEL._replace(flags=f"{_KERNEL.flags} -DIS_DRIVER"), _WIN32, *_WINDOWS_REST)
        ),
    ]


def _macos(arch: Arch, triple: str) -> Target:
    """The headers are the same for every processor, and zig knows only the two of today."""
    units = (Unit("macos.h", f"-target {triple}", plain_names=True),)
    if arch in (Arch.X86, Arch.X86_64):
        units += (Unit("macos.h", f"-target {triple} -D_DARWIN_NO_64_BIT_INODE", "_inode32"),)
    return Target(
        Header(format="macho", arch=arch, os="macos", type="executable", base=0), "x86_64-macos", units
    )


TARGETS = {
    "linux": [
        *_linux(Arch.X86, "x86-linux-gnu"),
        *_linux(Arch.X86_64, "x86_64-linux-gnu"),
        *_linux(Arch.ARM, "arm-linux-gnueabihf"),
        *_linux(Arch.ARM64, "aarch64-linux-gnu"),
        *_linux(Arch.MIPS, "mips-linux-gnueabihf"),
        *_linux(Arch.MIPSEL, "mipsel-linux-gnueabihf"),
        *_linux(Arch.MIPS64, "mips64-linux-gnuabi64"),
        *_linux(Arch.MIPS64EL, "mips64el-linux-gnuabi64"),
        *_linux(Arch.RISCV32, "riscv32-linux-gnu"),
        *_linux(Arch.RISCV64, "riscv64-linux-gnu"),
        *_big_powerpc(Arch.PPC, "powerpc-linux-gnueabihf"),
        *_big_powerpc(Arch.PPC64, "powerpc64-linux-gnu", "-mabi=elfv2"),
        *_linux(Arch.PPC64LE, "powerpc64le-linux-gnu"),
    ],
    "macos": [
        _macos(Arch.X86_64, "x86_64-apple-macosx15"),
        _macos(Arch.ARM64, "arm64-apple-macosx15"),
        _macos(Arch.X86, "i386-apple-macosx10.13"),
        _macos(Arch.ARM, "armv7-apple-ios10"),
    ],
    "windows": [
        *_windows(Arch.X86, "x86-windows-gnu"),
        *_windows(Arch.X86_64, "x86_64-windows-gnu"),
        *_windows(Arch.ARM, "thumb-windows-gnu"),
        *_windows(Arch.ARM64, "aarch64-windows-gnu"),
    ],
}
