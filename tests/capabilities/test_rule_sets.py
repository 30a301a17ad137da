"""Rules as users write, save, install and replace them."""

import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version

import pytest

from binloupe.model.capabilities import RuleFiles
from binloupe.model.errors import BinloupeError
from binloupe.operations.capabilities import rule_sets
from binloupe.store.rules import installed_path, rules_in_use
from binloupe.workers.control import Control
from binloupe.workspace.paths import PathPolicy
from tests.fixtures import build_source
from tests.support import pages, run, stdio_server

parse = pytest.importorskip("binloupe.analysis.capabilities.parsing").parse
RULE = """\
rule:
  meta:
    name: vérifie
    namespace: persistence/test
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Discovery::Process Discovery [T1057]
  features:
    - and:
      - api: strcmp
      - or:
        - string: /OPEN ses.me/i
        - number: 0x1234
"""


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def site():
    """A local server that gives what `site.pages` holds, and notes each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            body = server.pages.get(self.path.partition("?")[0])
            self.send_response(404 if body is None else 200)
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages, server.asked, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_match_has_its_evidence_and_an_edit_is_seen(ask, sample, tmp_path):
    (tmp_path / "mine.yml").write_text(RULE, encoding="utf-8")
    (tmp_path / "._mine.yml").write_bytes(b"\0\5\x16\7")
    result = ask("capabilities", sample.path, rules=str(tmp_path))
    (row,) = result["capabilities"]
    assert result["rule_set"] == f"{tmp_path} (1 rule)"
    assert hex(sample.symbols["check_password"]) in row["addrs"]
    assert (row["severity"], row["attack"]) == ("medium", ["T1057 Process Discovery"])
    assert [line.partition(" at ")[0] for line in row["evidence"]] == ["api strcmp", 'string "open sesame"']
    (tmp_path / "mine.yml").write_text(RULE.replace("strcmp", "fork"), encoding="utf-8")
    assert ask("capabilities", sample.path, rules=str(tmp_path))["capabilities"] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_rules_saved_on_windows(encoding):
    saved = RULE.replace("\n", "\r\n").encode(encoding)
    assert parse(RuleFiles("", [("a.yml", saved)])) == parse(RuleFiles("", [("a.yml", RULE.encode())]))


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("- api: strcmp", "- apy: strcmp", 12, "apy"),
        ("0x1234", "twelve", 15, "twelve"),
        ("0x1234", "0x1234567890123456789", 15, "64 bits"),
        ("ses.me", "ses(me", 14, "regular expression"),
        ("number: 0x1234", "section: .text", 15, "not supported"),
        ("number: 0x1234", "match: nothing", 15, "'nothing'"),
        ("number: 0x1234", "match: vérifie", 3, "itself"),
        ("- number: 0x1234", "- just words", 15, "shape"),
        ("      - or:", "\t- or:", 13, "tab"),
        ("static: function", "static: method", 5, "method"),
        ("name: vérifie", "name:", 2, "'name'"),
        ("    name: vérifie\n", "", 2, "'name'"),
        ("namespace: persistence/test", "binloupe/severity: dire", 4, "info, low"),
        ("strcmp", "!!python/name:os.getcwd", 12, "python/name"),
        (RULE, "", 1, "'rule'"),
    ],
)
def test_a_bad_rule_has_its_file_and_line(old, new, line, words):
    with pytest.raises(BinloupeError) as caught:
        parse(RuleFiles("", [("some/a.yml", RULE.replace(old, new).encode())]))
    assert caught.value.code == "bad_rule"
    assert caught.value.message.startswith(f"some/a.yml:{line}: ")
    assert words in caught.value.message


def test_other_faults_of_a_set():
    aliases = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))
    for files, words in (
        ([("a.yml", RULE.encode()), ("b.yml", RULE.encode())], "b.yml:3: a.yml already"),
        ([("a.yml", RULE.encode("cp1252"))], "a.yml:3: .* UTF-8"),
        ([("a.yml", f"a0: &a0 x\n{aliases}".encode())], "aliases"),
    ):
        with pytest.raises(BinloupeError, match=words):
            parse(RuleFiles("", files))


def test_rule_paths_obey_the_policy(tmp_path):
    allowed = tmp_path / "allowed"
    allowed.mkdir()
    (tmp_path / "outside.yml").write_text(RULE, encoding="utf-8")
    (allowed / "link.yml").symlink_to(tmp_path / "outside.yml")
    for path in (tmp_path, tmp_path / "outside.yml", allowed):
        with pytest.raises(BinloupeError) as caught:
            rule_sets.read_rules(str(path), PathPolicy.for_server([allowed]))
        assert caught.value.code == "path_denied"


def test_pages_lose_no_address(ask, tmp_path):
    functions = "".join(f"int f{n}(void) {{ return getpid() + {n}; }}" for n in range(150))
    calls = "".join(f"f{n}();" for n in range(150))
    fixture = build_source(
        f"int getpid(void); {functions} int main(void) {{ {calls} }}", "elf-x86-64", opt="-O0"
    )
    (tmp_path / "a.yml").write_text(
        RULE.replace("- and", "- or").replace("strcmp", "getpid"), encoding="utf-8"
    )
    arguments = {"rules": str(tmp_path), "paged": True, "max_chars": 2000}
    assert ask("capabilities", fixture.path, **arguments)["capabilities"][0]["count"] == 150
    found = pages(lambda **more: ask("capabilities", fixture.path, name="vérifie", **arguments, **more))
    addrs = [addr for page in found for row in page["capabilities"] for addr in row["addrs"]]
    assert len(found) > 1
    assert sorted(addrs) == sorted(hex(fixture.symbols[f"f{n}"]) for n in range(150))


def test_a_running_server_follows_update_and_reset(fresh_home, sample, site):
    site.pages["/v7.zip"] = zipped({"rules-7.0/a.yml": RULE, "rules-7.0/.github/ci.yml": "on: push"})
    with stdio_server() as session:

        def in_use():
            arguments = {"binary": str(sample.path)}
            listed = session.call("capabilities", **arguments)["rule_set"]
            assert session.call("triage", **arguments, depth="full")["details"]["rule_set"] == listed
            return listed

        assert in_use().startswith("starter")
        assert site.asked == []
        assert run("rules", "update", "--from", f"{site.url}/v7.zip?token=secret").returncode == 0
        assert in_use().startswith("rules-7.0 ")
        assert json.loads(run("rules", "--json").stdout)["source"] == f"{site.url}/v7.zip"
        assert run("rules", "reset").returncode == 0
        assert in_use().startswith("starter")


def test_a_bad_set_replaces_nothing(fresh_home, workspace, tmp_path, site):
    with tarfile.open(tmp_path / "good.tar.gz", "w:gz") as archive:
        member, link = tarfile.TarInfo("../../escaped.yml"), tarfile.TarInfo("link.yml")
        member.size, link.type, link.linkname = len(RULE.encode()), tarfile.SYMTYPE, "elsewhere.yml"
        archive.addfile(member, io.BytesIO(RULE.encode()))
        archive.addfile(link)
    rule_sets.update(workspace, str(tmp_path / "good.tar.gz"), Control())
    assert [content for _, content in rules_in_use().files] == [RULE.encode()]
    assert not list(tmp_path.parent.rglob("escaped.yml"))
    before = installed_path().read_bytes()
    cases = {
        "/broken": (zipped({"a.yml": RULE, "b.yml": "rule: ["}), "bad_rule"),
        "/empty": (zipped({"README.md": ""}), "bad_rule"),
        "/page": (b"<html>Sign in</html>", "bad_data"),
        "/cut": (zipped({"a.yml": RULE})[:-30], "bad_data"),
        "/long": (zipped({"a.yml": " " * (2 << 20)}), "too_large"),
        "/many": (zipped({f"{n}.yml": " " * (1 << 20) for n in range(33)}), "too_large"),
        "/absent": (None, "network"),
    }
    for path, (site.pages[path], code) in cases.items():
        with pytest.raises(BinloupeError) as caught:
            rule_sets.update(workspace, site.url + path, Control())
        assert (path, caught.value.code) == (path, code)
    assert installed_path().read_bytes() == before


@pytest.mark.parametrize(
    ("tags", "taken"),
    [
        ("v9.10.0 v9.4.0 v{next}.0.0", "v9.10.0"),
        ("v9.4.0 v{ours}.10.1 v{ours}.2.0 v{ours}.11.0rc1 v{next}.0.0", "v{ours}.10.1"),
    ],
)
def test_an_update_takes_the_newest_release_that_fits(tags, taken, site, workspace, fresh_home, monkeypatch):
    major = int(version("flare-capa").partition(".")[0])
    tags, taken = (text.format(ours=major, next=major + 1) for text in (tags, taken))
    lines = [f"{'0' * 40} refs/tags/{tag}\n" for tag in tags.split()]
    site.pages["/rules.git/info/refs"] = "".join(f"{len(line) + 4:04x}{line}" for line in lines).encode()
    for tag in tags.split():
        site.pages[f"/rules/archive/refs/tags/{tag}.zip"] = zipped({f"rules-{tag}/a.yml": RULE})
    monkeypatch.setattr(rule_sets, "UPSTREAM", f"http://127.0.0.1:{site.server_port}/rules")
    assert rule_sets.update(workspace, "", Control()).label.startswith(f"rules-{taken} ")
