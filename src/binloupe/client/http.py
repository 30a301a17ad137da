"""Streamable HTTP, over a pool of kept-alive connections."""

import base64
import json
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http.client import BadStatusLine, HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import NoReturn
from urllib.parse import urlsplit

from binloupe.client.channel import (
    LARGEST_MESSAGE,
    Deadline,
    Listener,
    Message,
    answer_to,
    encode,
    is_response,
)
from binloupe.client.errors import ClientError, ConnectionFailed, ProtocolError, SessionLost
from binloupe.client.sse import EventStream

STATELESS = "2026-07-28"
"""From this revision on there is no handshake, and every request describes itself."""
_MOST_IDLE = 16
_MOST_FRUITLESS_RESUMPTIONS = 3
_DRAIN_SECONDS = 0.05


class Reply:
    def __init__(self, response: HTTPResponse, sock: socket.socket, deadline: Deadline) -> None:
        self.response = response
        self.deadline = deadline
        self._socket = sock

    def chunks(self) -> Iterator[bytes]:
        size = 0
        while not self.response.isclosed():
            self._socket.settimeout(self.deadline.left())
            if not (chunk := self.response.read1(1 << 20)):
                if self.response.length:
                    raise ConnectionResetError("the reply was cut short")
                self.response.close()
                return
            if (size := size + len(chunk)) > LARGEST_MESSAGE:
                raise ProtocolError(f"The reply is larger than {LARGEST_MESSAGE >> 20} MB.")
            yield chunk

    def body(self) -> bytes:
        return b"".join(self.chunks())

    def finish(self) -> bool:
        """Read to the end if that is near, so that the connection can serve again."""
        self.deadline = Deadline(_DRAIN_SECONDS)
        with suppress(OSError, HTTPException, ClientError):
            self.body()
            return not self.response.will_close
        return False


class Http:
    """How to reach a server by URL. Redirects are not followed, so a token goes to no other place."""

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
        connect_timeout: float = 10,
    ) -> None:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(f"{url!r} is not an HTTP URL")
        self.host = parts.hostname
        self.startup_timeout = float("inf")
        self._address = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
        self._kind = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        self._path = (parts.path or "/mcp") + (f"?{parts.query}" if parts.query else "")
        self._headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        self._connect_timeout = connect_timeout
        self._lock = threading.Lock()
        self._idle: list[HTTPConnection] = []
        self.place = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path or '/mcp'}"

    def connect(self, deadline: Deadline) -> "_Session":
        return _Session(self)

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _connection(self, deadline: Deadline) -> HTTPConnection:
        while True:
            with self._lock:
                if not self._idle:
                    break
                connection = self._idle.pop()
            if _is_quiet(connection.sock):
                return connection
            connection.close()
        connection = self._kind(*self._address, timeout=min(deadline.left(), self._connect_timeout))
        try:
            connection.connect()
        except OSError as error:
            raise ConnectionFailed(f"Cannot connect to {self.place}: {error.strerror or error}.") from None
        return connection

    @contextmanager
    def request(
        self, method: str, body: bytes | None, headers: Mapping[str, str], deadline: Deadline
    ) -> Iterator[Reply]:
        connection = self._connection(deadline)
        reply, reusable = None, False
        try:
            # The connection lets go of its socket when a reply says that it will close.
            sock = connection.sock
            sock.settimeout(deadline.left())
            connection.request(method, self._path, body, {**self._headers, **headers})
            reply = Reply(connection.getresponse(), sock, deadline)
            yield reply
            reusable = reply.finish()
        except ClientError:
            raise
        except TimeoutError:
            raise deadline.expired() from None
        except (OSError, HTTPException) as error:
            if type(error) is BadStatusLine:
                raise ProtocolError(f"{self.place} does not speak HTTP.") from None
            raise ConnectionFailed(
                f"The connection to {self.place} broke: {error}.", maybe_executed=True
            ) from None
        finally:
            if reply:
                reply.response.close()
            with self._lock:
                if reusable and len(self._idle) < _MOST_IDLE:
                    self._idle.append(connection)
                else:
                    connection.close()


def _is_quiet(sock: socket.socket) -> bool:
    """An idle connection that can be read has been closed by the server."""
    sock.setblocking(False)
    try:
        socket.socket.recv(sock, 1, socket.MSG_PEEK)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False


