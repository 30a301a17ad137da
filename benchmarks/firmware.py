"""Real Cortex-M images from Debian's packages, opened with no options: their text, and their function starts.

The truth is what `strings` finds in the bytes that objcopy gives, and the symbols of Toboot's ELF file. AltOS keeps
its symbols in records of its own inside each HEX file, which binloupe skips.
"""

import re
from itertools import pairwise
from pathlib import Path

from benchmarks.function_starts import true_starts
from benchmarks.peers import CACHE
from benchmarks.programs import in_debian, output_of
from benchmarks.report import Row
from binloupe.formats.load import load
from binloupe.index.pipeline import index_file
from binloupe.model.image import LoadOptions
from binloupe.model.index import Index

SENTENCES, STARTS = 0.95, 0.95
_SENTENCE = re.compile(r"[A-Za-z]{2,} [A-Za-z]+ [A-Za-z]{2,}")
_SYMBOL = 0xFE


def index_of(path: Path) -> Index:
    data = path.read_bytes()
    return index_file(data, load(data, LoadOptions()), lambda _: None, may_fork=False)


def sentences(path: Path, index: Index) -> tuple[int, int]:
    """How many are found, and how many there are. `strings` takes in any letter that happens to come before."""
    if path.suffix in (".hex", ".ihx"):
        lines = [line for line in path.read_text().splitlines() if int(line[7:9], 16) != _SYMBOL]
        (CACHE / "image.hex").write_text("\n".join(lines))
        output_of("objcopy", "-I", "ihex", "-O", "elf32-little", "image.hex", "image.elf")
        path = CACHE / "image.elf"
    true = {line.strip() for line in output_of("strings", "-a", path).splitlines() if _SENTENCE.search(line)}
    text = "\0".join(string.text for string in index.strings)
    return sum(line[_SENTENCE.search(line).start() :] in text for line in true), len(true)


def altos_starts(path: Path) -> set[int]:
    """`$t` marks each run of Thumb code, and a function's symbol is odd."""
    origin, symbols = 0, []
    for record in (bytes.fromhex(line[1:]) for line in path.read_text().splitlines()):
        if record[3] == 4:
            origin = int.from_bytes(record[4:6], "big") << 16
        elif record[3] == _SYMBOL:
            symbols.append((origin + int.from_bytes(record[1:3], "big"), record[4:-1].decode()))
    marks = sorted((addr, name) for addr, name in symbols if name in ("$t", "$d"))
    in_code = [range(a, b) for (a, name), (b, _) in pairwise(marks) if name == "$t"]
    return {addr - 1 for addr, _ in symbols if addr & 1 and any(addr in run for run in in_code)}


def _sentences_row(name: str, counts: list[tuple[int, int]]) -> Row:
    found, total = map(sum, zip(*counts, strict=True))
    return Row(
        f"Sentences found, {name}", f"{SENTENCES:.0%}", f"{found} of {total}", found >= SENTENCES * total
    )


def _starts_row(name: str, pairs: list[tuple[Index, set[int]]]) -> Row:
    sets = [({f.addr for f in index.functions if f.kind != "fragment"}, true) for index, true in pairs]
    false, missed, total = map(sum, zip(*((len(a - b), len(b - a), len(b)) for a, b in sets), strict=True))
    score = 2 * (total - missed) / (2 * total - missed + false)
    measured = f"{score:.4f} ({false} false, {missed} missed of {total})"
    return Row(f"Function starts, {name}", f"F1 {STARTS}", measured, score >= STARTS)


def run() -> list[Row]:
    (microbit,) = in_debian("firmware-microbit-micropython").glob("**/firmware.hex")
    (toboot,) = in_debian("firmware-tomu").glob("**/toboot.bin")
    hackrf = sorted(in_debian("hackrf-firmware").glob("**/*.dfu"))
    # A combined file holds a boot loader that has no symbols.
    paths = sorted(in_debian("altos").glob("**/*.ihx"))
    altos = {path: index_of(path) for path in paths if "combined" not in path.name}
    return [
        _sentences_row("MicroPython for the micro:bit", [sentences(microbit, index_of(microbit))]),
        _sentences_row("HackRF", [sentences(path, index_of(path)) for path in hackrf]),
        _sentences_row(f"{len(altos)} AltOS images", [sentences(*pair) for pair in altos.items()]),
        _starts_row("Toboot", [(index_of(toboot), true_starts(toboot.with_suffix(".elf")))]),
        _starts_row(
            f"{len(altos)} AltOS images", [(index, altos_starts(path)) for path, index in altos.items()]
        ),
    ]
