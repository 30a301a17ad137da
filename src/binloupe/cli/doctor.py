"""`binloupe doctor`: does everything load, and how does a host start the server?"""

import json
import platform
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import click

from binloupe import __version__
from binloupe.cli import output
from binloupe.model.errors import BinloupeError
from binloupe.model.extras import EXTRAS, install_command, is_installed
from binloupe.model.shell_quoting import command_line
from binloupe.operations.framework.views import Source, Table, View
from binloupe.store.folders import folders
from binloupe.store.privacy import private_folder
from binloupe.store.settings import load_settings, settings_path

# The distribution, the module that shows whether it works, and what needs it.
_PARTS = (
    ("lief", "binloupe.formats.elf", "reading PE, ELF and Mach-O"),
    ("numpy", "numpy", "indexing"),
    ("iced-x86", "iced_x86", "x86 code"),
    ("capstone", "capstone", "ARM code"),
    ("pypcode", "pypcode", "pseudocode"),
    ("mcp", "binloupe.server.run", "the MCP server"),
    ("google-re2", "re2", "regular expressions"),
    ("rapidfuzz", "rapidfuzz", "fuzzy search"),
    ("textual", "binloupe.tui.app", "the terminal workbench"),
)
_EXTRAS = (
    ("archives", "py7zr", "py7zr"),
    ("archives", "pyzipper", "pyzipper"),
    ("assembler", "keystone-engine", "keystone"),
    ("capa", "flare-capa", "capa.rules"),
    ("cluster", "distributed", "distributed"),
    ("emulate", "unicorn", "unicorn"),
    ("emulate", "z3-solver", "z3"),
    ("flirt", "python-flirt", "flirt"),
    ("hashes", "py-tlsh", "tlsh"),
    ("speakeasy", "speakeasy-emulator", "speakeasy"),
    ("yara", "yara-x", "yara_x"),
)
_PROBE = """\
import importlib, importlib.metadata, sys
importlib.import_module(sys.argv[2])
print(importlib.metadata.version(sys.argv[1]))"""


class Check(NamedTuple):
    name: str
    ok: bool
    detail: str


def _check_import(distribution: str, module: str, purpose: str) -> Check:
    """In a process of its own, since a broken native library can take the interpreter down."""
    command = [sys.executable, "-P", "-c", _PROBE, distribution, module]
    try:
        probe = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=120, check=False
        )
    except subprocess.TimeoutExpired:
        return Check(distribution, False, f"Needed for {purpose}. Importing it does not finish.")
    if probe.returncode == 0:
        return Check(distribution, True, probe.stdout.split()[-1])
    lines = probe.stderr.strip().splitlines() or [f"exit status {probe.returncode}"]
    place = next((line.strip() for line in reversed(lines) if line.startswith('  File "')), "")
    return Check(distribution, False, f"Needed for {purpose}. {lines[-1]} {place}".strip())


def _check_home() -> list[Check]:
    try:
        cache = folders().cache
    except BinloupeError as error:
        return [Check("folders", False, str(error))]
    try:
        load_settings()
        checks = [Check("settings", True, str(settings_path()))]
    except BinloupeError as error:
        checks = [Check("settings", False, str(error))]
    try:
        private_folder(cache)
        tempfile.TemporaryFile(dir=cache).close()
    except OSError as error:
        return [*checks, Check("cache", False, f"Cannot write {cache}: {error.strerror}")]
    return [*checks, Check("cache", True, str(cache))]


def _host_settings() -> dict[str, str]:
    # Hosts start servers with a bare environment, in which a command's name alone may not be found.
    command, arguments = sys.executable, ["-P", "-m", "binloupe", "serve"]
    server = {"command": command, "args": arguments}
    return {
        "Claude Code": command_line(["claude", "mcp", "add", "binloupe", "--", command, *arguments]),
        "Claude Desktop, Cursor, Windsurf, Gemini CLI": json.dumps({"mcpServers": {"binloupe": server}}),
        "VS Code (.vscode/mcp.json)": json.dumps({"servers": {"binloupe": {"type": "stdio", **server}}}),
        "Codex (~/.codex/config.toml)": (
            f"[mcp_servers.binloupe]\ncommand = {json.dumps(command)}\nargs = {json.dumps(arguments)}"
        ),
    }


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def doctor(as_json: bool) -> None:
    """Check the installation. Also prints the settings for MCP hosts."""
    with ThreadPoolExecutor(2) as pool:
        installed = [
            (name, module, f"the extra `{extra}`") for extra, name, module in _EXTRAS if is_installed(extra)
        ]
        checks = [*pool.map(lambda part: _check_import(*part), [*_PARTS, *installed]), *_check_home()]
    from binloupe.workers.confinement import protections

    absent = {extra: purpose for extra, (_, purpose) in EXTRAS.items() if not is_installed(extra)}
    sandbox = protections()
    hosts = _host_settings()
    if as_json:
        report = {"version": __version__, "checks": [check._asdict() for check in checks], "hosts": hosts}
        output.show_json(report | {"missing_extras": list(absent), "sandbox": sandbox})
    else:
        views: list[View] = [
            f"binloupe {__version__} on Python {platform.python_version()}, {platform.platform()}",
            Table(
                ("part", "state", "detail"), [(c.name, "ok" if c.ok else "FAILED", c.detail) for c in checks]
            ),
            Table(
                (), [(rule, "active" if on else "NOT ENFORCED") for rule, on in sandbox.items()], "A worker"
            ),
            Table(
                (),
                [(*pair, install_command(pair[0])) for pair in absent.items()],
                "Extras that are not installed",
            ),
        ]
        output.show(views + [Source(f"{host}:\n{text}", "text") for host, text in hosts.items()])
    sys.exit(0 if all(check.ok for check in checks) else 1)
