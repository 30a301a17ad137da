"""Takes detours out of the graph of blocks."""

from binloupe.decompiler.work import Work
from binloupe.ir.builder import Builder
from binloupe.ir.values import PINNED, Block, Value, split

_DEEPEST = 3


def join_blocks(work: Work) -> None:
    """Those that always run together become one."""
    absorbed = set()
    for block in work.function.blocks:
        while (
            block not in absorbed
            and block.ending == "jump"
            and len((following := block.successors[0]).predecessors) == 1
        ):
            if following.phis:
                break
            block.effects += following.effects
            block.last, block.ending, block.args = following.last, following.ending, following.args
            block.successors, block.cases = following.successors, following.cases
            for successor in following.successors:
                successor.predecessors[successor.predecessors.index(following)] = block
            absorbed.add(following)
    work.function.blocks = [block for block in work.function.blocks if block not in absorbed]


def _substituted(b: Builder, value: Value, known: dict[Value, Value], depth: int = _DEEPEST) -> Value | None:
    """None if the value is more than a few operations on the phis."""
    if value in known:
        return known[value]
    if value.op in PINNED or not value.args:
        return value
    args = [_substituted(b, arg, known, depth - 1) if depth else None for arg in value.args]
    if None in args or value.op == "Opaque":
        return None
    b.addr = value.addr
    return b.make(value.op, value.size, *filter(None, args))


def decide_early(work: Work) -> None:
    """Where paths meet only to return, or to test what each has worked out, each does that by itself."""
    b, changed = work.builder, False
    for block in reversed(work.function.blocks) if not work.given.hints.kept else ():
        while block.ending == "jump" and block.phis and not block.effects and _takes_return(b, block):
            changed = True
        if block.phis and not block.effects and (block.ending == "return" or _only_tests(work, block)):
            changed |= _hand_back(b, block)
    if changed:
        work.function.reorder()
        work.function.rewrite()
        join_blocks(work)


def _takes_return(b: Builder, block: Block) -> bool:
    end = block.successors[0]
    if end.ending != "return" or end.effects or end.phis or len(end.predecessors) > 1:
        return False
    block.unlink(end)
    block.ending, block.args, block.last = "return", end.args, end.last
    return True


def _only_tests(work: Work, block: Block) -> bool:
    if (
        block.ending != "branch"
        or block in block.successors
        or any(s in block.predecessors for s in block.successors)
    ):
        return False
    inside: dict[Value, int] = {}
    waiting = [block.args[0]]
    while waiting and len(inside) < 16:
        value = waiting.pop()
        inside[value] = inside.get(value, 0) + 1
        if inside[value] == 1 and value.op not in PINNED:
            waiting += (arg for arg in value.args if arg.args)
    is_flag = all(
        phi.mask <= 1 or phi.size == 1 or any(arg.op == "Const" for arg in phi.args) for phi in block.phis
    )
    own = (value for value in inside if value.op not in PINNED or value in block.phis)
    uses = work.function.uses
    return (
        is_flag
        and not waiting
        and all(phi in inside for phi in block.phis)
        and all(inside[v] == uses.get(v) for v in own)
    )


def _hand_back(b: Builder, block: Block) -> bool:
    groups: dict[tuple[Value | None, ...], list[Block]] = {}
    for source in block.predecessors:
        known = dict(zip(block.phis, source.brings(block), strict=True))
        groups.setdefault(tuple(_substituted(b, arg, known) for arg in block.args), []).append(source)
    if any(None in args for args in groups):
        return False
    if (
        block.ending == "branch"
        and block.phis[0].mask > 1
        and sum(args[0].op != "Const" for args in groups if args[0]) > 1
    ):
        return False
    for args, sources in groups.items():
        copy = Block(
            block.addr, block.last, block.ending, tuple(filter(None, args)), successors=list(block.successors)
        )
        for successor in block.successors:
            copy.link(successor, block)
        for source in sources:
            source.redirect(block, copy)
            copy.predecessors.append(source)
    return True


def return_known_values(work: Work) -> None:
    """`if (!x) return x` returns zero, which compilers do not load again."""
    b, changed = work.builder, False
    for block in work.function.blocks:
        test = block.args[0] if block.ending == "branch" else None
        if test and test.op in ("Eq", "Ne") and test.args[1].op == "Const":
            end = block.successors[test.op == "Ne"]
            if end.ending == "return" and len(end.predecessors) == 1 and len(end.args) == 1:
                value = _substituted(b, end.args[0], {test.args[0]: test.args[1]}, 1)
                if value and value.op == "Const" and value is not end.args[0]:
                    end.args, changed = (value,), True
    if changed:
        work.function.rewrite()


def test_new_values(work: Work) -> None:
    """`n != 1` before `n--` becomes `n != 0` after it, which saves a variable. No rewriting may follow."""
    b = work.builder
    for block in work.function.blocks:
        test = block.args[0] if block.ending == "branch" else None
        if test is None or test.op not in ("Eq", "Ne"):
            continue
        for head in block.successors:
            source = block
            if not head.effects and head.ending == "jump" and not head.phis:
                source, head = head, head.successors[0]
            for phi, new in zip(head.phis, source.brings(head), strict=True):
                old, step = split(new)
                limit = test.args[test.args[0] is phi]
                is_movable = limit.op in ("Const", "Global", "Address") or split(limit)[1]
                if old is phi and step and phi in test.args and is_movable:
                    block.args = (Value(test.op, 1, (new, b.with_number("Add", limit, step)), 1, test.addr),)
