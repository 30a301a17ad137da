"""Starts a server and keeps it until its input closes or it is told to stop."""

import asyncio
from typing import Any

from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from binloupe.server.native import NativeTools
from binloupe.server.options import HttpOptions
from binloupe.workspace.workspace import Workspace


def run(workspace: Workspace, options: HttpOptions | None) -> None:
    server = NativeTools(workspace).server()
    if options is None:
        asyncio.run(_serve_stdio(server))
    else:
        from binloupe.server import http

        http.serve(http.application(server, options), options)


async def _serve_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
