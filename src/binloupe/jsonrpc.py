"""What an MCP server needs of JSON-RPC, for the two that the SDK does not suit. It uses only the standard library."""

import json
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

Json = dict[str, Any]
PARSE_ERROR, BAD_REQUEST, NO_METHOD, BAD_PARAMS = -32700, -32600, -32601, -32602


class RpcError(Exception):
    def __init__(self, code: int, message: str, request_id: object = None) -> None:
        super().__init__(message)
        self.code, self.request_id = code, request_id

    def reply(self, request_id: object = None) -> bytes:
        to = self.request_id if request_id is None else request_id
        return _encoded(id=to, error={"code": self.code, "message": str(self)})


class Request(NamedTuple):
    method: str
    params: Json
    id: object
    is_notification: bool

    def reply(self, result: Json) -> bytes:
        return _encoded(id=self.id, result=result)


def _encoded(**message: object) -> bytes:
    """One line of ASCII."""
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode()


def parse(data: bytes, largest: int) -> Request:
    if len(data) > largest:
        raise RpcError(BAD_REQUEST, f"The request is too large: a message is at most {largest >> 20} MB")
    try:
        message = json.loads(data)
    except (ValueError, RecursionError):
        raise RpcError(PARSE_ERROR, "The request is not JSON") from None
    if not isinstance(message, dict) or not isinstance(method := message.get("method"), str):
        raise RpcError(BAD_REQUEST, "A request is one JSON-RPC object with a method")
    params, is_notification = message.get("params") or {}, "id" not in message
    if not isinstance(params, dict) and not is_notification:
        raise RpcError(BAD_PARAMS, "params must be an object", message["id"])
    return Request(method, params if isinstance(params, dict) else {}, message.get("id"), is_notification)


def revision_for(params: Json, known: tuple[str, ...]) -> str:
    """The one that the client offers, or else the newest."""
    return str(params["protocolVersion"]) if params.get("protocolVersion") in known else known[-1]


def lines_of(stream: IO[bytes], largest: int) -> Iterator[bytes]:
    """Those that are not blank. A line is cut one byte past `largest`, so that `parse` refuses it."""
    while line := stream.readline(largest + 1):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = stream.readline(largest)
        if line.strip():
            yield line
