"""What each function reads, preserves and pops. An answer depends on the code alone, not on what was asked before."""

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import islice

from msgspec import Struct

from binloupe.arch.record import Place
from binloupe.decompiler.body import Body
from binloupe.decompiler.calls.evidence import Setting, settings_in
from binloupe.decompiler.calls.signatures import Signature, declared_signature
from binloupe.decompiler.calls.tracing import Trace, Usage
from binloupe.decompiler.context import Callee, Context
from binloupe.decompiler.helpers import Helpers
from binloupe.decompiler.known_offsets import UNKNOWN, Origins
from binloupe.decompiler.types import Typer
from binloupe.ir.code import Piece, Variable
from binloupe.model.index import Exit, RefKind
from binloupe.store.program import StoredFunction

_DEEPEST = _CALLERS_ASKED = 6
_DEEPEST_FLOAT = 2
"""Through how many functions a floating-point argument is followed that none of them touches."""
_MOST_STEPS, _MOST_STEPS_AFTER_CALL = 6000, 400
_LARGEST_WALKED = 3000
"""In instructions."""
_LOWEST_ADDRESS = 0x2001
_NOTHING = frozenset[Variable]()


class Reading(Struct):
    """How a callee takes its arguments in registers, with what it hands on."""

    reads: dict[str, int] = {}
    open: set[str] = set()
    pointers: set[str] = set()
    fixed: int | None = None
    is_exact: bool = False


class Frame(Struct):
    """What takes a walk through all of a function to learn."""

    stack: int = 0
    """The bytes of arguments that it reads from the stack."""
    is_open: bool = False
    """It may read more, through a pointer or in code that is not known."""
    written: frozenset[Variable] | None = None
    """The registers that it may change. None for all that the convention allows."""
    touched: set[Variable] = set()
    """Those that its own instructions set."""


