"""The parts of a file that a worker has to read: its finer structure, and the scans."""

import zlib

from binloupe.model import extras
from binloupe.model.errors import Code
from binloupe.model.survey import Detail, Survey
from binloupe.queries.reader import Reader
from binloupe.queries.targets import fail
from binloupe.workers.tasks.survey import SurveyTask

ONLY_IN = {
    "pe": ("resources", "manifest", "version", "rich", "load_config", "imphash"),
    "elf": ("notes", "dynamic", "modinfo", "operations"),
    "macho": ("load_commands", "entitlements"),
}
FOR_TRIAGE = (
    "version",
    "signature",
    "overlay",
    "imphash",
    "toolchain",
    "runtime",
    "entropy",
    "crypto",
    "api_hashes",
    "embedded",
)
"""Read together, since each task parses the file anew."""


def applies(reader: Reader, part: str) -> bool:
    kind = reader.program.header.format
    if part in ("signature", "debug", "overlay"):
        return kind not in ("raw", "coff") and (part, kind) != ("signature", "elf")
    return all(part not in parts or kind == owner for owner, parts in ONLY_IN.items())


def survey(reader: Reader, parts: tuple[str, ...], wait: float | None = None) -> Survey:
    parts = tuple(part for part in parts if applies(reader, part))
    task = SurveyTask(reader.folder, reader.original(), parts)
    name = f"survey-{zlib.crc32(repr(parts).encode()):08x}"
    return reader.derive(name, task, wait)


def details(reader: Reader, part: str) -> list[Detail]:
    if not applies(reader, part):
        raise fail(
            reader, Code.UNSUPPORTED, f"A {reader.program.header.format.upper()} file has no part {part}."
        )
    if part in ("tlsh", "ssdeep"):
        extras.require("hashes")
    found = survey(reader, FOR_TRIAGE if part in FOR_TRIAGE else (part,))
    if part in found.failures:
        raise fail(reader, Code.DAMAGED, f"The part {part} cannot be read: {found.failures[part]}")
    return found.parts[part]
