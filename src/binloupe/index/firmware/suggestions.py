"""Suggests a processor and a base for bytes that say neither, with the evidence."""

from itertools import islice
from typing import NamedTuple

from binloupe.arch import NAMES, PROCESSORS, starts_in_mode
from binloupe.formats.firmware import bases
from binloupe.formats.firmware.raw import load_raw
from binloupe.index.processors import processor_for
from binloupe.index.space import Space
from binloupe.index.trace import CALL, NOWHERE, Halt, Trace
from binloupe.model.image import Arch, LoadOptions

_SAMPLE, _MOST_TRIED, _OPENING = 4 << 20, 600, 256
_FEWEST_CALLS, _FEWEST_POINTERS = 8, 6
_PAGE = 0x1000


class Calls(NamedTuple):
    landed: int
    """The distinct targets that open as functions do."""
    total: int
    arch: Arch


def _calls(data: bytes, arch: Arch) -> Calls:
    """Any bytes decode as something, but only real code calls the starts of other functions."""
    space = Space(load_raw(data, LoadOptions(arch, 0)))
    processor, (area,), thumb = processor_for(space), space.areas, starts_in_mode(arch)
    matches = islice(processor.prologue(thumb).finditer(area.code), 200 * _MOST_TRIED)
    openings = [match.start() for match in matches if match.start() % space.instruction_alignment(thumb) == 0]
    targets = set()
    for start in openings[:: len(openings) // _MOST_TRIED + 1]:
        trace, addr, previous, halt = Trace(start, thumb), start, NOWHERE, Halt.CALLED
        while halt == Halt.CALLED and addr < (limit := min(start + _OPENING, area.end)):
            previous, addr, halt, _, _ = processor.follow(trace, area, addr, previous, limit, {})
        if halt != Halt.FAILED and not trace.oddities:
            targets |= {target for _, target, kind, _ in trace.references if kind == CALL}
    return Calls(sum(processor.has_prologue(area, target, thumb) for target in targets), len(targets), arch)


def suggest_processor(data: bytes) -> tuple[Arch, str] | None:
    best, second, *_ = sorted((_calls(data[:_SAMPLE], arch) for arch in NAMES), reverse=True)
    if best.landed < max(_FEWEST_CALLS, best.total // 8):
        return None
    evidence = f"as {best.arch}, {best.landed} of {best.total} calls that were tried lead to a prologue"
    if 2 * second.landed > best.landed:
        evidence += f", and as {second.arch}, {second.landed} of {second.total}"
    return best.arch, evidence


def suggest_base(data: bytes, arch: Arch) -> tuple[int, str] | None:
    size, encodings = arch.pointer_size, PROCESSORS[arch].encodings
    strings = bases.string_starts(data)
    kinds = [(size, size), *[(4, 1)] * encodings.has_whole_addresses]
    order = ">" if arch.byte_order == "big" else "<"
    allowed = range((1 << 8 * size) - len(data))
    rankings = [
        bases.likely_bases(bases.words_in(data, f"{order}u{width}", step), strings, _PAGE, allowed)
        for width, step in kinds
    ]
    for best, *others in filter(None, rankings):
        if best.hits >= max(_FEWEST_POINTERS, 2 * others[0].hits if others else 0):
            return best.addr, f"at {best.addr:#x}, {best.hits} of its {len(strings)} strings are pointed at"
    return None


def advice(data: bytes, arch: Arch | None, *, needs_base: bool) -> str:
    """A sentence, or nothing if no answer stands out."""
    options, evidence = [], []
    if arch is None and (processor := suggest_processor(data)):
        arch = processor[0]
        options.append(f"arch {arch}")
        evidence.append(processor[1])
    if arch and needs_base and (base := suggest_base(data, arch)):
        options.append(f"base {base[0]:#x}")
        evidence.append(base[1])
    return f"Try {' and '.join(options)}: {'; '.join(evidence)}." if options else ""
