"""Mono, running the same assembly, says what each decryptor gives."""

import subprocess
from pathlib import Path

from tests.support import needs

SOURCE = Path(__file__).with_name("decryptors.cs")


def built(folder, text, *arguments):
    (folder / "a.cs").write_text(text, encoding="utf-8")
    subprocess.run(["mcs", "-optimize", "a.cs"], cwd=folder, check=True)
    return subprocess.check_output(["mono", "a.exe", *arguments], cwd=folder, encoding="utf-8").splitlines()


@needs("mcs")
def test_a_decryptor_runs_at_each_site_whose_arguments_are_known(ask, tmp_path):
    (shut,) = built(tmp_path, SOURCE.read_text(), "http://example.org/gate")
    opened, unmasked, _ = built(tmp_path, SOURCE.read_text().replace("@SHUT@", shut))
    found = ask("emulate", tmp_path / "a.exe", target="Vault::Open", mode="sites")
    assert ([site["text"] for site in found["sites"]], found["status"]) == ([opened], "complete")
    known, unknown = ask("emulate", tmp_path / "a.exe", target="Vault::Unmask", mode="sites")["sites"]
    assert known["text"] == unmasked and "text" not in unknown and "argument" in unknown["problem"]


@needs("mcs")
def test_an_endless_loop_and_a_call_with_no_model_end_with_their_reasons(ask, tmp_path):
    source = """class P {
        static string Spin(int n) { while (n != 1) n += 2; return ""; }
        static string Host(int n) { return System.Environment.MachineName; }
        static void Main(string[] a) { if (a.Length > 9) Spin(2); if (a.Length > 9) Host(1); } }"""
    built(tmp_path, source)
    for name, reason in (("Spin", "time ran out"), ("Host", "get_MachineName has no model")):
        found = ask("emulate", tmp_path / "a.exe", target=f"P::{name}", mode="sites", time_limit=0.3)
        assert found["status"] == "partial" and reason in found["sites"][0]["problem"]
