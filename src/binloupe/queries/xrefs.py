"""Who refers to a thing, and what it refers to."""

from binloupe.analysis.resolved_calls import calls
from binloupe.model.index import Exit, Reference, RefKind, String
from binloupe.queries.reader import Reader
from binloupe.queries.targets import function_holding
from binloupe.store.program import Program


def aliases(program: Program, addr: int) -> set[int]:
    """A function with its stubs, or an import with all of its slots and stubs."""
    found = set(program.import_places.get(addr, [addr]))
    waiting = list(found)
    while waiting:
        fresh = {thunk.addr for thunk in program.thunks_to(waiting.pop())} - found
        found |= fresh
        waiting += fresh
    return found


def _extent(program: Program, addr: int) -> tuple[int, int]:
    """The string or named datum that starts at or holds an address."""
    if string := program.string_at(addr):
        return string.addr, string.addr + string.size
    name = program.name_at(addr)
    return addr, addr + max(name.size if name else 0, 1)


def references_to(program: Program, addr: int) -> list[Reference]:
    function = program.function_at(addr)
    if function and function.addr != addr:
        if found := program.references_to(addr) + _jumps_to(program, addr):
            return sorted(set(found), key=lambda reference: reference[:3])
        # Nothing refers to this very place, so it stands for its function.
        addr = function.addr
    if not function and addr not in program.import_slots:
        return program.references_to(*_extent(program, addr))
    same = aliases(program, addr)
    found = [reference for alias in same for reference in program.references_to(alias)]
    own_stubs = same - {addr} if function and function.kind != "thunk" else same
    return sorted((ref for ref in found if ref[3] not in own_stubs), key=lambda reference: reference[:3])


def uses_of(reader: Reader, addr: int) -> list[Reference]:
    """Its references, and for an API those of each pointer that is known to hold it."""
    program, pointers = reader.program, reader.names.pointers
    own = [] if pointers.at(addr) else references_to(program, addr)
    return own + [ref for each in pointers.leading_to(addr) for ref in calls.references_of(program, each)]


def _jumps_to(program: Program, addr: int) -> list[Reference]:
    function = function_holding(program, addr)
    return [
        (block.last, addr, RefKind.JUMP, part.addr)
        for part in ([function, *program.fragments(function.addr)] if function else [])
        for block in program.blocks(part.addr)
        if addr in block.successors and (addr != block.end or block.exit in (Exit.JUMP, Exit.SWITCH))
    ]


def references_from(program: Program, addr: int) -> list[Reference]:
    function = program.function_at(addr)
    if function is None:
        return program.references_from(*_extent(program, addr))
    if function.addr != addr and (own := program.references_from(addr)):
        return own
    parts = [function, *program.fragments(function.addr)]
    return [reference for part in parts for reference in program.references_of(part.addr)]


def strings_of(program: Program, function: int) -> list[String]:
    """What a function and its fragments refer to, in address order."""
    parts = [function, *(fragment.addr for fragment in program.fragments(function))]
    targets = sorted({target for part in parts for _, target, _, _ in program.references_of(part)})
    return list({string.addr: string for string in map(program.string_at, targets) if string}.values())


def callee_at(program: Program, addr: int) -> int | None:
    """The function or import slot that a call ends at, seen through stubs and cold parts."""
    for _ in range(8):
        function = function_holding(program, addr)
        if function is None:
            return addr if addr in program.import_slots else None
        if function.target is None:
            return function.addr
        addr = function.target
    return None


def neighbours(program: Program, addr: int, *, outward: bool) -> dict[int, str]:
    """Functions that this one calls, or that call it. Taking a function's address counts, as `address`."""
    found: dict[int, str] = {}
    for _, target, kind, owner in (references_from if outward else references_to)(program, addr):
        transfers = kind <= RefKind.JUMP
        if owner is None or not (transfers or (kind == RefKind.ADDRESS and program.function(target))):
            continue
        other = callee_at(program, target if outward else owner)
        if other is not None and (other != addr or kind == RefKind.CALL):
            found[other] = "call" if transfers else found.get(other, "address")
    return found
