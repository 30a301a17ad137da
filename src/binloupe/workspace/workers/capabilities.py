"""The worker that parses capability rules and matches them."""

import gc
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from binloupe.engines.capa import native, whole_file
from binloupe.engines.capa.features import Extracted
from binloupe.engines.capa.matching import Matcher
from binloupe.engines.capa.rules import Rule
from binloupe.model.capabilities import Matched
from binloupe.model.errors import BinloupeError, Code
from binloupe.store.cache import load_derived, save_derived
from binloupe.store.program import Program
from binloupe.workspace.workers.capability_tasks import MatchTask, RulesTask
from binloupe.workspace.workers.confinement import confine
from binloupe.workspace.workers.protocol import Readable, paths_in

TASK = RulesTask | MatchTask
_SETS_KEPT = 8


def preload() -> None:
    """Nothing: capa is needed only for rules that are not cached yet, and for .NET."""


def run(task: RulesTask | MatchTask, report: Callable[[str, float | None], None]) -> Matched | int:
    report("Reading the rules", None)
    if isinstance(task, RulesTask):
        return len(_parsed(task))
    rules = _parsed(task.rules)
    # What reads the file must not be able to change the rules that other files get.
    confine(paths_in(task, Readable), ())
    program, extracted = Program(Path(os.fsdecode(task.folder))), Extracted(rules)

    def progress(fraction: float) -> None:
        report("Matching capabilities", fraction)

    whole_file.extract(program, task.original.read(), extracted)
    # The many small lists that this makes all stay in use.
    gc.disable()
    native.extract(program, extracted, progress)
    gc.freeze()
    gc.enable()
    if program.header.details.get("runtime") == ".NET":
        from binloupe.engines.capa import managed

        try:
            managed.extract(program, Path(os.fsdecode(task.original.path)), extracted, progress)
        except MemoryError:
            raise
        except Exception as error:  # dnfile raises every kind on damaged metadata.
            message = f"capa cannot read the .NET metadata: {type(error).__name__}: {str(error)[:200]}."
            raise BinloupeError(Code.DAMAGED, message) from None
    if program.header.format == "raw" and not extracted.functions:
        hint = "Check `arch` and `base`, or define a function with annotate."
        raise BinloupeError(Code.UNSUPPORTED, "No code was found to match rules against.", hint)
    return Matched(Matcher(rules, extracted).capabilities(), len(rules))


def _parsed(task: RulesTask) -> list[Rule]:
    path = Path(os.fsdecode(task.folder), task.name)
    if rules := load_derived(path, list[Rule]):
        return rules
    from binloupe.engines.capa.parsing import parse

    rules = parse(task.rules)
    with suppress(OSError):
        for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-_SETS_KEPT]:
            old.unlink()
    save_derived(path, rules)
    return rules
