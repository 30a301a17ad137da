"""A worker that does as it is told, for testing the limits."""

import os
import signal
import time

from msgspec import Struct


class Task(Struct):
    act: str


TASK = Task
runs = []


def preload():
    print("noise on standard output")


def run(task, report):
    report(str(os.getpid()), 0.5)
    runs.append(task.act)
    if task.act == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if task.act == "hoard":
        return len(bytearray(500 << 20))
    while task.act == "spin":
        time.monotonic()
    return len(runs) + sum("SECRET" in name for name in os.environ)
