"""The routes of the endpoint."""

import asyncio
import collections
import contextlib
import hashlib
import hmac
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from importlib import resources
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException as StarletteError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from raytst.errors import UserError
from raytst.methods.base import DEFAULT_STRENGTH
from raytst.rewriter import records
from raytst.serving.batcher import Batcher, Overloaded, TooMuch
from raytst.serving.config import ServeConfig
from raytst.serving.guard import BodyLimit, json_response, refusal
from raytst.serving.live import LiveModel
from raytst.serving.metrics import Event
from raytst.serving.schema import MaskBody, TransferAnswer, TransferBody

_OPEN = ("/", "/health", "/docs", "/openapi.json")  # routes that need no key
_ROUTES = (*_OPEN, "/transfer", "/mask", "/model", "/metrics")
_MAX_KEEP = 1000  # phrases in a request
_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:"
)

Record = Callable[[list[Event], bool], Awaitable[bytes]]


def key_digest(key: str | None) -> str | None:
    """Only this is handed to Ray, which stores a deployment's arguments."""
    return hashlib.sha256(key.encode()).hexdigest() if key else None


class Service:
    def __init__(self, config: ServeConfig, model: LiveModel, key: str | None, record: Record):
        self.config, self.model, self._key, self._record = config, model, key, record
        self._events: list[Event] = []
        self._batcher = Batcher(
            config, lambda: model.rewriter, lambda size: self._events.append(("batch", (), size))
        )

    async def keep_up(self) -> None:
        """Follow the model's folder, and send metrics, for as long as the replica lives."""

        async def report() -> None:
            while True:
                await asyncio.sleep(1)
                if self._events:
                    with contextlib.suppress(Exception):  # metrics are not worth a replica
                        await self._flush(render=False)

        await asyncio.gather(self.model.follow(self.config.watch_seconds), report())

    async def _flush(self, render: bool) -> bytes:
        events, self._events = self._events, []
        return await self._record(events, render)

    def build(self) -> FastAPI:
        app = FastAPI(title="raytst", summary="Rewrite text into another style.", redoc_url=None)
        page = resources.files("raytst.serving").joinpath("page.html").read_text("utf-8")

        @app.post("/transfer", response_model=TransferAnswer)
        async def transfer(body: TransferBody) -> Response:
            """Rewrite `text` or `texts` into the style `to`."""
            strength = DEFAULT_STRENGTH if body.strength is None else body.strength
            shared = records.Request(
                "", body.to, "", strength, (), body.n_best, body.quality, body.min_quality
            )
            answer = await self._answer(body, shared)
            statuses = collections.Counter(result["status"] for result in answer["results"])
            self._events += [("rewrites", (status,), count) for status, count in statuses.items()]
            return json_response(answer)

        @app.post("/mask")
        async def mask(body: MaskBody) -> Response:
            """Each token's attribution, and whether the model would mask it."""
            shared = records.Request("", self.model.rewriter.targets[0])
            return json_response(await self._answer(body, shared, explain=True))

        @app.get("/model")
        async def model() -> Response:
            """The model that is answering, and why its folder's is not, if they differ."""
            return json_response(self.model.rewriter.info | {"problem": self.model.problem})

        @app.get("/health")
        async def health() -> Response:
            return json_response({"status": "ok"})

        @app.get("/metrics")
        async def metrics() -> Response:
            """Prometheus metrics of all replicas."""
            return Response(await self._flush(render=True), media_type=CONTENT_TYPE_LATEST)

        @app.get("/", include_in_schema=False)
        async def home() -> Response:
            return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

        app.add_exception_handler(RequestValidationError, _invalid)
        app.add_exception_handler(StarletteError, _refused)
        app.add_middleware(BodyLimit, limit=self.config.max_body_bytes)
        app.add_middleware(self._gate)
        return app

    async def _answer(
        self, body: MaskBody, shared: records.Request, explain: bool = False
    ) -> dict[str, Any]:
        config, texts, keep = self.config, body.all_texts, body.phrases
        for what, size, limit in (
            ("the number of texts", len(texts), config.max_texts),
            (
                "a text's length",
                max(map(len, texts + body.contexts), default=0),
                config.max_text_length,
            ),
            ("the number of phrases to keep", len(keep), _MAX_KEEP),
            ("the length of the phrases to keep", sum(map(len, keep)), config.max_text_length),
        ):
            if size > limit:
                raise HTTPException(413, f"{what} is {size:,}, over the limit of {limit:,}")
        pairs = zip(texts, body.contexts, strict=True)
        requests = [replace(shared, text=t, context=c, keep=tuple(keep)) for t, c in pairs]
        try:
            self.model.rewriter._engine.check(shared)
            async with asyncio.timeout(config.max_seconds):
                return await self._batcher.submit(requests, explain)
        except UserError as error:
            raise HTTPException(422, str(error)) from None
        except Overloaded:
            raise HTTPException(429, "the queue is full. Try again shortly") from None
        except TooMuch as error:
            raise HTTPException(413, str(error)) from None
        except TimeoutError:
            reason = f"the request took over the limit of {config.max_seconds:g} s"
            raise HTTPException(503, f"the model is busy: {reason}. Try again later") from None
        except Exception:
            raise HTTPException(500, "the model failed on this request") from None

    def _gate(self, app: ASGIApp) -> ASGIApp:
        """Checks the key before the body is read, and counts every answer."""

        async def gate(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] != "http":
                return await app(scope, receive, send)
            route, started = (
                scope["path"] if scope["path"] in _ROUTES else "other",
                time.monotonic(),
            )

            async def counting(message: Message) -> None:
                if "status" in message:
                    self._events.append(("requests", (route, str(message["status"])), 1))
                    self._events.append(("latency", (route,), time.monotonic() - started))
                await send(message)

            if self._key and route not in _OPEN and not self._has_key(dict(scope["headers"])):
                reason = "a valid API key is needed. Send it as: Authorization: Bearer KEY"
                return await refusal(401, reason)(scope, receive, counting)
            return await app(scope, receive, counting)

        return gate

    def _has_key(self, headers: dict[bytes, bytes]) -> bool:
        bearer = headers.get(b"authorization", b"").partition(b" ")[2].strip()
        return any(
            hmac.compare_digest(hashlib.sha256(given).hexdigest(), self._key or "")
            for given in (bearer, headers.get(b"x-api-key", b""))
        )


async def _invalid(request: Request, error: Any) -> Response:
    first = error.errors()[0]
    place = ".".join(str(part) for part in first["loc"][1:]) or "the body"
    if first["type"] == "json_invalid" or isinstance(first.get("input"), bytes):
        return refusal(422, "the body must be JSON, sent with Content-Type: application/json")
    return refusal(422, f"{place}: {first['msg'].removeprefix('Value error, ')}")


async def _refused(request: Request, error: Any) -> Response:
    return refusal(422 if error.status_code == 400 else error.status_code, error.detail)
