"""Assembles instructions. Keystone can crash or hang on bad text."""

from binloupe.model.image import Arch
from binloupe.workers.task import Reporter, Task


class AssembleTask(Task[bytes]):
    activity = "Assembling"
    preloads = ("binloupe.adapters.keystone",)

    arch: Arch
    addr: int
    lines: list[str]
    resolved: list[str]
    """The same lines, with addresses in place of the program's names."""

    def run(self, report: Reporter) -> bytes:
        from binloupe.adapters.keystone import assemble

        code = b""
        for spellings in zip(self.lines, self.resolved, strict=True):
            code += assemble(self.arch, self.addr + len(code), spellings)
        return code
