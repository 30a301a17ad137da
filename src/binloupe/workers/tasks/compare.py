"""Compares two programs."""

import gc

from binloupe.model.comparison import Comparison, Print
from binloupe.store.program import Program
from binloupe.workers.task import ProgramTask, Readable, Reporter, path_of


class CompareTask(ProgramTask[Comparison]):
    activity = "Comparing"
    preloads = ("binloupe.analysis.compare.data_changes", "binloupe.analysis.compare.matching", "iced_x86")

    old_folder: Readable

    def run(self, report: Reporter) -> Comparison:
        from binloupe.analysis.compare.data_changes import add_data_changes
        from binloupe.analysis.compare.data_pieces import Pieces
        from binloupe.analysis.compare.fingerprints import prints_of
        from binloupe.analysis.compare.matching import compare
        from binloupe.index.forking import CAN_FORK, beside

        def progress(fraction: float) -> None:
            report("Reading the functions", fraction)

        gc.disable()
        old = None
        if CAN_FORK:
            with beside(lambda check: prints_of(self._old(), lambda _: check()), list[Print]) as result:
                new, old = prints_of(self.program(), progress), result()
        else:
            new = prints_of(self.program(), progress)
        old = prints_of(self._old(), progress) if old is None else old
        report("Matching functions")
        comparison = compare(old, new)
        report("Comparing data")
        add_data_changes(comparison, Pieces(self._old()), Pieces(self.program()))
        return comparison

    def _old(self) -> Program:
        return Program(path_of(self.old_folder))
