"""Makes one value of two halves, as a 32-bit processor handles a 64-bit number."""

from binloupe.arch.record import Place
from binloupe.decompiler.calls.signatures import Argument
from binloupe.decompiler.construction import stack_place
from binloupe.decompiler.work import Site, Work
from binloupe.ir.builder import Builder
from binloupe.ir.values import Block, Value

_HALF = 4
_MOST_ROUNDS = 4
_BITWISE = ("And", "Or", "Xor")


def join_pairs(work: Work) -> None:
    b = work.builder
    if b.word != _HALF:
        return
    result = work.signature.result
    if (
        result
        and len(result.places) == 2
        and all(work.context.registers.cell(p.register) in work.context.results for p in result.places)
    ):
        for block in work.function.blocks:
            if block.ending == "return":
                b.addr, block.args = block.last, (b.join(list(block.args)),)
    for _ in range(_MOST_ROUNDS):
        changed = sum(_join_arguments(work, site) for site in work.sites if site.call in work.function.uses)
        changed += sum(_join_stores(b, block) for block in work.function.blocks)
        if changed or result:
            work.function.rewrite()
        result = None
        pairs = [
            value
            for value in work.function.uses
            if value.op == "Concat" and value.size == 2 * value.args[1].size == 8
        ]
        if not pairs:
            break
        homes = {value: block for block in work.function.blocks for value in (*block.phis, *block.effects)}
        joined = {pair: whole for pair in pairs if (whole := _whole(work, pair.args[0], pair.args[1], homes))}
        if not joined:
            break
        work.function.rewrite(lambda old, _: joined.get(old))  # noqa: B023 (used at once)


def _as_one(b: Builder, low: Value, high: Value) -> Value | None:
    """If the two are plainly the halves of one number."""
    if low.size != _HALF or high.size != _HALF or high.op == "Const":
        return None
    whole = b.concat(high, low)
    return _product(b, high, low) if whole.op == "Concat" else None if whole.op == "ZExt" else whole


def _join_arguments(work: Work, site: Site) -> bool:
    arguments, values = site.signature.arguments, site.call.args[1:]
    for position in range(len(arguments) - 1):
        low, high = arguments[position : position + 2][:: -1 if work.context.is_big_endian else 1]
        if (
            low.type
            or high.type
            or site.piece.ending == "system"
            or not _follows(work, low.places[0], high.places[0])
        ):
            continue
        if whole := _as_one(work.builder, *work.builder.low_first([*values[position : position + 2]])):
            # The register that a pair skips, to start at an even one, is no argument.
            is_after_gap = position and low.places[0].register and values[position - 1].op == "Undefined"
            first = position - bool(is_after_gap and arguments[position - 1].size <= _HALF)
            arguments[first : position + 2] = [Argument(_places(low.places[0], high.places[0]))]
            site.call.args = (*site.call.args[: first + 1], whole, *values[position + 2 :])
            _join_arguments(work, site)
            return True
    return False


def _follows(work: Work, low: Place, high: Place) -> bool:
    convention = work.context.convention
    low, high = convention.low_first([low, high])
    if not low.register:
        is_aligned = not convention.even_pairs or (low.offset - convention.first_stack) % 8 == 0
        return is_aligned and high == Place("", _HALF, low.offset + _HALF)
    return convention.even_pairs and (low.register, high.register) in zip(
        convention.integers[::2], convention.integers[1::2], strict=True
    )


def _places(low: Place, high: Place) -> tuple[Place, ...]:
    return (low, high) if low.register else (Place("", 2 * _HALF, min(low.offset, high.offset)),)


def _is_next(low: Value, high: Value) -> bool:
    if low.op == high.op == "Global":
        return high.number == low.number + _HALF
    (base, start), (other, end) = stack_place(low), stack_place(high)
    return base is other and end == start + _HALF


