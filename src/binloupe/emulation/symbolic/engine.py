"""Takes a path through one block of code. It leaves hard branches open."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from binloupe.emulation.memory import Fault
from binloupe.emulation.models import Stopped
from binloupe.emulation.symbolic.blocks import Block, Blocks
from binloupe.emulation.symbolic.intrinsics import perform
from binloupe.emulation.symbolic.path import Path, World, merged
from binloupe.emulation.symbolic.terms import Number, Term, binary, made, negated, plain, term, truth
from binloupe.ir.code import Ending, Piece, Variable
from binloupe.ir.evaluate import COMPARISONS, DIVISIONS, Operation, operation, sized_by

_MOST_TARGETS, _MOST_PIECES = 300, 5000


class Step(NamedTuple):
    path: Path
    ending: Ending


@cache
def _operations(piece: Piece) -> list[Operation | None]:
    return [
        None
        if step.op in ("Load", "Store", "Opaque", "Intrinsic") or step.op in DIVISIONS
        else operation(step.op, step.out.size, step.args[sized_by(step.op)].size)
        for step in piece.steps
    ]


def _read(path: Path, variable: Variable) -> Number:
    return path.values.get(variable, 0) if variable.constant is None else variable.constant


def _narrowed(path: Path, test: Term) -> Number:
    """A test that can go only one way, such as a letter against zero, would else clutter all that follows."""
    answers = None if test.op == "Const" else path.constraints.all_values(test)
    return answers[0] if answers and len(answers) == 1 else plain(test)


class Engine:
    def __init__(self, world: World) -> None:
        self._world, self._blocks = world, Blocks(world)
        self._processor = world.lifter.processor

    def take_registers(self, path: Path) -> None:
        """From the emulator, at a call, where no flag is live."""
        cpu, registers = self._world.session.cpu, self._world.lifter.registers
        path.values = {**registers.resting, **dict.fromkeys(registers.threads, cpu.thread_pointer)}
        for name in filter(cpu.__contains__, (*self._processor.general, *self._processor.vectors)):
            bits = cpu[name]
            for cell in registers.cells([name]):
                bits, path.values[cell] = divmod(bits, 1 << 8 * cell.size)

    def step(self, path: Path) -> list[Step]:
        """The given path is not changed. Those that come back may have new guards."""
        block = self._blocks.at(path)
        waiting = {next(iter(block.pieces)): [path.copy()]}
        left: dict[tuple[int, Ending], list[Path]] = {}
        held: list[Step] = []
        for _ in range(_MOST_PIECES):
            if not waiting:
                steps = [Step(merged(paths), ending) for (_, ending), paths in left.items()]
                for step in steps:
                    step.path.forget_temporaries()
                return steps + held
            piece = min(waiting, key=block.pieces.__getitem__)
            current = merged(waiting.pop(piece))
            try:
                self._run(current, piece)
                for onward, target in self._exits(current, piece, block):
                    if isinstance(target, Piece):
                        waiting.setdefault(target, []).append(onward)
                    else:
                        onward.pc, ending = target, "jump" if piece.ending == "branch" else piece.ending
                        onward.in_system_call = ending == "system"
                        left.setdefault((target, ending), []).append(onward)
            except (Stopped, Fault) as failure:
                if current.guards == path.guards:
                    raise
                current.failure = failure
                held.append(Step(current, "stop"))
        raise Stopped("unmodelled", f"The instruction at {piece.last:#x} repeats too often to be followed.")

    def _run(self, path: Path, piece: Piece) -> None:
        values = path.values
        for step, compute in zip(piece.steps, _operations(piece), strict=True):
            op, out = step.op, step.out
            args = [values.get(arg, 0) if arg.constant is None else arg.constant for arg in step.args]
            if compute and Term not in map(type, args):
                values[out] = compute(*args)
            elif op == "Copy":
                values[out] = args[0]
            elif op == "Load":
                values[out] = path.load(args[0], out.size)
            elif op == "Store":
                path.store(args[0], args[1], step.args[1].size)
            elif op in ("Opaque", "Intrinsic"):
                values[out] = perform(path, step, args)
            else:
                terms = [term(arg, variable.size) for arg, variable in zip(args, step.args, strict=True)]
                if op in DIVISIONS:
                    values[out] = self._divide(path, op, *terms)
                else:
                    result = made(op, out.size, *terms)
                    values[out] = _narrowed(path, result) if op in COMPARISONS else plain(result)

    def _divide(self, path: Path, op: str, dividend: Term, divisor: Term) -> Number:
        works = _narrowed(path, binary("Ne", divisor, 0))
        if self._processor.division_traps:
            if not works:
                raise Stopped("fault", "Division by zero.")
            path.guards += (works,) if isinstance(works, Term) else ()
        if not works:
            return plain(dividend) if op.endswith("Mod") else 0
        return plain(binary(op, dividend, divisor))

    def _exits(self, path: Path, piece: Piece, block: Block) -> Iterator[tuple[Path, Piece | int]]:
        mode_bit = self._processor.mode_bit
        mode = path.pc & mode_bit
        targets = [target if isinstance(target, Piece) else target | mode for target in piece.targets]
        if piece.ending == "jump":
            yield path, targets[0]
        elif piece.ending == "branch":
            test = _narrowed(path, truth(term(_read(path, piece.operand), piece.operand.size)))
            if isinstance(test, int):
                yield path, targets[not test]
                return
            for guard, target in zip((test, negated(test)), targets, strict=True):
                if negated(guard) not in path.guards:
                    side = path.copy()
                    side.guards += (guard,) * (guard not in path.guards)
                    yield side, target
        elif piece.ending == "system":
            yield path, next(end for end in block.ends if end > piece.last) | mode
        elif piece.ending == "stop":
            raise Stopped("fault", "A trap.")
        else:
            addr = path.concrete(_read(path, piece.operand), "a jump's target", _MOST_TARGETS)
            if piece.mode:
                mode = mode_bit * path.concrete(_read(path, piece.mode), "a jump's target")
            yield path, addr & ~mode_bit | mode
