"""Sketches the functions of every object file in a static library."""

import tempfile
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
        from binloupe.formats.containers.ar import Ar
        from binloupe.formats.load import load
        from binloupe.index.indexer import build_index
        from binloupe.store.writer import write_entry

        functions, arch = list[Sketched](), ""
        archive = Ar(self.original.read())
        for position, member in enumerate(archive.stored):
            # Archives also hold data files, and objects for other processors.
            with suppress(BinloupeError), tempfile.TemporaryDirectory(dir=path_of(self.scratch)) as folder:
                image = load(data := archive.read(position), LoadOptions())
                write_entry(Path(folder), data, image, build_index(image))
                arch = image.header.arch
                for function in sketches_of(Program(Path(folder))):
                    function.member = member.name
                    functions.append(function)
        if not functions:
            raise BinloupeError(Code.UNSUPPORTED, "It is an archive with no object file that has code.")
        return Sketches(functions, file_sketch(functions), arch)
