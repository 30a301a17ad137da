"""Finds the signature of one function and of each call in it, looking no further than its neighbours."""

import sys
from dataclasses import dataclass

from binloupe.engines.angr import library
from binloupe.engines.angr.callees import Callee, imported, summarise
from binloupe.engines.angr.calls import CallSite, Signature, from_sizes, is_float, lay_out, stack_change_after
from binloupe.engines.angr.lifting import SYSTEM_CALL, Body
from binloupe.engines.angr.machine import Machine
from binloupe.engines.angr.tracing import DESTROYED, ENTRY, AtEntry, Held, OnStack, Site, State, Trace, Tracer
from binloupe.model.index import RefKind

_DEPTH = 3
"""How many calls deep to follow an argument that is passed on untouched."""
_PIECES_OF_CALLEE = 40
_PIECES_OF_CALLER = 4
_CALLERS = 5
_SEH_RECORD = 32
_LONGEST_THUNK_CHAIN = 4


@dataclass
class Facts:
    """What angr is told about a function."""

    body: Body
    trace: Trace
    signature: Signature
    calls: dict[int, Signature]
    """By the address of the piece that calls."""
    callees: dict[int, Callee]


class Signatures:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._abi = machine.abi
        self._callees: dict[tuple[int, int], Callee] = {}

    def facts(self, body: Body) -> Facts:
        trace = self._tracer(body, _DEPTH).run(body.entry, sys.maxsize)
        sites = self._sites(trace, _DEPTH)
        calls = self._settle(trace, sites)
        signature = self._own(body, trace, calls)
        if signature.result is not None:
            result = self._result_register(signature)
            for state in trace.returns.values():
                trace.read(state.registers[result], signature.result.with_arch(self._machine.arch).size // 8)
        self._size_results(trace, calls)
        if not signature.declared:
            summary = summarise(body, trace, passes_on=False)
            popped = {self._abi.first_stack + offset: 4 for offset in range(0, summary.pops or 0, 4)}
            signature.arguments = from_sizes(self._machine, {**popped, **summary.needs})  # type: ignore[dict-item]
            signature.variadic = summary.variadic and not self._abi.stack_first
        return Facts(body, trace, signature, calls, {addr: site.callee for addr, site in sites.items()})

    # Callees

    def _callee(self, target: int | None, depth: int) -> Callee:
        if target is None:
            return Callee()
        if (target, depth) not in self._callees:
            callee = self._callees[target, depth] = self._examine(target, depth)
            if given := self._machine.given.prototype(self._machine.code_address(target)):
                callee.declared, callee.returns = given, callee.returns and not given.noreturn
        return self._callees[target, depth]

    def _examine(self, target: int, depth: int) -> Callee:
        machine, program = self._machine, self._machine.program
        if external := machine.external_at(target):
            thing = external[0]
            if not isinstance(thing, str):
                return imported(thing, machine)
            destroys = {self._abi.result} if thing == SYSTEM_CALL else set()
            return Callee(thing, open=False, pops=0, preserves=frozenset(self._abi.volatile) - destroys)
        function = first = program.function(target)
        for _ in range(_LONGEST_THUNK_CHAIN):
            if function is None or first is None or function.target is None:
                break
            if slot := program.import_slots.get(function.target):
                callee = imported(slot, machine)
                callee.returns &= not first.noreturn
                return callee
            function = program.function(function.target)
        if function is None:
            return Callee()
        if function.name == "main":
            return Callee("main", library.declared("main", machine), pops=0)
        body = Body(machine, function)
        if depth == 0 or not body.holds(body.entry):
            return Callee(returns=not function.noreturn, pops=summarise(body, Trace(), passes_on=True).pops)
        trace = self._tracer(body, depth - 1).run(body.entry, _PIECES_OF_CALLEE, self._holds_arguments)
        sites = self._sites(trace, depth - 1)
        self._settle(trace, sites)
        callee = summarise(body, trace, passes_on=any(site.passes_on() for site in sites.values()))
        callee.open |= len(trace.pieces) >= _PIECES_OF_CALLEE
        if callee.pops is None:
            callee.pops = next((sites[a].callee.pops for a in sites if trace.pieces[a].tail), None)
        return callee

    def _holds_arguments(self, state: State) -> bool:
        """Once no argument is left in its register, the rest of a callee says nothing about them."""
        registers = state.registers
        return self._abi.stack_first or any(
            (ENTRY, r) in registers[r].definitions for r in self._abi.integers
        )

    def _depth_at(self, site: Site, depth: int) -> int:
        """A callee's callee matters only if it can receive an argument untouched."""
        if depth == _DEPTH or site.piece.tail:
            return depth
        return 0 if self._abi.stack_first or not self._holds_arguments(site.state) else depth

    def _sites(self, trace: Trace, depth: int) -> dict[int, CallSite]:
        return {
            addr: CallSite(self._machine, trace, site, self._callee(site.target, self._depth_at(site, depth)))
            for addr, site in trace.sites.items()
        }

    def _settle(self, trace: Trace, sites: dict[int, CallSite]) -> dict[int, Signature]:
        """Certain callees first: a register that one of them takes was not prepared for another."""
        calls = {}
        for certain in (True, False):
            trace.used_by_code = set(trace.reads)
            for addr, site in sites.items():
                if certain == (bool(site.callee.declared) or not site.callee.open):
                    calls[addr] = site.signature()
        return calls

    def _tracer(self, body: Body, depth: int) -> Tracer:
        def after_call(site: Site, state: State, trace: Trace) -> bool:
            callee = self._callee(site.target, self._depth_at(site, depth))
            self._apply(callee, site, state, trace)
            return callee.returns

        return Tracer(body, after_call)

    def _apply(self, callee: Callee, site: Site, state: State, trace: Trace) -> None:
        """Give the state what a call leaves behind."""
        abi, piece = self._abi, site.piece
        for register in abi.volatile:
            if register not in callee.preserves:
                is_result = register in (abi.result, abi.float_result)
                definition = (piece.last if is_result else DESTROYED), register
                state.registers[register] = Held(None, frozenset({definition}))
                trace.results[definition] = piece.addr
        if callee.gives_pc_in:
            state.registers[callee.gives_pc_in] = Held(piece.addr + piece.irsb.size, frozenset())
        top = state.offset()
        if top is None or callee.name.startswith(("__asm", SYSTEM_CALL, "__trap")):
            return
        top += abi.return_address
        if not abi.stack_first:
            state.outgoing.clear()
        else:
            taken = max([p for p in callee.needs if isinstance(p, int)], default=0)
            taken = 4 * len(callee.declared.args) if callee.declared else taken
            pops = self._guess_pops(site, top) if callee.pops is None else callee.pops
            # What was pushed before this call's own arguments may be for the next call.
            limit = top + max(taken, pops, stack_change_after(self._machine, site))
            state.outgoing = {at: s for at, s in state.outgoing.items() if s.pushed and at >= limit}
            top += pops
            if callee.frame is not None:
                size = site.state.outgoing.get(top + 4)
                state.registers["bp"] = Held(OnStack(top - 4 + callee.frame), frozenset())
                state.outgoing.clear()
                top -= _SEH_RECORD + (size.value if size and isinstance(size.value, int) else 0)
        state.registers["sp"] = Held(OnStack(top), frozenset())

    def _guess_pops(self, site: Site, top: int) -> int:
        """On 32-bit Windows a callee takes its arguments off the stack unless its caller is seen to."""
        change = stack_change_after(self._machine, site)
        if self._machine.program.header.os != "windows" or change > 0:
            return 0
        pops = 0
        while (stored := site.state.outgoing.get(top + pops)) and stored.pushed:
            if isinstance(stored.value, AtEntry):
                break
            pops += 4
        return pops or -change

    # Results

    def _result_register(self, signature: Signature) -> str:
        return (is_float(signature.result) and self._abi.float_result) or self._abi.result

    def _size_results(self, trace: Trace, calls: dict[int, Signature]) -> None:
        """An unknown callee returns as much as this function uses of it, in any of its calls."""
        abi = self._abi
        used: dict[tuple[int, str | None], int] = {}
        keys = {addr: site.target or addr for addr, site in trace.sites.items()}
        for addr, site in trace.sites.items():
            for register in (abi.result, abi.float_result):
                width = trace.reads.get((site.piece.last, register or ""), 0)
                used[keys[addr], register] = max(used.get((keys[addr], register), 0), width)
        for addr, signature in calls.items():
            whole, fraction = used[keys[addr], abi.result], used[keys[addr], abi.float_result]
            if signature.declared:
                continue
            if fraction and not whole:
                signature.result = library.floating(fraction)
            elif whole and signature.result is not None:
                signature.result = library.integer(min(whole, abi.word))

    def _own(self, body: Body, trace: Trace, calls: dict[int, Signature]) -> Signature:
        function = body.function
        if given := self._machine.given.prototype(function.addr):
            return lay_out(self._machine, given)
        if function.name == "main" or function.target is not None:
            declared = self._callee(function.addr, 0).declared
            if declared:
                return lay_out(self._machine, declared)
        if not trace.returns:
            return Signature()
        abi = self._abi
        wanted, callers = self._wanted_by_callers(function.addr)
        offered = {}
        for register in filter(None, (abi.result, abi.float_result)):
            definitions = {
                d for state in trace.returns.values() for d in state.registers[register].definitions
            }
            from_calls = [calls[trace.results[d]] for d in definitions if d in trace.results]
            is_missing = any(call.result is None for call in from_calls) or (
                (ENTRY, register) in definitions and register not in (*abi.integers, *abi.floats)
            )
            written = [d for d in definitions if d in trace.widths and d not in trace.results]
            widths = [trace.widths[d] for d in written]
            widths += [
                c.result.with_arch(self._machine.arch).size // 8
                for c in from_calls
                if c.declared and c.result
            ]
            is_deliberate = any(d not in trace.reads for d in written)
            is_tail = any(trace.pieces[trace.results[d]].tail for d in definitions if d in trace.results)
            # With no caller to ask, a value that is there on every path is better shown than lost.
            is_possible = (
                not callers and register == abi.result and (is_tail or len(written) == len(definitions))
            )
            held = [state.registers[register].value for state in trace.returns.values()]
            is_possible &= all(trace.reads.get(d) != 0 for d in written)
            is_possible &= not any(
                isinstance(value, int) and value in self._machine.program.memory for value in held
            )
            if register in wanted and definitions != {(ENTRY, register)}:
                is_bool = wanted[register] == 1
                offered[register] = 1 if is_bool else max([*widths, wanted[register]]), 2
            elif not is_missing and (is_deliberate or is_possible):
                offered[register] = max(widths, default=abi.word), int(is_deliberate)
        if not offered:
            return Signature()
        register = max(offered, key=lambda name: offered[name][1])
        size = min(offered[register][0], 8)
        if register == abi.result:
            return Signature(result=library.integer(min(size, abi.word)))
        return Signature(result=library.floating(wanted.get(register, 8)))

    def _wanted_by_callers(self, addr: int) -> tuple[dict[str, int], int]:
        """The bytes of each result register that a few callers read, and how many callers ignore them."""
        machine, abi = self._machine, self._abi
        wanted: dict[str, int] = {}
        ignoring = 0
        calls = [ref for ref in machine.program.references_to(addr) if ref[2] == RefKind.CALL]
        for source, _, _, owner in calls[:_CALLERS]:
            caller = None if owner is None else machine.program.function(owner)
            if caller is None:
                continue
            body = Body(machine, caller)
            call = body[source | caller.thumb] if body.holds(source) else None
            if call is None or not call.calls or not call.successors:
                continue
            trace = self._tracer(body, 1).run(call.successors[0], _PIECES_OF_CALLER)
            self._settle(
                trace, {a: s for a, s in self._sites(trace, 1).items() if s.callee.declared or s.callee.needs}
            )
            for register, stored in trace.spills.values():
                trace.reads.setdefault((ENTRY, register), stored.size)
            for register in filter(None, (abi.result, abi.float_result)):
                if width := trace.reads.get((ENTRY, register)):
                    wanted[register] = max(wanted.get(register, 0), width)
            ignoring += not any(
                (ENTRY, abi.result) in s.registers[abi.result].definitions for s in trace.returns.values()
            )
        return wanted, ignoring
