"""One decoder for each processor, behind one interface."""

from binloupe.code.processors.base import Processor
from binloupe.code.space import Space
from binloupe.model.image import Arch

__all__ = ["Processor", "processor_for"]


def processor_for(space: Space) -> Processor:
    """Imports only the decoder that the program needs."""
    if space.arch is Arch.ARM64:
        from binloupe.code.processors.arm64 import Arm64

        return Arm64(space)
    if space.has_thumb:
        from binloupe.code.processors.arm import Arm

        return Arm(space)
    from binloupe.code.processors.x86 import X86

    return X86(space)
