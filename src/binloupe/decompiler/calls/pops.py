"""Works out how much each unknown callee takes off the stack, from the balance of the whole function."""

from collections import Counter
from collections.abc import Callable, Hashable
from itertools import combinations

from msgspec import Struct

from binloupe.decompiler.body import Body
from binloupe.decompiler.known_offsets import Origin, Origins
from binloupe.ir.code import Piece, Variable

_MOST_CHANGED, _MOST_TRIED = 3, 20


class _Unknown(Struct, eq=False):
    """The stack pointer after a call: that before it, and what the callee pops."""

    piece: Piece
    before: Origin
    callee: Hashable
    """Calls of one function pop the same."""
    pushed: int
    """The bytes that lie ready for it."""
    guess: int = 0
    is_settled: bool = False


def solve_pops(
    body: Body, pieces: list[Piece], known: Callable[[int | None], int | None]
) -> dict[Piece, int]:
    """For each call whose callee `known` has no answer for."""
    context = body.context
    sp, word = context.registers.stack_pointer, context.word
    states = {pieces[0]: (Origins(context), 0)}
    unknowns: list[_Unknown] = []
    balances: list[tuple[Origin, Origin]] = []
    for piece in pieces:
        origins, pushed = states[piece]
        origins = origins.copy()
        pushed = _run(piece, origins, pushed, sp)
        if piece.ending == "call":
            target = origins.address(piece.operand)
            if piece.is_tail:
                balances.append((origins.of(sp), (sp, 0)))
                origins.known[sp] = "unknown", 0
            elif (pops := known(target)) is not None:
                origins.after_call(frozenset(), pops)
                pushed = max(pushed - pops, 0)
            else:
                origins.after_call(frozenset(), 0)
                unknowns.append(_Unknown(piece, origins.of(sp), piece if target is None else target, pushed))
                unknowns[-1].guess, cleared = _guess(body, piece, pushed)
                _defer(unknowns[-1], cleared)
                origins.known[sp], pushed = (unknowns[-1], 0), max(pushed - unknowns[-1].guess, 0)
        elif piece.ending == "return" and (
            step := next((s for s in piece.steps[::-1] if s.op == "Load"), None)
        ):
            own = states[piece][0].copy()
            for earlier in piece.steps[: piece.steps.index(step)]:
                own.apply(earlier)
            balances.append((own.of(sp), (sp, 0)))
        for successor in body.successors(piece):
            if successor in states:
                balances.append((origins.of(sp), states[successor][0].of(sp)))
            else:
                states[successor] = origins, pushed
    _agree(unknowns)
    equations = filter(None, (_equation(*sides) for sides in balances))
    for terms, total in sorted(equations, key=lambda equation: len(equation[0])):
        _satisfy(terms, total, unknowns, word)
    return {unknown.piece: unknown.guess for unknown in unknowns}


def _run(piece: Piece, origins: Origins, pushed: int, sp: Variable) -> int:
    """Counts what is pushed and not taken off again, less the registers that are only saved."""
    context = origins.context
    for step in piece.steps:
        before = origins.of(sp)
        origins.apply(step)
        if step.op == "Store" and step.args[0] is sp:
            base, distance = origins.of(step.args[1])
            is_saved = base in context.preserved and base is not sp and not distance
            pushed = 0 if is_saved else pushed + step.args[1].size
        elif step.out is sp and origins.of(sp)[0] is not before[0]:
            pushed = 0
        elif step.out is sp and step.addr != piece.last:
            pushed = max(pushed - max(origins.of(sp)[1] - before[1], 0), 0)
    return pushed


def _guess(body: Body, call: Piece, pushed: int) -> tuple[int, int]:
    """A caller that clears the arguments away does so soon. One that keeps room for them makes that room again.

    Also gives the bytes that the caller then clears.
    """
    sp, piece = body.context.registers.stack_pointer, call
    for _ in range(3):
        following = body.successors(piece)
        if not following:
            return 0, 0
        piece = following[-1]
        for position, step in enumerate(piece.steps):
            if step.out is sp:
                amount = step.args[-1].constant or 0
                is_alone = not any(s.addr == step.addr and s.op in ("Load", "Store") for s in piece.steps)
                if step.op == "Sub" and is_alone and not position and not pushed and step.addr != piece.last:
                    return amount, 0
                popped = next(
                    (
                        s.out
                        for s in piece.steps[position:]
                        if s.addr == step.addr and s.out.name and s.out is not sp
                    ),
                    None,
                )
                is_cleared = (
                    step.op == "Add"
                    and step.addr != piece.last
                    and (is_alone or popped not in body.context.preserved)
                )
                return 0 if is_cleared and amount <= pushed else pushed, amount * is_cleared
    return pushed, 0


def _defer(last: _Unknown, cleared: int) -> None:
    """One `add` may clear the arguments of several calls."""
    chain, missing = [last], cleared - last.pushed
    while missing > 0 and isinstance(earlier := chain[-1].before[0], _Unknown):
        chain.append(earlier)
        missing -= earlier.guess
    for unknown in chain if cleared and not missing else ():
        unknown.guess = 0


def _agree(unknowns: list[_Unknown]) -> None:
    """If one call of a function is cleared away by the caller, all are."""
    least: dict[Hashable, int] = {}
    for unknown in unknowns:
        least[unknown.callee] = min(least.get(unknown.callee, unknown.guess), unknown.guess)
    for unknown in unknowns:
        unknown.guess = least[unknown.callee]


def _equation(left: Origin, right: Origin) -> tuple[Counter[_Unknown], int] | None:
    """Pops, each with a factor, and what they must add up to."""
    terms: Counter[_Unknown] = Counter()
    total, bases = 0, []
    for (base, distance), sign in ((left, 1), (right, -1)):
        total -= sign * distance
        while isinstance(base, _Unknown):
            terms[base] += sign
            base, distance = base.before
            total -= sign * distance
        bases.append(base)
    terms = Counter({unknown: factor for unknown, factor in terms.items() if factor})
    return (terms, total) if terms and bases[0] == bases[1] and isinstance(bases[0], Variable) else None


def _satisfy(terms: Counter[_Unknown], total: int, unknowns: list[_Unknown], word: int) -> None:
    """Change as few guesses as will do."""
    missing = total - sum(factor * unknown.guess for unknown, factor in terms.items())
    factors: Counter[Hashable] = Counter()
    examples = {unknown.callee: unknown for unknown in terms if not unknown.is_settled}
    for unknown, factor in terms.items():
        factors[unknown.callee] += factor
    free = [unknown for callee, unknown in examples.items() if factors[callee]][-_MOST_TRIED:]
    changes: dict[Hashable, int] = {}

    def flipped(unknown: _Unknown) -> int:
        return -unknown.guess or unknown.pushed

    choices = (chosen for count in range(1, _MOST_CHANGED + 1) for chosen in combinations(free, count))
    if missing and (
        chosen := next(
            (c for c in choices if sum(factors[u.callee] * flipped(u) for u in c) == missing), None
        )
    ):
        changes = {unknown.callee: flipped(unknown) for unknown in chosen}
    elif missing:
        for unknown in free:
            change, rest = divmod(missing, factors[unknown.callee])
            if (
                not rest
                and not change % word
                and 0 <= unknown.guess + change <= max(unknown.pushed, 16 * word)
            ):
                changes = {unknown.callee: change}
                if unknown.guess + change <= unknown.pushed:
                    break
    for unknown in unknowns if changes or not missing else ():
        unknown.guess += changes.get(unknown.callee, 0)
        unknown.is_settled |= unknown.callee in examples