def _join_stores(b: Builder, block: Block) -> bool:
    effects, changed = block.effects, False
    for position in range(len(effects) - 1, 0, -1):
        pair = effects[position - 1 : position + 1]
        if len(pair) == 2 and pair[0].op == pair[1].op == "Store":
            first, second = pair if _is_next(pair[0].args[0], pair[1].args[0]) else pair[::-1]
            b.addr, halves = first.addr, b.low_first([first.args[1], second.args[1]])
            if _is_next(first.args[0], second.args[0]) and (whole := _as_one(b, *halves)):
                effects[position - 1 : position + 1], changed = (
                    [b.pinned("Store", 0, (first.args[0], whole))],
                    True,
                )
    return changed


def _whole(work: Work, high: Value, low: Value, homes: dict[Value, Block]) -> Value | None:
    b = work.builder
    b.addr = low.addr
    if high.op != low.op or high is low or high.forward or low.forward:
        return _product(b, high, low)
    earlier, later = b.low_first([low, high])
    if low.op in _BITWISE and (high.args[1].op == "Const") == (low.args[1].op == "Const"):
        sides = [b.concat(*side) for side in zip(high.args, low.args, strict=True)]
        return (
            b.make(low.op, 8, *sides)
            if any(side.op not in ("Concat", "Const", "ZExt") or _may_join(side) for side in sides)
            else None
        )
    if low.op == "Input" and not work.signature.is_declared and _follows(work, low.about, high.about):
        whole = work.input((low if low.about.register else earlier).about._replace(size=8))
        work.paired[high.about.register] = low.about.register
        del work.inputs[low.about], work.inputs[high.about]
    elif low.op == "Phi" and homes[low] is homes[high]:
        whole = b.pinned("Phi", 8, tuple(map(b.concat, high.args, low.args)))
        homes[low].phis.append(whole)
    elif low.op == "Load" and homes[low] is homes[high] and _is_next(earlier.args[0], later.args[0]):
        effects = homes[low].effects
        first, last = sorted((effects.index(low), effects.index(high)))
        if any(effect.op != "Load" for effect in effects[first:last]):
            return None
        effects.insert(first, whole := b.pinned("Load", 8, earlier.args))
    else:
        return None
    low.forward, high.forward = b.slice(whole, 0, _HALF), b.slice(whole, _HALF, _HALF)
    return whole


def _may_join(pair: Value) -> bool:
    return (
        pair.op == "Concat"
        and pair.args[0].op == pair.args[1].op
        and pair.args[0].op in ("Input", "Load", "Phi")
    )


def _product(b: Builder, high: Value, low: Value) -> Value | None:
    """The high half is that of the low halves' product, and each low half times the other high one."""
    terms, waiting = list[Value](), [high]
    while waiting and len(terms) < 4:
        term = waiting.pop()
        waiting += term.args if term.op == "Add" else ()
        terms += [term] * (term.op != "Add")
    wide = next((term for term in terms if term.op == "Slice" and term.args[0].op == "Mul"), None)
    if (
        wide is None
        or wide.args[1].number != _HALF
        or b.slice(wide.args[0], 0, _HALF) is not low
        or len(terms) != 3
    ):
        return None
    if any(side.mask >> 8 * _HALF for side in wide.args[0].args):
        return None
    left, right = (b.slice(side, 0, _HALF) for side in wide.args[0].args)
    crossed = [term for term in terms if term is not wide]
    for first, second in (crossed, crossed[::-1]):
        if first.op == second.op == "Mul" and right in first.args and left in second.args:
            highs = first.args[first.args[0] is right], second.args[second.args[0] is left]
            return b.make("Mul", 8, b.concat(highs[0], left), b.concat(highs[1], right))
    return None


def spell_carries(work: Work) -> None:
    """Those that no pair has taken in are written as C would ask for them."""
    b = work.builder

    def spelled(_: Value, value: Value) -> Value | None:
        if value.op != "Carry":
            return None
        left, right = value.args
        return b.make("Less", 1, b.make("Add", left.size, left, right), right)

    if any(value.op == "Carry" for value in work.function.uses):
        work.function.rewrite(spelled)
