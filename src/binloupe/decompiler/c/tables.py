"""Finds what looks like a string but must not be written as one, because a literal is a copy that ends at a zero."""

from binloupe.decompiler.c.tree import Expression
from binloupe.ir.evaluate import COMPARISONS
from binloupe.store.program import Program

_LONGEST, _WIDEST_ENTRY = 0x400, 8


def table_addresses(program: Program, nodes: list[Expression]) -> set[int]:
    """Those that a pointer is compared with, and those from which it may walk on past the end of the text."""
    found = {
        addr for node in nodes if node.op in COMPARISONS for addr in map(_address, node.operands) if addr
    }
    assignments = [node.operands for node in nodes if node.op == "Assign" and node.operands[0].variable]
    walking = {
        target.local for target, value in assignments if value.op == "Add" and value.operands[0].variable
    }
    walking |= {value.operands[0].local for _, value in assignments if value.op == "Add"}
    for target, value in assignments:
        for addr in map(_address, value.operands[1:] if value.op == "Select" else [value]):
            if addr and target.local in walking and _goes_on(program, addr):
                found.add(addr)
    for node in nodes:
        for value, count in (
            zip(node.operands[1:], node.operands[2:], strict=False) if node.op == "Call" else ()
        ):
            if (addr := _address(value)) and _is_longer(program, addr, count.integer or 0):
                found.add(addr)
    return found


def _address(node: Expression) -> int | None:
    return node.local.addr + node.value if node.op == "Address" and node.local and node.local.addr else None


def _goes_on(program: Program, addr: int) -> bool:
    text, _, rest = bytes(program.memory.view(addr, _LONGEST)).partition(b"\0")
    return bool(rest[:1].strip(b"\0")) and not program.references_to(addr + len(text) + 1)


def is_first_entry(program: Program, addr: int) -> bool:
    """Whether a short text is rather a small number, which others follow that nothing refers to."""
    data = bytes(program.memory.view(addr, 2 * _WIDEST_ENTRY))
    length = data.find(b"\0")
    following = len(data) - len(data[length:].lstrip(b"\0"))
    is_entry = 0 <= length < 3 and following in (2, 4, _WIDEST_ENTRY) and not addr % following
    return (
        is_entry
        and not data[following + 2 : following + 4].strip(b"\0")
        and not program.references_to(addr + following)
    )


def _is_longer(program: Program, addr: int, count: int) -> bool:
    """Whether the number that is passed with it is the length of bytes that go on past a zero."""
    data = bytes(program.memory.view(addr, count)) if 0 < count < _LONGEST else b""
    is_wide = not data[1:2].strip(b"\0") and not data[3:4].strip(b"\0")
    return b"\0" in data.rstrip(b"\0") and not is_wide and not program.references_to(addr + 1, addr + count)
