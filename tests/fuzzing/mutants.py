"""Damaged copies of harmless programs, each made again from its number alone, and what a server must do with one."""

import random
from functools import cache

from binloupe.client import ToolError
from tests.fixtures import TARGETS, build
from tests.support import LAUNCHERS

_EDGES = (0, 1, 0x7F, 0x80, 0xFF, 0xFFFF, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF, 0xFFFF_FFFF_FFFF_FFF0)
FAULTS = ("internal", "timeout", "storage")
"""Any other error is a fair answer to a damaged file."""


@cache
def originals():
    built = [build("sample", target) for target in TARGETS]
    paths = [path for fixture in built for path in (fixture.path, fixture.unstripped)]
    return [path.read_bytes() for path in (*paths, LAUNCHERS / "t64-arm.exe")]


def mutant(number):
    """Half of the changes fall on the headers, and none on padding."""
    chance = random.Random(number)
    data = bytearray(originals()[number % len(originals())])
    for _ in range(chance.choice((1, 2, 4, 8, 32))):
        places = (
            chance.randrange(len(data) if chance.random() < 0.5 else min(len(data), 1024)) for _ in range(50)
        )
        at = next((at for at in places if any(data[at : at + 8])), 0)
        size = chance.choice((1, 2, 4, 8))
        at -= at % size
        value = int.from_bytes(data[at : at + size], "little")
        value = chance.choice(
            (chance.choice(_EDGES), value ^ 1 << chance.randrange(8 * size), value + chance.randint(-16, 16))
        )
        data[at : at + size] = (value % (1 << 8 * size)).to_bytes(size, "little")
    return bytes(data[: chance.randrange(1, len(data))] if chance.random() < 0.1 else data)


def examine(client, folder, number, thoroughness=1):
    """The code and message of each error. One mutant in `thoroughness` gets the slow tools too."""
    (path := folder / f"mutant-{number}").write_bytes(mutant(number))
    errors = []

    def call(tool, **arguments):
        try:
            result = client.call(tool, **arguments)
            while result["status"] == "pending":
                result = client.call("job", job=result["job"])
                result = result.get("result", result)
        except ToolError as error:
            errors.append((error.payload["error"]["code"], f"{tool}: {error.message}"))
            return None
        # A part that fails leaves only a warning.
        errors.extend(("internal", f"{tool}: {w}") for w in result["warnings"] if "The analysis failed" in w)
        return result

    if opened := call("open_binary", path=str(path)):
        binary = {"binary": opened["binary"]}
        functions = call("list_functions", **binary, sort="size", limit=1)
        targets = [function["addr"] for function in functions["functions"]] if functions else []
        calls = [
            ("list_strings", {}),
            *(("inspect", {"part": part}) for part in ("sections", "imports", "symbols")),
        ]
        calls += [
            (tool, {"target": target}) for tool in ("disassemble", "xrefs", "graph") for target in targets
        ]
        if number % thoroughness == 0:
            calls += [("triage", {"depth": "full"}), ("extract", {}), ("diff", {"new": opened["binary"]})]
            calls += [("dataflow", {"kind": "backward", "target": target}) for target in targets]
            calls += [("emulate", {"target": target, "time_limit": 2}) for target in targets]
        for tool, arguments in calls:
            call(tool, **binary, **arguments)
        call("close_binary", **binary)
    path.unlink()
    return errors
