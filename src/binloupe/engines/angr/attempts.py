"""Runs angr with ever plainer settings until the text accounts for all of the function."""

from collections.abc import Iterable

from angr.analyses.decompiler.decompiler import Decompiler
from angr.analyses.decompiler.presets import DECOMPILATION_PRESETS

from binloupe.engines.angr import project
from binloupe.engines.angr.c.reading import Reader
from binloupe.engines.angr.c.writing import Written, write
from binloupe.engines.angr.lifting import Body
from binloupe.engines.angr.machine import Machine
from binloupe.engines.angr.signatures import Facts, Signatures
from binloupe.model.c_types import TypeHints
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.index import Exit
from binloupe.model.pseudocode import Pseudocode
from binloupe.store.program import Program, StoredFunction

_PRESETS = ("default", "basic")
_UNWANTED_PASSES = (
    # These need the program's bytes or names, which angr is not given.
    "StackCanary", "WinStackCanary", "ConstantDereferences", "X86GccGetPc", "DetermineLoadSizes", "StringObf",
    "EagerStdString", "KnownPatternOutliner", "PatternOutliner",
    # These prepare for angr's structuring.
    "ReturnDuplicator", "ITERegionConverter", "SwitchDefaultCase", "SwitchReusedEntry",
    # The saves are gone already, so these would take a real store for one.
    "BasePointerSave", "RegisterSaveArea", "RetAddrSave",
)  # fmt: skip
_LISTED = 5


def best_attempt(program: Program, function: StoredFunction, hints: TypeHints) -> Pseudocode:
    try:
        machine = Machine(program, hints)
        facts = Signatures(machine).facts(Body(machine, function))
        project.fold_constants(facts)
    except MemoryError:
        raise
    except Exception as error:
        raise _failure(function, error) from error
    attempts: list[Written] = []
    errors: list[Exception] = []
    for preset in _PRESETS:
        try:
            attempts.append(_attempt(facts, preset))
        except MemoryError:
            raise
        except Exception as error:  # angr raises every kind.
            errors.append(error)
            continue
        if not any(_flaws(attempts[-1])):
            break
    if not attempts:
        raise _failure(function, errors[0]) from errors[0]
    best = min(attempts, key=_flaws)
    best.pseudocode.warnings += _warnings(facts, best)
    return best.pseudocode


def _flaws(attempt: Written) -> tuple[int, int]:
    return len(attempt.missing_calls), len(attempt.lost_jumps)


def _attempt(facts: Facts, preset: str) -> Written:
    function, model = project.build(facts)
    owner = function.project
    passes = DECOMPILATION_PRESETS[preset].get_optimization_passes(owner.arch, owner.simos.name)
    decompiler = owner.analyses[Decompiler].prep(fail_fast=True)(
        function,
        cfg=model,
        optimization_passes=[p for p in passes if not p.__name__.startswith(_UNWANTED_PASSES)],
        use_cache=False,
        update_cache=False,
        decompile=False,
    )
    try:
        decompiler._decompile()
    except project.Simplified as done:
        clinic, graph = done.args
    else:
        raise ValueError("no code was left")
    return write(facts, Reader(facts.body.machine, clinic), graph)


def _warnings(facts: Facts, attempt: Written) -> list[str]:
    body, trace = facts.body, facts.trace
    # A jump that leaves the frame in place is no tail call, though it is shown as one.
    unresolved = {
        block.last
        for site in trace.sites.values()
        if site.target is None and site.piece.tail and site.state.offset() != 0
        if (block := body.block_at(site.piece.last)) and block.exit == Exit.UNKNOWN
    }
    unreached = body.unreached() if body.function.parent is None else set()
    kinds = {
        "The calls at {} are missing from the text.": attempt.missing_calls,
        "The control flow around {} could not be written as C.": attempt.lost_jumps,
        "The targets of the jumps at {} are not known, so the code that they lead to is missing.": unresolved,
        "No path from the entry reaches the code at {}, such as an exception handler.": unreached,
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
