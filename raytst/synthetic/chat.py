"""One request to an OpenAI-compatible API: its retries, and the ways in which servers differ."""

import json
import math
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

import regex
import requests

from raytst.errors import RaytstError, UserError
from raytst.synthetic.answers import text_of
from raytst.synthetic.prompt import RESPONSE_FORMAT, messages
from raytst.synthetic.teachers import Answer, is_api

KEY_VARIABLE = "OPENAI_API_KEY"
REJECTED = Answer([], "rejected by the API")

_WAITS = (1, 2, 4, 8, 16, 32, 60, 60)  # seconds before each retry: they outlast a limit per minute
_LONGEST_WAIT, _TIMEOUT = 120, 180  # seconds
_SPARE_TOKENS = 2048  # beyond the source's length: some models think before they answer
_FAULTS = {"length": "cut off", "content_filter": "a refusal"}  # by finish reason

# Providers share no error codes, so the cause of an error is read from its words.
_MODERATED = regex.compile(r"(?i)moderat|flagged|content.{0,12}(filter|polic)|filtered|safety")
_NO_CREDIT = regex.compile(r"(?i)insufficient.(quota|balance|credit|funds)|credit balance")
_BUSY = regex.compile(r"(?i)rate.?limit|too many requests|overloaded")
_NO_SCHEMA = regex.compile(r"(?i)response.format|json.(schema|mode|validate)|structured output")
_NEW_NAME = regex.compile(r"(?i)use .?max_completion_tokens")
_TOO_LONG = regex.compile(r"(?i)context|too (long|large)|max_\w*tokens")


class Unexplained(UserError):
    """The API rejected a request, and the fault may lie with its text or with every request."""


class Dialect(NamedTuple):
    """The optional parts of a request that a server accepts."""

    limit: str | None = "max_tokens"  # Mistral and Ollama know no other name for it
    schema: bool = True


class _Reply(NamedTuple):
    status: int  # 0 if there was none
    text: str
    headers: Mapping[str, str] = {}


