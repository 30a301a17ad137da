"""Runs a routine at each of its call sites, with what each caller passes there.

A caller is run from its start and steered towards its sites, with its other calls skipped. That is done twice,
with other values for all that is unknown, and only what both runs agree on is believed.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from binloupe.emulation import entry_state
from binloupe.emulation.api_trace import described, text_behind
from binloupe.emulation.machine import Halt
from binloupe.emulation.memory import PAGE, Fault
from binloupe.emulation.memory_changes import new_strings
from binloupe.emulation.models import MODELS, Stopped
from binloupe.emulation.running import unused_hooks
from binloupe.emulation.session import Session
from binloupe.emulation.stretches import remember
from binloupe.index.disassembler import decode
from binloupe.model.emulation import Memories, Setup, SiteResult, Sites
from binloupe.model.index import Block, RefKind
from binloupe.store.program import Program, StoredFunction

_FILLERS = (bytes(PAGE), (b"\x03\x01\x02\x05\x04\x07\x06" + bytes(9)) * (PAGE // 16))
_ARGUMENTS = 6
_PATIENCE, _MOST_ROUNDS = 600, 4096
"""How often a block may run with no site in between, and how often one site may."""
_IDLE_ROUND = 10
_CALLEE_BLOCKS, _HELPER_BLOCKS, _SMALL_HELPER = 400_000, 2000, 40
_UNKNOWN = "It depends on values that are not constant here."


class _Seen(NamedTuple):
    arguments: list[str]
    result: int | None = None
    text: str | None = None
    problem: str = ""


def at_each_site(program: Program, setup: Setup, report: Callable[[str, float | None], None]) -> Sites:
    assert setup.start is not None
    places = {setup.start, *(thunk.addr for thunk in program.thunks_to(setup.start))}
    callers: dict[int, set[int]] = defaultdict(set)
    for source, _, kind, owner in (found for place in places for found in program.references_to(place)):
        function = None if owner is None or owner in places else program.function(owner)
        if function and kind in (RefKind.CALL, RefKind.JUMP):
            callers[function.parent or function.addr].add(source)
    session = Session(program, setup)
    results, memories = list[SiteResult](), Memories()
    with session.timed():
        warnings = entry_state.prepare(session, setup)
        entry_state.write_memory(session, setup)
        session.process.settle()
        walker = _Walker(session, places, lambda result: remember(session, setup, result, memories))
        for done, (caller, sites) in enumerate(sorted(callers.items())):
            report("Emulating each call", done / len(callers))
            function = program.function(caller)
            assert function is not None
            first, second = (walker.visit(function, sites, variant) for variant in (0, 1))
            for site in sorted(sites):
                late = time.monotonic() > session.deadline
                results += _agreed(site, first[site], second[site], late)
    _trim_arguments(results)
    return Sites(results, warnings + unused_hooks(session), memories)


def _agreed(site: int, first: list[_Seen], second: list[_Seen], late: bool) -> list[SiteResult]:
    """A site in a loop has a result for each round."""
    found: list[SiteResult] = []
    for one, other in zip(first, second, strict=False):
        arguments = [a if a == b else "?" for a, b in zip(one.arguments, other.arguments, strict=True)]
        text = one.text if one.text == other.text else None
        result = one.result if one.result == other.result else None
        problem = "" if text or (result is not None and not one.text) else one.problem or _UNKNOWN
        made = SiteResult(site, arguments, None if problem else result, text, problem)
        if not found or (not problem and made != found[-1]):
            found.append(made)
    return found or [SiteResult(site, problem="The time is up." if late else "No path led to this call.")]


def _trim_arguments(results: list[SiteResult]) -> None:
    """Nothing says how many there are, but what some caller leaves unset is not one."""
    known = [max((n + 1 for n, text in enumerate(r.arguments) if text != "?"), default=0) for r in results]
    count = min(
        (n for n, r in zip(known, results, strict=True) if not r.problem), default=max(known, default=0)
    )
    for result in results:
        del result.arguments[count:]


class _Walker:
    def __init__(self, session: Session, routine: set[int], returned: Callable[[int], None]) -> None:
        self._returned = returned
        self._session, self._routine = session, routine
        self._machine, self._cpu, self._program = session.machine, session.cpu, session.program
        self._is_helper = cache(self._is_small_leaf)
        self._back: int | None = None
        self._left = self._top = self._end = self._unknowns = 0
        self._useful: dict[int, int] = {}
        self._visits: Counter[int] = Counter()
        self._at: Block | None = None
        self._machine.on_block(self._block)

    def visit(self, function: StoredFunction, sites: set[int], variant: int) -> dict[int, list[_Seen]]:
        parts = [function, *self._program.fragments(function.addr)]
        self._blocks = {block.start: block for part in parts for block in self._program.blocks(part.addr)}
        self._owner = {addr: b for b in self._blocks.values() for addr in range(b.start, b.end)}
        self._before: dict[int, list[int]] = defaultdict(list)
        for block in self._blocks.values():
            for successor in block.successors:
                self._before[successor].append(block.start)
        self._seen: dict[int, list[_Seen]] = defaultdict(list)
        self._thumb, self._variant = function.thumb, variant
        pending = sites & self._owner.keys()
        while pending:
            with suppress(Stopped, Fault):
                self._walk(function.addr, pending)
            if pending.isdisjoint(self._seen):
                break
            pending -= self._seen.keys()
        return self._seen

    def _distances(self, sites: set[int]) -> dict[int, int]:
        """In blocks, for each block that can lead to one of them."""
        found = {self._owner[site].start: 0 for site in sites}
        for start in (queue := list(found)):
            for earlier in self._before[start]:
                if earlier not in found:
                    found[earlier] = found[start] + 1
                    queue.append(earlier)
        return found

    def _unknown(self) -> int:
        self._unknowns += 1
        return (
            self._machine.wild.start + (self._unknowns % 24 + 1) * 0x100000 + 0x8000 + 0x193 * self._variant
        )

    def _scramble(self) -> None:
        for name in self._cpu.argument_registers:
            if name != self._cpu.result:
                self._cpu[name] = self._unknown()

    def _block(self, _uc: object, addr: int, size: int, _data: object) -> None:
        if self._back is not None:
            self._left -= 1
            if self._left < 0 or (addr == self._back and self._cpu.sp >= self._top):
                self._machine.pause(addr)
            return
        block = self._owner.get(addr)
        self._visits[addr] += addr in self._blocks
        if block is None or block.start not in self._useful or self._visits[addr] > _PATIENCE:
            self._machine.pause(addr)
        else:
            self._at, self._end = self._owner.get(addr + size - 1, block), addr + size

    def _walk(self, entry: int, sites: set[int]) -> None:
        """One path through the caller, by way of as many of the sites as it can reach."""
        session, cpu = self._session, self._cpu
        session.memory.filler, self._unknowns = _FILLERS[self._variant], 0
        session.process.reset()
        for name in set(cpu.general) - {cpu.stack_register, "x18"}:
            cpu[name] = self._machine.wild.start + 0x8000 + 0x193 * self._variant
        cpu.enter([self._unknown() for _ in range(12)], self._machine.exit)
        self._useful, self._visits = self._distances(sites), Counter[int]()
        self._back, self._at = None, None
        pc: int | None = entry | self._thumb
        while pc is not None:
            session.check_time()
            halt = self._machine.run(pc)
            addr = cpu.without_mode(halt.pc)
            if self._at is None or halt.kind == "interrupted":
                return
            if halt.kind == "syscall":
                pc = halt.pc
            elif addr in self._owner and halt.kind != "paused":
                code = decode(
                    self._program.memory, self._program.header.arch, addr, addr + 1, thumb=self._thumb
                )
                pc = halt.pc + next((instruction.size for instruction in code), 4)
            elif addr not in self._owner and cpu.without_mode(cpu.return_address) == self._end:
                pc = self._call(halt, session.call_before(cpu.return_address), sites)
            else:
                if addr in self._routine and self._at.last in sites:
                    self._call(halt, self._at.last, sites)
                    return
                pc = self._steer(sites)

    def _steer(self, sites: set[int]) -> int | None:
        assert self._at is not None
        distances = self._distances(sites - self._seen.keys())
        choices = [start for start in self._at.successors if start in distances]
        if not choices:
            return None
        best = min(choices, key=distances.__getitem__)
        self._visits[best] = min(self._visits[best], _PATIENCE - 1)
        return best | self._thumb

    def _call(self, halt: Halt, site: int | None, sites: set[int]) -> int:
        """Run or skip what the caller has called, and give the address to go on from."""
        session, cpu = self._session, self._cpu
        target, back = cpu.without_mode(halt.pc), cpu.return_address
        if target in self._routine:
            seen = self._observe(halt.pc)
            if site in sites and len(self._seen[site]) < _MOST_ROUNDS:
                self._seen[site].append(seen)
                # A loop over a table is followed for as long as it yields something new.
                if seen.text and self._seen[site].count(seen) == 1:
                    self._visits.clear()
                elif len(self._seen[site]) > 1:
                    self._visits.update(dict.fromkeys(self._visits, _IDLE_ROUND))
            return back
        library, name = self._import_behind(target)
        found = MODELS.get(name)
        if (
            target in session.hooks
            or name in session.hooks
            or (found and found.inert)
            or self._is_helper(target)
        ):
            problem = self._run(halt.pc, _HELPER_BLOCKS)
            if not problem:
                return back
        popped = session.process.popped(library, name) if library or name else self._machine.popped_by(target)
        cpu.leave(self._unknown(), popped)
        self._scramble()
        return back

    def _import_behind(self, target: int) -> tuple[str, str]:
        places = self._program.import_places.get(target, [])
        slot = next(filter(None, map(self._program.import_slots.get, places)), None)
        return (slot.library, slot.name) if slot else self._machine.stubs.get(target, ("", ""))

    def _is_small_leaf(self, addr: int) -> bool:
        """Such as the code that probes the stack or finds its own address."""
        function = self._program.function(addr)
        if function is None or function.instructions > _SMALL_HELPER or function.kind == "thunk":
            return False
        return all(
            kind not in (RefKind.CALL, RefKind.JUMP) for _, _, kind, _ in self._program.references_of(addr)
        )

    def _run(self, pc: int, blocks: int) -> str:
        """A callee, to its return. If it does not get there, it is undone and the reason is given."""
        session, before = self._session, self._machine.snapshot()
        self._back, self._left = self._cpu.without_mode(self._cpu.return_address), blocks
        self._top = self._cpu.sp
        try:
            while self._left >= 0:
                session.check_time()
                session.halt = halt = self._machine.run(pc)
                if self._cpu.without_mode(halt.pc) == self._back:
                    return ""
                pc = session.answer(halt)
            problem = "It did not return."
        except Stopped as stop:
            problem = stop.detail or "The program exited."
        finally:
            self._back = None
        self._machine.restore(before)
        return problem

    def _observe(self, pc: int) -> _Seen:
        cpu, session = self._cpu, self._session
        values = [cpu.argument(position) for position in range(self._argument_count(pc))]
        arguments = list(map(self._shown, values))
        pointers = [*values, *(cpu[name] for name in cpu.private_registers)]
        old = [session.memory.text_at(pointer) for pointer in pointers]
        before, top = session.memory.snapshot(), cpu.sp
        if problem := self._run(pc, _CALLEE_BLOCKS):
            cpu.leave(self._unknown(), self._machine.popped_by(cpu.without_mode(pc)))
            return _Seen(arguments, problem=problem)
        result = cpu[cpu.result]
        self._returned(result)
        texts = self._texts(result, pointers, old, before, top)
        text = max(texts, key=lambda found: len(found) > 2, default=None)
        self._scramble()
        return _Seen(arguments, result, text)

    def _argument_count(self, pc: int) -> int:
        return min(len(self._cpu.argument_registers), _ARGUMENTS) or self._machine.popped_by(pc) // 4 or 4

    def _shown(self, value: int) -> str:
        if value in self._machine.wild:
            return "?"
        text = described(self._session, value)
        return "stack" if value in self._machine.stack and not text.startswith('"') else text

    def _texts(
        self, result: int, pointers: list[int], old: list[str | None], before: dict[int, bytes], top: int
    ) -> Iterator[str]:
        """The likeliest first: in a buffer that was passed, behind the result, inside an object, anywhere."""
        memory, word = self._session.memory, self._cpu.word

        def is_new(addr: int, size: int) -> bool:
            page, was = addr & -PAGE, before.get(addr & -PAGE) or memory.originals.get(addr & -PAGE)
            span = slice(addr - page, addr - page + size)
            return was is not None and page in memory.originals and was[span] != memory.page(page)[span]

        for pointer, earlier in zip(pointers, old, strict=True):
            if (text := memory.text_at(pointer)) and text != earlier:
                yield text
        if text := text_behind(self._session, result):
            yield text
        for holder in (result, *pointers):
            inner = (
                int.from_bytes(memory.peek(holder, word), memory.byte_order) if memory.rights(holder) else 0
            )
            if (text := text_behind(self._session, inner)) and is_new(inner, len(text)):
                yield text
        for addr, text in new_strings(self._session)[0]:
            if addr and is_new(addr, len(text)) and not self._machine.stack.start <= addr < top:
                yield text
