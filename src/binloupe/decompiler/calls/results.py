"""Decides what the function returns, from what its callers use and from what it leaves in its registers."""

from collections.abc import Iterator

from binloupe.arch.record import Place
from binloupe.decompiler.calls.arguments import evidence_of, is_set
from binloupe.decompiler.calls.evidence import Setting, leaves
from binloupe.decompiler.calls.signatures import Argument, Signature
from binloupe.decompiler.construction import declared
from binloupe.decompiler.frame import direct_accesses
from binloupe.decompiler.widths import size_for
from binloupe.decompiler.work import Work
from binloupe.ir.code import Piece, Variable
from binloupe.ir.evaluate import ones
from binloupe.ir.values import Block, Value, reached
from binloupe.model.index import RefKind

_FEW, _MANY = 4, 24
"""How many callers are asked: if the function's own code is clear, and if it is not."""
_X87 = 10


def find_result(work: Work) -> None:
    context = work.context
    ends = {piece: block for piece, block in work.blocks.items() if block.ending == "return"}
    own = declared(work, context.callee(work.body.function.addr))
    work.signature = own or Signature(context.convention)
    if context.is_go:
        work.gaps["stack results"].update(_stacked_results(work))
    if own is None and ends:
        work.signature.result = _Finder(work, ends).result()
    for block in ends.values() if work.signature.result else ():
        assert work.signature.result is not None
        work.builder.addr = block.last
        block.args = tuple(work.read(block, place) for place in work.signature.result.places)


def _stacked_results(work: Work) -> Iterator[int]:
    """Go returns what does not fit in registers, and on some processors everything, above the arguments."""
    accesses, first = direct_accesses(work.function.blocks), work.context.convention.first_stack
    loaded = {access.start for access in accesses if access.effect.op == "Load"}
    stored = {
        at for access in accesses if access.effect.op == "Store" for at in range(access.start, access.end)
    }
    lowest = min((site.sp.number for site in work.sites if site.sp.op == "Address"), default=0)
    taken = [arg.number for site in work.sites for arg in site.call.args if arg.op == "Address"]
    taken += [
        a.args[1].number
        for block in work.function.blocks
        for a in block.effects
        if a.op == "Store" and a.args[1].op == "Address"
    ]
    for start, _, effect in accesses:
        if effect.op == "Store" and start >= first and start not in loaded:
            if any(leaf.op != "Input" for leaf in leaves(effect.args[1])) and not any(
                first <= at <= start for at in taken
            ):
                yield effect.addr
        elif (
            effect.op == "Load"
            and lowest < start < 0
            and start not in stored
            and not any(at <= start for at in taken)
        ):
            yield effect.addr


def _is_whole(work: Work, joined: Value) -> bool:
    """Whether the bytes above a register's new low part hold anything."""
    high = joined.args[0]
    return is_set(work, high.args[0] if high.op == "Slice" else high)


class _Use:
    """What some of a function's callers do with its result."""

    def __init__(self, work: Work, addr: int, most: int, followed: set[str], depth: int = 2) -> None:
        """Only the `followed` registers are looked for in what the callers call, and in their own callers."""
        self.reads: dict[str, int] = {}
        self.is_whole = True
        """Every caller was asked."""
        self.doubts: set[str] = set()
        """The registers that some code which was not seen may use."""
        context, summaries, count = work.context, work.summaries, 0
        every = {cell.name for cell in (*context.results, *context.float_results)}
        for body, call in summaries.calls_of(addr):
            if (count := count + 1) > most or (self.reads and count > _FEW):
                self.is_whole = False
                return
            usage = summaries.after_call(body, call) if call else None
            if usage:
                self._add(usage.reads)
                for callee, register, source, mask in usage.forwards:
                    if register == source and source not in followed:
                        continue
                    reading = summaries.reading(callee, [register])
                    is_unnamed = reading.fixed is not None and (
                        register != source or (callee, register) in usage.formatted
                    )
                    is_unnamed &= (
                        register in context.convention.integers or context.convention.variadic == "same"
                    )
                    if read := reading.reads.get(register, 0xFF * is_unnamed) & mask:
                        self._add({source: read})
                    if register in reading.open:
                        self.doubts.add(source)
                self.doubts.update(usage.open)
            if usage is None or not followed.isdisjoint(usage.returned):
                is_own = body.function.addr == addr
                outer = (
                    _Use(work, body.function.addr, _FEW, followed, depth - 1)
                    if depth and not is_own
                    else None
                )
                is_jump = usage is None and not any(
                    ref[2] == RefKind.ADDRESS for ref in context.program.references_to(addr)
                )
                if outer and (usage or is_jump):
                    self._add(
                        {
                            name: mask
                            for name, mask in outer.reads.items()
                            if usage is None or name in usage.returned
                        }
                    )
                if not is_own:
                    self.is_whole &= bool(outer and outer.is_whole) or context.results[0].name not in (
                        usage.returned if usage else every
                    )
                    self.doubts |= (outer.doubts if outer and (usage or is_jump) else every) & set(
                        usage.returned if usage else every
                    )
        is_listed = any(owner is None for *_, owner in context.program.references_to(addr, addr + 2))
        if not count or is_listed or addr in work.context.exported:
            self.doubts = every

    def _add(self, reads: dict[str, int]) -> None:
        for name, mask in reads.items():
            self.reads[name] = self.reads.get(name, 0) | mask


