"""A caller as bare as ida-tui's: it only posts, and sends no header that it can do without."""

import http.client
import json
from contextlib import closing
from urllib.parse import urlsplit


class Wire:
    def __init__(self, url):
        self.url = url

    def post(self, body, headers=(), method="POST", path="/mcp"):
        """The response, with its `data`."""
        with closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=100)) as connection:
            data = json.dumps(body).encode() if isinstance(body, dict) else body
            connection.request(method, path, data, {"Content-Type": "application/json", **dict(headers)})
            response = connection.getresponse()
            response.data = response.read()
            return response

    def rpc(self, method, params=None, headers=(), id=1):
        response = self.post({"jsonrpc": "2.0", "id": id, "method": method, "params": params}, headers)
        assert response.status == 200 and response.data.isascii() and b"\n" not in response.data
        return json.loads(response.data)

    def result(self, tool, /, **arguments):
        return self.rpc("tools/call", {"name": tool, "arguments": arguments})["result"]

    def call(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert not result["isError"], result
        value = json.loads(result["content"][0]["text"])
        assert result["structuredContent"] == ({"result": value} if isinstance(value, list) else value)
        return value

    def hard_error(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert result["isError"] and "structuredContent" not in result
        return result["content"][0]["text"]

    def open(self, path, **options):
        return self.call("idb_open", input_path=str(path), **options)["session"]["session_id"]


class Database:
    """`db.decompile(addr="main")` calls a tool. A list of one row comes back as that row from `db.one`."""

    def __init__(self, wire, path, symbols=None):
        self.wire, self.id, self.symbols = wire, wire.open(path), symbols

    def __getattr__(self, tool):
        return lambda **arguments: self.wire.call(tool, database=self.id, **arguments)

    def one(self, tool, **arguments):
        (row,) = self.wire.call(tool, database=self.id, **arguments)
        return row

    def at(self, symbol, offset=0):
        return hex(self.symbols[symbol] + offset)

    def code(self, addr):
        return self.wire.call("decompile", database=self.id, addr=addr)["code"]


def keys(row, expected):
    """Check that a row has exactly these keys, and hand it on."""
    assert set(row) == set(expected.split()), row
    return row
