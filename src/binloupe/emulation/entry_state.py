"""Puts a session at the start of a program or of a function, as a loader or a caller would."""

import struct
from collections.abc import Sequence

from binloupe.emulation.memory import PAGE, Fault
from binloupe.emulation.models import Stopped, runtime
from binloupe.emulation.session import Session
from binloupe.model.emulation import Setup, Value
from binloupe.model.errors import BinloupeError, Code
from binloupe.store.program import Program, StoredFunction

_FRAME = 0x400


def main_of(program: Program) -> StoredFunction | None:
    named = (name.addr for text in ("main", "wmain") for name in program.named(text))
    return next((found for found in map(program.function, named) if found and found.kind != "thunk"), None)


def entry_of(program: Program) -> int | None:
    found = (entry for entry in program.summary.entry_points if entry.kind in ("entry", "main"))
    return next(
        (entry.addr for entry in found), program.header.base if program.header.format == "raw" else None
    )


def enter_program(session: Session) -> int:
    """Gives the address to run from."""
    program, process, cpu = session.program, session.process, session.cpu
    header, entry = program.header, entry_of(program)
    if entry is None:
        raise BinloupeError(Code.BAD_ARGUMENT, "The file has no entry point.", "Name a function to call.")
    if header.format == "elf":
        _fill_stack(session, entry)
    elif header.format == "macho":
        runtime.initialise(process)
        cpu.enter(runtime.main_arguments(process), session.machine.exit)
    else:
        # Which is also how a library is told that it has been loaded.
        attach = [header.base, 1, 0] * (header.format == "pe")
        for callback in program.summary.entry_points:
            if callback.kind == "tls":
                process.invoke(callback.addr | callback.thumb, attach)
        cpu.enter(attach, session.machine.exit)
    return session.code_address(entry)


def _fill_stack(session: Session, entry: int) -> None:
    process, cpu, base = session.process, session.cpu, session.program.header.base
    head = session.memory.peek(base, 64).ljust(64, b"\0")
    table, size, count = struct.unpack_from(
        session.program.memory.order_mark + ("32xQ14xHH" if cpu.word == 8 else "28xI10xHH"), head
    )
    argc, argv, _ = runtime.main_arguments(process)
    words = [argc, *(cpu.fetch(argv + n * cpu.word) for n in range(argc)), 0, 0]
    random = process.variable("entropy", lambda: process.store(bytes(range(0xA0, 0xB0))))
    features = cpu.emulation.features
    words += [3, base + table, 4, size, 5, count, 6, PAGE, 9, entry, 16, features, 25, random, 0, 0]
    cpu.sp = (cpu.sp - len(words) * cpu.word) & -16
    session.memory.write(cpu.sp, b"".join((word & cpu.mask).to_bytes(cpu.word, cpu.order) for word in words))


def reach_main(session: Session) -> tuple[int, list[str]]:
    """Runs the start-up code. Gives the address to go on from, which is `main` if there is one, and warnings."""
    main, stops = main_of(session.program), session.stops
    if main is None:
        return enter_program(session), []
    session.stop_at([*stops, main.addr])
    try:
        session.run(enter_program(session))
        raise Stopped("exited")
    except Stopped as stop:
        if stop.reason == "reached" and session.reached == main.addr:
            session.reached = None
            return main.addr | main.thumb, []
        if stop.reason not in ("fault", "unmodelled"):
            raise
        warning = (
            f"The start-up code was skipped, because it stopped at {session.where or 0:#x}: {stop.detail}"
        )
    finally:
        session.stop_at(list(stops))
    session.listener.restarted()
    session.process.reset()
    session.cpu.enter(
        runtime.main_arguments(session.process, wide=main.name == "wmain"), session.machine.exit
    )
    return main.addr | main.thumb, [warning]


def prepare(session: Session, setup: Setup) -> list[str]:
    """Whatever must run ahead of a function. Gives warnings."""
    program, warnings = session.program, []
    # A static C library picks its routines and sets up its thread as it starts.
    is_static = program.header.details.get("linking") == "static" and main_of(program)
    wants_start = setup.first is not None and setup.first == entry_of(program)
    try:
        if is_static or wants_start:
            warnings = reach_main(session)[1]
        if setup.first is not None and not wants_start:
            session.process.invoke(session.code_address(setup.first), [])
    except Stopped as stop:
        warnings.append(f"What had to run first did not finish. {stop.detail or 'The program exited.'}")
    session.process.output.clear()
    return warnings


def write_memory(session: Session, setup: Setup) -> None:
    try:
        for addr, data in setup.memory:
            session.memory.write(addr, data, force=True)
    except Fault as fault:
        raise BinloupeError(Code.UNMAPPED, f"{fault}.") from None


def set_registers(session: Session, setup: Setup) -> dict[str, range]:
    """Gives the buffers that they point at."""
    buffers = {}
    for name, value in setup.registers:
        session.cpu[name] = number = session.number_for(value)
        if value.kind == "buffer":
            buffers[name] = range(number, number + len(value.data))
    return buffers


def enter_function(session: Session, start: int, arguments: Sequence[Value]) -> dict[str, range]:
    """Gives the buffers among the arguments."""
    cpu, buffers = session.cpu, {}
    words: list[int] = []
    singles = 0
    for position, value in enumerate(arguments):
        bits = int.from_bytes(value.data, "little") if value.kind == "float" else 0
        if value.kind != "float":
            words.append(session.number_for(value))
            if value.kind == "buffer":
                buffers[f"arg{position}"] = range(words[-1], words[-1] + len(value.data))
        elif not cpu.convention.floats or (
            cpu.convention.shadows == "leading" and (position > 1 or 2 * position != singles)
        ):
            words += [0] * (
                len(words) % 2 * cpu.convention.even_pairs * (len(value.data) > cpu.word)
            ) + cpu.words_of(value.data)
        elif cpu.convention.positional:
            cpu.set_bits(cpu.float_register(min(position, len(cpu.convention.floats))), bits)
            words.append(bits)
        elif cpu.convention.singles and len(value.data) == 4:
            cpu.set_bits(f"s{singles % 16}", bits)
            singles += 1
        else:
            singles += singles % 2
            cpu.set_bits(cpu.float_register(singles // 2 % 8), cpu.held_float(value.data))
            if cpu.convention.shadows:
                words += [0] * (len(words) % 2 * (len(value.data) > cpu.word)) + cpu.words_of(value.data)
            singles += 2
    if session.program.function(start) is None:
        # Code in the middle of a function expects a frame.
        for name in cpu.emulation.frame_pointers:
            cpu[name] = (cpu.sp - _FRAME) & -16
        cpu.sp -= 2 * _FRAME
    cpu.enter(words, session.machine.exit)
    return buffers
