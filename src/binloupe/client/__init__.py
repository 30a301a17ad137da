"""A synchronous, thread-safe MCP client that imports only the standard library."""

from binloupe.client.client import Client, Stats
from binloupe.client.errors import (
    ClientError,
    ConnectionFailed,
    DatabaseError,
    ProtocolError,
    RpcError,
    TimedOut,
    ToolError,
)
from binloupe.client.http import Http
from binloupe.client.ida import IdaClient, Session
from binloupe.client.results import Tool, ToolResult
from binloupe.client.stdio import Backoff, Stdio

__all__ = [
    "Backoff", "Client", "ClientError", "ConnectionFailed", "DatabaseError", "Http", "IdaClient", "ProtocolError",
    "RpcError", "Session", "Stats", "Stdio", "TimedOut", "Tool", "ToolError", "ToolResult",
]  # fmt: skip
