"""YARA rules as users save them, and VirusTotal as a local mock."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from binloupe.model import extras
from binloupe.model.errors import BinloupeError, Code
from binloupe.workspace.paths import PathPolicy
from binloupe.workspace.workspace import Workspace
from tests import support
from tests.support import run, stdio_server

RULE = """rule secret : demo {
    meta: description = "café"
    strings: $a = "open sesame"
    condition: $a and is_elf
}"""


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "rules/common").mkdir(parents=True)
    (tmp_path / "rules/common/base.inc").write_text(
        "private rule is_elf { condition: uint32(0) == 0x464c457f }"
    )
    text = f'include "common\\base.inc"\n{RULE}'
    (tmp_path / "rules/main.YAR").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return tmp_path / "rules"


def test_rules_saved_on_windows(ask, sample, rules):
    (match,) = ask("scan_yara", sample.path, rules=str(rules))["matches"]
    assert (match["rule"], match["tags"], match["meta"]) == ("secret", ["demo"], {"description": "café"})
    assert (
        ask("read_memory", sample.path, target=match["strings"][0]["addr"], view="string")["text"]
        == "open sesame"
    )


def test_a_bad_rule_has_its_file_and_line(ask, sample, rules):
    (rules / "common/base.inc").write_text("private rule is_elf {\n\n condition: nonsense\n}")
    with pytest.raises(BinloupeError, match=r"base\.inc, line 3: .*nonsense") as caught:
        ask("scan_yara", sample.path, rules=str(rules))
    assert caught.value.code == Code.BAD_RULE


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_a_comment_ends_with_any_line_ending(ask, sample, tmp_path, ending):
    text = ending.join(["// A rule for the word.", 'rule word { strings: $a = "sesame" condition: $a }', ""])
    (tmp_path / "old.yar").write_bytes(text.encode())
    for given in ({"rules": str(tmp_path / "old.yar")}, {"source": text}):
        assert [match["rule"] for match in ask("scan_yara", sample.path, **given)["matches"]] == ["word"]
    with pytest.raises(BinloupeError, match="holds no rule"):
        ask("scan_yara", sample.path, source=text.replace(ending, " "))


def test_an_empty_rule_file_is_not_a_clean_scan(ask, sample, tmp_path):
    (tmp_path / "empty.yar").touch()
    with pytest.raises(BinloupeError, match="holds no rule"):
        ask("scan_yara", sample.path, rules=str(tmp_path / "empty.yar"))


def test_includes_obey_the_path_policy(sample, rules):
    (rules / "common/outer.yar").write_text('include "../main.YAR"')
    with Workspace(policy=PathPolicy((rules / "common",))) as workspace:
        with pytest.raises(BinloupeError, match=r"main\.YAR: Outside"):
            support.ask(workspace, "scan_yara", sample.path, rules=str(rules / "common"))
        with pytest.raises(BinloupeError, match="include"):
            support.ask(workspace, "scan_yara", sample.path, source=f'include "{rules}/main.YAR"')


def test_a_missing_extra_names_the_install_command(ask, sample, monkeypatch):
    monkeypatch.setitem(extras.EXTRAS, "yara", ("not_installed", "Scanning"))
    with pytest.raises(BinloupeError, match=r"`yara`.*install.*yara-x"):
        ask("scan_yara", sample.path, source=RULE)


class VirusTotal(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.seen.append((self.path, self.headers["x-apikey"], self.headers["Content-Length"]))
        status, body = self.server.reply
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def mock(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), VirusTotal) as server:
        server.seen = []
        monkeypatch.setenv("BINLOUPE_VT_URL", f"http://127.0.0.1:{server.server_port}/api/v3")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def error(code):
    return {"error": {"code": code, "message": "about key123"}}


def test_reputation_sends_only_the_hash(ask, sample, mock, monkeypatch):
    monkeypatch.setenv("VT_API_KEY", "key123")
    verdicts = {
        "A": {"category": "malicious", "result": "Bad\x1b[2J"},
        "B": {"category": "undetected", "result": None},
    }
    attributes = {
        "last_analysis_stats": {"malicious": 1},
        "last_analysis_results": verdicts,
        "first_submission_date": 86400,
    }
    mock.reply = 200, {"data": {"attributes": attributes}}
    result = ask("reputation", sample.path)
    assert (result["detections"], result["first_seen"]) == (
        [{"engine": "A", "result": "Bad\\x1b[2J"}],
        "1970-01-02",
    )
    assert mock.seen == [(f"/api/v3/files/{result['sha256']}", "key123", None)]
    mock.reply = 404, error("NotFoundError")
    assert ask("reputation", sample.path)["known"] is False
    for mock.reply, words in [
        ((429, error("QuotaExceededError")), "quota"),
        ((401, error("WrongCredentialsError")), "Check the key"),
        ((503, error("TransientError")), "Try again"),
        ((404, "a proxy's page"), "not the API's"),
        ((302, ""), "302"),
    ]:
        with pytest.raises(BinloupeError, match=words) as caught:
            ask("reputation", sample.path)
        assert "key123" not in str(caught.value)
    assert len(mock.seen) == 7


def test_reputation_is_off_until_a_key_is_set(fresh_home, sample, mock):
    mock.reply = 404, error("NotFoundError")
    assert "Reputation is off" in run("reputation", sample.path).stderr
    run("config", "key", input="stored\r\n")
    key = fresh_home / "config/virustotal.key"
    assert key.stat().st_mode & 0o777 == 0o600
    with stdio_server() as server:
        assert server.tools["reputation"].annotations.open_world_hint
    run("reputation", sample.path)
    run("reputation", sample.path, env={"VT_API_KEY": "first"})
    key.chmod(0o644)
    assert "chmod 600" in run("reputation", sample.path).stderr
    assert [seen[1] for seen in mock.seen] == ["stored", "first"]
