"""Makes a switch of each jump through a table that angr left as a computed `goto`."""

from collections import Counter, defaultdict

from binloupe.engines.angr.c.flow import leaves
from binloupe.engines.angr.c.tree import Expression, Statement, bodies, split_offset, statements
from binloupe.engines.angr.c.values import unscaled
from binloupe.engines.angr.lifting import Piece


def restore_switches(body: list[Statement], pieces: dict[int, Piece], *, thumb: bool) -> None:
    """Each case is a `goto` at first."""
    tables = {piece.last: piece.table for piece in pieces.values() if piece.table}
    labelled = {
        statement.label[0] for statement in statements(body) if statement.kind == "label" and statement.label
    }
    for statement in list(statements(body)):
        table = tables.get(statement.addr or 0)
        if statement.kind != "goto" or table is None or statement.expression is None:
            continue
        if index := _index(statement.expression, table.table, table.entry_size):
            cases = defaultdict(list)
            for number, target in enumerate(table.targets):
                cases[_first_kept(target | thumb, pieces, labelled)].append(number)
            statement.kind, statement.expression = "switch", index
            statement.cases = [tuple(numbers) for numbers in cases.values()]
            statement.bodies = [[Statement("goto", label=(target, None))] for target in cases]


def _first_kept(addr: int, pieces: dict[int, Piece], labelled: set[int]) -> int:
    """angr removes a block once it has moved all of its work into the next."""
    seen = {addr}
    while addr not in labelled and addr in pieces and len(following := pieces[addr].successors) == 1:
        if following[0] in seen:
            break
        seen.add(addr := following[0])
    return addr


def _index(target: Expression, table: int, entry_size: int) -> Expression | None:
    for load in target.walk():
        if load.op == "Load" and load.bits == 8 * entry_size:
            pointer = load.operands[0]
            if pointer.op == "Add" and pointer.operands[0].integer is not None:
                pointer.operands.reverse()
            scaled, start = split_offset(pointer)
            if start % (1 << pointer.bits) == table:
                return unscaled(scaled, entry_size)
    return None


def inline_cases(body: list[Statement], stops: set[int]) -> None:
    """Move code that only one case jumps to into that case."""
    jumps = Counter(statement.label for statement in statements(body) if statement.kind == "goto")
    for sequence in bodies(body):
        for arm in [arm for statement in sequence if statement.kind == "switch" for arm in statement.bodies]:
            if len(arm) != 1 or arm[0].kind != "goto" or jumps[arm[0].label] != 1:
                continue
            labels = [i for i, statement in enumerate(sequence) if statement.kind == "label"]
            start = next((i for i in labels if sequence[i].label == arm[0].label), 0)
            end = next((i for i in labels if i > start), len(sequence))
            moved = sequence[start + 1 : end]
            # Nothing may fall into the code or out of it, and in a switch `break` would mean something else.
            if not start or not leaves(moved, stops) or any(s.kind == "break" for s in statements(moved)):
                continue
            if leaves(sequence[:start], stops) or _only_jumps(sequence[start - 1], arm, stops):
                arm[:] = moved
                del sequence[start:end]


def _only_jumps(switch: Statement, arm: list[Statement], stops: set[int]) -> bool:
    """Whether it is the switch that holds the arm, and is one of those made here, which never reach their end."""
    is_own = any(arm is other for other in switch.bodies) and switch.addr is not None
    return is_own and all(leaves(other, stops) for other in switch.bodies)
