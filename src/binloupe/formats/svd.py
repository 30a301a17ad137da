"""CMSIS-SVD, in which a chip's maker describes its peripherals."""

import contextlib
import io
import re

from cmsis_svd import SVDParser
from lxml import etree

from binloupe.model.chip import Chip, Peripheral, Register
from binloupe.model.errors import BinloupeError, Code

_MOST_REGISTERS = 100_000


def _identifier(text: str) -> str:
    name = re.sub(r"\W+", "_", text.replace("%s", ""), flags=re.ASCII).strip("_")[:200]
    return name if name[:1].isalpha() else f"_{name}"


def _tree(data: bytes) -> etree._ElementTree:
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)
    try:
        root = etree.fromstring(data.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise BinloupeError(Code.DAMAGED, f"It is not well-formed XML: {str(error)[:200]}.") from None
    # Fields take most of the time to read, and are not used.
    etree.strip_elements(root, "{*}fields")
    for element in root.iter(etree.Element):
        element.tag, element.text = etree.QName(element).localname, (element.text or "").strip()
    if root.tag != "device" or root.find("peripherals") is None:
        raise BinloupeError(
            Code.UNKNOWN_FORMAT, "It is not a CMSIS-SVD file: it has no device with peripherals."
        )
    if _count(root) > _MOST_REGISTERS:
        raise BinloupeError(Code.TOO_LARGE, f"It describes more than {_MOST_REGISTERS:,} registers.")
    return root.getroottree()


def _count(element: etree._Element) -> int:
    """Arrays of arrays can stand for any number."""
    copies = re.fullmatch(r"0x[0-9a-f]+|\d+", element.findtext("dim") or "", re.IGNORECASE)
    inside = 1 if element.tag == "register" else sum(map(_count, element))
    return max(inside, 1) * int(copies[0], 16 if "x" in copies[0].lower() else 10) if copies else inside


def read_svd(data: bytes) -> Chip:
    tree, chip = _tree(data), Chip([], {})
    try:
        # The library prints its doubts, and raises every kind of error.
        with contextlib.redirect_stdout(io.StringIO()):
            described = SVDParser(tree, remove_reserved=True).get_device().get_peripherals()
        for peripheral in described:
            name, base, registers = _identifier(peripheral.name), peripheral.base_address, []
            for register in peripheral.get_registers():
                own = _identifier(register.name)
                whole = own if own.startswith(f"{name}_") else f"{name}_{own}"
                registers.append(
                    Register(base + register.address_offset, max((register.size or 32) // 8, 1), whole)
                )
            chip.peripherals.append(Peripheral(name, base, registers))
            for interrupt in peripheral.interrupts or ():
                chip.interrupts.setdefault(int(interrupt.value), _identifier(interrupt.name))
    except MemoryError:
        raise
    except Exception as error:
        message = f"The SVD file lacks something, or has a wrong value: {str(error)[:200]}."
        raise BinloupeError(Code.DAMAGED, message) from None
    return chip
