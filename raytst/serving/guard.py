"""What happens before a request is parsed. Ray Serve's proxy imports this, so it has no torch."""

import json
import os
from collections.abc import Mapping
from typing import Any

from starlette.middleware import Middleware
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from raytst.serving.config import MAX_BODY_BYTES

BODY_LIMIT_VARIABLE = "RAYTST_MAX_BODY_BYTES"
ATTACHED_BODY = "raytst.body"  # a key of the ASGI scope, which the proxy sends to the replica
_SMALL_BODY = 1 << 16  # bytes. Ray would pass a much larger scope through its object store
_PROXY_ERRORS = {
    408: (503, "the request ran out of time. Try again, with less text"),
    500: (503, "the replica was lost while answering. Try again"),
    503: (503, "the server is overloaded or starting. Try again shortly"),
}


def json_response(value: Any, status: int = 200, headers: Mapping[str, str] = {}) -> Response:
    return Response(json.dumps(value), status, headers, "application/json")


def refusal(status: int, message: str) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}} | {s: {"Retry-After": "1"} for s in (429, 503)}
    return json_response({"error": message}, status, headers.get(status, {}))


class BodyLimit:
    """Refuses a body as soon as it is declared, or turns out, to be over the limit.

    It runs in the proxy, where it attaches a small body to the scope, and again in the replica.
    """

    def __init__(self, app: ASGIApp, limit: int) -> None:
        self.app, self.limit = app, limit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        declared = dict(scope["headers"]).get(b"content-length", b"0")
        size = int(declared) if declared.isdigit() and len(declared) < 20 else self.limit + 1
        body, more = bytearray(scope.get(ATTACHED_BODY, b"")), ATTACHED_BODY not in scope
        while more and max(size, len(body)) <= self.limit:
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            more = message.get("more_body", False)
        if max(size, len(body)) > self.limit:
            reason = f"the body is over the limit of {self.limit:,} bytes. Send it in parts"
            return await refusal(413, reason)(scope, receive, send)

        if len(body) <= _SMALL_BODY:
            scope[ATTACHED_BODY] = bytes(body)
        waiting: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        return await self.app(scope, replay, send)


class JsonErrors:
    """Turns the proxy's own plain-text errors into the API's."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = replaced = False

        async def convert(message: Message) -> None:
            nonlocal started, replaced
            started = True
            if message.get("status") in _PROXY_ERRORS:
                kind = dict(message["headers"]).get(b"content-type", b"")
                if replaced := b"json" not in kind:
                    await refusal(*_PROXY_ERRORS[message["status"]])(scope, receive, send)
            if not replaced:
                await send(message)

        await self.app(scope, receive, convert)
        if scope["type"] == "http" and not started:  # the proxy says nothing when a replica dies
            await refusal(*_PROXY_ERRORS[500])(scope, receive, send)


def for_proxy() -> list[Middleware]:
    """Named by RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH, since the proxy reads bodies eagerly."""
    limit = int(os.environ.get(BODY_LIMIT_VARIABLE, MAX_BODY_BYTES))
    return [Middleware(BodyLimit, limit=limit), Middleware(JsonErrors)]
