"""Joins the stores that a compiler made of one copy, fill or string into one wide store.

A wide store of a wide load reads all of its bytes before it writes any, as `memmove` does.
"""

from collections import Counter, defaultdict

from binloupe.decompiler.frame import escapes
from binloupe.decompiler.work import Work
from binloupe.ir.values import Block, Value, split
from binloupe.model.image import ByteOrder

_SHORTEST, _SHORTEST_ON_STACK, _SHORTEST_TEXT = 16, 32, 6
_FURTHEST = 200
"""In effects."""
_Place = tuple[object, int]


def text_of(data: bytes) -> tuple[str, int] | None:
    """The text and the size of its characters, if the bytes are ASCII text with nothing but zeros after it."""
    for unit, encoding in ((1, "ascii"), (2, "utf-16-le")):
        text = data.decode(encoding, "replace").rstrip("\0")
        if (
            len(text) * unit >= _SHORTEST_TEXT
            and len(set(text)) > 2
            and all(" " <= c <= "~" or c in "\t\r\n" for c in text)
        ):
            return text, unit
    return None


def _place(access: Value) -> _Place:
    pointer = access.args[0]
    return (pointer.op, pointer.number) if pointer.op in ("Address", "Global") else split(pointer)


def _size(access: Value) -> int:
    return access.size or access.args[1].size


def _are_apart(first: Value, second: Value) -> bool:
    (base, start), (other, other_start) = _place(first), _place(second)
    if base is other or base == other:
        return start + _size(first) <= other_start or other_start + _size(second) <= start
    # Nothing that a function is given points into its own frame.
    kinds = {each if isinstance(each, str) else getattr(each, "op", "") for each in (base, other)}
    return kinds in ({"Address", "Global"}, {"Address", "Input"})


def join_stores(work: Work) -> None:
    if work.is_plain:
        return
    taken, changed = escapes(work), False
    for block in work.function.blocks:
        if sum(effect.op == "Store" for effect in block.effects) > 0:
            changed |= _Joiner(work, block, taken).run()
    if changed:
        work.function.rewrite()


class _Joiner:
    def __init__(self, work: Work, block: Block, taken: set[int]) -> None:
        self._work, self._block, self._taken = work, block, taken
        self._order = work.context.program.memory.byte_order
        self._at = {effect: at for at, effect in enumerate(block.effects)}
        self._lanes = Counter(effect.addr for effect in block.effects if effect.op == "Store")

    def run(self) -> bool:
        groups: defaultdict[object, list[Value]] = defaultdict(list)
        calls, uses = 0, self._work.function.uses
        for store in self._block.effects:
            calls += store.op not in ("Load", "Store")
            value = store.args[1] if store.op == "Store" else None
            if value and value.op == "Const":
                groups[calls, _place(store)[0]].append(store)
            elif value and value.op == "Load" and value in self._at and uses[value] == 1:
                (base, offset), (source, start) = _place(store), _place(value)
                groups[calls, base, source, start - offset].append(store)
        return sum(self._join(run) for group in groups.values() for run in self._runs(group)) > 0

    def _runs(self, stores: list[Value]) -> list[list[Value]]:
        """Each covers a range with no gap, and no other object starts inside it."""
        runs: list[list[Value]] = []
        end = 0
        for store in sorted(stores, key=lambda store: _place(store)[1]):
            offset = _place(store)[1]
            if (
                not runs
                or offset > end
                or self._starts_object(store)
                or not _goes_on(runs[-1], store, self._order)
            ):
                runs.append([])
                end = offset
            runs[-1].append(store)
            end = max(end, offset + _size(store))
        return runs

    def _starts_object(self, store: Value) -> bool:
        base, offset = _place(store)
        program, own = self._work.context.program, self._work.body.owners
        places = [_place(access) for access in (store, store.args[1]) if access.op in ("Load", "Store")]
        return (base == "Address" and offset in self._taken) or any(
            program.name_at(addr) or any(owner not in own for *_, owner in program.references_to(addr))
            for kind, addr in places
            if kind == "Global"
        )

    def _join(self, run: list[Value]) -> bool:
        base, start = _place(run[0])
        size = max(_place(store)[1] + _size(store) for store in run) - start
        is_bulk = size >= _SHORTEST and (
            any(self._lanes[store.addr] > 1 for store in run)
            or (base == "Address" and size >= _SHORTEST_ON_STACK)
        )
        if run[0].args[1].op == "Const":
            data = bytearray(size)
            for store in sorted(run, key=self._at.__getitem__):
                at = _place(store)[1] - start
                data[at : at + _size(store)] = store.args[1].number.to_bytes(_size(store), self._order)
            is_wanted = len(run) > 1 and ((is_bulk and len(set(data)) == 1) or text_of(bytes(data)))
            return bool(is_wanted) and self._replace(
                run, [], self._work.builder.constant(int.from_bytes(data, self._order), size)
            )
        if not is_bulk:
            return False
        self._work.builder.addr = run[0].args[1].addr
        if self._replace(
            run,
            [store.args[1] for store in run],
            self._work.builder.pinned("Load", size, run[0].args[1].args),
        ):
            return True
        by_instruction = [
            [store for store in run if store.addr == addr] for addr in dict.fromkeys(s.addr for s in run)
        ]
        return (
            len(by_instruction) > 1 and sum(self._join(part) for part in by_instruction if len(part) > 1) > 0
        )

    def _replace(self, stores: list[Value], loads: list[Value], value: Value) -> bool:
        """It all happens at the last store, unless something on the way could tell."""
        effects, own = self._block.effects, {*stores, *loads}
        places = [at for at, effect in enumerate(effects) if effect in own]
        if places[-1] - places[0] > _FURTHEST + len(places):
            return False
        passed: list[Value] = []
        for effect in effects[places[0] : places[-1] + 1]:
            if effect.op not in ("Load", "Store"):
                return False
            for earlier in passed:
                is_own_store = effect in own and effect.op == "Store"
                if (
                    "Store" in (effect.op, earlier.op)
                    and not is_own_store
                    and not _are_apart(effect, earlier)
                ):
                    return False
            passed += [effect] * (effect in own)
        self._work.builder.addr = effects[places[-1]].addr
        wide = self._work.builder.pinned("Store", 0, (stores[0].args[0], value))
        effects[places[-1] : places[-1] + 1] = [value, wide] if loads else [wide]
        effects[:] = [effect for effect in effects if effect not in own]
        return True


def _goes_on(run: list[Value], store: Value, order: ByteOrder) -> bool:
    """Zeros end a string, and anything else ends a fill."""
    first, last, value = run[0].args[1], run[-1].args[1], store.args[1]
    if value.op != "Const":
        return True
    data = [each.number.to_bytes(each.size, order) for each in (first, last, value)]
    is_text = all(all(not byte or 9 <= byte <= 13 or 32 <= byte < 127 for byte in part) for part in data)
    return len(set(b"".join(data))) == 1 or (
        is_text and data[0][0] >= 9 and any(data[1][-2:]) and (data[1][-1] or not any(data[1][1::2])) != 0
    )
