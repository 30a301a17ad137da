"""Streamable HTTP at `/mcp` and legacy SSE at `/sse`, guarded against web pages and strangers."""

import hmac
import secrets
import socket
import sys
from typing import Any

import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.sse import SseServerTransport
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from binloupe.model.errors import BinloupeError, Code
from binloupe.server import peers
from binloupe.server.options import HttpOptions

MOST_CLIENTS = 256
_MOST_CONNECTIONS = 768
_SESSION_IDLE_SECONDS = 3600
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")


class _LegacySse:
    def __init__(self, server: Server[Any], security: TransportSecuritySettings) -> None:
        self._server = server
        self._clients = 0
        self.transport = SseServerTransport("/messages/", security)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._clients >= MOST_CLIENTS:
            await PlainTextResponse("Too many clients", 503)(scope, receive, send)
            return
        self._clients += 1
        try:
            async with self.transport.connect_sse(scope, receive, send) as (reading, writing):
                await self._server.run(reading, writing, self._server.create_initialization_options())
        except ValueError:
            # The transport has refused the Host or Origin, and has already said so.
            return
        finally:
            self._clients -= 1


def _requiring(token: str, app: ASGIApp) -> ASGIApp:
    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scheme, _, offered = Headers(scope=scope).get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                offered.encode("latin-1"), token.encode()
            ):
                refusal = PlainTextResponse("A bearer token is required", 401, {"WWW-Authenticate": "Bearer"})
                await refusal(scope, receive, send)
                return
        await app(scope, receive, send)

    return checked


def _own_user_only(app: ASGIApp) -> ASGIApp:
    words = (
        "This server serves only the user who started it. To let others in, start it with BINLOUPE_TOKEN set."
    )

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        is_stranger = scope["type"] == "http" and not (
            scope["client"] and peers.is_own(scope["client"], scope["server"])
        )
        await (PlainTextResponse(words, 403) if is_stranger else app)(scope, receive, send)

    return checked


def _security(options: HttpOptions) -> TransportSecuritySettings:
    names = [*_LOOPBACK_NAMES, options.url_host] if options.loopback else []
    hosts = [form for name in names for form in (name, f"{name}:*")]
    return TransportSecuritySettings(
        allowed_hosts=hosts,
        allowed_origins=[f"http://{host}" for host in hosts],
        # A machine has names that it cannot know. There, the token is what stops a rebound page.
        validate_host=options.loopback,
    )


def guarded(app: ASGIApp, options: HttpOptions) -> ASGIApp:
    """The checks of Host and Origin, for an application that the SDK does not serve."""
    security = TransportSecurityMiddleware(_security(options))

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        refusal = await security.validate_request(Request(scope)) if scope["type"] == "http" else None
        await (PlainTextResponse(refusal.body, 403) if refusal else app)(scope, receive, send)

    return checked


def application(server: Server[Any], options: HttpOptions) -> ASGIApp:
    security = _security(options)
    legacy = _LegacySse(server, security)
    app = server.streamable_http_app(
        transport_security=security, max_sessions=MOST_CLIENTS, session_idle_timeout=_SESSION_IDLE_SECONDS
    )
    app.router.routes += [
        Route("/sse", legacy, methods=["GET"]),
        Mount("/messages/", legacy.transport.handle_post_message),
    ]
    return app


def listen(options: HttpOptions) -> socket.socket:
    try:
        listener = socket.create_server(
            (options.host, options.port), family=socket.AF_INET6 if ":" in options.host else socket.AF_INET
        )
    except OSError as error:
        message = f"Cannot listen on {options.url_host}:{options.port}: {error.strerror or error}."
        raise BinloupeError(Code.BUSY, message, "Choose another with --host or --port.") from None
    # Connections inherit this. Without it, a reply in two writes waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _with_health(app: ASGIApp) -> ASGIApp:
    """It tells nothing but that the server answers, so a container's probe needs no token."""

    async def routed(scope: Scope, receive: Receive, send: Send) -> None:
        is_probe = scope["type"] == "http" and (scope["method"], scope["path"]) == ("GET", "/health")
        await (JSONResponse({"status": "ok"}) if is_probe else app)(scope, receive, send)

    return routed


def serve(app: ASGIApp, options: HttpOptions) -> None:
    with listen(options) as listener:
        host, port = listener.getsockname()[:2]
        token, greeting = options.token, f"binloupe is serving http://{options.url_host}:{port}/mcp"
        if not token and not peers.can_tell(host, listener.family):
            token = secrets.token_urlsafe(24)
            greeting += f"\nClients must send this bearer token (BINLOUPE_TOKEN sets a lasting one): {token}"
        print(greeting, file=sys.stderr)
        config = uvicorn.Config(
            _with_health(_requiring(token, app) if token else _own_user_only(app)),
            # Otherwise a header could say which connection a request came from.
            proxy_headers=False,
            log_level="warning",
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_keep_alive=600,
            timeout_graceful_shutdown=1,
        )
        uvicorn.Server(config).run([listener])
