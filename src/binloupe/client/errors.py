"""What can go wrong with a call. An error in one row of a result is data, and raises nothing."""

from typing import Any


class ClientError(Exception):
    """The root of them all."""


class ConnectionFailed(ClientError, ConnectionError):
    """The server could not be reached, refused the client, or went away."""

    def __init__(self, message: str, *, maybe_executed: bool = False, passing: bool = True) -> None:
        super().__init__(message)
        self.maybe_executed = maybe_executed
        """Whether the server may have acted on the request."""
        self.passing = passing
        """Whether another try could go differently."""


class SessionLost(ConnectionFailed):
    """The server no longer knows this client's session, and did not act on the request."""


class TimedOut(ClientError, TimeoutError):
    """No answer came in time. The server was asked to cancel, but may have acted."""


class ProtocolError(ClientError):
    """The server's reply is not MCP."""


class RpcError(ClientError):
    """The server answered with a JSON-RPC error."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(f"{message} (JSON-RPC error {code})")
        self.code = code
        self.message = message
        self.data = data


class ToolError(ClientError):
    """The tool ran and reported that it failed."""

    def __init__(self, tool: str, message: str, payload: Any = None) -> None:
        super().__init__(f"{tool}: {message}")
        self.tool = tool
        self.message = message
        self.payload = payload


class DatabaseError(ClientError):
    """An IDA-style server has no database that is surely the one meant."""
