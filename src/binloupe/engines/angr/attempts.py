"""Runs angr with ever plainer settings until the text accounts for all of the function."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from angr.analyses.decompiler.decompilation_options import PARAM_TO_OPTION
from angr.analyses.decompiler.decompiler import Decompiler
from angr.analyses.decompiler.presets import DECOMPILATION_PRESETS

from binloupe.engines.angr import project
from binloupe.engines.angr.lifting import Body
from binloupe.engines.angr.machine import Machine
from binloupe.engines.angr.printer import Printer
from binloupe.engines.angr.signatures import Facts, Signatures
from binloupe.engines.angr.tidying import tidy
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.index import Exit
from binloupe.model.pseudocode import Pseudocode
from binloupe.store.program import Program, StoredFunction


class Settings(NamedTuple):
    preset: str
    structurer: str


_SETTINGS = (Settings("default", "SAILR"), Settings("basic", "Phoenix"), Settings("basic", "DREAM"))
_UNWANTED_PASSES = (
    # These need the program's bytes or names, which angr is not given.
    "StackCanary", "WinStackCanary", "ConstantDereferences", "X86GccGetPc", "DetermineLoadSizes", "StringObf",
    "EagerStdString", "KnownPatternOutliner", "PatternOutliner",
)  # fmt: skip
_LISTED = 5


class Attempt(NamedTuple):
    pseudocode: Pseudocode
    missing_calls: set[int]
    lost_jumps: set[int]

    @property
    def flaws(self) -> tuple[int, int]:
        return len(self.missing_calls), len(self.lost_jumps)


def best_attempt(program: Program, function: StoredFunction) -> Pseudocode:
    try:
        machine = Machine(program)
        facts = Signatures(machine).facts(Body(machine, function))
        project.fold_constants(facts)
    except MemoryError:
        raise
    except Exception as error:
        raise _failure(function, error) from error
    attempts: list[Attempt] = []
    errors: list[Exception] = []
    for settings in _SETTINGS:
        try:
            attempts.append(_attempt(facts, settings))
        except MemoryError:
            raise
        except Exception as error:  # angr raises every kind.
            errors.append(error)
            continue
        if not any(attempts[-1].flaws):
            break
    if not attempts:
        raise _failure(function, errors[0]) from errors[0]
    best = min(attempts, key=lambda attempt: attempt.flaws)
    best.pseudocode.warnings += _warnings(facts, best)
    return best.pseudocode


def _attempt(facts: Facts, settings: Settings) -> Attempt:
    codegen = _generate(facts, settings)
    tidy(codegen.cfunc)
    printer = Printer(facts, codegen)
    pseudocode = printer.run()
    if unsupported := printer.expressions.unsupported:
        pseudocode.warnings.append(
            f"`__unknown()` stands for what has no C form: {', '.join(sorted(unsupported))}."
        )
    machine = facts.body.machine
    calls = {machine.code_address(piece.last) for piece in facts.trace.pieces.values() if piece.calls}
    return Attempt(pseudocode, calls - printer.expressions.calls, printer.lost_jumps)


def _generate(facts: Facts, settings: Settings) -> Any:
    function, model = project.build(facts)
    owner = function.project
    passes = DECOMPILATION_PRESETS[settings.preset].get_optimization_passes(owner.arch, owner.simos.name)
    options = {"structurer_cls": settings.structurer, "semvar_naming": False, "loopctr_naming": False}
    result = owner.analyses[Decompiler].prep(fail_fast=True)(
        function,
        cfg=model,
        options=[(PARAM_TO_OPTION[name], value) for name, value in options.items()],
        optimization_passes=[p for p in passes if not p.__name__.startswith(_UNWANTED_PASSES)],
        update_memory_data=False,
        use_cache=False,
        update_cache=False,
    )
    if result.codegen is None or result.codegen.cfunc is None:
        raise ValueError("no code was generated")
    return result.codegen


def _warnings(facts: Facts, attempt: Attempt) -> list[str]:
    body, trace = facts.body, facts.trace
    # A jump that leaves the frame in place is no tail call, though it is shown as one.
    unresolved = {
        block.last
        for site in trace.sites.values()
        if site.target is None and site.piece.tail and site.state.offset() != 0
        if (block := body.block_at(site.piece.last)) and block.exit == Exit.UNKNOWN
    }
    kinds = {
        "The calls at {} are missing from the text.": attempt.missing_calls,
        "The control flow around {} could not be written as C.": attempt.lost_jumps,
        "The targets of the jumps at {} are not known, so the code that they lead to is missing.": unresolved,
        "The effects of the instructions at {} are not modelled: see `__asm`.": body.untranslated,
    }
    return [message.format(_listed(addrs)) for message, addrs in kinds.items() if addrs]


def _listed(addrs: Iterable[int]) -> str:
    ordered = sorted(addrs)
    more = f" and {len(ordered) - _LISTED} more" if len(ordered) > _LISTED else ""
    return ", ".join(f"{addr:#x}" for addr in ordered[:_LISTED]) + more


def _failure(function: StoredFunction, error: Exception) -> BinloupeError:
    detail = " ".join(str(error).split())[:200]
    cause = f"{type(error).__name__}: {detail}" if detail else type(error).__name__
    return BinloupeError(
        Code.DECOMPILE_FAILED, f"angr could not decompile the function at {function.addr:#x} ({cause})."
    )
