"""Makes each value as narrow as what is used of it, and takes apart those that are only used in lanes."""

from binloupe.decompiler.work import Work
from binloupe.ir.evaluate import ones
from binloupe.ir.rewriting import Function
from binloupe.ir.values import Block, Value, roots

_CARRYING = frozenset({"Add", "Sub", "Mul", "Neg"})
_SAME_BITS = frozenset({"Phi", "Or", "Xor", "Not"})
_MOST_ROUNDS = 4


def demanded(blocks: list[Block]) -> dict[Value, int]:
    """The bits of each value on which anything depends."""
    found: dict[Value, int] = {}
    waiting = [(root, 0 if root.op == "Call" else -1) for root in roots(blocks)]
    waiting += [(arg, -1) for block in blocks for arg in block.args]
    while waiting:
        value, wanted = waiting.pop()
        wanted &= (1 << 8 * value.size) - 1
        if (known := found.get(value)) is not None:
            if not wanted & ~known:
                continue
            wanted |= known
        found[value] = wanted
        op, args = value.op, value.args
        if not args:
            continue
        if op in _SAME_BITS or op == "ZExt":
            waiting += [(arg, wanted) for arg in args]
        elif op == "Slice":
            waiting.append((args[0], wanted << 8 * args[1].number))
        elif op in _CARRYING:
            lower = (1 << wanted.bit_length()) - 1
            if op == "Mul" and (factor := args[1].number) and args[1].op == "Const":
                lower >>= (factor & -factor).bit_length() - 1
            waiting += [(arg, lower) for arg in args]
        elif op == "Result":
            waiting.append((args[0], 0))
        else:
            waiting += zip(args, _of_operands(value, wanted), strict=False)
    return found


def _of_operands(value: Value, wanted: int) -> list[int]:
    op, first, last = value.op, value.args[0], value.args[-1]
    if op == "And":
        return [wanted & last.number if last.op == "Const" else wanted, wanted]
    if op == "Concat":
        return [wanted >> 8 * last.size, wanted]
    if op == "Select":
        return [-1, wanted, wanted]
    if op == "Shl":
        return [(1 << wanted.bit_length()) - 1, -1]
    if op == "SExt" or (op in ("Shr", "Sar") and last.op == "Const"):
        moved = wanted if op == "SExt" else wanted << min(last.number, 8 * first.size)
        return [moved | (op != "Shr" and moved > ones(first.size)) << 8 * first.size - 1]
    return [-1] * len(value.args)


