"""Follows the stores to the stack that no call has taken yet."""

from collections.abc import Iterator

from binloupe.decompiler.construction import stack_place
from binloupe.decompiler.work import PUSHED, Site, Work
from binloupe.ir.values import Block, Value

Slot = tuple[Value | None, int]


class Outgoing:
    def __init__(self, work: Work) -> None:
        self._work, self._word = work, work.context.word
        self._waiting: dict[Slot, tuple[Block, Value]] = {}
        self._locals: set[Slot] = set()
        """Slots that the function reads, or whose address it hands on."""
        for block in work.function.blocks:
            # `and` with 0 and `or` with -1 are short ways to store a number.
            setting = {e.addr for e in block.effects if e.op == "Store" and e.args[1].op == "Const"}
            for effect in block.effects:
                if effect.op == "Load" and effect.about is not PUSHED and effect.addr not in setting:
                    self._locals.update(self._words(effect.args[0], effect.size))
                elif effect.op == "Store" and effect.args[1].op == "Address":
                    self._locals.add(stack_place(effect.args[1]))
        context = work.context
        for site in work.sites if context.integers else ():
            held = work.registers.held[site.block]
            passed = [held.get(cell) for cell in context.integers]
            # Unoptimised code also uses that register to reach the outgoing arguments.
            passed += [held.get(cell) for cell in context.private[:1] if held.get(cell) is not site.sp]
            self._locals.update(stack_place(value) for value in passed if value and value.op == "Address")

    def _words(self, place: Value, size: int) -> Iterator[Slot]:
        base, offset = stack_place(place)
        return ((base, at) for at in range(offset - offset % self._word, offset + size, self._word))

    def calls(self) -> Iterator[Site]:
        """Each call, with the stores before it at hand."""
        after: dict[Block, dict[Slot, tuple[Block, Value]]] = {}
        for block in self._work.function.blocks:
            self._waiting = self._meet([after[source] for source in block.predecessors if source in after])
            if (cleared := self._work.cleared.get(block)) is not None:
                base, top = stack_place(cleared)
                self._waiting = {
                    s: store for s, store in self._waiting.items() if s[0] is not base or s[1] >= top
                }
            for effect in list(block.effects):
                if effect.op == "Store":
                    self._note(block, effect)
                elif effect.op == "Call":
                    yield effect.about
            after[block] = self._waiting

    def _meet(self, paths: list[dict[Slot, tuple[Block, Value]]]) -> dict[Slot, tuple[Block, Value]]:
        """Calls of a variadic function may share their last instructions, though one has more arguments."""
        if len(paths) < 2:
            return dict(*paths)
        b, met = self._work.builder, {}
        for slot, (block, store) in {slot: found for path in paths for slot, found in path.items()}.items():
            values = {path[slot][1].args[1] if slot in path else None for path in paths}
            if len(values) == 1:
                met[slot] = block, store
            elif None not in values or store.about is PUSHED:
                met[slot] = (
                    block,
                    b.pinned("Store", 0, (store.args[0], b.pinned("Phi", store.args[1].size)), store.about),
                )
        return met

    def _note(self, block: Block, store: Value) -> None:
        place, value = store.args
        if place.op != "Address" and stack_place(place)[0].op not in ("Alloca", "Phi"):  # type: ignore[union-attr]
            return
        context = self._work.context
        cell = context.registers.cell_named(value.about.register) if value.op == "Input" else None
        is_saved = cell is not None and (cell in context.preserved or cell is context.link)
        for slot in self._words(place, value.size):
            is_room = store.about is not PUSHED or cell is not None or bool(context.link)
            if (
                is_saved
                or (slot in self._locals and is_room)
                or (store.about is PUSHED and cell and context.link)
            ):
                self._waiting.pop(slot, None)
            else:
                self._waiting[slot] = block, store

    def ready(self, site: Site) -> int:
        """The bytes that lie ready for a call, side by side."""
        base, start = stack_place(site.sp)
        start += site.signature.convention.first_stack
        end = start
        while (base, end) in self._waiting:
            end += self._word
        cleared = self._work.cleared.get(site.block.successors[0]) if site.block.successors else None
        # Only Microsoft's compilers push arguments for one call before they make another.
        is_nested = self._work.context.header.os != "linux"
        if (
            is_nested
            and cleared is not None
            and stack_place(cleared)[0] is base
            and stack_place(cleared)[1] > start
        ):
            end = min(end, stack_place(cleared)[1])
        while end > start and self._waiting[base, end - self._word][1].args[1].op in ("Undefined", "Result"):
            value = self._waiting[base, end - self._word][1].args[1]
            if value.op == "Result" and value.about in self._work.context.results:
                break
            end -= self._word
        return end - start

    def may_be_copied(self, site: Site) -> bool:
        """Whether a structure may have been copied, through a pointer, to where the arguments go."""
        first = self._work.builder.with_number("Add", site.sp, site.signature.convention.first_stack)
        return any(
            effect.op in ("Intrinsic", "Call") and first in effect.args
            for block in (site.block, *site.block.predecessors)
            for effect in block.effects
        )

    def peek(self, site: Site, offset: int) -> Value | None:
        base, start = stack_place(site.sp)
        found = self._waiting.get((base, start + offset))
        return found[1].args[1] if found else None

    def take(self, site: Site, offset: int, size: int) -> Value:
        """An argument on the stack. Below memory from `alloca` there are no variables, so its store is taken away."""
        b = self._work.builder
        place = b.with_number("Add", site.sp, offset)
        stores = dict.fromkeys(self._waiting.pop(slot, None) for slot in self._words(place, size))
        if place.op != "Address" and None not in stores:
            known = [found for found in stores if found]
            parts = [store.args[1] for _, store in known]
            if (
                known[0][1].args[0] is place
                and all(block is site.block for block, _ in known)
                and (not b.is_big_endian or sum(part.size for part in parts) == size)
            ):
                site.block.effects = [
                    effect for effect in site.block.effects if (site.block, effect) not in stores
                ]
                return b.resize(b.join(b.low_first(parts)), size)
        load = b.pinned("Load", size, (place,), "argument")
        site.block.effects.insert(-1, load)
        return load
