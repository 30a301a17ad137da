"""One decoder for each processor, behind one interface."""

from importlib import import_module

from binloupe.index.processors.base import Processor
from binloupe.index.space import Space

__all__ = ["Processor", "processor_for"]

_CLASSES = {"x86": "X86", "arm": "Arm", "arm64": "Arm64", "pcode": "Pcode"}


def processor_for(space: Space) -> Processor:
    """Imports only the decoder that the program needs."""
    family = space.record.family
    found: Processor = getattr(import_module(f"{__name__}.{family}"), _CLASSES[family])(space)
    return found
