"""The shield as an MCP server on standard streams: `python -m binloupe.shield.server`.

Calls take milliseconds and are answered in order, so it needs neither the SDK nor the seconds that importing it takes.
"""

import gc
import json
import logging
import os
import sys
from contextlib import suppress

from binloupe import __version__
from binloupe.jsonrpc import NO_METHOD, Json, RpcError, lines_of, parse, revision_for
from binloupe.shield import phrases
from binloupe.shield.classifier import load
from binloupe.shield.findings import ShieldError
from binloupe.shield.leaks import RULES
from binloupe.shield.patterns import compiled
from binloupe.shield.phrases import cues
from binloupe.shield.scanner import Scanner
from binloupe.shield.tools import Tools

LARGEST_MESSAGE = 32 << 20
_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_log = logging.getLogger(__name__)


def _call(tools: Tools, params: Json) -> Json:
    """A failure always has `isError`: the plugin lets the action through on a bare error object."""
    arguments = params.get("arguments") or {}
    try:
        if not isinstance(arguments, dict):
            raise ShieldError("The arguments must be an object.")
        text, failed = json.dumps(tools.call(str(params.get("name")), arguments)), False
    except ShieldError as error:
        text, failed = str(error), True
    except Exception as error:
        _log.exception("A call failed")
        text, failed = f"The shield failed ({type(error).__name__}), and nothing was judged.", True
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def answer(tools: Tools, line: bytes) -> bytes | None:
    try:
        request = parse(line, LARGEST_MESSAGE)
    except RpcError as error:
        return error.reply()
    if request.is_notification:
        return None
    match request.method:
        case "tools/call":
            result = _call(tools, request.params)
        case "tools/list":
            result = {"tools": tools.describe()}
        case "ping":
            result = {}
        case "initialize":
            result = {
                "protocolVersion": revision_for(request.params, _REVISIONS),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "zugashield", "title": "binloupe shield", "version": __version__},
            }
        case _:
            return RpcError(NO_METHOD, "Method not found").reply(request.id)
    return request.reply(result)


def _likely_text() -> str:
    """RE2 builds its automata as it reads, so it is shown the pairs of words that a classifier has met."""
    classifier = load("chat")
    spelling = {concept: word for word, concept in classifier.concepts.items()}
    spelling |= {"^": "\n", "$": ".", "*": "it,", "#": "1"}
    pairs = (name.split() for name in classifier.weights if name.count(" ") == 1)
    return " ".join([*(spelling.get(word, word) for pair in pairs for word in pair), *classifier.concepts])


def _warm_up() -> None:
    """The plugin allows the first call 80 ms, like any other."""
    for rules in (phrases.IN_DEFINITION, phrases.IN_OUTPUT, cues.AIMS, cues.FRAMES, RULES):
        for _, pattern in rules.rules:
            compiled(pattern)
    scanner, text = Scanner(), _likely_text()
    for scan in (scanner.scan_input, scanner.scan_output, scanner.scan_memory):
        scan(text)
    scanner.scan_tool_definitions([{"description": text[:10_000]}])
    scanner.scan_tool_call("bash", {"command": "ls | sort"})
    gc.freeze()


def _switch(name: str, default: bool) -> bool:
    """A value that is not understood leaves the default."""
    value = os.environ.get(f"ZUGASHIELD_{name}", "").lower()
    return value not in ("0", "false", "no") if default else value in ("1", "true", "yes")


def serve(*, strict: bool = False) -> None:
    tools = Tools(strict=strict or _switch("STRICT_MODE", False), enabled=_switch("ENABLED", True))
    _warm_up()
    with suppress(BrokenPipeError, KeyboardInterrupt):
        for line in lines_of(sys.stdin.buffer, LARGEST_MESSAGE):
            if reply := answer(tools, line):
                sys.stdout.buffer.write(reply + b"\n")
                sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
