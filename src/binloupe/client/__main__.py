"""Checks a server: its health, how many tools it has, and how quickly it answers."""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

from binloupe.client import Client, ClientError, IdaClient
from binloupe.client.ida import DEFAULT_URL

_ROUNDS = 30


def _milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def check(client: Client, database: str | None) -> None:
    cold = _milliseconds(client.ping)
    tools = client.tools()
    print(f"server:  {json.dumps(client.connect().get('serverInfo'))}")
    print(f"tools:   {len(tools)}")
    with IdaClient(client, database, keep_alive=None) as ida:
        has_database = "server_health" in tools and bool(database or ida.sessions())
        probe = partial(ida.call, "server_health") if has_database else client.ping
        print(f"health:  {json.dumps(probe()) if has_database else 'ok (ping)'}")
        warm = statistics.median(_milliseconds(probe) for _ in range(_ROUNDS))
    print(f"cold:    {cold:.1f} ms, with the connection and the handshake")
    print(f"warm:    {warm:.1f} ms, the median of {_ROUNDS}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m binloupe.client", description=__doc__)
    parser.add_argument(
        "--url", default=DEFAULT_URL, help="default: %(default)s; a token is read from BINLOUPE_TOKEN"
    )
    parser.add_argument("--db", help="a database's id, path or file name, on an IDA-style server")
    options = parser.parse_args()
    try:
        with Client(options.url, token=os.environ.get("BINLOUPE_TOKEN")) as client:
            check(client, options.db)
    except (ClientError, ValueError) as error:
        print(f"error: {ascii(str(error))[1:-1]}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