def _header_value(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


class _Session:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._id = ""
        self.version = ""
        self.alive = True

    def _headers(self, message: Message) -> dict[str, str]:
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        if self._id:
            headers["Mcp-Session-Id"] = self._id
        if self.version:
            headers["MCP-Protocol-Version"] = self.version
        if self.version >= STATELESS and "method" in message:
            headers["Mcp-Method"] = message["method"]
            if name := message["params"].get("name") or message["params"].get("uri"):
                headers["Mcp-Name"] = _header_value(name)
        return headers

    def _refusal(self, reply: Reply, *, maybe_executed: bool) -> Message:
        """A JSON-RPC error that came with an error status. Anything else is raised."""
        status, text = reply.response.status, reply.body()[:100_000].decode(errors="replace")
        said = f"{self._http.place} answered {status} {reply.response.reason}: {text[:200]!a}"
        if status == 404 and self._id:
            self.alive = False
            raise SessionLost(said, maybe_executed=maybe_executed)
        if status in (401, 403, 421):
            raise ConnectionFailed(said, passing=False)
        if status in (429, 502, 503, 504):
            raise ConnectionFailed(said, maybe_executed=maybe_executed or status in (502, 504))
        with suppress(ValueError):
            if isinstance(message := json.loads(text), dict) and isinstance(message.get("error"), dict):
                return message
        raise ProtocolError(said)

    def send(self, message: Message, deadline: Deadline) -> None:
        with self._http.request("POST", encode(message), self._headers(message), deadline) as reply:
            if reply.response.status >= 300:
                self._refusal(reply, maybe_executed=False)

    def exchange(self, request: Message, deadline: Deadline, listener: Listener | None) -> Message:
        stream = EventStream()
        with self._http.request("POST", encode(request), self._headers(request), deadline) as reply:
            response = reply.response
            if response.status != 200:
                return self._refusal(reply, maybe_executed=False)
            if request["method"] == "initialize":
                self._id = response.getheader("Mcp-Session-Id", "")
            if response.headers.get_content_type() != "text/event-stream":
                return self._match(reply.body(), request, deadline, listener) or self._not_mcp("no response")
            if found := self._listen(reply, stream, request, listener):
                return found
        return self._resume(stream, request, deadline, listener)

    def _listen(
        self, reply: Reply, stream: EventStream, request: Message, listener: Listener | None
    ) -> Message | None:
        """None if the stream ends or breaks first."""

        def chunks() -> Iterator[bytes]:
            with suppress(ConnectionError, HTTPException):
                yield from reply.chunks()

        found = (self._match(data, request, reply.deadline, listener) for data in stream.messages(chunks()))
        return next(filter(None, found), None)

    def _resume(
        self, stream: EventStream, request: Message, deadline: Deadline, listener: Listener | None
    ) -> Message:
        """Asking for the rest of a stream does not run the request again."""
        fruitless = 0
        while stream.last_id and fruitless < _MOST_FRUITLESS_RESUMPTIONS:
            time.sleep(min(stream.retry_seconds, deadline.left()))
            seen = stream.last_id
            headers = {**self._headers({}), "Accept": "text/event-stream", "Last-Event-ID": seen}
            with suppress(ConnectionFailed), self._http.request("GET", None, headers, deadline) as reply:
                if reply.response.status != 200:
                    break
                if found := self._listen(reply, stream, request, listener):
                    return found
            fruitless = fruitless + 1 if stream.last_id == seen else 0
        raise ConnectionFailed(
            f"The stream from {self._http.place} ended with no answer.", maybe_executed=True
        )

    def _match(
        self, data: str | bytes, request: Message, deadline: Deadline, listener: Listener | None
    ) -> Message | None:
        try:
            message = json.loads(data)
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            self._not_mcp(ascii(data[:200]))
        if is_response(message):
            return message if message.get("id") in (request["id"], None) else None
        if "id" in message and "method" in message:
            self.send(answer_to(message), deadline)
        elif listener:
            listener(message)
        return None

    def _not_mcp(self, what: str) -> NoReturn:
        raise ProtocolError(f"{self._http.place} did not answer in JSON-RPC: {what}.")

    def close(self) -> None:
        if self.alive and self._id:
            with suppress(ClientError), self._http.request("DELETE", None, self._headers({}), Deadline(1)):
                pass
        self.alive = False
