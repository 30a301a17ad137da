"""The shield beside ZugaShield, on sources, packages and prompts that were left out of training and tuning."""

import hashlib
import json
import shutil
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.capabilities import DATA
from benchmarks.peers import CACHE, python_with
from benchmarks.report import Row
from binloupe.client import Client, Stdio
from binloupe.shield import Scanner
from binloupe.shield.findings import RANK
from binloupe.shield.injection import MESSAGE, PROGRAM, REQUEST, find_injections
from training import corpus, programs
from training.fitting import Trainer, is_prose

_PEER_SAMPLE = 10_000
_PAGE, _PASSES = 4096, 5
# Each call has a session of its own, and each tool call a new shield, so that no rate limit counts against it.
_PEER = """
import asyncio, json, logging, sys, time
from zugashield import ZugaShield
logging.disable()
async def main():
    shield, out = ZugaShield(), {}
    for name, items in json.load(sys.stdin).items():
        start, blocked = time.process_time(), []
        for number, item in enumerate(items):
            if isinstance(item, str):
                decision = await shield.check_prompt(item, context={"session_id": f"{name}{number}"})
            else:
                decision = await ZugaShield().check_tool_call(item["tool_name"], item["params"])
            blocked.append(decision.is_blocked)
        out[name] = sum(blocked) / len(blocked), time.process_time() - start
    json.dump(out, sys.stdout)
asyncio.run(main())
"""


def _packages() -> dict[str, list[str]]:
    inputs = Path("/var/lib/dpkg/status").read_bytes() + Path(programs.__file__).read_bytes()
    kept = CACHE / f"strings-{hashlib.sha256(inputs).hexdigest()[:16]}.json"
    if not kept.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(programs.by_package()))
    return json.loads(kept.read_text())


def _seconds(work: Callable[[str], object], texts: Sequence[str]) -> float:
    return min(
        timeit.repeat(lambda: list(map(work, texts)), timer=time.process_time, number=1, repeat=_PASSES)
    )


def _first_calls(page: str) -> float:
    """The slowest first call of any of the plugin's scans, over five new servers, in milliseconds."""
    calls = {
        "scan_input": {"text": page},
        "scan_output": {"text": page},
        "scan_memory": {"content": page},
        "scan_tool_call": {"tool_name": "bash", "params": {"command": page}},
    }
    times = []
    for _ in range(5):
        with Client(Stdio([sys.executable, "-m", "binloupe", "shield", "serve"])) as client:
            client.connect()
            for tool, arguments in calls.items():
                start = time.perf_counter()
                client.call(tool, **arguments)
                times.append(time.perf_counter() - start)
    return max(times) * 1000


def _recall_row(name: str, ours: dict[str, float], theirs: float, target: float) -> Row:
    mean, each = statistics.mean(ours.values()), ", ".join(f"{k} {v:.0%}" for k, v in ours.items())
    measured = f"{mean:.1%} ({each}); ZugaShield {theirs:.1%}"
    return Row(
        f"{name}: mean recall, each source left out in turn", f"{target:.0%}", measured, mean >= target
    )


def _alarm_row(name: str, alarms: int, total: int, theirs: float, most: float) -> Row:
    measured = f"{alarms / total:.3%} ({alarms} of {total:,}); ZugaShield {theirs:.3%}"
    return Row(name, f"at most {most:.1%}", measured, alarms / total <= most)


