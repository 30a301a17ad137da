"""A zipped loader with hashed imports and an encrypted configuration, to a report with its address, over MCP.

The client knows only the zip's path, and takes each step from the last reply. Waiting for a job counts as a call.
"""

import shutil
import tempfile
from pathlib import Path

from benchmarks.programs import output_of
from benchmarks.report import Row
from tests.fixtures.loader import build_loader
from tests.support import Session, stdio_server

LEVELS = ("-O0", "-O1", "-O2", "-Os")
_MOST_CALLS = 10


def _calls(session: Session, archive: Path, url: str) -> int | None:
    calls = 0

    def whole(tool: str, **arguments: object) -> dict:
        nonlocal calls
        result, calls = session.once(tool, **arguments), calls + 1
        while "job" in result:
            result, calls = session.once("job", job=result["job"]), calls + 1
            result = result.get("result", result)
        return result

    report = whole("triage", binary=str(archive))
    found = [
        row["value"] for row in report["indicators"] if (row["kind"], row["source"]) == ("url", "hidden")
    ]
    if not found:
        return None
    edits = [
        {"action": "indicator", "target": found[0]},
        {"action": "note", "target": "Configuration", "value": f"It decrypts the address {found[0]}."},
    ]
    whole("annotate", binary=report["binary"], edits=edits)
    report = whole("triage", binary=report["binary"])
    return calls if report["indicators"][0]["value"] == url and url in report["notes"][0]["text"] else None


def run() -> list[Row]:
    counts = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with stdio_server("--allow", folder, env={"BINLOUPE_HOME": str(folder / "home")}) as session:
            for number, level in enumerate(LEVELS):
                url, archive = f"https://stage{number}.example.net/in", folder / f"{number}.zip"
                program = shutil.copy(build_loader(url, opt=level).path, folder / "loader.exe")
                output_of("zip", "-j", "-P", "infected", archive, program)
                counts.append(_calls(session, archive, url))
    measured = ", ".join(
        f"{level}: {count or 'not found'}" for level, count in zip(LEVELS, counts, strict=True)
    )
    met = all(count and count <= _MOST_CALLS for count in counts)
    return [Row("A zipped loader to a report with its address, over MCP", "at most 10 calls", measured, met)]
