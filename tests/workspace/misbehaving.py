"""A worker that does as it is told, for testing the limits."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from binloupe.workers.task import Readable, Task, Writable


class Misbehave(Task[int]):
    activity = "Misbehaving"
    # It prints as it is imported, which must not disturb the replies.
    preloads = ("this",)

    act: str
    subject: str = ""
    given: Readable = b""
    scratch: Writable = b""

    def run(self, report) -> int:
        return run(self, report)


class Unloadable(Misbehave):
    preloads = ("absent",)


runs = []


def send(kind, address):
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET, kind) as connection:
        connection.connect(address)
        connection.send(b"hello")


ATTEMPTS = {
    "read": lambda path: Path(path).read_bytes(),
    "list": lambda path: list(Path(path).iterdir()),
    "write": lambda path: Path(path).write_text("changed"),
    "truncate": lambda path: os.truncate(path, 0),
    "remove": lambda path: Path(path).unlink(),
    "chmod": lambda path: Path(path).chmod(0o666),
    "link": lambda path: Path(path).symlink_to("../other"),
    "tcp": lambda port: send(socket.SOCK_STREAM, ("127.0.0.1", int(port))),
    "udp": lambda port: send(socket.SOCK_DGRAM, ("127.0.0.1", int(port))),
    "unix": lambda path: send(socket.SOCK_STREAM, path),
    "start": lambda _: subprocess.run([sys.executable, "-S", "-c", ""], check=True),
    "signal": lambda process: os.kill(int(process), 0),
}


def run(task, report):
    if task.act in ATTEMPTS:
        try:
            ATTEMPTS[task.act](task.subject)
        except PermissionError:
            return 0
        return 1
    report(str(os.getpid()), 0.5)
    runs.append(task.act)
    if task.act == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if task.act == "hoard":
        return len(bytearray(500 << 20))
    while task.act == "spin":
        time.monotonic()
    return len(runs) + sum("SECRET" in name for name in os.environ)
