"""One record for each processor. No other package asks which processor it is dealing with."""

from binloupe.arch import arm, arm64, x86
from binloupe.arch.record import Processor
from binloupe.model.image import Arch

PROCESSORS: dict[Arch, Processor] = {
    Arch.X86: x86.X86,
    Arch.X86_64: x86.X86_64,
    Arch.ARM: arm.ARM,
    Arch.THUMB: arm.ARM,
    Arch.ARM64: arm64.ARM64,
}