class _Finder:
    def __init__(self, work: Work, ends: dict[Piece, Block]) -> None:
        self._work, self._context, self._ends = work, work.context, ends
        self._evidence = evidence_of(work)

    def _values(self, cell: Variable) -> list[Value]:
        return [self._work.registers.inside(block, cell) for block in self._ends.values()]

    def _leaves(self, cell: Variable) -> set[Value]:
        return {leaf for value in self._values(cell) for leaf in leaves(value)}

    def _is_untouched(self, cell: Variable) -> bool:
        return all(leaf.op == "Input" and leaf.about.register == cell.name for leaf in self._leaves(cell))

    def _is_set(self, cell: Variable, *, wholly: bool = True) -> bool:
        return (all if wholly else any)(
            is_set(self._work, value, wholly=wholly) for value in self._values(cell)
        )

    def _is_meant(self, cell: Variable) -> bool:
        """It is set on every path, and on some for no other purpose."""
        if cell.size == _X87:
            return any(leaf.op not in ("Input", "Undefined", "Result") for leaf in self._leaves(cell))
        paths = {s for piece in self._ends for s in self._evidence.paths(piece, cell, past_branches=True)}
        is_whole = self._is_set(cell) or (
            Setting.ENTRY not in paths
            and all(leaf.op != "Undefined" for leaf in self._leaves(cell))
            and self._may_be_result(cell)
        )
        return Setting.FRESH in paths and is_whole and not self._is_popped(cell, paths)

    def _is_only_meant(self, cell: Variable) -> bool:
        paths = {s for piece in self._ends for s in self._evidence.paths(piece, cell, past_branches=True)}
        return Setting.USED not in paths or len(self._leaves(cell)) == 1

    def _is_own(self, cell: Variable) -> bool:
        """It is set on every path, and on some by this function's own code."""
        found = self._leaves(cell)
        return self._may_be_result(cell) and any(leaf.op not in ("Input", "Result") for leaf in found)

    def _may_be_result(self, cell: Variable) -> bool:
        return all(is_set(self._work, leaf, wholly=False) for leaf in self._leaves(cell))

    def _is_popped(self, cell: Variable, paths: set[Setting]) -> bool:
        return Setting.LOST in paths and any(leaf.op == "Load" and leaf.about for leaf in self._leaves(cell))

    def result(self) -> Argument | None:
        context = self._context
        whole, reals = context.results, context.float_results
        first = [cell for cell in (*whole[:1], *reals[:1]) if self._is_meant(cell)]
        may_return = first or any(self._is_set(cell, wholly=False) for cell in (*whole[:1], *reals[:1]))
        if not may_return:
            return None
        own = {cell.name for cell in (*whole, *reals) if self._is_own(cell)} | {cell.name for cell in first}
        followed = own if first else own | {whole[0].name, *(cell.name for cell in reals[:1])}
        use = _Use(self._work, self._work.body.function.addr, _FEW if first else _MANY, followed)
        used = [cell for cell in (*whole, *reals) if cell.name in use.reads and not self._is_untouched(cell)]
        used = [cell for cell in used if self._is_set(cell, wholly=False)]
        if context.convention.has_tuples:
            pass  # Nothing outlives a call, so what a caller reads is a result.
        elif first:
            # Its own code says what it returns. A caller only seems to read what is merely left lying there.
            used = [cell for cell in used if cell is whole[0] or self._is_meant(cell) or self._is_own(cell)]
        elif whole[0] in used:
            used = [cell for cell in used if cell in whole or self._is_own(cell)]
        if not used and (cell := self._likeliest(first, use)):
            used = [cell]
        for kind in (whole, reals):
            chosen = [position for position, cell in enumerate(kind) if cell in used]
            count = max(chosen, default=-1) + 1
            while chosen and count < len(kind) and self._completes(kind[count - 1], kind[count], use):
                count += 1
            used = [*(cell for cell in used if cell not in kind), *kind[:count]]
        if not used:
            return None
        is_known = use.is_whole and not any(cell.name in use.doubts for cell in used)
        sizes = [self._size(cell, use.reads.get(cell.name, 0), is_known) for cell in used]
        if len(used) > 1 and not all(cell in reals for cell in used):
            sizes = [cell.size for cell in used]
        types = self._work.given.types
        kinds = [
            types.floating(size) if cell in reals else types.integer(size)
            for cell, size in zip(used, sizes, strict=True)
        ]
        places = tuple(Place(cell.name, size) for cell, size in zip(used, sizes, strict=True))
        return Argument(context.halves(places), kinds[0] if len(used) == 1 and used[0] in reals else None)

    def _likeliest(self, meant: list[Variable], use: _Use) -> Variable | None:
        """With no caller that is seen to use anything."""
        context = self._context
        # What every caller ignores is a result only if each path sets it for no other purpose.
        candidates = [
            cell for cell in meant if not use.is_whole or cell.name in use.doubts or self._is_only_meant(cell)
        ]
        # A vector register that is only borrowed on some paths is not a result on all.
        borrowed = [
            cell
            for cell in context.float_results
            if self._stored() >= {leaf for leaf in self._leaves(cell) if leaf.op != "Input"}
            and any(leaf.op == "Input" for leaf in self._leaves(cell))
        ]
        candidates = [cell for cell in candidates if cell not in borrowed]
        if not meant:
            first = (*context.results[:1], *context.float_results[:1])
            candidates = [cell for cell in first if cell.name in use.doubts and self._may_be_wanted(cell)]
        if len(candidates) == 2:
            homes = [
                name
                for value, name, _ in self._work.function.homes
                if name in {cell.name for cell in candidates}
            ]
            return candidates[bool(homes) and homes[-1] == candidates[1].name and bool(meant)]
        return candidates[0] if candidates else None

    def _may_be_wanted(self, cell: Variable) -> bool:
        if self._is_untouched(cell):
            # With nothing else to do, it is there to return its argument.
            is_idle = not any(
                effect.op != "Load" for block in self._work.function.blocks for effect in block.effects
            )
            return is_idle and cell in self._context.integers
        if not self._is_set(cell):
            return False
        found = self._leaves(cell)
        if any(leaf.op == "Load" and leaf.about for leaf in found):
            return False
        if self._is_partly_junk(cell) or (self._context.is_go and not self._is_only_handed_on(cell)):
            return False
        if (
            cell in self._context.float_results
            and {leaf for leaf in found if leaf.op != "Input"} <= self._stored()
        ):
            return False
        calls = [leaf.args[0].about for leaf in found if leaf.op == "Result"]
        local = [
            site.callee.function.addr
            for site in calls
            if site.callee and site.callee.function and not site.signature.is_declared
        ]
        return not any(self._seems_void(addr) for addr in local[:2])

    def _is_only_handed_on(self, cell: Variable) -> bool:
        paths = {s for piece in self._ends for s in self._evidence.paths(piece, cell, past_branches=True)}
        used = {arg for value in reached(self._work.function.blocks) for arg in value.args}
        return Setting.USED not in paths and used.isdisjoint(self._leaves(cell))

    def _is_partly_junk(self, cell: Variable) -> bool:
        """On some path only its lowest byte is set, and on another more."""
        sizes = {leaf.size for leaf in self._leaves(cell) if leaf.mask > 0xFF or leaf.size == 1}
        return 1 in sizes and len(sizes) > 1

    def _stored(self) -> set[Value]:
        stores = (
            effect for block in self._work.function.blocks for effect in block.effects if effect.op == "Store"
        )
        return {leaf for store in stores for leaf in leaves(store.args[1])}

    def _seems_void(self, addr: int) -> bool:
        """Many call it, and none of them looks at a result."""
        calls = sum(kind == RefKind.CALL for _, _, kind, _ in self._context.program.references_to(addr))
        use = (
            _Use(self._work, addr, 4 * _FEW, {self._context.results[0].name}, 1)
            if calls >= 2 * _FEW
            else None
        )
        return bool(use and not use.reads and self._context.results[0].name not in use.doubts)

    def _completes(self, low: Variable, high: Variable, use: _Use) -> bool:
        """Whether a further register is part of the result, though no caller was seen to read it."""
        if self._context.convention.has_tuples:
            paths = {s for piece in self._ends for s in self._evidence.paths(piece, high, past_branches=True)}
            return (
                Setting.FRESH in paths
                and self._is_set(high)
                and not any(v.op == "Input" and v.about.register == high.name for v in self._leaves(high))
            )
        if use.reads and ((use.is_whole and high.name not in use.doubts) or self._context.word > 4):
            return False
        ways = {s for piece in self._ends for s in self._evidence.paths(piece, high, past_branches=True)}
        if use.reads and (Setting.USED in ways or (Setting.LOST in ways and high.name not in use.doubts)):
            return False
        pairs = list(zip(self._values(low), self._values(high), strict=True))
        if not use.reads and all(
            b.op == "Slice" and self._work.builder.concat(b, a).op != "Concat" for a, b in pairs
        ):
            return True
        # What a delay slot sets for one side of a branch looks meant on the other.
        is_ignored = (use.is_whole and high.name not in use.doubts) or not (use.reads or self._is_meant(low))
        if self._context.processor.encodings.delay_slot and (is_ignored or not self._is_only_meant(high)):
            return False
        return (
            self._is_meant(high)
            and not self._is_untouched(high)
            and not any(
                leaf.op == "Input" and leaf.about.register == high.name for leaf in self._leaves(high)
            )
        )

    def _size(self, cell: Variable, read: int, is_known: bool) -> int:
        """As wide as its callers read it if they are all known, or else as it is made."""
        if cell.size == _X87:
            return cell.size
        is_float = cell in self._context.float_results
        size = 1 << (read.bit_length() - 1).bit_length() if read and (is_known or is_float) else cell.size
        made = 0
        waiting, seen = self._values(cell), set[Value]()
        while waiting:
            value = waiting.pop()
            if (
                value.op == "ZExt"
                and value.args[0].op == "Concat"
                and not _is_whole(self._work, value.args[0])
            ):
                value = value.args[0]
            if value not in seen:
                seen.add(value)
                if value.op == "Phi":
                    waiting += value.args
                elif value.op == "Concat" and (
                    value.args[1].size == 4 if is_float else value.args[1].size < 4
                ):
                    is_pair = (
                        is_float
                        and read > 0xF
                        and is_set(self._work, value.args[0])
                        and value.args[0].op != "Slice"
                    )
                    made = max(made, cell.size if is_pair else value.args[1].size)
                    size = size if is_float or _is_whole(self._work, value) else min(size, value.args[1].size)
                elif value.op == "Result" and (result := value.args[0].about.signature.result):
                    made = max(made, min(result.size, cell.size))
                elif value.op != "Undefined" and (value.op != "Const" or not is_float):
                    made = max(made, 4 if self._context.is_int(value, is_float=is_float) else cell.size)
        if is_float:
            return max(min(size, made or size), 4)
        return (
            max(size, min(made, 4))
            if read and is_known
            else max(min(size, made or 4), size_for(ones(read.bit_length())) * bool(read))
        )
