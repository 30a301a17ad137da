"""What VirusTotal knows of a file. Only its SHA-256 is sent, and only when someone asks."""

import json
import os
from datetime import UTC, datetime
from typing import Any

from binloupe.model.errors import BinloupeError, Code
from binloupe.model.text import safe_name, shorten
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import BinaryRequest, Result, Row
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import Table, View, facts
from binloupe.store.keys import load_key

URL_VARIABLE = "BINLOUPE_VT_URL"
_URL = "https://www.virustotal.com/api/v3"
_SECONDS, _LARGEST_REPLY, _MOST_DETECTIONS = 15, 16 << 20, 30
_HINTS = {
    401: "Check the key, and that its account is active.",
    403: "The key is not allowed to do this.",
    429: "A quota is used up. The one for a minute soon passes; the daily one resets at 00:00 UTC.",
}


class Detection(Row, kw_only=True):
    engine: str
    result: str


class Reputation(Result, kw_only=True):
    sha256: str
    known: bool
    stats: dict[str, int] = {}
    """How many engines gave each verdict."""
    label: str = ""
    first_seen: str = ""
    last_analysed: str = ""
    names: list[str] = []
    detections: list[Detection] = []

    def present(self) -> list[View]:
        if not self.known:
            return [
                f"VirusTotal has never seen {self.sha256}. That says nothing about whether it is harmless."
            ]
        verdicts = [f"{count} {verdict}" for verdict, count in self.stats.items() if count]
        rows = {
            "sha256": self.sha256,
            "engines": verdicts,
            "label": self.label,
            "first seen": self.first_seen,
        }
        detections = Table(
            ("engine", "result"), [(d.engine, d.result) for d in self.detections], "Detections"
        )
        return [
            facts((rows | {"last analysed": self.last_analysed, "names": self.names}).items()),
            detections,
        ]


def reputation(call: Call, request: BinaryRequest) -> Reputation:
    """Ask VirusTotal about the file's hash. The file itself is never sent."""
    key = load_key()
    return look_up(call.binary.source.sha256, key)


def look_up(sha256: str, key: str) -> Reputation:
    status, body = _get(f"{os.environ.get(URL_VARIABLE) or _URL}/files/{sha256}", key)
    try:
        reply = json.loads(body)
        if status == 200:
            return _known(sha256, reply["data"]["attributes"])
        code, message = reply["error"]["code"], reply["error"].get("message", "")
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        code, message = "", "the reply is not the API's"
    if code == "NotFoundError":
        return Reputation(sha256=sha256, known=False)
    said = shorten(safe_name(f"{status} {code}".strip() + f": {message}".replace(key, "…")), 300)
    hint = _HINTS.get(status, "Try again later.")
    raise BinloupeError(Code.BUSY if status == 429 else Code.NETWORK, f"VirusTotal answered {said}.", hint)


def _get(url: str, key: str) -> tuple[int, bytes]:
    import http.client
    import urllib.request as web

    # With no handler for redirects or errors, the key goes nowhere else and every status is just a reply.
    opener = web.OpenerDirector()
    for handler in (web.ProxyHandler, web.HTTPHandler, web.HTTPSHandler, web.UnknownHandler):
        opener.add_handler(handler())
    try:
        with opener.open(web.Request(url, headers={"x-apikey": key}), timeout=_SECONDS) as reply:
            return reply.status, reply.read(_LARGEST_REPLY)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise BinloupeError(
            Code.NETWORK, f"Cannot reach VirusTotal: {getattr(error, 'reason', error)}."
        ) from None


def _known(sha256: str, found: dict[str, Any]) -> Reputation:
    def day(name: str) -> str:
        return datetime.fromtimestamp(found[name], UTC).date().isoformat() if found.get(name) else ""

    def word(value: object) -> str:
        return shorten(safe_name(str(value)), 80)

    flagged = [
        Detection(engine=word(engine), result=word(verdict.get("result") or verdict["category"]))
        for engine, verdict in found.get("last_analysis_results", {}).items()
        if verdict.get("category") in ("malicious", "suspicious")
    ]
    return Reputation(
        sha256=sha256,
        known=True,
        stats={word(name): int(count) for name, count in found.get("last_analysis_stats", {}).items()},
        label=word(found.get("popular_threat_classification", {}).get("suggested_threat_label", "")),
        first_seen=day("first_submission_date"),
        last_analysed=day("last_analysis_date"),
        names=list(map(word, found.get("names", [])[:5])),
        detections=flagged[:_MOST_DETECTIONS],
        warnings=[f"{_MOST_DETECTIONS} of {len(flagged)} detections are shown."]
        * (len(flagged) > _MOST_DETECTIONS),
    )


OPERATION = Operation(reputation, repeatable=False, online=True)
