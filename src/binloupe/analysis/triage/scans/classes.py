"""C++ classes, as the index has them from run-time type information."""

from binloupe.model.index import CxxClass
from binloupe.model.survey import Detail
from binloupe.store.program import Program


def classes(program: Program) -> list[Detail]:
    """One row for each class, at its first table of virtual functions if it has one."""
    return sorted(map(_row, program.classes), key=lambda row: row.name)


def _row(each: CxxClass) -> Detail:
    words = [f"derives from {', '.join(each.bases)}"] if each.bases else []
    words += [f"{len(table.methods)} virtual functions at {table.addr:#x}" for table in each.vtables]
    return Detail(each.name, "; ".join(words), each.vtables[0].addr if each.vtables else each.addr)