def size_for(mask: int) -> int:
    return 1 << ((max(mask.bit_length(), 1) + 7) // 8 - 1).bit_length()


def narrow(work: Work) -> None:
    for _ in range(_MOST_ROUNDS):
        if not (_narrow_once(work) | _split_lanes(work.function)):
            break


def _known_bits(blocks: list[Block]) -> dict[Value, int]:
    phis = [phi for block in blocks for phi in block.phis]
    masks, changed = dict.fromkeys(phis, 0), True
    while changed:
        changed = False
        for phi in phis:
            mask = 0
            for arg in phi.args:
                mask |= 0 if arg.op == "Undefined" else masks.get(arg, arg.mask)
            if mask != masks[phi]:
                masks[phi], changed = mask, True
    return masks


def _narrow_once(work: Work) -> bool:
    function, b = work.function, work.builder
    wanted, masks = demanded(function.blocks), _known_bits(function.blocks)
    changed = False

    def replace(old: Value, new: Value, extension: str = "ZExt") -> Value:
        b.addr = new.addr = old.addr
        old.forward = b.resize(new, old.size, extension)
        return new

    for block in function.blocks:
        for phi in list(block.phis):
            b.addr = phi.addr
            size, extension = size_for(wanted.get(phi, 0)), "ZExt"
            # A variable of a few small constants reads better as an `int` than as a `char`.
            is_counted = any(arg.op not in ("Const", "Phi", "Undefined") and arg.mask > 1 for arg in phi.args)
            size = min(size, max(size_for(masks[phi]), 1 if is_counted else 4))
            if size == phi.size and (inner := _extended_from(phi)):
                size, extension = inner, "SExt"
            if size < phi.size and phi.size != 10:
                block.phis.append(
                    replace(
                        phi,
                        b.pinned("Phi", size, tuple(b.slice(arg, 0, size) for arg in phi.args), phi.about),
                        extension,
                    )
                )
                block.phis[-1].mask, changed = masks[phi] & ones(size) or 1, True
            elif masks[phi] <= 1 < phi.mask and size == 1:
                phi.mask = 1
        for position, load in enumerate(block.effects):
            if (
                load.op == "Load"
                and load.size != 10
                and (size := size_for(wanted.get(load, -1 & load.mask))) < load.size
            ):
                b.addr = load.addr
                low = (
                    b.with_number("Add", load.args[0], load.size - size) if b.is_big_endian else load.args[0]
                )
                block.effects[position], changed = (
                    replace(load, b.pinned("Load", size, (low,), load.about)),
                    True,
                )
    for place, value in list(work.inputs.items()) if not work.signature.is_declared else ():
        if value in wanted and (size := size_for(wanted[value])) < value.size != 10:
            del work.inputs[place]
            skip = 0 if place.register else b.turned(0, size, place.size)
            replace(value, work.input(place._replace(size=size, offset=place.offset + skip)))
            changed = True

    def without_junk(old: Value, new: Value) -> Value | None:
        used = wanted.get(old)
        if used is not None and new.op == "Concat" and used <= ones(new.args[1].size):
            return b.resize(new.args[1], new.size)
        return None

    if changed or any(
        value.op == "Concat" and used <= ones(value.args[1].size) for value, used in wanted.items()
    ):
        function.rewrite(without_junk)
    return changed


def _extended_from(phi: Value) -> int:
    """The size from which every value that it gets has had its sign extended, if there is one."""
    sizes = {
        arg.args[0].size if arg.op == "SExt" else 0
        for arg in phi.args
        if arg.op != "Const" and arg is not phi
    }
    size = sizes.pop() if len(sizes) == 1 else 0
    limit = 1 << 8 * size - 1 if size else 0
    return (
        size
        if all((arg.number + limit) & ones(phi.size) < 2 * limit for arg in phi.args if arg.op == "Const")
        else 0
    )


def _split_lanes(function: Function) -> bool:
    b, uses = function.builder, function.uses
    cuts: dict[Value, int] = {}
    sliced: dict[Value, int] = {}
    for value in uses:
        if value.op == "Slice" and (whole := value.args[0]).op in ("Load", "Phi") and whole.size != 10:
            sliced[whole] = sliced.get(whole, 0) + 1
            cuts[whole] = (
                cuts.get(whole, 0) | 1 << value.args[1].number | 1 << value.args[1].number + value.size
            )
    changed = False
    for block in function.blocks:
        for phi in list(block.phis):
            joined = [arg.args[1].size for arg in phi.args if arg.op == "Concat"]
            if (
                2 * max(joined, default=0) == phi.size
                and phi.size != 10
                and (phi in sliced or len(joined) == len(phi.args))
            ):
                half, b.addr = phi.size // 2, phi.addr
                lanes = [
                    b.pinned("Phi", half, tuple(b.slice(arg, at, half) for arg in phi.args))
                    for at in (0, half)
                ]
                block.phis += lanes
                phi.forward, changed = b.join(lanes), True
        effects = []
        for effect in block.effects:
            b.addr = effect.addr
            if (
                effect.op == "Load"
                and sliced.get(effect) == uses[effect]
                and (edges := _edges(cuts[effect], effect.size))
            ):
                lanes = [
                    b.pinned("Load", size, (b.with_number("Add", effect.args[0], at),)) for at, size in edges
                ]
                effects += lanes
                effect.forward, changed = b.join(b.low_first(lanes)), True
            elif effect.op == "Store" and (lanes := _lanes_of(effect.args[1]))[1:]:
                at, changed = 0, True
                for lane in b.low_first(lanes):
                    effects.append(b.pinned("Store", 0, (b.with_number("Add", effect.args[0], at), lane)))
                    at += lane.size
            else:
                effects.append(effect)
        block.effects = effects
    if changed:
        function.rewrite()
    return changed


def _edges(cuts: int, size: int) -> list[tuple[int, int]]:
    """The offset and size of each lane, if there are several and C has a type for each."""
    if cuts == 1 | 1 << size:
        return []
    lane = min(cut & -cut for cut in range(1, size + 1) if cuts >> cut & 1 or cut == size)
    return [(at, lane) for at in range(0, size, lane)] if lane < size else []


def _lanes_of(value: Value) -> list[Value]:
    if value.op != "Concat" or value.size == 10:
        return [value]
    lanes = [*_lanes_of(value.args[1]), *_lanes_of(value.args[0])]
    return lanes if all(lane.size in (1, 2, 4, 8) for lane in lanes) else [value]
