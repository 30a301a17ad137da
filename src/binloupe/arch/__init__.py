"""One record for each processor. No other package asks which processor it is dealing with."""

from binloupe.arch import arm, arm64, mips, other, powerpc, riscv, x86
from binloupe.arch.record import Processor
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import Arch, ByteOrder, Header

ALL = (
    x86.X86_64, arm64.ARM64, x86.X86, arm.ARM, mips.MIPS, mips.MIPSEL, mips.MIPS64, mips.MIPS64EL, riscv.RISCV32,
    riscv.RISCV64, powerpc.PPC, powerpc.PPC64, powerpc.PPC64LE,
)  # fmt: skip
"""Those whose code can be read, in the order in which a fat file's slices are preferred."""
PROCESSORS: dict[Arch, Processor] = {
    name: each for each in (*ALL, *other.OTHERS) for name in (each.name, each.mode_name) if name
}
NAMES = tuple(name for name in Arch if PROCESSORS[name].language)
"""Those that a user can give."""


def other_processor(word: int, order: ByteOrder) -> Arch:
    return next(each.name for each in other.OTHERS if (each.word, each.name.byte_order) == (word, order))


def with_code(header: Header) -> Processor:
    """For whatever cannot answer without reading code."""
    processor = PROCESSORS[header.arch]
    if not processor.language:
        raise BinloupeError(
            Code.UNSUPPORTED,
            f"The code is for {header.details.get('processor', 'an unknown processor')}, which binloupe cannot read.",
            "Its headers, sections, imports, symbols and strings can still be read.",
        )
    return processor


def starts_in_mode(arch: Arch) -> bool:
    """Whether its code has the mode bit, as Thumb code has, unless it is shown not to."""
    return arch == PROCESSORS[arch].mode_name


def in_mode(arch: Arch, has_mode_bit: int) -> Arch:
    """The name for some of its code."""
    processor = PROCESSORS[arch]
    return (processor.mode_name if has_mode_bit else None) or processor.name
