"""Builds SSA for the registers. The stack pointer becomes an address wherever its offset is known."""

from binloupe.arch.record import Place
from binloupe.decompiler.calls.pops import solve_pops
from binloupe.decompiler.calls.signatures import Signature, declared_signature
from binloupe.decompiler.context import Callee
from binloupe.decompiler.stack_probes import without_probes
from binloupe.decompiler.work import PUSHED, Site, Work
from binloupe.ir.builder import Builder
from binloupe.ir.code import Piece, Step, Variable
from binloupe.ir.graph import in_order
from binloupe.ir.registers import LANE
from binloupe.ir.rewriting import Function
from binloupe.ir.semantics import UNREADABLE
from binloupe.ir.ssa import Definitions
from binloupe.ir.values import Block, Value, split
from binloupe.model.index import RefKind

_X87 = 10
_MOST_ATTEMPTS = 4


def construct(work: Work) -> None:
    """The stack pointer is first taken to be the same on every turn of a loop, and that is then made sure of."""
    pops = {}
    if work.summaries.usual_pops is None:
        pops = solve_pops(
            work.body, work.pieces, lambda target: None if target is None else _known_pops(work, target)
        )
    is_steady, endless = True, work.endless
    for piece, target in work.body.callees.items() if work.given.hints.addresses else ():
        if (
            piece.targets
            and (prototype := work.given.prototype(work.context.callee(target)))
            and prototype.noreturn
        ):
            endless.add(piece)
    for _ in range(_MOST_ATTEMPTS):
        attempt = _Construction(work, pops, endless, is_steady=is_steady)
        attempt.run()
        uneven = attempt.uneven_meetings()
        if stopping := {
            *attempt.calls_before_junk(),
            *(call for block in uneven for call in attempt.calls_into(block)),
        }:
            endless |= stopping
        elif is_steady and any(attempt.is_loop(block) for block in uneven):
            is_steady = False
        else:
            break


def declared(work: Work, callee: Callee) -> Signature | None:
    prototype = work.given.prototype(callee)
    # Each message has its own arguments and result, whatever the headers say of the function that sends it.
    if (
        prototype is None
        and "objc_msgSend" not in callee.name
        and work.summaries.library_signature(callee.addr)
    ):
        prototype = work.context.prototype(callee)
    if prototype is None:
        return None
    signature = declared_signature(work.context, work.given.types, prototype)
    signature.owner = "" if work.given.prototype(callee) else work.context.library_name(callee)
    return signature


def _known_pops(work: Work, target: int) -> int | None:
    callee = work.context.callee(target)
    if callee.function is None and (prototype := work.given.prototype(callee)) and prototype.convention:
        return declared_signature(work.context, work.given.types, prototype).pops
    return work.summaries.pops(target)


