"""What one function is made of, and the references at one address."""

from collections.abc import Iterator

from binloupe.model.index import Block, Exit, Instruction, Reference, RefKind
from binloupe.queries.items import listing_of
from binloupe.queries.listing import instructions_in
from binloupe.queries.reader import Reader
from binloupe.queries.targets import function_holding
from binloupe.queries.xrefs import references_from, references_to
from binloupe.store.program import Program, StoredFunction


def blocks_of(program: Program, function: StoredFunction) -> list[Block]:
    """With those of its fragments."""
    return [b for part in (function, *program.fragments(function.addr)) for b in program.blocks(part.addr)]


def instructions_of(program: Program, function: StoredFunction) -> Iterator[Instruction]:
    for block in blocks_of(program, function):
        yield from instructions_in(program, block.start, block.end, function)


def constants_of(program: Program, function: StoredFunction) -> list[tuple[int, int]]:
    """Each immediate operand, after the address of its instruction."""
    return [(i.addr, value) for i in instructions_of(program, function) for value in i.constants]


def callees_of(program: Program, function: int) -> list[int]:
    """The functions and import slots that it calls or jumps to, in order of first use."""
    found = dict.fromkeys(t for _, t, kind, _ in references_from(program, function) if kind <= RefKind.JUMP)
    return [
        target
        for target in found
        if target in program.import_slots
        or ((callee := program.function(target)) and callee.parent != function)
    ]


def callers_of(program: Program, function: int) -> list[StoredFunction]:
    owners = {
        o for _, _, kind, o in references_to(program, function) if kind <= RefKind.JUMP and o is not None
    }
    callers = filter(None, (function_holding(program, owner) for owner in sorted(owners)))
    return list({caller.addr: caller for caller in callers}.values())


def links_from(reader: Reader, addr: int) -> list[Reference]:
    """What one item refers to. Jumps inside a function count, and so does running on to the next instruction."""
    program, item = reader.program, listing_of(reader).item_at(addr)
    if item is None or item.addr != addr or item.form == "unknown":
        return program.references_from(addr)
    found = program.references_from(addr, item.end)
    if item.function is None:
        return found
    block = next((block for block in program.blocks(item.function) if block.last == addr), None)
    onward = block.successors if block else (item.end,)
    return list(dict.fromkeys([*found, *((addr, to, RefKind.JUMP, item.function) for to in onward)]))


def links_to(reader: Reader, addr: int) -> list[Reference]:
    """The other ends of `links_from`. Calls through a stub count as calls to what it leads to."""
    program = reader.program
    function = function_holding(program, addr)
    inside = function is not None and program.function(addr) is None
    found = program.references_to(addr) if inside else references_to(program, addr)
    owner = function.addr if function else None
    for block in blocks_of(program, function) if function else ():
        if addr in block.successors and block.exit != Exit.TAIL_CALL:
            found.append((block.last, addr, RefKind.JUMP, owner))
        elif block.start < addr < block.end:
            before = listing_of(reader).before(addr, block.start, 1)
            found += [(item.addr, addr, RefKind.JUMP, item.function) for item in before if item.end == addr]
    return sorted({reference[:2]: reference for reference in found}.values(), key=lambda ref: ref[:2])
