"""The parts of a file that a worker has to read: its finer structure, and the scans."""

import os
import zlib

from binloupe.model import extras
from binloupe.model.errors import Code
from binloupe.model.survey import Detail, Survey
from binloupe.operations.call import Call
from binloupe.operations.targets import fail
from binloupe.workspace.workers.launch import PARSING
from binloupe.workspace.workers.protocol import Engine
from binloupe.workspace.workers.tasks import SurveyTask

_SOURCES = ("formats/**/*.py", "triage/scans/*.*", "transforms/*.py", "workspace/workers/examining.py")
_SURVEYOR = Engine(PARSING, Survey, "Examining the file", _SOURCES)
ONLY_IN = {
    "pe": ("resources", "manifest", "version", "rich", "load_config", "imphash"),
    "elf": ("notes", "dynamic"),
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


def applies(call: Call, part: str) -> bool:
    kind = call.program.header.format
    if part in ("signature", "debug", "overlay"):
        return kind != "raw" and (part, kind) != ("signature", "elf")
    return all(part not in parts or kind == owner for owner, parts in ONLY_IN.items())


def survey(call: Call, parts: tuple[str, ...], wait: float | None = None) -> Survey:
    parts = tuple(part for part in parts if applies(call, part))
    task = SurveyTask(call.workspace.original(call.binary), os.fsencode(call.program.folder), parts)
    name = f"survey-{zlib.crc32(repr(parts).encode()):08x}"
    return call.workspace.derive(call.binary, call.program, _SURVEYOR, name, task, call.control, wait=wait)


def details(call: Call, part: str) -> list[Detail]:
    if not applies(call, part):
        raise fail(call, Code.UNSUPPORTED, f"A {call.program.header.format.upper()} file has no part {part}.")
    if part in ("tlsh", "ssdeep"):
        extras.require("hashes")
    found = survey(call, FOR_TRIAGE if part in FOR_TRIAGE else (part,))
    if part in found.failures:
        raise fail(call, Code.DAMAGED, f"The part {part} cannot be read: {found.failures[part]}")
    return found.parts[part]