class _Construction:
    def __init__(self, work: Work, pops: dict[Piece, int], endless: set[Piece], *, is_steady: bool) -> None:
        self._work, self._pops, self._is_steady = work, pops, is_steady
        self._context = context = work.context
        self._sp = context.registers.stack_pointer
        self._b = work.builder = Builder(
            context.word, context.processor.return_address, is_big_endian=context.is_big_endian
        )
        work.sites, work.inputs, work.cleared = [], {}, {}
        self._stand_ins = without_probes(work.body, work.pieces)
        self._endless = endless
        pieces = work.pieces
        if self._stand_ins or endless:
            pieces = in_order(pieces[0], lambda piece: sorted(self._successors(piece), key=lambda s: -s.addr))
        work.blocks = {piece: Block(piece.addr, piece.last) for piece in pieces}
        self._entry = Block(work.body.function.addr, work.body.function.addr)
        self._pieces = {block: self._stand_ins.get(piece, piece) for piece, block in work.blocks.items()}
        _link(self._entry, work.blocks[pieces[0]])
        for piece, block in work.blocks.items():
            for successor in dict.fromkeys(self._successors(piece)):
                _link(block, work.blocks[successor])
        work.function = Function([self._entry, *work.blocks.values()], self._b)
        work.function.fold = self._fold
        self._registers = work.registers = Definitions(
            work.function.blocks, self._b, self._writes, self._outside
        )
        self._sites: dict[Block, Site] = {}
        self._written: dict[Block, set[Variable]] = {}
        self._undefined: dict[Variable, Value] = {}
        self._addresses: dict[int, set[int]] = {}
        for owner in (
            work.body.owners if context.is_placed or context.header.type in ("object", "driver") else ()
        ):
            for source, target, kind, _ in context.program.references_of(owner):
                if kind >= RefKind.READ:
                    self._addresses.setdefault(source, set()).add(target)

    def _successors(self, piece: Piece) -> list[Piece]:
        return [] if piece in self._endless else self._work.body.successors(self._stand_ins.get(piece, piece))

    def run(self) -> None:
        self._registers.finish(self._entry)
        for block, piece in self._pieces.items():
            self._fill(block, piece)
            self._registers.finish(block)

    # The stack pointer

    def uneven_meetings(self) -> list[Block]:
        meetings = (block for block in self._pieces if len(block.predecessors) > 1)
        return [block for block in meetings if len(set(self._stack_pointers(block))) > 1]

    def _stack_pointers(self, block: Block) -> list[Value]:
        return [self._registers.after(source, self._sp) for source in block.predecessors]

    def is_loop(self, block: Block) -> bool:
        order = self._work.function.blocks
        return any(order.index(source) >= order.index(block) for source in block.predecessors)

    def calls_into(self, block: Block) -> list[Piece]:
        """Calls that seem to run on into a block with their arguments still on the stack never return."""
        pointers = self._stack_pointers(block)
        if any(pointer.op != "Address" for pointer in pointers):
            return []
        highest, found = max(pointer.number for pointer in pointers), []
        for source, pointer in zip(block.predecessors, pointers, strict=True):
            while source not in self._sites and len(source.predecessors) == 1 and not source.effects:
                source = source.predecessors[0]
            site = self._sites.get(source)
            if site and pointer.number < highest and pointer is self._registers.after(source, self._sp):
                found += [site.piece] * (site.piece not in self._pops and site.piece not in self._endless)
        return found

    def calls_before_junk(self) -> list[Piece]:
        """Nor do those that seem to run on into code whose first address is a register that they destroy."""
        found = []
        for block, site in self._sites.items():
            following = block.successors[0] if block.successors else None
            if (
                following
                and len(following.predecessors) > 1
                and not (site.callee and site.callee.function and site.callee.function.blocks)
            ):
                places = {
                    split(effect.args[0])[0] for effect in following.effects if effect.op in ("Load", "Store")
                }
                places |= {place.args[0] for place in places if place.op == "And"}
                brought = zip(following.phis, block.brings(following), strict=True)
                if any(phi in places and value.op == "Undefined" for phi, value in brought):
                    found.append(site.piece)
        return found

    # What is not set by a step

    def _writes(self, block: Block, cell: Variable) -> bool:
        piece = self._pieces[block]
        if cell is self._sp:
            return not self._is_steady
        if piece.ending in ("call", "system") and cell not in self._context.preserved:
            return True
        if block not in self._written:
            self._written[block] = {step.out for step in piece.steps}
        return cell in self._written[block]

    def _outside(self, block: Block, cell: Variable) -> Value | None:
        context, b = self._context, self._b
        if block is self._entry:
            return self._at_entry(cell)
        site = self._sites.get(block)
        if site is None or cell in site.kept or not cell.name:
            return None
        if cell in context.preserved:
            popped = site.pops + context.processor.return_address * (site.piece.ending == "call")
            return b.with_number("Add", site.sp, popped) if cell is self._sp else None
        is_local = site.callee and site.callee.function and cell in context.registers.ordinary
        if site.signature.is_declared and not is_local and cell is not context.results[0]:
            places = site.signature.result.places if site.signature.result else ()
            if all(
                part.cell is not cell for p in places for part in context.registers.named(p.register, p.size)
            ):
                return self._unset(cell)
            is_local = True
        is_local = is_local or (cell in context.private and cell not in context.registers.general)
        if not (is_local or cell in context.results or cell in context.float_results or cell.size == _X87):
            return self._unset(cell)
        if cell not in site.results:
            site.results[cell] = b.pinned("Result", cell.size, (site.call,), cell)
        return site.results[cell]

    def _at_entry(self, cell: Variable) -> Value:
        registers = self._context.registers
        if cell is self._sp:
            return self._b.leaf("Address", 0)
        if cell in registers.resting:
            return self._b.constant(registers.resting[cell], cell.size)
        if cell in self._work.body.entry_addresses:
            return self._b.leaf("Global", self._work.body.entry_addresses[cell])
        if cell.name and cell.name == self._context.convention.float_flag:
            return self._b.constant(1, 1)
        if cell in registers.flags or not cell.name:
            return self._unset(cell)
        return self._work.input(Place(cell.name, cell.size))

    def _unset(self, cell: Variable) -> Value:
        if cell not in self._undefined:
            self._undefined[cell] = self._b.pinned("Undefined", cell.size, (), cell.name or "value")
            if cell in self._context.registers.flags:
                self._undefined[cell].mask = 1
        return self._undefined[cell]

    def _fold(self, load: Value) -> Value | None:
        context, place = self._context, load.args[0]
        if place.op != "Global" and place.op != "Const":
            return None
        addr, size = place.number, load.size
        if size == context.word and context.import_at(addr):
            return self._b.leaf("Import", addr)
        value = context.fixed(addr, size)
        if value is None or self._work.given.data_around(addr):
            return None
        # Only the index says that a literal is an address, and outside firmware it may be an offset like one.
        is_firmware = context.header.format == "raw" or "core" in context.header.details
        taken = self._addresses.get(load.addr, set()) - {addr} if is_firmware else set()
        if size == context.word and (
            context.holds_pointer(addr) or value & ~context.processor.mode_bit in taken or value in taken
        ):
            return self._b.leaf("Global", value)
        return self._b.constant(value, size)

    # Steps

    def _fill(self, block: Block, piece: Piece) -> None:
        b, sp, held = self._b, self._sp, self._registers.held[block]
        inside, homes, ordinary = (
            self._registers.inside,
            self._work.function.homes,
            self._context.registers.ordinary,
        )
        addresses = self._addresses
        for step in piece.steps:
            op, out = step.op, step.out
            b.addr = step.addr
            args = [
                (held.get(arg) or inside(block, arg)) if arg.constant is None else self._constant(arg)
                for arg in step.args
            ]
            # An offset from the page at 0 equals the address that it leads to.
            if step.addr in addresses and not (op == "Add" and args[0].op == "Global"):
                args = [self._as_address(arg, addresses[step.addr]) for arg in args]
            if op == "Copy":
                value = args[0]
            elif op in _SPECIAL:
                if (made := self._special(block, step, args)) is None:
                    continue
                value = made
            else:
                value = b.make(op, out.size, *args)
                if step.addr in addresses:
                    value = self._as_address(value, addresses[step.addr])
            if out is sp:
                value = self._move_stack(block, step, value)
            elif out in ordinary:
                homes.append((value, out.name, step.addr))
            held[out] = value
        self._end(block, piece)

    def _constant(self, variable: Variable) -> Value:
        number = variable.constant or 0
        return (
            self._b.leaf("Global", number)
            if variable.is_relative
            else self._b.constant(number, variable.size)
        )

    def _as_address(self, value: Value, addresses: set[int]) -> Value:
        fits = value.op == "Const" and value.size == self._context.word
        if fits and value.number & ~self._context.processor.mode_bit in addresses:
            return self._b.leaf("Global", value.number)
        return value

    def _special(self, block: Block, step: Step, args: list[Value]) -> Value | None:
        b, op, size = self._b, step.op, step.out.size
        if op == "Insert":
            return b.insert(args[0], args[1], args[2].number)
        if op == "Opaque":
            return b.opaque(step.name, size, tuple(args))
        if op == "Intrinsic":
            if step.name == UNREADABLE:
                self._work.gaps["unreadable"].add(step.addr)
            block.effects.append(b.pinned(op, size, tuple(args), step.name))
            return block.effects[-1] if size else None
        size = size or args[1].size
        lanes = (
            [(0, size)]
            if size <= LANE or size == _X87
            else [(at, min(LANE, size - at)) for at in range(0, size, LANE)]
        )
        values = []
        for offset, length in lanes:
            place = b.with_number("Add", args[0], offset) if offset else args[0]
            if place.op == "Const" and place.number in self._context.program.memory:
                place = b.leaf("Global", place.number)
            if op == "Store":
                block.effects.append(
                    b.pinned(op, 0, (place, b.slice(args[1], b.turned(offset, length, size), length)))
                )
            elif known := self._fold(load := b.pinned(op, length, (place,))):
                values.append(known)
                continue
            else:
                block.effects.append(load)
                values.append(load)
            if step.args[0] is self._sp:
                block.effects[-1].about = PUSHED if self._moved == step.addr else None
        return b.join(b.low_first(values)) if values else None

    _moved = -1

    def _move_stack(self, block: Block, step: Step, value: Value) -> Value:
        b, before = self._b, self._registers.inside(block, self._sp)
        self._moved = step.addr
        for effect in reversed(block.effects):
            if effect.addr != step.addr:
                break
            effect.about = effect.about or PUSHED
        base = split(value)[0]
        if base.op in ("Sub", "And"):
            size = _allocated(b, before, base)
            block.effects.append(
                b.pinned("Alloca", value.size, (size,), (self._pieces[block], step, split(value)[1], 0))
            )
            base.forward = block.effects[-1]
            value = b.with_number("Add", base.forward, split(value)[1])
        if _distance(before, value) > 0 and not any(effect.op == "Store" for effect in block.effects):
            self._work.cleared[block] = value
        return value

    def _end(self, block: Block, piece: Piece) -> None:
        b, context = self._b, self._context
        b.addr = piece.last
        operand = piece.operand
        if piece.ending in ("branch", "switch") and len(block.successors) > (piece.ending == "branch"):
            block.ending = "branch" if piece.ending == "branch" else "switch"
            block.args = (
                self._registers.inside(block, operand)
                if operand.constant is None
                else self._constant(operand),
            )
            if piece.ending == "switch":
                block.cases = [(successor.addr,) for successor in block.successors]
        elif not block.successors:
            block.ending = "return" if piece.ending == "return" else "stop"
        if piece.ending == "system":
            kept = context.registers.ordinary - {context.results[0]}
            self._add_site(block, piece, b.constant(0, context.word), None, 0, kept)
        elif piece.ending == "call":
            self._call(block, piece)

    def _call(self, block: Block, piece: Piece) -> None:
        b, context, summaries = self._b, self._context, self._work.summaries
        number = piece.operand.constant
        target = self._registers.inside(block, piece.operand) if number is None else b.leaf("Global", number)
        if (
            target.op == "And"
            and context.processor.mode_bit
            and target.args[1] is b.constant(-2, target.size)
        ):
            target = target.args[0]
        if target.op == "Const" and target.number in context.program.memory:
            target = b.leaf("Global", target.number)
        callee = context.callee(target.number) if target.op in ("Global", "Import") else None
        pops = self._pops.get(piece)
        if callee and pops is None:
            pops = _known_pops(self._work, callee.addr)
        addrs = [callee.addr] if callee else []
        if not callee and context.convention.own_address:
            # The index follows a callee's address through the frame, which is not yet done here.
            references = context.program.references_from(piece.last, piece.last + 1)
            addrs = [addr for _, addr, kind, _ in references if kind == RefKind.CALL]
        kept = frozenset.intersection(*map(summaries.kept, addrs)) if addrs else frozenset[Variable]()
        self._add_site(block, piece, target, callee, pops or 0, kept)

    def _add_site(
        self,
        block: Block,
        piece: Piece,
        target: Value,
        callee: Callee | None,
        pops: int,
        kept: frozenset[Variable],
    ) -> None:
        call = self._b.pinned("Call", 0, (target,))
        signature = (callee and declared(self._work, callee)) or Signature(self._context.convention)
        if not callee and (known := self._work.prototypes.get(piece.last)):
            signature = declared_signature(self._context, self._work.given.types, known[0])
            signature.owner = known[1]
        kept |= self._work.spared.get(piece.last, set())
        if signature.result:
            kept -= {self._context.registers.cell(place.register) for place in signature.result.places}
        sp = self._registers.inside(block, self._sp)
        call.about = self._sites[block] = Site(call, piece, block, callee, sp, pops, kept, signature)
        self._work.sites.append(call.about)
        block.effects.append(call)


_SPECIAL = frozenset({"Load", "Store", "Insert", "Opaque", "Intrinsic"})


def _link(source: Block, target: Block) -> None:
    source.successors.append(target)
    target.predecessors.append(source)


def stack_place(value: Value) -> tuple[Value | None, int]:
    """A base, which is None for the stack pointer at the entry, and an offset."""
    return (None, value.number) if value.op == "Address" else split(value)


def _distance(before: Value, after: Value) -> int:
    (base, start), (other, end) = stack_place(before), stack_place(after)
    return end - start if base is other else 0


def _allocated(b: Builder, before: Value, after: Value) -> Value:
    """How far the stack pointer has moved, or at most that if it is then aligned."""
    if after.op == "And" and after.args[1].op == "Const":
        return b.with_number("Add", b.make("Sub", after.size, before, after.args[0]), -after.args[1].number)
    if after.op == "Sub":
        return b.make("Add", after.size, b.make("Sub", after.size, before, after.args[0]), after.args[1])
    return b.make("Sub", after.size, before, after.args[0])
