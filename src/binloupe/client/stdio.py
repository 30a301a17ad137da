"""A server as a supervised child process."""

import json
import os
import queue
import random
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, NamedTuple

from binloupe.client.channel import (
    LARGEST_MESSAGE,
    Deadline,
    Listener,
    Message,
    answer_to,
    encode,
    is_response,
)
from binloupe.client.errors import ConnectionFailed

_TAIL_LINES, _TAIL_LINE_BYTES = 20, 500
_GRACE_SECONDS = 2
# It waits for the end of its input, which comes however this process dies, and then ends the child's group.
_GUARDIAN = f'read _; sleep {_GRACE_SECONDS}; kill -s KILL -- "-$0"'


class Backoff(NamedTuple):
    first: float = 0.5
    longest: float = 30
    attempts: int = 8
    """Restarts in a row with no answered call between them."""

    def delay(self, failures: int) -> float:
        """Jitter keeps several clients from restarting in step."""
        return min(self.first * 2.0 ** min(failures - 1, 60), self.longest) * random.uniform(0.5, 1)


class Stdio:
    """How to start a server. `env` is added to this process's environment.

    A child that dies is started again by the next call. One that lets `silent_timeouts` calls in a row run out
    without a word counts as hung, and is replaced.
    """

    def __init__(
        self,
        command: Sequence[str | os.PathLike[str]],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        startup_timeout: float = 30,
        backoff: Backoff | None = None,
        silent_timeouts: int = 3,
    ) -> None:
        if isinstance(command, str) or not command:
            raise ValueError("command must be a list of words; no shell is involved")
        self.command = [os.fspath(word) for word in command]
        self.env = {**os.environ, **(env or {})}
        self.cwd = cwd
        self.startup_timeout = startup_timeout
        self.backoff = backoff or Backoff()
        self.silent_timeouts = silent_timeouts
        self._child: _Child | None = None
        self._failures = 0
        self._not_before: float | None = None

    @property
    def pid(self) -> int | None:
        return self._child.process.pid if self._child and self._child.alive else None

    def reset(self) -> None:
        """Try again after giving up."""
        self._failures, self._not_before = 0, None

    def connect(self, deadline: Deadline) -> "_Child":
        if last := self._child:
            self._back_off(last, deadline)
        try:
            self._child = _Child(self)
        except OSError as error:
            raise ConnectionFailed(
                f"Cannot start {self.command[0]}: {error.strerror}.", passing=False
            ) from None
        self._not_before = None
        return self._child

    def _back_off(self, last: "_Child", deadline: Deadline) -> None:
        if self._not_before is None:
            self._failures = 1 if last.served else self._failures + 1
            self._not_before = last.ended_at + self.backoff.delay(self._failures)
        if self._failures > self.backoff.attempts:
            message = f"Gave up after {self.backoff.attempts} restarts. {last.obituary()}"
            raise ConnectionFailed(message, passing=False)
        wait = max(self._not_before - time.monotonic(), 0)
        if not deadline.allows(wait):
            raise ConnectionFailed(f"The next restart is in {wait:.1f} s. {last.obituary()}", passing=False)
        time.sleep(wait)

    def close(self) -> None:
        if self._child:
            self._child.close()


