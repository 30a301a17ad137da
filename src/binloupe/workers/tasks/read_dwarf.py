"""Reads DWARF, one compilation unit at a time."""

from binloupe.formats import dwarf
from binloupe.workers.task import Original, Reporter, Task


class UnitRangesTask(Task[list[tuple[int, int, int]]]):
    """Which unit describes which code."""

    activity = "Reading DWARF"

    original: Original

    def run(self, report: Reporter) -> list[tuple[int, int, int]]:
        return dwarf.unit_ranges(self.original.read())


class UnitTask(Task[dwarf.Unit]):
    activity = "Reading DWARF"

    original: Original
    offset: int

    def run(self, report: Reporter) -> dwarf.Unit:
        return dwarf.read_unit(self.original.read(), self.offset)
