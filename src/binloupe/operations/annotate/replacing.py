"""Says what an edit put something else in place of, so that an old export cannot erase newer work unseen."""

from collections.abc import Iterator

from msgspec import convert

from binloupe.model.annotations import Change, Entry
from binloupe.model.text import one_line, quoted, shorten
from binloupe.types.c_types import CType
from binloupe.types.printing import declaration

_LONGEST = 200


def what_it_replaced(entry: Entry) -> str:
    """Empty if it only added or removed."""
    first: dict[tuple[str, int, str], Change] = {}
    for change in entry.changes:
        earlier = first.get(item := (change.kind, change.addr, change.key), change)
        first[item] = Change(*item, earlier.old, change.new)
    is_removal = all(change.new is None for change in first.values())
    lost = [c for c in first.values() if c.old is not None and c.old != c.new and not is_removal]
    return shorten(", ".join(text for change in lost[:50] for text in _described(change)), _LONGEST)


def _described(change: Change) -> Iterator[str]:
    match change.kind:
        case "declaration":
            yield f"the type {change.key}"
        case "type" | "local_type":
            yield f"the type {one_line(declaration(convert(change.old, CType)))}"
        case "define":
            if change.old["kind"] != "undefined":
                yield f"the {change.old['kind']} defined at {change.addr:#x}"
        case "patch":
            pairs = (
                (n, change.old[n : n + 2], (change.new or "")[n : n + 2])
                for n in range(0, len(change.old), 2)
            )
            if lost := [(n // 2, old) for n, old, new in pairs if old not in ("..", new) and new.strip(".")]:
                yield f"the patch {' '.join(old for _, old in lost)} at {change.addr + lost[0][0]:#x}"
        case _ if not isinstance(change.old, str):
            yield f"the {change.kind} at {change.addr:#x}"
        case _:
            word = {"local_name": "name", "operand": "format", "taint": "mark"}.get(change.kind, change.kind)
            yield f"the {word} {quoted(shorten(change.old, _LONGEST))}"