class _Child:
    def __init__(self, options: Stdio) -> None:
        self._options = options
        self.version = ""
        self.alive = True
        self.served = False
        self.ended_at = time.monotonic()
        self._lock = threading.Lock()
        self._closing = threading.Lock()
        self._waiting: dict[object, queue.SimpleQueue[Message | None]] = {}
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._tail: deque[str] = deque(maxlen=_TAIL_LINES)
        self._silences = 0
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            options.command,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=options.env,
            cwd=options.cwd,
            start_new_session=True,
        )
        self._guardian = None
        if os.name == "posix":
            null, script = subprocess.DEVNULL, ["/bin/sh", "-c", _GUARDIAN, str(self.process.pid)]
            self._guardian = subprocess.Popen(
                script, stdin=pipe, stdout=null, stderr=null, start_new_session=True
            )
        self._complaints = self._thread(self._read_complaints, self.process.stderr)
        self._reader = self._thread(self._read, self.process.stdout)
        self._thread(self._write, self.process.stdin)
        self._thread(self._watch)

    @staticmethod
    def _thread(work: Callable[..., None], *arguments: object) -> threading.Thread:
        thread = threading.Thread(target=work, args=arguments, daemon=True)
        thread.start()
        return thread

    def _watch(self) -> None:
        """A grandchild can keep the pipes open after the child is gone."""
        self.process.wait()
        self._reader.join(0.2)
        self.close()

    def _write(self, stream: IO[bytes]) -> None:
        """In a thread, since a hung child lets its pipe fill, and a caller must still time out."""
        with suppress(OSError), stream:
            while (line := self._outbox.get()) is not None:
                stream.write(line)
                stream.flush()

    def _read_complaints(self, stream: IO[bytes]) -> None:
        with stream:
            while line := stream.readline(_TAIL_LINE_BYTES):
                self._tail.append(line.decode(errors="replace").rstrip())

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            while line := stream.readline(LARGEST_MESSAGE):
                try:
                    message = json.loads(line)
                except (ValueError, RecursionError):
                    message = None
                if isinstance(message, dict) and message.get("jsonrpc") == "2.0":
                    self._deliver(message)
                elif line.strip():
                    self._tail.append(f"(stdout) {line[:_TAIL_LINE_BYTES].decode(errors='replace').rstrip()}")
        self.close()

    def _deliver(self, message: Message) -> None:
        self._silences = 0
        if "method" in message and "id" in message:
            self._outbox.put(encode(answer_to(message)) + b"\n")
            return
        params = message.get("params")
        key = (
            message.get("id")
            if is_response(message)
            else isinstance(params, dict) and params.get("progressToken")
        )
        if isinstance(key, int) and (inbox := self._waiting.get(key)):
            inbox.put(message)

    def _last_words(self) -> str:
        lines = (line if line.isprintable() else ascii(line)[1:-1] for line in list(self._tail))
        return "".join(f"\n  {line}" for line in lines)

    def obituary(self) -> str:
        self._complaints.join(0.5)
        return f"{self._options.command[0]} ended with status {self.process.poll()}.{self._last_words()}"

    def send(self, message: Message, deadline: Deadline) -> None:
        self._outbox.put(encode(message) + b"\n")

    def exchange(self, request: Message, deadline: Deadline, listener: Listener | None) -> Message:
        inbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        with self._lock:
            if not self.alive:
                raise ConnectionFailed(self.obituary())
            self._waiting[request["id"]] = inbox
        try:
            self.send(request, deadline)
            while (message := self._next(inbox, deadline)) and not is_response(message):
                if listener:
                    listener(message)
        finally:
            with self._lock:
                del self._waiting[request["id"]]
        if message is None:
            raise ConnectionFailed(self.obituary(), maybe_executed=True)
        self.served |= request["method"] not in ("initialize", "server/discover", "tools/list")
        return message

    def _next(self, inbox: "queue.SimpleQueue[Message | None]", deadline: Deadline) -> Message | None:
        try:
            return inbox.get(timeout=deadline.left())
        except (queue.Empty, TimeoutError):
            self._silences += 1
            if self._silences >= self._options.silent_timeouts or not self.version:
                self._signal(signal.SIGKILL if os.name == "posix" else signal.SIGTERM)
                self.close()
            raise deadline.expired(self._last_words()) from None

    def _signal(self, number: int) -> None:
        with suppress(OSError):
            if os.name == "posix":
                os.killpg(self.process.pid, number)
            else:
                self.process.kill()

    def close(self) -> None:
        """Close its input, then ask it to end, then make it. Whatever it started goes with it."""
        with self._closing:
            with self._lock:
                if not self.alive:
                    return
                self.alive, self.ended_at = False, time.monotonic()
            self._outbox.put(None)
            for number in (signal.SIGTERM, getattr(signal, "SIGKILL", signal.SIGTERM)):
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(_GRACE_SECONDS)
                self._signal(number)
            self.process.wait()
            if self._guardian:
                self._guardian.kill()
                self._guardian.communicate()
            with self._lock:
                for inbox in self._waiting.values():
                    inbox.put(None)
