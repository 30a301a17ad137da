"""Runs a function, a range or a whole program, and says what happened."""

import struct

from binloupe.emulation import entry_state
from binloupe.emulation.api_trace import Observer, described, text_behind
from binloupe.emulation.memory_changes import changes, new_strings
from binloupe.emulation.models import Stopped, runtime
from binloupe.emulation.session import Session
from binloupe.emulation.stretches import remember
from binloupe.model.emulation import Run, Setup
from binloupe.store.program import Program


def emulate(program: Program, setup: Setup) -> Run:
    session = Session(program, setup)
    with session.timed():
        warnings = [] if setup.start is None else entry_state.prepare(session, setup)
        entry_state.write_memory(session, setup)
        buffers = (
            {} if setup.start is None else entry_state.enter_function(session, setup.start, setup.arguments)
        )
        buffers |= entry_state.set_registers(session, setup)
        session.process.settle()
        observer = Observer(session)
        observer.watch(setup.watches, buffers)
        session.stop_at(setup.until)
        try:
            if setup.start is None:
                pc, warnings = entry_state.reach_main(session)
                runtime.exit_program(session.process, session.run(pc))
            run = Run(stop="returned", result=session.run(session.code_address(setup.start)))
        except Stopped as stop:
            run = stopped(session, stop)
    if run.stop == "returned":
        run.result_text, run.result_float = (
            text_behind(session, run.result or 0),
            _float_result(session, setup),
        )
    remember(session, setup, run.result, run.memories)
    run.changes, cut = changes(session, buffers)
    run.strings, more = new_strings(session)
    run.calls, run.hits = observer.calls, observer.hits
    run.output = bytes(session.process.output)
    run.warnings = [*warnings, *unused_hooks(session), *observer.warnings, *cut, *more]
    return run


def stopped(session: Session, stop: Stopped) -> Run:
    run = Run(stop=stop.reason, pc=session.where, detail=stop.detail, result=stop.status)
    if stop.reason != "exited":
        values = {name: session.cpu[name] for name in session.cpu.general}
        run.registers = {name: hex(value) for name, value in values.items()}
        for name, value in values.items():
            if text_behind(session, value):
                run.registers[name] += f" {described(session, value)}"
    return run


def unused_hooks(session: Session) -> list[str]:
    names = sorted(spot if isinstance(spot, str) else hex(spot) for spot in session.unused_hooks)
    return [f"These hooks were never reached: {', '.join(names)}."] if names else []


def _float_result(session: Session, setup: Setup) -> str | None:
    """Nothing says that a function returns one, except that it was given one."""
    cpu = session.cpu
    if cpu.has_x87_result:
        top = cpu.x87_top()
        return None if top is None else repr(top)
    size = max((len(value.data) for value in setup.arguments if value.kind == "float"), default=0)
    size = 8 if size and cpu.convention.widens_floats else size
    if cpu.convention.float_results:
        bits = cpu.get_bits(cpu.float_result).to_bytes(8, "little")[:size]
    else:
        places = cpu.convention.low_first([*cpu.convention.results[: -(-size // cpu.word)]])
        bits = b"".join(cpu[name].to_bytes(cpu.word, "little") for name in places)[:size]
    return repr(struct.unpack("<f" if size == 4 else "<d", bits)[0]) if size else None
