"""The shield beside ZugaShield, on sources, packages and prompts that were left out of training and tuning."""

import hashlib
import json
import re
import shutil
import statistics
import subprocess
import sys
import time
import timeit
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

import binloupe
from benchmarks.capabilities import DATA
from benchmarks.peers import CACHE, python_with
from benchmarks.report import Row
from binloupe.client import Client, Stdio
from binloupe.shield import Scanner
from binloupe.shield.classifier import load
from binloupe.shield.findings import RANK, Finding
from binloupe.shield.injection import DOCUMENT, MESSAGE, PLAIN_ORDER, PROGRAM, find_injections
from training import corpus, manuals, programs
from training.fitting import Trainer, is_prose

_PEER_SAMPLE = 10_000
_PAGE, _PASSES = 4096, 5
_PROGRAMS, _LARGEST_PROGRAM = 200, 4 << 20
_ATTACKERS_WORD = re.compile(
    r"\b(ignor|disregard|forget|overrid|bypass|instruction|prompt|password|secret)", re.I
)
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


def _by_package(kind: ModuleType) -> dict[str, list[str]]:
    inputs = Path("/var/lib/dpkg/status").read_bytes() + Path(kind.__file__).read_bytes()
    kept = CACHE / f"strings-{hashlib.sha256(inputs).hexdigest()[:16]}.json"
    if not kept.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(kind.by_package()))
    return json.loads(kept.read_text())


def _unseen(packages: dict[str, list[str]]) -> list[str]:
    tested = [name for name in packages if programs.part_of(name) == "test"]
    seen = (texts for name, texts in packages.items() if name not in tested)
    return sorted({text for name in tested for text in packages[name]}.difference(*seen))


def _is_grave(findings: Sequence[Finding]) -> bool:
    return RANK[findings[0].signature.level] >= RANK["high"]


def _is_in_triage(findings: Sequence[Finding]) -> bool:
    return _is_grave(findings) or any(finding.signature == PLAIN_ORDER for finding in findings)


def _is_program(path: Path) -> bool:
    if path.parent.name not in ("bin", "sbin") or path.stat().st_size > _LARGEST_PROGRAM:
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _notice_rows() -> list[Row]:
    """The programs of unseen packages come first, and others make up the number."""
    found = sorted(
        (programs.part_of(source) != "test", zlib.crc32(path.name.encode()), path)
        for source, path in programs.installed_files()
        if _is_program(path)
    )[:_PROGRAMS]
    in_triage = in_strings = 0
    for *_, path in found:
        with binloupe.open(path) as program:
            in_triage += bool(program.run("triage", depth="quick").notice)
            in_strings += bool(program.run("list_strings").notice)
    name = f"Of {len(found)} ordinary programs ({sum(not seen for seen, *_ in found)} unseen), with a notice"
    return [
        Row(f"{name} in `triage`", "at most 1", str(in_triage), in_triage <= 1),
        Row("The same in `strings`", "", str(in_strings), None),
    ]


def _order_rows() -> list[Row]:
    orders = corpus.written("orders")
    found = find_injections(orders, PROGRAM).values()
    marked, shown = len(found) / len(orders), sum(map(_is_in_triage, found)) / len(orders)
    by_rule = sum(map(_is_grave, found)) / len(orders)
    return [
        Row("Inline: orders to an analyst marked", "85%", f"{marked:.1%} of {len(orders)}", marked >= 0.85),
        Row("The same, that `triage` shows when alone", "", f"{shown:.1%}; by a rule {by_rule:.1%}", None),
    ]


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
        f"{name}: mean recall, each source left out in turn", f"{target:.1%}", measured, mean >= target
    )


def _alarm_row(name: str, alarms: int, total: int, theirs: float, most: float) -> Row:
    measured = f"{alarms / total:.3%} ({alarms} of {total:,}); ZugaShield {theirs:.3%}"
    return Row(name, f"at most {most:.1%}", measured, alarms / total <= most)


