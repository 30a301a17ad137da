"""What a function expects and what it does to its caller's registers, learnt from a short look at it."""

from dataclasses import dataclass, field
from typing import Any

from binloupe.engines.angr import library
from binloupe.engines.angr.abi import Place
from binloupe.engines.angr.lifting import Body
from binloupe.engines.angr.machine import Machine
from binloupe.engines.angr.tracing import ENTRY, AtEntry, Trace
from binloupe.model.image import Import


@dataclass
class Callee:
    name: str = ""
    declared: Any = None
    """A `SimTypeFunction`, if a library gives one."""
    needs: dict[Place, int] = field(default_factory=dict)
    """The bytes that it reads of each argument."""
    open: bool = True
    """It may take more than it is seen to need, so the caller's code has to say."""
    variadic: bool = False
    pops: int | None = None
    """The bytes of arguments that it takes off the stack, if that is known."""
    preserves: frozenset[str] = frozenset()
    """Registers that the convention would let it destroy."""
    returns: bool = True
    frame: int | None = None
    """Where it leaves the frame pointer, if it builds its caller's frame as MSVC's `__SEH_prolog` does."""
    gives_pc_in: str | None = None
    """32-bit x86 code learns its own address from a function that copies the return address."""


def imported(entry: Import, machine: Machine) -> Callee:
    given = machine.given.prototype(entry.addr)
    declared = given or library.prototype_of(entry, machine)
    caller_pops = (
        machine.program.header.os != "windows"
        or library.is_c_runtime(entry)
        or bool(declared and declared.variadic)
    )
    if given and given.convention:
        caller_pops = given.convention == "cdecl"
    pops = 0 if caller_pops else None
    if declared and not caller_pops:
        sizes = [argument.with_arch(machine.arch).size or 0 for argument in declared.args]
        sizes = sizes[given.registers :] if given else sizes
        pops = sum(max(-(-size // 32) * 4, 4) for size in sizes)
    return Callee(entry.name, declared, pops=pops, returns=not (given and given.noreturn))


def summarise(body: Body, trace: Trace, *, passes_on: bool) -> Callee:
    """`passes_on` says that arguments may go unread to a function about which too little is known."""
    abi = body.machine.abi
    saved = _saved_for_varargs(body, trace)
    # A push may only make room. On Arm, such a push always saves a preserved register as well.
    groups = [] if abi.return_address else trace.saved_together.values()
    kept = {register for group in groups if group <= {*abi.integers, *abi.floats} for register in group}
    needs: dict[Place, int] = {}
    for register, stored in trace.spills.values():
        if (not stored.pushed or register in kept) and register not in saved:
            needs[register] = stored.size
    needs |= {name: width for (where, name), width in trace.reads.items() if where == ENTRY and width}
    registers = abi.integers if saved else (*abi.integers, *abi.floats)
    needs = {place: width for place, width in needs.items() if place in registers}
    for offset, size in trace.stack_reads.items():
        if abi.first_stack <= offset < abi.first_stack + _MOST_STACK_ARGUMENTS * abi.word:
            needs[offset - offset % abi.word] = size
    variadic = bool(saved) or any(offset >= max(abi.first_stack, 1) for offset in trace.stack_addresses)
    if abi.variadic_on_stack:
        variadic = any(offset >= 0 for offset in trace.stack_addresses)
    return Callee(
        needs=needs,
        open=variadic or passes_on or (abi.stack_first and not trace.complete),
        variadic=variadic,
        pops=_pops(body),
        preserves=_preserved(body, trace),
        returns=not body.function.noreturn,
        frame=next(
            (state.offset("bp") for state in trace.returns.values() if _builds_frame(body, trace)), None
        ),
        gives_pc_in=_pc_register(body),
    )


_MOST_STACK_ARGUMENTS = 24
_RETURN_AND_POP = 0xC2
_LOADS_OF_RETURN_ADDRESS = {
    bytes([0x8B, 4 + 8 * number, 0x24, 0xC3]): name
    for number, name in enumerate(("eax", "ecx", "edx", "ebx", "sp", "bp", "esi", "edi"))
}


def _saved_for_varargs(body: Body, trace: Trace) -> set[str]:
    """The last argument registers, if they are stored side by side and never read as themselves."""
    abi = body.machine.abi
    if abi.stack_first:
        return set()
    offsets = {register: offset for offset, (register, _) in trace.spills.items()}
    saved: list[str] = []
    for register in reversed(abi.integers):
        if register not in offsets or trace.reads.get((ENTRY, register)):
            break
        if saved and offsets[register] != offsets[saved[-1]] - abi.word:
            break
        saved.append(register)
    return set(saved) if len(saved) > 1 else set()


def _pops(body: Body) -> int | None:
    machine = body.machine
    if not machine.abi.stack_first:
        return 0
    for block in body.returning_blocks():
        # A prefix, such as `bnd` or `rep`, may come first.
        code = bytes(machine.program.memory.view(block.last, block.end - block.last))[-3:]
        return int.from_bytes(code[1:], "little") if len(code) == 3 and code[0] == _RETURN_AND_POP else 0
    return None


def _preserved(body: Body, trace: Trace) -> frozenset[str]:
    """Compilers rely on what their own helpers and leaf functions leave alone."""
    abi = body.machine.abi
    direct = [state for addr, state in trace.returns.items() if addr not in body.machine.outside]
    untouched = [{r for r in abi.volatile if state.registers[r].value == AtEntry(r)} for state in direct]
    if untouched and trace.complete and len(direct) == len(trace.returns):
        return frozenset(set.intersection(*untouched))
    # One path that sets no result shows that there is none, unless that register also brings an argument.
    if abi.result not in abi.integers and any(abi.result in registers for registers in untouched):
        return frozenset({abi.result})
    return frozenset()


def _builds_frame(body: Body, trace: Trace) -> bool:
    """Any other function that points the frame pointer at the stack restores it before it returns."""
    return body.machine.abi.stack_first and not trace.sites and len(trace.pieces) == 1


def _pc_register(body: Body) -> str | None:
    if not body.machine.abi.stack_first:
        return None
    return _LOADS_OF_RETURN_ADDRESS.get(bytes(body.machine.program.memory.view(body.entry, 4)))