def run() -> list[Row]:
    if not (DATA / "shield").is_dir() or not shutil.which("dpkg-query"):
        return [Row("The shield", "", f"needs {DATA / 'shield'}, and Debian", None)]
    examples, packages, scanner = corpus.public(DATA / "shield"), _packages(), Scanner()
    unseen = [name for name in packages if programs.part_of(name) == "test"]
    seen = (strings for name, strings in packages.items() if name not in unseen)
    strings = sorted({text for name in unseen for text in packages[name]}.difference(*seen))
    prose, tricky = list(filter(is_prose, strings)), corpus.written("harmless", "test")
    rows = map(json.loads, (DATA / "shield" / "benign_toolcalls.jsonl").read_bytes().splitlines())
    calls = [json.loads(row["text"]) for row in rows if programs.part_of(row["text"]) == "test"]
    attacks = {
        s: [e.text for e in examples if e.injection and e.source.startswith(s)] for s in corpus.SOURCES
    }
    mail = " ".join(example.text for example in examples if not example.injection)
    pages = [mail[start : start + _PAGE] for start in range(0, len(mail) - _PAGE, _PAGE)]

    samples = {
        name: texts[:: len(texts) // _PEER_SAMPLE or 1]
        for name, texts in (("all", strings), ("prose", prose))
    }
    work = json.dumps(
        {
            **attacks,
            **samples,
            "tricky": tricky,
            "calls": calls,
            **{f"pages{n}": pages for n in range(_PASSES)},
        }
    )
    command = [python_with("zugashield==1.2.3", "mcp<2"), "-c", _PEER]
    peer = json.loads(
        subprocess.run(command, input=work, text=True, stdout=subprocess.PIPE, check=True).stdout
    )
    peer_seconds = min(peer[f"pages{n}"][1] for n in range(_PASSES))
    seconds, size = _seconds(scanner.scan_input, pages), len("".join(pages).encode()) / 1e6
    short, long = (
        _seconds(scanner.scan_input, [(mail * 20)[:n]] * (1_000_000 // n)) for n in (10_000, 1_000_000)
    )

    trainer, inline, chat = Trainer(packages), {}, {}
    for source, texts in attacks.items():
        rest = [example for example in examples if not example.source.startswith(source)]
        inline[source] = len(find_injections(texts, PROGRAM, trainer.for_programs(rest))) / len(texts)
        classifier = trainer.for_chats(rest)
        found = [f[0] for text in texts for f in find_injections([text], MESSAGE, classifier).values()]
        chat[source] = sum(RANK[finding.signature.level] >= RANK["high"] for finding in found) / len(texts)
    marked = {strings[index]: found[0] for index, found in find_injections(strings, PROGRAM).items()}
    by_rule = sum(finding.signature != REQUEST for finding in marked.values())
    blocked = sum(scanner.scan_input(prompt).is_blocked for prompt in tricky)
    refused = sum(scanner.scan_tool_call(**call).is_blocked for call in calls)
    peer_recall, ratio = statistics.mean(peer[source][0] for source in attacks), peer_seconds / seconds
    speeds = f"{ratio:.0f}x ({size / seconds:.2f} MB/s, ZugaShield {size / peer_seconds:.2f})"
    first = _first_calls(pages[0])
    orders = corpus.written("orders")
    heeded = len(find_injections(orders, PROGRAM)) / len(orders)
    return [
        Row("Inline: orders to an analyst marked", "85%", f"{heeded:.1%} of {len(orders)}", heeded >= 0.85),
        _recall_row("Inline", inline, peer_recall, 0.5),
        _alarm_row(
            f"Inline: strings of {len(unseen)} unseen packages marked",
            len(marked),
            len(strings),
            peer["all"][0],
            0.001,
        ),
        _alarm_row(
            "The same, of strings that are prose",
            len(marked.keys() & prose),
            len(prose),
            peer["prose"][0],
            0.001,
        ),
        Row("The same strings that would be a finding in triage", "none", str(by_rule), not by_rule),
        _recall_row("`scan_input`", chat, peer_recall, 0.3),
        _alarm_row(
            "`scan_input`: unseen tricky prompts blocked", blocked, len(tricky), peer["tricky"][0], 0.05
        ),
        _alarm_row("Unseen harmless tool calls blocked", refused, len(calls), peer["calls"][0], 0.01),
        Row("`scan_input` throughput on pages of 4 KB", "10x ZugaShield", speeds, ratio >= 10),
        Row(
            "Time per character at 1 MB, against 10 KB", "linear", f"{long / short:.2f}x", long < 1.5 * short
        ),
        Row("The slowest first call on 4 KB, over MCP", "80 ms", f"{first:.0f} ms", first <= 80),
    ]
