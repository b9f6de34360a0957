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
from raytst.rewriter import records
from raytst.rewriter.engine import Engine
from raytst.rewriter.escalation import Escalation
from raytst.serving.batcher import Batcher, Overloaded, TooSlow
from raytst.serving.call import Call
from raytst.serving.config import ServeConfig
from raytst.serving.guard import BodyLimit, json_response, refusal
from raytst.serving.live import LiveModel
from raytst.serving.metrics import Event
from raytst.serving.schema import MaskBody, TransferAnswer, TransferBody
from raytst.serving.teacher import Escalator

_OPEN_ROUTES = ("/", "/health", "/docs", "/openapi.json")  # routes that need no key
_ROUTES = (*_OPEN_ROUTES, "/transfer", "/mask", "/model", "/metrics")
_MAX_KEEP = 1000  # phrases in a request
_MAX_PHRASE = 1000  # characters
_OPTIONS = {"strength", "n_best", "quality", "min_quality"}
_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:"
)

Record = Callable[[list[Event], bool], Awaitable[bytes]]


def key_digest(key: str | None) -> str | None:
    """Only this is handed to Ray, which stores a deployment's arguments."""
    return hashlib.sha256(key.encode()).hexdigest() if key else None


class Service:
    def __init__(
        self,
        config: ServeConfig,
        model: LiveModel,
        key: str | None,
        record: Record,
        escalation: Escalation | None = None,
    ):
        self.config, self.model, self._key, self._record = config, model, key, record
        self._events: list[Event] = []
        self._batcher = Batcher(config, lambda size: self._events.append(("batch", (), size)))
        self._teacher = escalation and Escalator(escalation, self._batcher, config)

    async def maintain(self) -> None:
        """Follow the model's folder, and send metrics, for as long as the replica lives."""

        async def report() -> None:
            while True:
                await asyncio.sleep(1)
                if self._events:
                    with contextlib.suppress(Exception):  # lost metrics must not end a replica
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
            answer = await self._answer(body)
            statuses = collections.Counter(result["status"] for result in answer["results"])
            self._events += [("rewrites", (status,), count) for status, count in statuses.items()]
            return json_response(answer)

        @app.post("/mask")
        async def mask(body: MaskBody) -> Response:
            """Each token's attribution, and whether the model would mask it."""
            return json_response(await self._answer(body))

        @app.get("/model")
        async def model() -> Response:
            """The model that is answering, and the `problem` if a newer one could not load."""
            return json_response(self.model.engine.info | {"problem": self.model.problem})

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

    async def _answer(self, body: MaskBody) -> dict[str, Any]:
        config, engine = self.config, self.model.engine
        _check_size(body, config)
        try:
            shared = _shared_options(body, engine)
            pairs = zip(body.all_texts, body.contexts, strict=True)
            requests = [replace(shared, text=text, context=context) for text, context in pairs]
            call = Call(engine, requests, type(body) is MaskBody, bool(self._teacher))
            deadline = time.monotonic() + config.max_seconds
            async with asyncio.timeout(config.max_seconds):
                answer = await self._batcher.submit(call)
            if self._teacher:
                await self._teacher.improve(call, deadline - time.monotonic())
            return answer
        except UserError as error:
            raise HTTPException(422, str(error)) from None
        except Overloaded:
            raise HTTPException(429, "the queue is full. Try again shortly") from None
        except TooSlow as error:
            raise HTTPException(413, str(error)) from None
        except TimeoutError:
            reason = f"the request took over the limit of {config.max_seconds:g} s"
            raise HTTPException(503, f"the model is busy: {reason}. Try again later") from None
        except Exception:
            raise HTTPException(500, "the model failed on this text. Try another") from None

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

            if (
                self._key
                and route not in _OPEN_ROUTES
                and not self._has_key(dict(scope["headers"]))
            ):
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


def _check_size(body: MaskBody, config: ServeConfig) -> None:
    def check(what: str, size: int, limit: int, cure: str) -> None:
        if size > limit:
            raise HTTPException(413, f"{what} is {size:,}, over the limit of {limit:,}. {cure}")

    texts, keep, length = body.all_texts, body.phrases, config.max_text_length
    check("the number of texts", len(texts), config.max_texts, "Send them in several requests")
    check("the number of phrases to keep", len(keep), _MAX_KEEP, "Send fewer")
    for what, strings, limit, cure in (
        ("a text", texts, length, "Split it, and send one part at a time"),
        ("a context", body.contexts, length, "Shorten it"),
        ("a phrase to keep", keep, _MAX_PHRASE, "Split it into shorter phrases"),
    ):
        check(f"the number of characters in {what}", max(map(len, strings), default=0), limit, cure)
    check("the length of all phrases to keep", sum(map(len, keep)), length, "Send fewer")


def _shared_options(body: MaskBody, engine: Engine) -> records.Request:
    """A checked request that has everything but a text and its context."""
    request = records.Request("", engine.targets[0], keep=tuple(body.phrases))
    if isinstance(body, TransferBody):
        options = body.model_dump(include=_OPTIONS, exclude_none=True)
        request = replace(request, to=engine.target(body.to), **options)
    engine.check(request)
    return request


async def _invalid(request: Request, error: Any) -> Response:
    first = error.errors()[0]
    place = ".".join(str(part) for part in first["loc"][1:]) or "the body"
    if first["type"] == "json_invalid" or isinstance(first.get("input"), bytes):
        return refusal(422, "the body must be JSON, sent with Content-Type: application/json")
    return refusal(422, f"{place}: {first['msg'].removeprefix('Value error, ')}")


async def _refused(request: Request, error: Any) -> Response:
    return refusal(422 if error.status_code == 400 else error.status_code, error.detail)
