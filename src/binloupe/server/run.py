"""Starts a server and keeps it until its input closes or it is told to stop."""

import asyncio

from binloupe.server.options import HttpOptions
from binloupe.workspace.workspace import Workspace


def run(workspace: Workspace, options: HttpOptions | None, tools: str = "native") -> None:
    (_run_ida if tools == "ida" else _run_native)(workspace, options)


def _run_native(workspace: Workspace, options: HttpOptions | None) -> None:
    from mcp.server.stdio import stdio_server

    from binloupe.server.native import NativeTools

    server = NativeTools(workspace).server()

    async def serve_stdio() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    if options is None:
        asyncio.run(serve_stdio())
    else:
        from binloupe.server import http

        http.serve(http.application(server, options), options)


def _run_ida(workspace: Workspace, options: HttpOptions | None) -> None:
    from binloupe.server.ida import stdio
    from binloupe.server.ida.protocol import IdaServer

    server = IdaServer(workspace)
    if options is None:
        asyncio.run(stdio.serve(server))
    else:
        from binloupe.server.http import serve
        from binloupe.server.ida.http import application

        serve(application(server, options), options)