class Summaries:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.helpers = Helpers(context)
        self._types = Typer(context.header, context.library.definitions)
        self._sources = [*context.integers, *context.floats, *context.private]
        self._body = lru_cache(64)(self._new_body)
        self._usage, self.library_signature = cache(self._trace), cache(self._library_signature)
        self._frame, self._is_closed = cache(self._walk), cache(self._calls_only_known_code)
        self.kept, self.pops = cache(self._kept), cache(self._pops)

    def _new_body(self, addr: int) -> Body:
        function = self.context.program.function(addr)
        assert function is not None
        return self.body(function)

    def body(self, function: StoredFunction) -> Body:
        return Body(self.context, function, self.helpers.at)

    def _code(self, callee: Callee) -> StoredFunction | None:
        """For a function that the loader chooses, one of the choices."""
        program, function = self.context.program, callee.function
        if function and function.addr in program.resolvers:
            choices = (ref[1] for ref in program.references_of(function.addr) if ref[2] == RefKind.ADDRESS)
            function = min(
                filter(None, map(program.function, choices)), key=lambda f: f.instructions, default=None
            )
        return function if function and function.blocks and function.target is None else None

    def _library_signature(self, addr: int) -> Signature | None:
        """A function of the file may only share its name with the library's."""
        callee = self.context.callee(addr)
        if not (prototype := self.context.prototype(callee)):
            return None
        signature = declared_signature(self.context, self._types, prototype)
        function = callee.function
        if function is None or function.addr in self.context.program.resolvers or function.kind == "library":
            return signature
        cell = self.context.registers.cell
        sizes = {cell(place.register).name: place.size for place in signature.places() if place.register}
        usage = self._usage(function.addr) if self._code(callee) else Usage()
        if usage.fixed is not None:
            return signature if signature.variadic and usage.fixed == len(sizes) else None
        return None if usage.reads.keys() - sizes.keys() else signature

    # Arguments in registers

    def _trace(self, addr: int) -> Usage:
        body = self._body(addr)
        usage = Trace(body, self._sources, self).run(body.entry, _MOST_STEPS)
        if body.spills is None:
            return usage
        reads = {place.register: (1 << place.size) - 1 for place in body.spills}
        closure = {
            name: mask for name, mask in usage.reads.items() if name in self.context.convention.private
        }
        return Usage(reads | closure, pointers=usage.pointers, is_exact=True)

    def reading(self, addr: int, wanted: Iterable[str]) -> Reading:
        """Only the `wanted` registers are followed into further callees."""
        found = Reading()
        waiting = [(addr, [(name, name, 0xFF, False) for name in wanted], 0)]
        seen: set[tuple[int, str, str]] = set()
        settled: set[str] = set()
        """Read whole, and only followed further to see whether they are pointers."""
        for target, held, depth in waiting:
            usage = self._usage_of(target) if depth <= _DEEPEST else None
            if usage is None:
                found.open.update(first for _, first, _, _ in held if first not in settled)
                continue
            found.fixed = found.fixed if depth else usage.fixed
            found.is_exact |= usage.is_exact and not depth
            convention = self.context.convention
            unnamed = () if usage.fixed is None else (*convention.integers[usage.fixed :], *convention.floats)
            onward: dict[int, list[tuple[str, str, int, bool]]] = {}
            for name, first, mask, is_meant in held:
                is_meant &= convention.variadic == "same" or (
                    convention.variadic == "integers" and name in convention.integers
                )
                read = mask & (0xFF * is_meant if name in unnamed else usage.reads.get(name, 0))
                if read:
                    found.reads[first] = found.reads.get(first, 0) | read
                if name in unnamed and read == 0xFF:
                    # The format says how much of it is read.
                    found.open.add(first)
                if name in usage.pointers and mask == 0xFF:
                    found.pointers.add(first)
                is_open_pointer = (
                    mask == read == 0xFF and first not in found.pointers and first not in convention.floats
                )
                if name in usage.open and first not in settled:
                    found.open.add(first)
                if read == mask == 0xFF:
                    settled.add(first)
                for callee, register, source, part in (
                    usage.forwards
                    if (read != mask or (is_open_pointer and depth < 2)) and name not in unnamed
                    else ()
                ):
                    is_idle = register == source and name in convention.floats and depth >= _DEEPEST_FLOAT
                    if source == name and (callee, register, first) not in seen and not is_idle:
                        seen.add((callee, register, first))
                        is_asked = register != source or bool(read) or (callee, register) in usage.formatted
                        onward.setdefault(callee, []).append((register, first, mask & part, is_asked))
            waiting += [(callee, registers, depth + 1) for callee, registers in onward.items()]
        return found

    def _usage_of(self, addr: int) -> Usage | None:
        if signature := self.library_signature(addr):
            cell = self.context.registers.cell
            reads = {
                cell(p.register).name: (1 << min(p.size, 8)) - 1 for p in signature.places() if p.register
            }
            pointers = [
                a.places[0].register for a in signature.arguments if a.type and a.type.kind == "pointer"
            ]
            rest = [
                name for name in self.context.convention.integers if signature.variadic and name not in reads
            ]
            fixed = len(self.context.convention.integers) - len(rest) if signature.variadic else None
            unknown = dict.fromkeys(rest if signature.format is None else (), 0xFF)
            return Usage(reads, unknown, pointers=pointers, fixed=fixed)
        function = self._code(self.context.callee(addr))
        return self._usage(function.addr) if function else None

    # The stack, and registers that outlive a call

    def frame(self, addr: int, depth: int = _DEEPEST) -> Frame:
        if signature := self.library_signature(addr):
            return Frame(signature.stack_bytes(self.context), signature.variadic)
        function = self._code(self.context.callee(addr))
        if function is None or not depth or function.instructions > _LARGEST_WALKED:
            return Frame(is_open=True)
        return self._frame(function.addr, depth if self._leaves(function.addr) else 0)

    def stack_read(self, addr: int) -> int | None:
        callee = self.context.callee(addr)
        if callee.function and callee.name and self._code(callee):
            frame = (
                self._frame(callee.function.addr, _DEEPEST)
                if callee.function.instructions <= _LARGEST_WALKED
                else Frame(is_open=True)
            )
        else:
            frame = self.frame(addr)
        return None if frame.is_open else frame.stack

    def _leaves(self, addr: int) -> list[int]:
        return [ref[1] for ref in self.context.program.references_of(addr) if ref[2] <= RefKind.JUMP]

    def _walk(self, addr: int, depth: int) -> Frame:
        context, body = self.context, self._body(addr)
        first, sp = context.convention.first_stack, context.registers.stack_pointer
        frame, written = Frame(), set[Variable]()
        is_closed = self._is_closed(addr, _DEEPEST)
        states, waiting = {body.entry: body.origins(at_entry=True)}, [body.entry]
        while waiting:
            origins = states[piece := waiting.pop()].copy()
            for step in piece.steps:
                if step.op == "Load" and (offset := origins.stack_offset(step.args[0])) is not None:
                    frame.stack = max(frame.stack, offset + step.out.size - first)
                origins.apply(step)
                frame.touched.add(step.out if step.out.name else sp)
                if (
                    step.out.name
                    and step.out is not sp
                    and (held := origins.stack_offset(step.out) or 0) >= first
                ):
                    frame.is_open |= step.out not in context.preserved or held > first or not context.link
            if piece.ending == "return":
                written.update(
                    cell
                    for cell in origins.known
                    if isinstance(cell, Variable) and origins.of(cell) != (cell, 0)
                )
            elif piece.ending == "call" and origins.address(piece.operand) == addr and not piece.is_tail:
                # A call to itself changes nothing that its other paths do not.
                origins.after_call(context.volatile, self.pops(addr))
            elif piece.ending in ("call", "system"):
                is_closed &= self._walk_call(piece, origins, frame, depth, is_closed)
            for successor in body.successors(piece):
                if successor not in states:
                    states[successor] = origins.copy()
                    waiting.append(successor)
                elif states[successor].meet(origins) and successor not in waiting:
                    waiting.append(successor)
        frame.written = frozenset(cell for cell in written if cell.name) if is_closed else None
        return frame

    def _walk_call(self, piece: Piece, origins: Origins, frame: Frame, depth: int, is_closed: bool) -> bool:
        """Says whether it is known which registers the call changes."""
        context = self.context
        target = origins.address(piece.operand) if piece.ending == "call" else None
        inner = Frame(is_open=True)
        if target is not None and (is_closed or piece.is_tail):
            inner = self.frame(target, depth - 1)
        if piece.is_tail:
            frame.stack, frame.is_open = max(frame.stack, inner.stack), frame.is_open or inner.is_open
        pops = 0 if piece.ending == "system" else self.usual_pops if target is None else self.pops(target)
        origins.after_call(self._unwritten(inner), pops, pushed=piece.ending == "call")
        frame.is_open |= pops is None and not piece.is_tail and context.word == 4
        return inner.written is not None or not piece.targets

    def _unwritten(self, frame: Frame) -> frozenset[Variable]:
        return _NOTHING if frame.written is None else self.context.registers.ordinary - frame.written

    def _kept(self, addr: int) -> frozenset[Variable]:
        """A compiler that sees all the code that a call can run may keep values in the registers which that spares."""
        function = self.context.callee(addr).function
        if (
            function is None
            or self.context.is_go
            or function.addr in self.context.program.resolvers
            or not self._is_closed(function.addr, _DEEPEST)
        ):
            return _NOTHING
        return (
            self._unwritten(self._frame(function.addr, _DEEPEST))
            if function.instructions <= _LARGEST_WALKED
            else _NOTHING
        )

    def _calls_only_known_code(self, addr: int, depth: int) -> bool:
        function = self.context.callee(addr).function
        if function is None or not function.blocks or not depth:
            return False
        callees = [target for target in dict.fromkeys(self._leaves(function.addr)) if target != addr]
        callees.sort(key=lambda target: self.context.callee(target).function is not None)
        return all(self._is_closed(target, depth - 1) or self._is_helper(target) for target in callees)

    def _is_helper(self, addr: int) -> bool:
        function = self.context.callee(addr).function
        return bool(function and function.parent is not None)

    @property
    def usual_pops(self) -> int | None:
        """Those of a callee that is not known. None if it could be any number."""
        context = self.context
        return None if context.header.os != "linux" and "stdcall" in context.processor.conventions else 0

    def _pops(self, addr: int, depth: int = _DEEPEST) -> int | None:
        context = self.context
        if "stdcall" not in context.processor.conventions:
            return 0
        callee = context.callee(addr)
        if not (function := self._code(callee)):
            signature = self.library_signature(addr)
            return signature.pops if signature else self.usual_pops
        body = self._body(function.addr)
        for block in body.blocks.values():
            if block.exit == Exit.RETURN:
                origins = Origins(context)
                for step in body.at(block.last).steps:
                    origins.apply(step)
                return max((origins.stack_offset(context.registers.stack_pointer) or 0) - context.word, 0)
        onward = (ref[1] for ref in context.program.references_of(function.addr) if ref[2] == RefKind.JUMP)
        found = (self._pops(target, depth - 1) for target in onward if depth and not self.helpers.at(target))
        return next((pops for pops in found if pops is not None), 0 if function.noreturn else self.usual_pops)

    # Callers

    def calls_of(self, addr: int) -> Iterator[tuple[Body, Piece | None]]:
        """Each caller with the piece that ends in the call. None stands for a jump, or for an address that is taken."""
        program = self.context.program
        for place in (addr, *(thunk.addr for thunk in program.thunks_to(addr))):
            for source, _, kind, owner in program.references_to(place):
                if owner is None or (
                    place == addr and (thunk := program.function(owner)) and thunk.target == addr
                ):
                    continue
                body = self._body(owner)
                if kind == RefKind.CALL and (block := body.block_at(source)):
                    body.at(block.start)
                yield body, body.returning.get(source)

    def set_by_callers(self, addr: int) -> tuple[set[Variable], int]:
        """The registers that a few of its callers set for a function, and the most bytes that they push."""
        cells, pushed, sp = set[Variable](), 0, self.context.registers.stack_pointer
        for _, call in islice(self.calls_of(addr), _CALLERS_ASKED):
            if call:
                cells.update(
                    cell
                    for cell, setting in settings_in(self.context, call).items()
                    if setting == Setting.FRESH
                )
                pushed = max(
                    pushed, sum(s.args[1].size for s in call.steps if s.op == "Store" and s.args[0] is sp)
                )
        return cells, pushed

    def is_given_pointer(self, addr: int, place: Place) -> bool:
        """Whether one of a few callers passes an address there, or something that it reads through itself."""
        context, sp = self.context, self.context.registers.stack_pointer
        for body, call in islice(self.calls_of(addr), _CALLERS_ASKED // 2):
            origins, followed = body.origins(), set()
            for step in call.steps if call else ():
                if step.op in ("Load", "Store"):
                    followed.add(origins.of(step.args[0])[0])
                origins.apply(step)
            if place.register:
                base, offset = origins.of(context.registers.cell(place.register))
            else:
                base, offset = origins.known.get(
                    (sp, (origins.stack_offset(sp) or 0) + place.offset), UNKNOWN
                )
            if base is sp or (
                base is None and offset >= _LOWEST_ADDRESS and offset in context.program.memory
            ):
                return True
            if isinstance(base, Variable) and base.name and base in followed:
                return True
        return False

    def is_lost_by_callers(self, addr: int, cell: Variable) -> bool:
        """Whether some caller has made another call since it last set a register."""
        for body, call in islice(self.calls_of(addr), _CALLERS_ASKED):
            if call and settings_in(self.context, call).get(cell, Setting.ENTRY) == Setting.ENTRY:
                earlier = (
                    other for other in body.returning.values() if other.targets in ([call], [call.addr])
                )
                if cell not in self.context.results and any(earlier):
                    return True
        return False

    def after_call(self, body: Body, call: Piece) -> Usage:
        """What a caller does with the registers that may hold a result."""
        context = self.context
        sources = [*context.results, *context.float_results]
        following = body.successors(call)
        return Trace(body, sources, self).run(following[0], _MOST_STEPS_AFTER_CALL) if following else Usage()
