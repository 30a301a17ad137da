"""Builds the index of an image."""

import gc
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from itertools import pairwise
from operator import itemgetter

from binloupe.formats.image import Image
from binloupe.index.blocks import Body
from binloupe.index.data_pointers import find_pointers, guess_pointers
from binloupe.index.declared_functions import seed
from binloupe.index.discovery import Discovery
from binloupe.index.firmware.microcontroller import believable
from binloupe.index.forking import CAN_FORK
from binloupe.index.go_rust_strings import cut_counted
from binloupe.index.main_function import find_main
from binloupe.index.metadata.data import Data
from binloupe.index.metadata.names import add_metadata
from binloupe.index.parallel_trace import trace_in_halves
from binloupe.index.processors import processor_for
from binloupe.index.space import Space
from binloupe.index.strings import find_strings
from binloupe.index.trace import ADDRESS
from binloupe.index.tracer import Context, OutOfBudget
from binloupe.index.uncalled_functions import Search
from binloupe.library.helpers import switch_helper
from binloupe.model.index import Block, Function, Index, Reference, String

# An ordinary program is read less than three times over, with every probe and every second look.
_READINGS = 16
_SMALL_PROGRAM = 1 << 20
_MOST_SEARCHES = 6
_PROGRESS_STEPS = 32


def build_index(
    image: Image, progress: Callable[[float], None] = lambda _: None, *, may_fork: bool = False
) -> Index:
    """`progress` gets the share of the work that is done, a few dozen times at most.

    Only a process with one thread may fork.
    """
    with _collector_paused():
        index = Index([], {}, [], [], [], [])
        space = Space(image)
        if not space.record.language:
            return Index([], {}, [], [], _strings_outside_code(space), [])
        processor = processor_for(space)
        code_size = sum(len(area.code) for area in space.areas)
        starts = seed(space, processor, index.warnings)
        context = Context(
            space, processor, starts, _READINGS * code_size + _SMALL_PROGRAM, processor.noreturn
        )
        discovery = Discovery(context, _Meter(code_size, progress))
        pointers = find_pointers(space)
        try:
            _find_functions(discovery, pointers, may_fork and CAN_FORK)
        except OutOfBudget:
            index.warnings.append(
                "The code overlaps itself so much that tracing was stopped; functions are missing."
            )
        _add_functions(index, discovery)
        index.landing_pads = {
            pad: runs for extent in starts.extents.values() for pad, runs in extent.landing_pads.items()
        }
        index.references += _data_references(space, pointers, discovery.bodies)
        if space.has_thumb:
            index.references = _without_thumb_bits(index.references, starts.thumb)
        if image.header.format == "raw" or image.overrides.regions or space.only_thumb:
            index.references = believable(image, index.references)
        taken = {target for _, target, kind, _ in index.references if kind == ADDRESS}
        # The low bytes of a relocated pointer can pass for a short string.
        taken -= image.pointers.keys()
        targets = set(map(itemgetter(1), index.references))
        strings = find_strings(space, sorted(taken), sorted(targets))
        index.strings = cut_counted(space, strings, index.references)
        add_metadata(
            Data(space, targets, discovery.bodies), index, is_go="runtime.main" in starts.names.values()
        )
    progress(1.0)
    return index


def build_outline(image: Image) -> Index:
    """Only the strings outside the code, which take a fraction of the time."""
    warning = (
        "It is still being indexed, so functions, references and some short strings are missing for now."
    )
    return Index([], {}, [], [], _strings_outside_code(Space(image)), [warning])


def _strings_outside_code(space: Space) -> list[String]:
    # Without sections, nothing says where code ends and text begins.
    for area in space.areas if space.record.language or space.image.sections else ():
        area.claim(area.start, area.end, area.start)
    targets = sorted(set(space.image.pointers.values()) - space.image.pointers.keys())
    return find_strings(space, targets, targets)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Millions of small objects that all stay alive would make the cycle collector run for nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # Unless they move to the oldest generation, the next allocation has them all visited.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


