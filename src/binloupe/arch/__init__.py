"""One record for each processor. No other package asks which processor it is dealing with."""

from binloupe.arch import arm, arm64, x86
from binloupe.arch.record import Processor
from binloupe.model.image import Arch

ALL = (x86.X86_64, arm64.ARM64, x86.X86, arm.ARM)
"""In the order in which a fat file's slices are preferred."""
PROCESSORS: dict[Arch, Processor] = {
    name: each for each in ALL for name in (each.name, each.mode_name) if name
}


def starts_in_mode(arch: Arch) -> bool:
    """Whether its code has the mode bit, as Thumb code has, unless it is shown not to."""
    return arch == PROCESSORS[arch].mode_name


def in_mode(arch: Arch, has_mode_bit: int) -> Arch:
    """The name for some of its code."""
    processor = PROCESSORS[arch]
    return (processor.mode_name if has_mode_bit else None) or processor.name
