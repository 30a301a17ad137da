"""Extracts a program's features, and matches rules against them."""

import gc
from collections.abc import Callable
from pathlib import Path

from binloupe.analysis.capabilities import file_features, machine_code
from binloupe.analysis.capabilities.features import Extracted
from binloupe.analysis.capabilities.matching import Matcher
from binloupe.analysis.capabilities.rules import Rule
from binloupe.model.capabilities import Capability
from binloupe.model.emulation import HiddenString
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.resolved import Resolved
from binloupe.store.program import Program


def capabilities_of(
    program: Program,
    path: Path,
    data: bytes,
    rules: list[Rule],
    pointers: list[Resolved],
    hidden: list[HiddenString],
    progress: Callable[[float], None],
) -> list[Capability]:
    extracted = Extracted(rules)
    file_features.extract(program, data, extracted)
    # The many small lists that this makes all stay in use.
    gc.disable()
    machine_code.extract(program, extracted, progress)
    machine_code.add_resolved_calls(program, extracted, pointers)
    machine_code.add_hidden_strings(extracted, hidden)
    gc.freeze()
    gc.enable()
    if program.header.details.get("runtime") == ".NET":
        from binloupe.analysis.capabilities import dotnet

        try:
            dotnet.extract(program, path, extracted, progress)
        except MemoryError:
            raise
        except Exception as error:  # dnfile raises every kind on damaged metadata.
            message = f"capa cannot read the .NET metadata: {type(error).__name__}: {str(error)[:200]}."
            raise BinloupeError(Code.DAMAGED, message) from None
    if program.header.format == "raw" and not extracted.functions:
        hint = "Check `arch` and `base`, or define a function with annotate."
        raise BinloupeError(Code.UNSUPPORTED, "No code was found to match rules against.", hint)
    return Matcher(rules, extracted).capabilities()
