"""A teacher is a raytst model, or a large model behind an OpenAI-compatible API.

A judge answers in the same way, with the quality of each rewrite.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from raytst.errors import RaytstError, UserError, import_extra
from raytst.quality.estimate import Case
from raytst.storage import Location
from raytst.teaching.answers import Answer
from raytst.teaching.prompt import messages
from raytst.teaching.sources import Source

Keep = Callable[[int, Answer], None]  # hears each answer, by its source's place, as it arrives

KEY_VARIABLE = "OPENAI_API_KEY"
_RETRIES, _TIMEOUT = 6, 180  # and seconds
_SPARE_TOKENS = 2048  # beyond the source's length: some models think before they answer
_FAULTS = {"length": "cut off", "content_filter": "a refusal"}  # by finish reason


def is_api(teacher: str) -> bool:
    return teacher.lower().startswith(("http://", "https://"))


@dataclass
class ModelTeacher:
    model: Location
    ranks: bool = False  # its candidates by their quality, which takes about five times as long
    device: str | None = None

    @cached_property
    def rewriter(self) -> Any:
        from raytst.rewriter import Rewriter

        return Rewriter.load(self.model, self.device)

    def answer(self, sources: Sequence[Source], keep: Keep) -> None:
        for to in {source.to for source in sources}:
            own = {row: source for row, source in enumerate(sources) if source.to == to}
            texts, contexts = [s.text for s in own.values()], [s.context for s in own.values()]
            rewrites = self.rewriter.transfer(texts, to, context=contexts, quality=self.ranks)
            for row, rewrite in zip(own, rewrites, strict=True):
                keep(row, Answer(rewrite.text, "not in the style" * (rewrite.status == "failed")))


@dataclass
class Judge:
    files: Callable[[], Mapping[str, bytes]]  # an estimator's
    styles: Sequence[str]
    device: str = "cpu"

    @cached_property
    def estimator(self) -> Any:
        from raytst.quality.estimator import Estimator

        return Estimator(self.files(), self.styles, self.device)

    def answer(self, sources: Sequence[Source], keep: Keep) -> None:
        from raytst.quality.texts import assess

        cases = [Case(s.text, s.rewrite, self.styles.index(s.to)) for s in sources if s.rewrite]
        found = iter(assess(self.estimator, cases))
        for row, source in enumerate(sources):
            quality = next(found) if source.rewrite else None
            keep(row, Answer("", quality=vars(quality) if quality else None))


@dataclass
class ApiTeacher:
    url: str = field(repr=False)
    model: str
    instructions: Mapping[str, str]  # by target
    key: str = field(repr=False)
    concurrency: int = 1

    @property
    def place(self) -> str:
        """The URL, less any password or query."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")

    def answer(self, sources: Sequence[Source], keep: Keep) -> None:
        """After a failure nothing more is sent, and what is in flight is still kept."""
        openai, failed = import_extra("openai", "teacher"), threading.Event()

        def ask(row: int) -> None:
            try:
                if not failed.is_set():
                    keep(row, self._ask(openai, client, sources[row]))
            except BaseException:
                failed.set()
                raise

        options = {"max_retries": _RETRIES, "timeout": _TIMEOUT}
        with (
            openai.OpenAI(base_url=self.url, api_key=self.key or "none", **options) as client,
            ThreadPoolExecutor(self.concurrency) as pool,
        ):
            list(pool.map(ask, range(len(sources))))

    def _ask(self, openai: Any, client: Any, source: Source) -> Answer:
        try:
            response = client.chat.completions.create(
                model=self.model,
                messages=messages(self.instructions[source.to], source.text),
                max_completion_tokens=len(source.text) + _SPARE_TOKENS,
            )
        except openai.APIError as error:
            return self._rejected(getattr(error, "status_code", None), str(error))
        if not getattr(response, "choices", None):
            raise UserError(f"{self.place}: gave no chat completion. Does the URL end in /v1?")
        choice, usage = response.choices[0], response.usage
        return Answer(
            choice.message.content or "",
            "a refusal" if choice.message.refusal else _FAULTS.get(choice.finish_reason, ""),
            *((usage.prompt_tokens or 0, usage.completion_tokens or 0) if usage else ()),
        )

    def _rejected(self, status: int | None, message: str) -> Answer:
        """Only an error that speaks of the text itself costs a row. Any other stops the work."""
        said = " ".join((message.replace(self.key, "[key]") if self.key else message).split())[:300]
        of_text = any(word in said.lower() for word in ("context", "too long", "filter", "policy"))
        if status == 413 or (status in (400, 422) and of_text):
            return Answer("", "rejected by the API")
        if status in (401, 403):
            raise UserError(f"{self.place}: refused the key ({status}). Check {KEY_VARIABLE}.")
        if status in (400, 404, 405, 422):
            raise UserError(f"{self.place}: {said}. Check the URL and --teacher-model.")
        raise RaytstError(
            f"{self.place}: still failed after {_RETRIES} retries: {said.rstrip('.')}. No answer "
            "is lost. Go on with --resume, perhaps with a lower --concurrency."
        )


Teacher = ApiTeacher | ModelTeacher | Judge
