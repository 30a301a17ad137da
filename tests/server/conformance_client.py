"""What the conformance suite runs as the client. It gives the server's URL as the last argument."""

import sys

from binloupe.client import Client

ARGUMENTS = {"add_numbers": {"a": 2, "b": 3}}

with Client(sys.argv[-1]) as client:
    for tool in client.tools():
        client.call(tool, **ARGUMENTS.get(tool, {}))
