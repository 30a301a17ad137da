"""Linux's self-unpacking kernels, as boot loaders know them. One with an EFI stub is a PE file too."""

from typing import NamedTuple

from binloupe.model.image import Arch


class BootImage(NamedTuple):
    name: str
    offset: int
    magic: bytes
    arch: Arch


BOOT_IMAGES = (
    BootImage("bzImage", 0x202, b"HdrS", Arch.X86),
    BootImage("zImage", 0x24, b"\x18\x28\x6f\x01", Arch.ARM),
)
