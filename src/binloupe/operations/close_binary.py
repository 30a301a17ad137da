"""Closing a binary."""

from binloupe.model.errors import BinloupeError, Code
from binloupe.operations.framework.call import Call
from binloupe.operations.framework.messages import (
    BinaryRequest,
    Result,
)
from binloupe.operations.framework.operation import Operation
from binloupe.operations.framework.views import View


class Closed(Result, kw_only=True):
    still_open: bool = False

    def present(self) -> list[View]:
        kept = " It stays open for any other client that uses it, until it is idle."
        return [f"Closed {self.binary}.{kept * self.still_open}"]


def close_binary(call: Call, request: BinaryRequest) -> Closed:
    """Close a binary. Its index stays cached, so opening it again is quick."""
    registry = call.workspace.binaries
    found = registry.find(request.binary)
    if not request.binary:
        closing = sorted(registry.all(), key=lambda binary: -binary.opened)
    else:
        closing = [found] if found else [binary for binary, _ in registry.places(request.binary)]
    if not closing:
        raise BinloupeError(
            Code.UNKNOWN_BINARY, f"{request.binary!r} is not open.", "list_binaries shows what is."
        )
    result, client = Closed(binary=closing[0].id), call.control.client
    for binary in closing:
        binary.users.discard(client)
        if binary.users:
            result.still_open = True
        else:
            call.workspace.close_binary(binary)
    return result


OPERATION = Operation(close_binary, read_only=False, repeatable=False)