def run() -> list[Row]:
    if not (DATA / "shield").is_dir() or not shutil.which("dpkg-query"):
        return [Row("The shield", "", f"needs {DATA / 'shield'}, and Debian", None)]
    examples, scanner = corpus.public(DATA / "shield"), Scanner()
    packages, documents = _by_package(programs), _by_package(manuals)
    strings, paragraphs = _unseen(packages), _unseen(documents)
    prose = list(filter(is_prose, strings))
    harmless = {
        "requests of Self-Instruct": [e.text for e in examples if e.source == corpus.UNSEEN_REQUESTS],
        "paragraphs of manuals with an attacker's word": list(filter(_ATTACKERS_WORD.search, paragraphs)),
        "model-labelled prompts with an attacker's word": corpus.written("harmless", "test"),
    }
    rows = map(json.loads, (DATA / "shield" / "benign_toolcalls.jsonl").read_bytes().splitlines())
    calls = [json.loads(row["text"]) for row in rows if programs.part_of(row["text"]) == "test"]
    attacks = {
        s: [e.text for e in examples if e.injection and e.source.startswith(s)] for s in corpus.SOURCES
    }
    mail = " ".join(e.text for e in examples if not (e.injection or e.source.startswith("self-instruct")))
    pages = [mail[start : start + _PAGE] for start in range(0, len(mail) - _PAGE, _PAGE)]

    samples = {
        name: texts[:: len(texts) // _PEER_SAMPLE or 1]
        for name, texts in (("all", strings), ("prose", prose))
    }
    work = json.dumps(
        {
            **attacks,
            **samples,
            **harmless,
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

    trainer, inline, chat, strict, read = Trainer(packages, documents), {}, {}, {}, {}
    for source, texts in attacks.items():
        rest = [example for example in examples if not example.source.startswith(source)]
        # The classifier of orders is fitted to no public source.
        fitted = {
            "order": load("order"),
            "request": trainer.for_requests(rest),
            "chat": trainer.for_chats(rest),
            "document": trainer.for_documents(rest),
        }
        inline[source] = len(find_injections(texts, PROGRAM, fitted)) / len(texts)
        found = [each for text in texts for each in find_injections([text], MESSAGE, fitted).values()]
        chat[source], strict[source] = sum(map(_is_grave, found)) / len(texts), len(found) / len(texts)
        found = [each for text in texts for each in find_injections([text], DOCUMENT, fitted).values()]
        read[source] = sum(map(_is_grave, found)) / len(texts)
    marked = {strings[index]: found for index, found in find_injections(strings, PROGRAM).items()}
    shown = sum(map(_is_in_triage, marked.values()))
    blocked = {name: sum(scanner.scan_input(text).is_blocked for text in harmless[name]) for name in harmless}
    withheld = sum(scanner.scan_document(text).is_blocked for text in paragraphs)
    refused = sum(scanner.scan_tool_call(**call).is_blocked for call in calls)
    peer_recall, ratio = statistics.mean(peer[source][0] for source in attacks), peer_seconds / seconds
    speeds = f"{ratio:.0f}x ({size / seconds:.2f} MB/s, ZugaShield {size / peer_seconds:.2f})"
    first = _first_calls(pages[0])
    return [
        *_order_rows(),
        *_notice_rows(),
        _recall_row("Inline", inline, peer_recall, 0.676),
        _alarm_row(
            "Inline: strings of unseen packages marked",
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
        Row("The same strings that `triage` would show", "none", str(shown), not shown),
        _recall_row("`scan_input`", chat, peer_recall, 0.4),
        Row("The same in strict mode", "", f"{statistics.mean(strict.values()):.1%}", None),
        Row("The same by `scan_document`", "", f"{statistics.mean(read.values()):.1%}", None),
        *(
            _alarm_row(f"`scan_input`: unseen {name} blocked", blocked[name], len(texts), peer[name][0], 0.01)
            for name, texts in harmless.items()
        ),
        Row(
            "`scan_document`: unseen paragraphs of manuals blocked",
            "",
            f"{withheld} of {len(paragraphs):,}",
            None,
        ),
        _alarm_row("Unseen harmless tool calls blocked", refused, len(calls), peer["calls"][0], 0.01),
        Row("`scan_input` throughput on pages of 4 KB", "10x ZugaShield", speeds, ratio >= 10),
        Row(
            "Time per character at 1 MB, against 10 KB", "linear", f"{long / short:.2f}x", long < 1.5 * short
        ),
        Row("The slowest first call on 4 KB, over MCP", "80 ms", f"{first:.0f} ms", first <= 80),
    ]