@dataclass
class Chat:
    url: str = field(repr=False)
    model: str
    key: str = field(repr=False)
    quotes_errors: bool = True  # a server's own message may hold the user's text
    dialect: Dialect | None = None  # that the server has answered in

    @classmethod
    def of(cls, url: str, model: str | None, quotes_errors: bool = True) -> Self:
        try:
            is_url = is_api(url) and bool(requests.Request("POST", url).prepare())
        except (requests.RequestException, ValueError):
            is_url = False
        if not is_url:
            raise UserError("--teacher must be an API's URL, such as http://localhost:8001/v1")
        if not model:
            raise UserError("an API serves many models. Name one with --teacher-model.")
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise UserError(f"{KEY_VARIABLE} holds a character that no key has. Set it again.")
        return cls(url, model, key, quotes_errors)

    @property
    def place(self) -> str:
        """The URL, less any password or query."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")

    def ask(
        self,
        instruction: str,
        text: str,
        may_send: Callable[[], bool] = lambda: True,
        seconds: float = math.inf,
        retries: int = len(_WAITS),
    ) -> Answer | None:
        """None if `may_send`, which is asked before every request, says no."""
        dialect, waits = self.dialect or Dialect(), list(_WAITS[:retries])
        deadline = time.monotonic() + seconds
        while may_send():
            reply = self._post(self._body(instruction, text, dialect), deadline)
            if isinstance(outcome := self._read(reply), Answer):
                self.dialect = dialect
                return outcome
            # The server may quote the source, whose words say nothing about the error.
            quoted = json.dumps(text)[1:-1] if " " in text else json.dumps(text)
            status, said = outcome, reply.text.replace(quoted, "")
            if status in (400, 403, 422) and _MODERATED.search(said):
                return REJECTED
            if status == 402 or _NO_CREDIT.search(said):
                raise UserError(self._message("the account has no credit", said, "Add some"))
            if simpler := self._simpler(dialect, status, said):
                dialect = simpler
            elif status == 413 or (status in (400, 422) and _TOO_LONG.search(said)):
                if self.dialect:
                    return REJECTED
                # Until it has answered, even the instructions alone may be too long for it.
                cure = "Give the server a longer context, or choose another --teacher-model"
                raise Unexplained(self._message("finds the request too long", said, cure))
            elif 0 < status < 500 and status not in (408, 409, 429):
                raise self._refusal(status, said)
            else:
                # A URL that has never answered is more likely to be wrong than to be busy.
                waits = waits if status or self.dialect else [w for w in waits if w <= 2]
                wait = _wait(reply.headers, waits.pop(0)) if waits else math.inf
                if time.monotonic() + wait >= deadline:
                    if not status and time.monotonic() >= deadline:
                        problem = f"took over {seconds:g} s to answer"
                        raise RaytstError(self._message(problem, "", "Use a faster model"))
                    problem = f"keeps failing ({status})" if status else "does not answer"
                    raise RaytstError(self._message(problem, said, "Check that it is up"))
                time.sleep(wait)
        return None

    def _body(self, instruction: str, text: str, dialect: Dialect) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self.model, "messages": messages(instruction, text)}
        if dialect.limit:
            body[dialect.limit] = len(text) + _SPARE_TOKENS
        if dialect.schema:
            body["response_format"] = RESPONSE_FORMAT
        return body

    def _post(self, body: dict[str, Any], deadline: float) -> _Reply:
        """A redirect is not followed, so that the text and the key go only where they were sent."""
        parts = urlsplit(self.url)
        path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        deadline = min(deadline, time.monotonic() + _TIMEOUT)
        try:
            with requests.post(
                parts._replace(path=path).geturl(),
                json=body,
                auth=self._sign if self.key else None,
                timeout=max(0.01, deadline - time.monotonic()),
                allow_redirects=False,
                stream=True,
            ) as response:
                content = b""
                for chunk in response.iter_content(None):  # OpenRouter sends spaces while it works
                    if time.monotonic() > deadline:
                        return _Reply(0, "")
                    content += chunk
        except requests.RequestException as error:  # its message holds the whole URL
            return _Reply(0, type(error).__name__)
        return _Reply(response.status_code, content.decode(errors="replace"), response.headers)

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self.key}"
        if "api-version=" in self.url:  # Azure
            request.headers["api-key"] = self.key
        return request

    def _read(self, reply: _Reply) -> Answer | int:
        """The answer, or else the status of the error, which may be inside a 200."""
        if reply.status != 200:
            return reply.status
        try:
            body = json.loads(reply.text)
            choice = (body.get("choices") or [None])[0]
            if error := body.get("error") or choice.get("error"):
                code = str(error.get("code")) if isinstance(error, dict) else ""
                if regex.fullmatch(r"[45]\d\d", code):
                    return int(code)
                is_final = _MODERATED.search(reply.text) or not self.dialect
                return 429 if _BUSY.search(reply.text) else 400 if is_final else 500
            message, usage = choice.get("message") or {}, body.get("usage") or {}
            fault = _FAULTS.get(choice.get("finish_reason"), "")
            return Answer(
                [text_of(message.get("content"))],
                "a refusal" if message.get("refusal") else fault,
                int(usage.get("prompt_tokens") or 0),
                int(usage.get("completion_tokens") or 0),
            )
        except (ValueError, AttributeError, TypeError, LookupError):  # it is no chat completion
            return 502 if self.dialect else 404

    def _simpler(self, dialect: Dialect, status: int, said: str) -> Dialect | None:
        """The next form of request to try, if the error may be about the form."""
        if dialect.schema and status not in (401, 429) and _NO_SCHEMA.search(said):
            return dialect._replace(schema=False)
        if status not in (400, 413, 422):
            return None
        if dialect.limit == "max_tokens" and _NEW_NAME.search(said):
            return dialect._replace(limit="max_completion_tokens")
        if _TOO_LONG.search(said):  # without a limit, vLLM gives what is left of its context
            return dialect._replace(limit=None) if dialect.limit else None
        return dialect._replace(schema=False) if dialect.schema and not self.dialect else None

    def _refusal(self, status: int, said: str) -> UserError:
        if status == 401 or (status == 403 and not self.dialect):
            return UserError(f"{self.place}: refused the key ({status}). Check {KEY_VARIABLE}.")
        cure = "Check --teacher-model, and the URL, which often ends in /v1"
        kind = Unexplained if status in (400, 403, 422) else UserError
        return kind(self._message("gave no chat completion", said, cure))

    def _message(self, problem: str, said: str, cure: str) -> str:
        said = " ".join((said.replace(self.key, "[key]") if self.key else said).split())
        quote = f": {said[:300]}" if said and self.quotes_errors else ""
        return f"{self.place}: {problem}{quote}. {cure}."


def _wait(headers: Mapping[str, str], usual: float) -> float:
    """The seconds that the server asks for, if it does."""
    for name, unit in (("Retry-After-Ms", 0.001), ("Retry-After", 1)):
        if regex.fullmatch(r"[0-9]+(\.[0-9]+)?", value := headers.get(name, "")):
            return min(float(value) * unit, _LONGEST_WAIT)
    return usual
