"""`binloupe-shield-python`: this Python, but with a `zugashield_mcp` package that starts binloupe's shield.

ZugaShield's plugin lets its user choose the interpreter and nothing else. The package is on no other path, since
its name belongs to another project.
"""

import os
import subprocess
import sys
from pathlib import Path


def main() -> None:
    folders = (str(Path(__file__).with_name("shim")), os.environ.get("PYTHONPATH"))
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, folders))}
    # -P keeps the working folder, which an agent may write to, off the path.
    command = [sys.executable, "-P", *sys.argv[1:]]
    if os.name == "nt":
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)
