"""The IDA tool set over HTTP: plain JSON at `/mcp`, and legacy SSE at `/sse`."""

import asyncio
import uuid
import zlib
from collections.abc import AsyncIterator

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from binloupe.server.http import MOST_CLIENTS, guarded
from binloupe.server.ida.protocol import LARGEST_REQUEST, IdaServer
from binloupe.server.options import HttpOptions

_ANY_HEADER = 32 + zlib.MAX_WBITS


async def _body(request: Request) -> bytes:
    data = bytearray()
    try:
        async for chunk in request.stream():
            data += chunk
            if len(data) > LARGEST_REQUEST:
                raise HTTPException(413)
        compressed = request.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate")
        body = (
            zlib.decompressobj(_ANY_HEADER).decompress(data, LARGEST_REQUEST + 1)
            if compressed
            else bytes(data)
        )
    except (ClientDisconnect, zlib.error):
        raise HTTPException(400) from None
    if len(body) > LARGEST_REQUEST:
        raise HTTPException(413)
    return body


def application(server: IdaServer, options: HttpOptions) -> ASGIApp:
    streams: dict[str, asyncio.Queue[bytes]] = {}

    async def post(request: Request) -> Response:
        # A session only tells callers' request ids apart, so one that is unknown is as good as any.
        session = request.headers.get("mcp-session-id")
        reply = await server.answer(await _body(request), session)
        headers = {"Mcp-Session-Id": session or str(uuid.uuid4())}
        if "mcp-protocol-version" not in request.headers:
            # Clients written for ida-pro-mcp send no such header, and fail on a connection that was closed while idle.
            headers["Connection"] = "close"
        if reply is None:
            return PlainTextResponse("Accepted", 202, headers)
        return Response(reply, 200, headers, "application/json")

    async def events() -> AsyncIterator[bytes]:
        session = str(uuid.uuid4())
        streams[session] = replies = asyncio.Queue[bytes]()
        try:
            yield f"event: endpoint\ndata: /sse?session={session}\n\n".encode()
            while True:
                yield b"event: message\ndata: " + await replies.get() + b"\n\n"
        finally:
            del streams[session]

    async def open_stream(_: Request) -> Response:
        if len(streams) >= MOST_CLIENTS:
            raise HTTPException(503, "Too many clients")
        return StreamingResponse(events(), media_type="text/event-stream")

    async def post_to_stream(request: Request) -> Response:
        session = request.query_params.get("session", "")
        if (replies := streams.get(session)) is None:
            raise HTTPException(400, "No such stream")
        body = await _body(request)

        async def answer() -> None:
            if reply := await server.answer(body, session):
                replies.put_nowait(reply)

        return PlainTextResponse("Accepted", 202, background=BackgroundTask(answer))

    routes = [
        Route("/mcp", post, methods=["POST"]),
        Route("/sse", open_stream, methods=["GET"]),
        Route("/sse", post_to_stream, methods=["POST"]),
    ]
    return guarded(Starlette(routes=routes), options)
