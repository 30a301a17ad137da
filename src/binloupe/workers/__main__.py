"""The inside of a worker: `python -m binloupe.workers MODULE,… [SOCKET]`.

With a socket, this process imports the modules once and forks a child for each task. A child starts from the same
state every time, so no answer depends on an earlier one, and killing it loses nothing. Without a socket, this
process runs one task on its standard streams.
"""

import ctypes
import gc
import importlib
import os
import pkgutil
import selectors
import signal
import socket
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NoReturn

from msgspec import Raw, Struct, json

from binloupe.model.errors import BinloupeError, Code
from binloupe.workers.confinement import confine, require_all
from binloupe.workers.protocol import Done, Failed, Order, Report
from binloupe.workers.task import Readable, Writable, paths_in

_SET_PARENT_DEATH_SIGNAL = 1
_BACKGROUND_NICENESS = 10


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    failure = _preload(sys.argv[1].split(","))
    if len(sys.argv) > 2:
        _fork_on_demand(failure, socket.socket(fileno=int(sys.argv[2])))
    _work(failure, sys.stdin.buffer, replies)


def _preload(modules: list[str]) -> Failed | None:
    # Imports make no garbage worth finding, and frozen objects keep their pages shared after a fork.
    gc.disable()
    try:
        for name in filter(None, modules):
            importlib.import_module(name)
    except Exception as error:
        return Failed(
            Code.INTERNAL, f"A worker could not start: {_describe(error)}.", "Run `binloupe doctor`."
        )
    gc.freeze()
    gc.set_threshold(50_000, 20, 50)
    gc.enable()
    return None


def _describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {str(error)[:300]} ({Path(frame.filename).name}:{frame.lineno})"


def _work(failure: Failed | None, orders: BinaryIO, replies: BinaryIO) -> NoReturn:
    def send(message: Struct) -> None:
        replies.write(json.encode(message) + b"\n")
        replies.flush()

    def outcome() -> Done | Failed:
        order = json.decode(orders.readline(), type=Order)
        if failure:
            return failure
        _limit(order)
        if order.verbose > 1:
            import logging

            logging.basicConfig(format="%(message)s")
            logging.getLogger("binloupe").setLevel(logging.DEBUG)
        try:
            task = json.decode(order.task, type=pkgutil.resolve_name(order.kind))
            if task.in_background and sys.platform != "win32":
                os.nice(_BACKGROUND_NICENESS)
            if order.require_sandbox:
                require_all()
            confine(paths_in(task, Readable), paths_in(task, Writable))
            send(Report(task.activity))
            result = task.run(lambda *now: send(Report(*now)))
            return Done(Raw(json.encode(result)))
        except BinloupeError as error:
            return Failed(error.code, error.message, error.hint)
        except MemoryError:
            hint = "Raise it with `binloupe config set worker_memory_mb`."
            return Failed(Code.OUT_OF_MEMORY, f"The work needed more than {order.memory_mb} MB.", hint)
        except Exception as error:
            traceback.print_exc()
            return Failed(Code.INTERNAL, f"The analysis failed: {_describe(error)}.")

    try:
        send(outcome())
    finally:
        # Freeing a large analysis object by object takes a noticeable time, and achieves nothing.
        os._exit(0)


def _limit(order: Order) -> None:
    if sys.platform == "win32":
        return
    import resource

    # The front process keeps the time. This one only ends a worker that has lost it.
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: int(order.seconds) + 10}
    if sys.platform == "linux":
        preloaded = int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize()
        limits[resource.RLIMIT_AS] = preloaded + (order.memory_mb << 20)
    for kind, value in limits.items():
        # This fails only where a tighter limit is already set.
        with suppress(ValueError):
            resource.setrlimit(kind, (value, value))


def _fork_on_demand(failure: Failed | None, requests: socket.socket) -> NoReturn:
    """Each request brings two sockets: the child's channel, and a leash.

    When the front process lets go of the leash, on purpose or by dying, the child is killed and reaped, and
    its exit status is sent back along the leash.
    """
    children: dict[socket.socket, int] = {}
    selector = selectors.DefaultSelector()
    selector.register(requests, selectors.EVENT_READ, requests)
    while True:
        for ready in [key.data for key, _ in selector.select()]:
            if ready is not requests:
                selector.unregister(ready)
                os.kill(children[ready], signal.SIGKILL)
                status = os.waitstatus_to_exitcode(os.waitpid(children.pop(ready), 0)[1])
                with ready, suppress(OSError):
                    ready.sendall(b"%d" % status)
                continue
            descriptors = socket.recv_fds(requests, 1, 2)[1]
            if not descriptors:
                for child in children.values():
                    os.kill(child, signal.SIGKILL)
                os._exit(0)
            channel, leash = (socket.socket(fileno=descriptor) for descriptor in descriptors)
            if (child := os.fork()) == 0:
                for inherited in (selector, requests, leash, *children):
                    inherited.close()
                if sys.platform == "linux":
                    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
                _work(failure, channel.makefile("rb"), channel.makefile("wb"))
            channel.close()
            children[leash] = child
            selector.register(leash, selectors.EVENT_READ, leash)


if __name__ == "__main__":
    main()
