"""The client: one handshake, and the rules for when a call may be sent again."""

import itertools
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Self

from binloupe import __version__
from binloupe.client.channel import Channel, Deadline, Listener, Message, Transport
from binloupe.client.errors import (
    ClientError,
    ConnectionFailed,
    ProtocolError,
    RpcError,
    SessionLost,
    TimedOut,
    ToolError,
)
from binloupe.client.http import STATELESS, Http
from binloupe.client.results import Tool, ToolResult

Progress = Callable[[float, float | None, str], None]
"""Gets how far the work is, the total if known, and a message."""
_REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_IDENTITY = {"name": "binloupe.client", "version": __version__}
_ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientInfo": _IDENTITY,
    "io.modelcontextprotocol/clientCapabilities": {},
}
_NO_HANDSHAKE = (-32601, -32022)
_MOST_RESENDS = 2
_MOST_PAGES = 1000


class Stats(NamedTuple):
    calls: int
    errors: int
    handshakes: int
    resends: int


class Client:
    """For any MCP server: `Client("http://127.0.0.1:8745/mcp")` or `Client(Stdio(["binloupe", "serve"]))`.

    It connects at the first call. Once it has, a call waits up to `reconnect_timeout` for a server that has
    gone to come back.
    """

    def __init__(
        self,
        server: str | Transport,
        *,
        token: str | None = None,
        timeout: float = 120,
        reconnect_timeout: float = 10,
    ) -> None:
        self.transport: Transport = Http(server, token=token) if isinstance(server, str) else server
        self.timeout = timeout
        self.reconnect_timeout = reconnect_timeout
        self._greeting: Message = {}
        self._channel: Channel | None = None
        self._tools: dict[str, Tool] | None = None
        self._ids = itertools.count(1)
        self._connecting = threading.Lock()
        self._counting = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._close_transport = weakref.finalize(self, self.transport.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        still_open = self._close_transport.detach()
        if still_open and self._channel:
            self._channel.close()
        self.transport.close()

    @property
    def stats(self) -> Stats:
        return Stats(*(self._counts[name] for name in Stats._fields))

    def _count(self, name: str) -> None:
        with self._counting:
            self._counts[name] += 1

    # What users call

    def connect(self) -> Message:
        """Shake hands now, if that has not happened. Returns the server's name, capabilities and instructions."""
        self._connected(Deadline(self.timeout))
        return self._greeting

    def call(self, tool: str, /, **arguments: Any) -> Any:
        """A tool's payload. Every keyword is the tool's own, `timeout` included."""
        return self.call_tool(tool, arguments).payload

    def call_tool(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        repeatable: bool | None = None,
        progress: Progress | None = None,
    ) -> ToolResult:
        """The whole result. `repeatable` overrides the server's hints on whether it is safe to send twice."""
        self._count("calls")
        try:
            params = {"name": tool, "arguments": dict(arguments or {})}
            reply = self.request(
                "tools/call", params, timeout=timeout, repeatable=repeatable, progress=progress
            )
            content = reply.get("content", [])
            if reply.get("resultType", "complete") != "complete" or not isinstance(content, list):
                raise ProtocolError(f"{tool} gave a kind of result that this client does not support.")
            items = [item for item in content if isinstance(item, dict)]
            result = ToolResult(
                items, reply.get("structuredContent"), bool(reply.get("isError")), reply.get("_meta") or {}
            )
            if result.is_error:
                raise ToolError(tool, result.text, result.payload)
        except ClientError:
            self._count("errors")
            raise
        return result

    def tools(self, *, refresh: bool = False, timeout: float | None = None) -> dict[str, Tool]:
        """Every page of `tools/list`, by name. It is remembered until the next handshake."""
        found = self._tools
        if found is None or refresh:
            try:
                listed = map(Tool.from_json, self.pages("tools/list", "tools", timeout=timeout))
                found = self._tools = {tool.name: tool for tool in listed}
            except (KeyError, TypeError, AttributeError):
                raise ProtocolError("The list of tools is malformed.") from None
        return dict(found)

    def read_resource(self, uri: str) -> list[Message]:
        contents: list[Message] = self.request("resources/read", {"uri": uri}).get("contents", [])
        return contents

    def ping(self) -> None:
        self.connect()
        self.request("server/discover" if self._channel and self._channel.version >= STATELESS else "ping")

    def pages(self, method: str, field: str, *, timeout: float | None = None) -> list[Any]:
        """All pages of a listing, such as `resources/list`."""
        items: list[Any] = []
        params: Message = {}
        for _ in range(_MOST_PAGES):
            page = self.request(method, params, timeout=timeout)
            items += page.get(field) or []
            if page.get("nextCursor") is None:
                return items
            params = {"cursor": page["nextCursor"]}
        raise ProtocolError(f"The pages of {method} do not end.")

    def request(
        self,
        method: str,
        params: Message | None = None,
        *,
        timeout: float | None = None,
        repeatable: bool | None = None,
        progress: Progress | None = None,
    ) -> Message:
        """Any JSON-RPC request, and its result."""
        deadline = Deadline(self.timeout if timeout is None else timeout)
        patience: Deadline | None = None
        resends, pause = 0, 0.0
        while True:
            try:
                return self._exchange(self._connected(deadline), method, params or {}, deadline, progress)
            except ConnectionFailed as error:
                patience = patience or Deadline(self.reconnect_timeout)
                if not error.passing or not self._counts["handshakes"]:
                    raise
                if error.maybe_executed:
                    resends += 1
                    if resends > _MOST_RESENDS or not self._may_repeat(method, params, repeatable, deadline):
                        raise
                    self._count("resends")
                elif not (isinstance(error, SessionLost) and not pause) and not (
                    patience.allows(pause) and deadline.allows(pause)
                ):
                    raise
            time.sleep(pause)
            pause = min(pause * 2 or 0.05, 0.5)

    # How it is done

    def _may_repeat(
        self, method: str, params: Message | None, repeatable: bool | None, deadline: Deadline
    ) -> bool:
        if repeatable is not None:
            return repeatable
        if method != "tools/call":
            return method.endswith(("/list", "/read", "/get", "/discover", "ping"))
        try:
            tool = self.tools(timeout=deadline.left()).get((params or {})["name"])
        except ClientError:
            return False
        return tool is not None and tool.repeatable

    def _connected(self, deadline: Deadline) -> Channel:
        """However many threads find the session gone, one of them makes the next."""
        if (channel := self._channel) and channel.alive:
            return channel
        if not self._connecting.acquire(timeout=deadline.left()):
            raise deadline.expired()
        try:
            if not self._close_transport.alive:
                raise ConnectionFailed("The client is closed.", passing=False)
            if not (self._channel and self._channel.alive):
                channel = self.transport.connect(deadline)
                try:
                    self._greeting = self._shake_hands(channel, deadline)
                except BaseException as error:
                    channel.close()
                    if isinstance(error, ConnectionFailed):
                        # It is the caller's request that this is about, and that was never sent.
                        error.maybe_executed = False
                    raise
                self._channel, self._tools = channel, None
                self._count("handshakes")
            return self._channel
        finally:
            self._connecting.release()

    def _shake_hands(self, channel: Channel, deadline: Deadline) -> Message:
        if deadline.allows(self.transport.startup_timeout):
            deadline = Deadline(self.transport.startup_timeout)
        offer = {"protocolVersion": _REVISIONS[0], "capabilities": {}, "clientInfo": _IDENTITY}
        try:
            greeting = self._exchange(channel, "initialize", offer, deadline)
        except RpcError as error:
            if error.code not in _NO_HANDSHAKE:
                raise
            channel.version = STATELESS
            return self._exchange(channel, "server/discover", {}, deadline)
        if greeting.get("protocolVersion") not in _REVISIONS:
            raise ProtocolError(
                f"The server speaks revision {greeting.get('protocolVersion')!r}, which is unknown."
            )
        channel.version = greeting["protocolVersion"]
        channel.send({"jsonrpc": "2.0", "method": "notifications/initialized"}, deadline)
        return greeting

    def _exchange(
        self,
        channel: Channel,
        method: str,
        params: Message,
        deadline: Deadline,
        progress: Progress | None = None,
    ) -> Message:
        number = next(self._ids)
        meta = {
            **(_ENVELOPE if channel.version >= STATELESS else {}),
            **({"progressToken": number} if progress else {}),
        }
        params = {**params, "_meta": {**params.get("_meta", {}), **meta}} if meta else params
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        try:
            response = channel.exchange(request, deadline, progress and _relay(progress))
        except (TimedOut, KeyboardInterrupt):
            if method != "initialize":
                cancel = {
                    "method": "notifications/cancelled",
                    "params": {"requestId": number, "reason": "timeout"},
                }
                with suppress(ClientError):
                    # Kept short: a server that is busy with the call may not be listening.
                    channel.send({"jsonrpc": "2.0", **cancel}, Deadline(min(deadline.seconds, 0.5)))
            raise
        if isinstance(error := response.get("error"), dict):
            raise RpcError(error.get("code", 0), str(error.get("message", "")), error.get("data"))
        if not isinstance(result := response.get("result"), dict):
            raise ProtocolError(f"The result of {method} is not an object.")
        return result


def _relay(progress: Progress) -> Listener:
    def listen(notification: Message) -> None:
        if notification.get("method") == "notifications/progress" and isinstance(
            params := notification.get("params"), dict
        ):
            progress(params.get("progress", 0), params.get("total"), params.get("message") or "")

    return listen
