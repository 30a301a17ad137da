"""The worker that assembles instructions. Keystone can crash or hang on bad text."""

from collections.abc import Callable

from msgspec import Struct

from binloupe.engines.keystone.assembler import assemble, warm_up
from binloupe.model.image import Arch


class AssembleTask(Struct):
    arch: Arch
    addr: int
    lines: list[str]
    resolved: list[str]
    """The same lines, with addresses in place of the program's names."""


TASK = AssembleTask
preload = warm_up


def run(task: AssembleTask, report: Callable[[str, float | None], None]) -> bytes:
    report("Assembling", None)
    code = b""
    for spellings in zip(task.lines, task.resolved, strict=True):
        code += assemble(task.arch, task.addr + len(code), spellings)
    return code
