"""Runs a PE file or shellcode against Speakeasy's model of Windows, and reads its report."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from speakeasy import Speakeasy
from speakeasy.common import PERM_MEM_EXEC
from speakeasy.config import get_default_config_dict
from speakeasy.errors import SpeakeasyError

from binloupe.arch import PROCESSORS
from binloupe.model.emulation import EVERY_OTHER, Called, Memories, Run, Setup, Stop, Stretch
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import quoted, shorten
from binloupe.store.program import Program

_MOST_CALLS, _MOST_STRINGS = 10_000, 2000
_LARGEST_REGION = 64 << 20
_BUDGETS = {
    "timeout": "The time is up.",
    "max_total_time": "The time is up.",
    "max_api_count": f"It made {_MOST_CALLS} calls.",
}
_EXITS = ("ExitProcess", "TerminateProcess", "exit", "_exit")


def sandbox(program: Program, content: bytes, patches: Sequence[tuple[int, bytes]], setup: Setup) -> Run:
    logging.getLogger("speakeasy").setLevel(logging.CRITICAL + 1)
    header, config = program.header, get_default_config_dict()
    config |= {"timeout": setup.seconds, "max_total_time": setup.seconds, "max_api_count": _MOST_CALLS}
    config["command_line"] = "program.exe"
    config["modules"]["functions_always_exist"] = EVERY_OTHER in dict(setup.hooks)
    emulator = Speakeasy(config, argv=[word.decode(errors="replace") for word in setup.argv])
    offset = None if setup.start is None else setup.start - header.base
    # It is given bytes, never a path: with a path, it would let the program read the files beside it.
    try:
        if header.format == "raw":
            base = emulator.load_shellcode(arch=PROCESSORS[header.arch].engines.speakeasy, data=content)
        else:
            name = {"library": "program.dll", "driver": "program.sys"}.get(header.type, "program.exe")
            module = emulator.load_module(data=content, filename=name)
            base = module.base
    except Exception as error:
        cause = str(error) if isinstance(error, SpeakeasyError) else type(error).__name__
        raise BinloupeError(Code.UNSUPPORTED, f"Speakeasy cannot load the file: {cause}.") from None
    for addr, data in patches:
        emulator.mem_write(addr - header.base + base, data)
    _add_hooks(emulator, setup)
    if header.format == "raw":
        emulator.run_shellcode(base, offset=offset or 0)
    else:
        emulator.run_module(module, all_entrypoints=offset is None, entry_point=offset)

    def linked(addr: int | None) -> int | None:
        return addr - base + header.base if addr and addr - base + header.base in program.memory else addr

    run = _read(emulator.get_report(), linked, setup)
    run.memories = _memories(emulator, setup, run.result, base - header.base, program)
    return run


def _memories(emulator: Any, setup: Setup, result: int | None, shift: int, program: Program) -> Memories:
    memories, maps = Memories(), [each for each in emulator.get_mem_maps() if each.size <= _LARGEST_REGION]
    addr, size = setup.dump or (None, 0)
    addr = (result if setup.dump else None) if addr is None else addr + shift * (addr in program.memory)
    for each in maps:
        with suppress(Exception):  # What was freed is still listed, and each engine has its own error for it.
            if each.tag.startswith("api."):
                memories.written.append(Stretch(each.base, bytes(emulator.mem_read(each.base, each.size))))
            if addr is not None and 0 <= addr - each.base < each.size:
                data = bytes(emulator.mem_read(addr, size or each.base + each.size - addr))
                memories.dump = Stretch(addr, data, bool(each.prot & PERM_MEM_EXEC))
    return memories


def _add_hooks(emulator: Any, setup: Setup) -> None:
    for name, value in setup.hooks:
        if isinstance(name, int) or value.kind != "number":
            raise BinloupeError(
                Code.BAD_ARGUMENT, "In the mode windows, a hook gives a number for an API's name."
            )
        if name != EVERY_OTHER:
            # A 32-bit callee takes its arguments off the stack, so their number matters.
            known = emulator.emu.lookup_api_signature("kernel32", name)
            count = len(known.params) if known else 0
            emulator.add_api_hook(lambda *_, result=value.number, **__: result, "*", name, argc=count)


def _argument(argument: Any) -> str:
    text = shorten(argument.display, 200)
    return f"{argument.name}=" * bool(argument.name) + (quoted(text) if argument.type == "str" else text)


def _read(report: Any, linked: Callable[[int | None], int | None], setup: Setup) -> Run:
    run, hooked = Run(stop="returned"), {str(name).lower() for name, _ in setup.hooks}
    for number, part in enumerate(report.entry_points):
        if len(report.entry_points) > 1:
            run.calls.append(Called(None, 0, f"({part.ep_type} at {linked(part.start_addr):#x})"))
        events = [event for event in part.events or () if event.event == "api"]
        for event in events:
            name = event.api_name.rpartition(".")[2]
            arguments = list(map(_argument, event.args[:16]))
            source, depth = linked(event.pos.pc), int(len(report.entry_points) > 1)
            run.calls.append(
                Called(source, depth, name, arguments, event.ret_val or "", name.lower() in hooked)
            )
        if part.error and run.stop in ("returned", "exited"):
            (run.stop, run.detail), run.pc, run.result = _reason(part.error), linked(part.error.pc), None
            run.registers = part.error.regs or {}
        elif part.error:
            run.warnings.append(f"{part.ep_type} stopped early too: {_reason(part.error)[1]}")
        elif events and run.stop == "returned" and events[-1].api_name.rpartition(".")[2] in _EXITS:
            status = (events[-1].args[-1].value or 0) if events[-1].args else 0
            run.stop, run.result = "exited", (status + (1 << 31)) % (1 << 32) - (1 << 31)
        elif not number:
            run.result = part.ret_val
    if report.strings:
        static, seen = report.strings.static, report.strings.in_memory
        new = set(seen.ansi + seen.unicode) - {*static.ansi, *static.unicode}
        run.strings += [(None, shorten(text, 1000)) for text in sorted(new)[:_MOST_STRINGS]]
    del run.warnings[10:]
    return run


def _reason(error: Any) -> tuple[Stop, str]:
    if error.type in _BUDGETS:
        return "budget", _BUDGETS[error.type]
    if error.type == "unsupported_api":
        return "unmodelled", f"{error.api_name} has no model. A hook can give its result."
    place = f" at {error.address:#x}" if error.access_type and error.address is not None else ""
    return "fault", f"Speakeasy reports {shorten(error.type, 200)}{place}."
