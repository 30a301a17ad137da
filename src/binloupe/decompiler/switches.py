"""Makes a switch on an index of each jump through a table."""

from binloupe.decompiler.work import Work
from binloupe.ir.builder import Builder
from binloupe.ir.evaluate import ones, signed
from binloupe.ir.values import PINNED, Block, Value, split
from binloupe.model.index import JumpTable

_FARTHEST_FIRST = 0x10000


def restore_switches(work: Work) -> None:
    found = [
        (piece, block)
        for piece, block in work.blocks.items()
        if block.ending == "switch" and block in work.function.blocks
    ]
    for piece, block in found:
        table = work.body.tables.get(piece)
        work.builder.addr = block.last
        homes = {phi: owner for owner in work.function.blocks for phi in owner.phis}
        if not table or not (index := _Search(work.builder, table, homes).index(block.args[0])):
            work.gaps["no index"].add(block.last)
            continue
        value, first = _plain(work.builder, *index)
        _set_cases(block, value, dict(enumerate(table.targets, first)))
    if found:
        work.function.rewrite()


def add_defaults(work: Work) -> None:
    """The test that keeps an index inside its table becomes the switch's `default`."""
    switches = [
        block
        for block in work.function.blocks
        if block.ending == "switch" and block.last not in work.gaps["no index"]
    ]
    if sum(_take_guard(work, block) for block in switches):
        work.function.reorder()
        work.function.rewrite()


def _plain(b: Builder, value: Value, first: int) -> tuple[Value, int]:
    """The index without its extensions, and its value for the first entry."""
    while value.op in ("ZExt", "SExt"):
        value = value.args[0]
    if value.op == "Slice" and not value.args[1].number:
        whole, offset = split(value.args[0])
        return b.slice(whole, 0, value.size), first - offset
    value, offset = split(value)
    return value, first - offset


def _set_cases(block: Block, value: Value, targets: dict[int, int]) -> None:
    numbers: dict[int, list[int]] = {}
    for number, target in targets.items():
        numbers.setdefault(target, []).append(number & ones(value.size))
    block.args = (value,)
    block.cases = [tuple(numbers.get(successor.addr, ())) for successor in block.successors]
    for successor in [
        successor for successor, case in zip(block.successors, block.cases, strict=True) if not case
    ]:
        block.unlink(successor)


class _Search:
    def __init__(self, b: Builder, table: JumpTable, homes: dict[Value, Block]) -> None:
        self._b, self._table, self._homes = b, table, homes
        self._seen: set[Value] = set()

    def index(self, value: Value) -> tuple[Value, int] | None:
        """What picks the entry, and its value for the first one."""
        if value in self._seen:
            return None
        self._seen.add(value)
        if value.op == "Phi":
            found = [
                self.index(arg) if value.args.index(arg) == at else None for at, arg in enumerate(value.args)
            ]
            found = [found[value.args.index(arg)] for arg in value.args]
            indexes = [self._b.with_number("Sub", *pair) for pair in found if pair]
            if len(indexes) < len(found):
                return None
            self._homes[value].phis.append(phi := self._b.pinned("Phi", self._b.word, tuple(indexes)))
            return phi, 0
        if value.op in PINNED:
            return self._entry(value.args[0], is_load=True) if value.op == "Load" else None
        return next(filter(None, map(self.index, value.args)), None) or self._entry(value, is_load=False)

    def _entry(self, place: Value, *, is_load: bool) -> tuple[Value, int] | None:
        terms, waiting, start = [], [place], 0
        while waiting:
            term = waiting.pop()
            if term.op == "Add":
                waiting += term.args
            elif term.op in ("Const", "Global"):
                start += term.number
            else:
                terms.append(term)
        stride = self._table.entry_size
        first, rest = divmod(signed(self._table.table - start & ones(place.size), place.size), stride)
        scaled = [
            term for term in terms if stride == 1 or (term.op == "Mul" and term.args[1].number % stride == 0)
        ]
        if len(terms) == 2 and is_load and stride > 1 and abs(first) > _FARTHEST_FIRST >> 8:
            # The table's address is in a variable.
            terms, first, rest = scaled, 0, 0
        if len(terms) != 1 or rest or abs(first) > (_FARTHEST_FIRST if is_load else 0):
            return None
        if not scaled:
            return (
                (self._b.with_number("Shr", terms[0], stride.bit_length() - 1), first)
                if not terms[0].mask % stride and is_load
                else None
            )
        factor = 1 if stride == 1 else scaled[0].args[1].number // stride
        return self._b.with_number("Mul", scaled[0] if stride == 1 else scaled[0].args[0], factor), first


def _take_guard(work: Work, block: Block) -> bool:
    b = work.builder
    if len(block.predecessors) != 1 or (guard := block.predecessors[0]).ending != "branch":
        return False
    side = guard.successors.index(block)
    test, default = (
        b.with_number("Eq", guard.args[0], 0) if side else guard.args[0],
        guard.successors[1 - side],
    )
    if test.op not in ("Less", "LessEq") or test.args[1].op != "Const":
        return False
    tested, first = _plain(b, test.args[0], 0)
    count = test.args[1].number + (test.op == "LessEq")
    _through_selector(work, block, tested, first, count)
    index = block.args[0]
    size = min(index.size, tested.size)
    if any(
        e.op != "Load" or (e in work.function.uses and e is not block.args[0] and not _is_selector(e, block))
        for e in block.effects
    ):
        return False
    numbers = {number & ones(size) for case in block.cases for number in case or ()}
    if b.slice(index, 0, size) is not b.slice(tested, 0, size) or numbers != {
        (first + n) & ones(size) for n in range(min(count, len(numbers) + 1))
    }:
        return False
    if default in block.successors and block.brings(default) != guard.brings(default):
        return False
    rows = [
        (successor, case)
        for successor, case in zip(block.successors, block.cases, strict=True)
        if successor is not default
    ]
    for successor, _ in rows:
        guard.link(successor, block)
    guard.ending, guard.args = "switch", (tested,)
    guard.successors = [*(successor for successor, _ in rows), default]
    guard.cases = [
        *(
            tuple((first + (n - first & ones(size))) & ones(tested.size) for n in case or ())
            for _, case in rows
        ),
        None,
    ]
    return True


def _is_selector(load: Value, block: Block) -> bool:
    return bool(load.about == "selector")


def _through_selector(work: Work, block: Block, tested: Value, first: int, count: int) -> None:
    """Microsoft's compilers look the entry's number up in a table of bytes."""
    load = block.args[0]
    if load.op != "Load" or load.size != 1 or count > 256 * 8 or work.function.uses.get(load) != 1:
        return
    terms = [load.args[0]]
    while any(term.op == "Add" for term in terms):
        terms = [part for term in terms for part in (term.args if term.op == "Add" else [term])]
    varying = [term for term in terms if term.op not in ("Const", "Global")]
    if len(varying) != 1 or (found := _plain(work.builder, varying[0], 0))[0] is not tested:
        return
    start = sum(term.number for term in terms if term is not varying[0]) + first - found[1] & ones(
        work.context.word
    )
    if not work.context.is_read_only(start):
        return
    targets = {
        number: s.addr for s, case in zip(block.successors, block.cases, strict=True) for number in case or ()
    }
    entries = work.context.program.memory.read(start, count)
    if len(entries) == count and all(entry in targets for entry in entries):
        _set_cases(block, tested, {number: targets[entry] for number, entry in enumerate(entries, first)})
        load.about = "selector"
