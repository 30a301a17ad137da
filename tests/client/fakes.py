"""Servers that misbehave to order: one over HTTP in a thread, and this file run as a stdio child."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOOLS = [{"name": "look", "annotations": {"readOnlyHint": True}}, {"name": "write"}]


def standard_result(message):
    params = message.get("params", {})
    if message["method"] == "initialize":
        return {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "fake"}}
    if message["method"] == "tools/list":
        return {"tools": TOOLS[1:]} if "cursor" in params else {"tools": TOOLS[:1], "nextCursor": ""}
    return {"content": [], "structuredContent": params.get("arguments")}


def response(message, result):
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def setup(self):
        super().setup()
        self.server.connections += 1

    def reply(self, body="", status=200, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body.encode())))
        self.send_header("Mcp-Session-Id", self.server.session)
        self.end_headers()
        self.wfile.write(body.encode())

    def result(self, message, result):
        self.reply(response(message, result))

    def drop(self, _message=None):
        self.close_connection = True

    def do_GET(self):
        self.server.script.pop(0)(self, None)

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if message.get("method") != "initialize" and self.headers["Mcp-Session-Id"] != self.server.session:
            return self.reply(status=404)
        self.server.seen.append(message)
        if "id" not in message or "method" not in message:
            return self.reply("Accepted", 202)
        if message["method"] == "tools/call" and self.server.script:
            return self.server.script.pop(0)(self, message)
        return self.result(message, self.server.answer(message))


class Fake(ThreadingHTTPServer):
    """`script` holds what to do with the next tool calls and GETs. `seen` holds every message."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.session, self.connections, self.script, self.seen = "one", 0, [], []
        self.answer = standard_result

    def handle_error(self, *_):
        pass

    def count(self, method):
        return sum(message.get("method") == method for message in self.seen)


@contextmanager
def serving():
    with Fake() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def child():
    """The `act` argument of a call says what to do. A file named by FAKE_STATE counts and spoils the starts."""
    state = Path(os.environ["FAKE_STATE"])
    with state.open("a") as log:
        print("start", file=log)
    if "fail" in state.read_text():
        sys.exit("no licence\x1b[2J")
    if "stall" in state.read_text():
        time.sleep(1000)
    print("Welcome!\n[1, 2]\n{broken", flush=True)
    for line in sys.stdin:
        message = json.loads(line)
        act = message.get("params", {}).get("arguments", {}).get("act")
        if act == "die" or (act == "die once" and state.read_text().count("start") == 1):
            sys.exit("out of cheese")
        if act == "hang":
            subprocess.Popen([sys.executable, "-c", "import time; time.sleep(1000)"])
            time.sleep(1000)
        if "id" in message:
            print("chatter " * 20_000, file=sys.stderr)
            print("noise", response(message, standard_result(message)), sep="\n", flush=True)


if __name__ == "__main__":
    child()
