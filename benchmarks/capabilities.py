"""A cold `binloupe capabilities` beside capa on vivisect, with capa's own rules, each as a whole process.

Both have parsed the rules beforehand, and both have the same FLIRT signatures. Differences go to stderr.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from bisect import bisect_right
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from benchmarks.peers import CACHE
from benchmarks.report import Row
from binloupe.store.signatures import bundled_signatures

DATA = Path(os.environ.get("BINLOUPE_DATA") or Path(__file__).parents[2] / "shared" / "data")
RULES = DATA / "capa-rules.tar.gz"
_IN_PACKAGES = ("distlib/t32.exe", "distlib/t64.exe", "setuptools/cli-32.exe", "setuptools/gui-64.exe")
_COMMANDS = ("hostname", "logger", "script", "getent", "timeout", "gzip")


def programs() -> list[Path]:
    found = [Path(path) for name in _COMMANDS if (path := shutil.which(name))]
    for package, name in (each.split("/") for each in _IN_PACKAGES):
        if (spec := find_spec(package)) and spec.origin:
            found.append(Path(spec.origin).with_name(name))
    return [path for path in found if path.is_file()]


def timed(*command: str | Path, **environment: str) -> tuple[dict, float]:
    start = time.perf_counter()
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
    return json.loads(done.stdout), time.perf_counter() - start


def ours(home: str, *arguments: str | Path) -> tuple[dict, float]:
    return timed(sys.executable, "-m", "binloupe", *arguments, "--json", BINLOUPE_HOME=home)


def theirs(path: Path) -> tuple[dict, float]:
    options = ["-q", "-j", "-b", "vivisect", "-r", CACHE / "capa-rules", "-s", bundled_signatures()[0].parent]
    return timed(sys.executable, "-m", "capa.main", *options, path, XDG_CACHE_HOME=str(CACHE))


def _evidence(match: dict) -> list[int]:
    if not match["success"]:
        return []
    own = [place["value"] for place in match["locations"] if place["type"] == "absolute"]
    return own + [addr for child in match["children"] for addr in _evidence(child)]


def their_matches(report: dict, base: int) -> dict[str, dict[int, set[int]]]:
    """What capa shows, at the file's own addresses, each with those of its evidence."""
    shift = base - report["meta"]["analysis"]["base_address"]["value"]
    return {
        name: {
            place["value"] + shift: {addr + shift for addr in _evidence(match)}
            for place, match in rule["matches"]
            if place["type"] == "absolute"
        }
        for name, rule in report["rules"].items()
        if not (rule["meta"]["lib"] or rule["meta"].get("namespace", "").startswith("internal/"))
    }


def compare(path: Path, home: str) -> dict[str, float]:
    mine, my_seconds = ours(home, "capabilities", path)
    report, their_seconds = theirs(path)
    expected = their_matches(report, int(ours(home, "inspect", path, "headers")[0]["headers"]["base"], 16))
    found = {row["name"]: {int(addr, 16) for addr in row["addrs"]} for row in mine["capabilities"]}
    functions = {int(row["addr"], 16): row for row in ours(home, "functions", path)[0]["functions"]}
    starts = [0, *sorted(functions)]

    def owners(addrs: Iterable[int]) -> set[int]:
        return {starts[bisect_right(starts, addr) - 1] for addr in addrs}

    same = near = in_library = 0
    for name, matches in expected.items():
        if name not in found:
            print(f"{path.name}: only capa has {name!r}", file=sys.stderr)
        for addr, evidence in matches.items():
            same += addr in found.get(name, ())
            # vivisect runs on past calls that never return, and so credits a function with the next one's code.
            if owners([addr, *evidence]) & owners(found.get(name, ())):
                near += 1
            else:
                holder = functions.get(owners([addr]).pop(), {"kind": "", "name": ""})
                in_library += holder["kind"] == "library"
                where = f"{addr:#x}, in {holder['kind']} {holder['name']}"
                print(f"{path.name}: only capa has {name!r} at {where}", file=sys.stderr)
    for name in found.keys() - expected.keys():
        print(f"{path.name}: only binloupe has {name!r} at {min(found[name], default=0):#x}", file=sys.stderr)
    return {
        "rules": len(expected),
        "same rules": len(expected.keys() & found.keys()),
        "rules added": len(found.keys() - expected.keys()),
        "matches": sum(map(len, expected.values())),
        "same address": same,
        "same function": near,
        "in library": in_library,
        "our seconds": my_seconds,
        "their seconds": their_seconds,
    }


def rows(results: list[dict[str, float]]) -> list[Row]:
    total = {key: sum(result[key] for result in results) for key in results[0]}
    name = f"Upstream rules on {len(results)} PE and ELF files"
    found = []
    for key, whole, what, has_target in (
        ("same rules", "rules", "capabilities", True),
        ("same function", "matches", "matches, in the function that holds the evidence", True),
        ("same address", "matches", "matches, at the very same address", False),
    ):
        share = total[key] / total[whole]
        measured = f"{share:.1%} ({total[key]} of {total[whole]})"
        found.append(
            Row(f"{name}: capa's {what}", "95%" * has_target, measured, share >= 0.95 if has_target else None)
        )
    ratio = total["their seconds"] / total["our seconds"]
    least = min(result["their seconds"] / result["our seconds"] for result in results)
    times = f"{total['our seconds']:.0f} s against {total['their seconds']:.0f} s"
    speed = f"{ratio:.1f} times ({times}), and {least:.1f} at least"
    return [
        *found,
        Row(f"{name}: matches left out as the C runtime's, by FLIRT", "", str(total["in library"]), None),
        Row(f"{name}: capabilities that capa lacks", "", str(total["rules added"]), None),
        Row(f"{name}: indexing and matching", "5 times faster than capa", speed, ratio >= 5),
    ]


def run() -> list[Row]:
    files = programs()
    if not (RULES.is_file() and find_spec("capa") and bundled_signatures() and len(files) >= 10):
        reason = f"not measured: needs {RULES.name} in BINLOUPE_DATA, every extra, and ten programs"
        return [Row("Upstream rules beside capa", "", reason, None)]
    shutil.unpack_archive(RULES, CACHE, filter="data")
    theirs(files[0])
    with tempfile.TemporaryDirectory() as home:
        ours(home, "rules", "update", "--from", RULES)
        return rows([compare(path, home) for path in files])