class _Meter:
    def __init__(self, total: int, progress: Callable[[float], None]) -> None:
        self._step = total // _PROGRESS_STEPS + 1
        self._progress = progress
        self._done = 0

    def __call__(self, size: int) -> None:
        before, self._done = self._done // self._step, self._done + size
        if before < (steps := self._done // self._step) < _PROGRESS_STEPS:
            self._progress(0.9 * steps / _PROGRESS_STEPS)


def _find_functions(discovery: Discovery, pointers: dict[int, int], may_fork: bool) -> None:
    """From the strongest evidence to the weakest, so that each guess is checked against all that is surer."""
    space, starts = discovery.context.space, discovery.context.starts
    search, to_code = Search(discovery), space.in_code(pointers)
    search.stubs()
    if may_fork:
        trace_in_halves(discovery)
    discovery.settle()
    search.named()
    discovery.trace_orphans()
    search.pointed_to(to_code, prologues_only=True)
    discovery.settle()
    for _ in range(_MOST_SEARCHES):
        known = len(starts.sources) + len(starts.pieces)
        search.gaps()
        discovery.trace_orphans()
        discovery.settle()
        if space.image.header.format == "raw":
            # Its data is whatever has not turned out to be code.
            for start, end in [gap for area in space.areas for gap in area.gaps()]:
                pointers |= guess_pointers(space, start, end)
            to_code = space.in_code(pointers)
        search.pointed_to(to_code, prologues_only=False)
        discovery.settle()
        if len(starts.sources) + len(starts.pieces) == known:
            break
    discovery.drop_unreferenced()
    for pointer, name in find_main(discovery):
        addr, thumb = space.split_mode(pointer)
        if starts.add(addr, "pointer", thumb):
            starts.names[addr] = name
            discovery.settle()


def _add_functions(index: Index, discovery: Discovery) -> None:
    context = discovery.context
    starts, imports = context.starts, context.space.imports
    named = {s.addr: s.name for s in context.space.image.symbols if s.kind == "function"}
    for addr, body in discovery.bodies.items():
        thumb = addr in starts.thumb
        for part, blocks in _split_fragments(addr, body, discovery).items():
            function = Function(
                part, _size(part, blocks, body, discovery), "function", starts.sources[part], thumb=thumb
            )
            if part not in named:
                function.name = starts.names.get(part)
                if thumb and (helper := switch_helper(bytes(context.space.memory.view(part, 24)))):
                    function.name = helper.name
            if part != addr:
                function.kind, function.parent = "fragment", addr
            elif (target := body.forwards_to) is not None and function.name != "main":
                function.kind, function.target = "thunk", target
                if target in imports and named.get(addr, imports[target].name) == imports[target].name:
                    function.name = imports[target].name
                elif addr not in named and (
                    function.source == "stub"
                    or ((area := context.space.area_at(addr)) and context.processor.is_stub(area, addr))
                ):
                    function.name = named.get(target)
            function.noreturn = part == addr and addr in context.noreturn
            index.functions.append(function)
            index.blocks[part] = blocks
        index.references += body.references
        index.jump_tables += body.tables
    index.functions.sort(key=lambda function: function.addr)
    for switch, stub in pairwise(index.functions):
        # Thumb code enters an ARM stub through a `bx pc` just before it.
        if switch.thumb and switch.target == stub.addr == switch.addr + 4 and stub.target in imports:
            switch.name = None if switch.addr in named else stub.name


def _split_fragments(addr: int, body: Body, discovery: Discovery) -> dict[int, list[Block]]:
    """The blocks of a function and of each fragment. References and tables move to their fragments too."""
    fragments = {fragment for fragment in body.fragments if fragment not in discovery.bodies}
    if not fragments:
        return {addr: body.blocks}
    extent_around = discovery.context.starts.extent_around

    def holder(place: int) -> int:
        extent = extent_around(place)
        return extent.start if extent and extent.start in fragments else addr

    parts: dict[int, list[Block]] = {addr: []}
    for block in body.blocks:
        parts.setdefault(holder(block.start), []).append(block)
    body.references = [(source, target, kind, holder(source)) for source, target, kind, _ in body.references]
    for table in body.tables:
        table.function = holder(table.jump)
    return parts


def _size(addr: int, blocks: list[Block], body: Body, discovery: Discovery) -> int:
    """Up to the last instruction before the next function, leaving out the padding."""
    area = discovery.context.space.area_at(addr)
    assert area is not None
    position = bisect_right(blocks, area.next_start(addr) - 1, key=lambda block: block.start)
    return max(blocks[position - 1].end - addr, 1) if position else 1


def _data_references(space: Space, pointers: dict[int, int], functions: Container[int]) -> list[Reference]:
    """Relocations inside instructions are left out: the instructions make those references themselves."""
    places = sorted(pointers)
    traced = {
        place
        for area in space.areas
        for place in places[bisect_left(places, area.start) : bisect_left(places, area.end)]
        if area.is_claimed(place) and area.owner(place) in functions
    }
    return [(place, pointers[place], ADDRESS, None) for place in places if place not in traced]


def _without_thumb_bits(references: list[Reference], functions: set[int]) -> list[Reference]:
    return [
        (source, target - 1 if kind == ADDRESS and target - 1 in functions else target, kind, owner)
        for source, target, kind, owner in references
    ]
