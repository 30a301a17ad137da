"""Sketches the functions of a program, or of every object file in a static library."""

import io
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from binloupe.code.indexer import build_index
from binloupe.compare.sketches import file_sketch, sketches_of
from binloupe.formats.load import load
from binloupe.model.corpus import Sketched
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.store.program import Program
from binloupe.store.writer import write_entry
from binloupe.workspace.workers.tasks import ArchiveTask, Sketches, SketchTask

Report = Callable[[str, float | None], None]


def run(task: SketchTask | ArchiveTask, report: Report) -> Sketches:
    report("Sketching functions", None)
    if isinstance(task, SketchTask):
        program = Program(Path(os.fsdecode(task.folder)))
        functions = sketches_of(program, lambda fraction: report("Sketching functions", fraction))
        return Sketches(functions, file_sketch(functions), program.header.arch)
    functions, arch = list[Sketched](), ""
    for member, data in _members(task.original.read()):
        # Archives also hold data files, and objects for other processors.
        with suppress(BinloupeError), tempfile.TemporaryDirectory(dir=os.fsdecode(task.scratch)) as folder:
            image = load(data, LoadOptions())
            write_entry(Path(folder), data, image, build_index(image))
            arch = image.header.arch
            for function in sketches_of(Program(Path(folder))):
                function.member = member
                functions.append(function)
    if not functions:
        raise BinloupeError(
            Code.UNSUPPORTED, "It is an archive with no ELF or Mach-O object file that has code."
        )
    return Sketches(functions, file_sketch(functions), arch)


def _members(data: bytes) -> Iterator[tuple[str, bytes]]:
    import arpy

    try:
        for member in arpy.Archive(fileobj=io.BytesIO(data)):
            yield member.header.name.decode(errors="replace"), member.read()
    except (arpy.ArchiveFormatError, OSError, ValueError, LookupError) as error:
        raise BinloupeError(Code.DAMAGED, f"The archive is damaged: {str(error)[:200]}.") from None
