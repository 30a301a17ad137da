"""Runs a packed program until it jumps into code that it has written, and dumps it there."""

import time
from typing import NamedTuple

from binloupe.emulation import entry_state
from binloupe.emulation.api_trace import Observer
from binloupe.emulation.dumping import dump
from binloupe.emulation.machine import Snapshot
from binloupe.emulation.memory import PAGE
from binloupe.emulation.models import Stopped
from binloupe.emulation.running import stopped, unused_hooks
from binloupe.emulation.session import Session
from binloupe.emulation.stretches import remember
from binloupe.model.emulation import Run, Setup, Unpacked
from binloupe.store.program import Program

_MOST_LAYERS = 64
_LEAST_GRACE = 1.0
"""Seconds for which a finished layer runs on, in case it is only another stub."""


class _Layer(NamedTuple):
    source: int | None
    entry: int
    balanced: bool
    """The stack is as the loader left it, which is how a stub hands over for good."""
    state: Snapshot
    calls: int


class _Layers:
    """Code that has been written must be translated anew, so only new translations are looked at."""

    def __init__(self, session: Session, observer: Observer) -> None:
        self._session, self._observer, self._memory = session, observer, session.memory
        self.found: list[_Layer] = []
        self.top = 0
        self._began, self._deadline = time.monotonic(), session.deadline
        self._regions: set[int] = set()
        self._last: int | None = None
        session.machine.on_new_code(self._translated)

    def _differs(self, addr: int, size: int, earlier: dict[int, bytes]) -> bool:
        for page in range(addr & -PAGE, addr + size, PAGE):
            if page in self._memory.originals:
                span = slice(max(addr - page, 0), addr + size - page)
                if earlier.get(page, self._memory.originals[page])[span] != self._memory.page(page)[span]:
                    return True
        return False

    def _region(self, addr: int) -> int:
        if section := self._session.program.section_at(addr):
            return section.start
        return max((start for start in self._session.process.sizes if start <= addr), default=0)

    def _translated(self, addr: int, size: int) -> None:
        source, self._last = self._last, addr
        if len(self.found) == _MOST_LAYERS or not self._differs(addr, size, {}):
            return
        cpu, region = self._session.cpu, self._region(addr)
        balanced = abs(cpu.sp - self.top) <= cpu.word
        # A stub may write the next stub and the program in one go.
        is_new = self._differs(addr, size, self.found[-1].state.pages if self.found else {})
        if is_new or (balanced and region not in self._regions):
            state, calls = self._session.machine.snapshot(), len(self._observer.calls)
            self.found.append(_Layer(source, cpu.with_mode(addr), balanced, state, calls))
            self._regions.add(region)
            now = time.monotonic()
            grace = now + max(_LEAST_GRACE, 3 * (now - self._began))
            self._session.deadline = min(self._deadline, grace) if balanced else self._deadline


def unpack(program: Program, setup: Setup) -> Unpacked:
    session = Session(program, setup)
    entry_state.write_memory(session, setup)
    session.process.settle()
    observer = Observer(session)
    observer.watch(setup.watches, {})
    layers = _Layers(session, observer)
    session.stop_at(setup.until)
    with session.timed():
        try:
            if setup.start is None:
                pc = entry_state.enter_program(session)
            else:
                entry_state.enter_function(session, setup.start, setup.arguments)
                pc = session.code_address(setup.start)
            entry_state.set_registers(session, setup)
            layers.top = session.cpu.sp
            run = Run(stop="returned", result=session.run(pc))
        except Stopped as stop:
            run = stopped(session, stop)
    run.calls, run.hits, run.output = observer.calls, observer.hits, bytes(session.process.output)
    run.warnings = [*unused_hooks(session), *observer.warnings]
    remember(session, setup, run.result, run.memories)
    result = Unpacked(run, [(layer.source, session.cpu.without_mode(layer.entry)) for layer in layers.found])
    programs = [content for content in session.process.files.values() if content.startswith(b"\x7fELF")]
    if run.stop == "reached" and session.halt.kind == "paused":
        entry = session.halt.pc
    elif programs:
        result.dump = programs[-1]
        return result
    elif layers.found:
        chosen = ([layer for layer in layers.found if layer.balanced] or layers.found)[-1]
        if run.stop in ("fault", "unmodelled", "budget") and not chosen.balanced:
            run.warnings.append(
                f"This may be only a further stub. It stopped at {run.pc or 0:#x}: {run.detail}"
            )
        session.machine.restore(chosen.state)
        entry = chosen.entry
        result.run = Run(
            stop="reached",
            calls=run.calls[: chosen.calls],
            hits=run.hits,
            warnings=run.warnings,
            memories=run.memories,
        )
    else:
        return result
    result.run.pc = result.entry = session.cpu.without_mode(entry)
    result.dump, result.imports = dump(session, entry)
    return result
