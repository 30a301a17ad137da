"""What a CMSIS-SVD file says of a chip."""

from msgspec import Struct


class Register(Struct, array_like=True):
    addr: int
    size: int
    name: str


class Peripheral(Struct):
    name: str
    base: int
    registers: list[Register]


class Chip(Struct):
    peripherals: list[Peripheral]
    interrupts: dict[int, str]
