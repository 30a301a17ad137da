"""Sketches the functions of every object file in a static library."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from binloupe.model.corpus import Sketched
from binloupe.model.errors import BinloupeError, Code
from binloupe.model.image import LoadOptions
from binloupe.store.program import Program
from binloupe.workers.launch import PARSERS
from binloupe.workers.task import Original, Reporter, Task, Writable, path_of
from binloupe.workers.tasks.sketch import Sketches


class SketchArchiveTask(Task[Sketches]):
    activity = "Sketching functions"
    preloads = PARSERS

    original: Original
    scratch: Writable

    def run(self, report: Reporter) -> Sketches:
        from binloupe.analysis.compare.sketches import file_sketch, sketches_of
        from binloupe.formats.load import load
        from binloupe.index.indexer import build_index
        from binloupe.store.writer import write_entry

        functions, arch = list[Sketched](), ""
        for member, data in _members(self.original.read()):
            # Archives also hold data files, and objects for other processors.
            with suppress(BinloupeError), tempfile.TemporaryDirectory(dir=path_of(self.scratch)) as folder:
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
