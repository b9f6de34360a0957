"""A large model behind an OpenAI-compatible API, as a teacher."""

import math
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from raytst.console import note
from raytst.errors import RaytstError, UserError, import_extra
from raytst.stages.base import Cluster, Facts, Store
from raytst.storage import Location, digest
from raytst.synthetic.answers import cleaned
from raytst.synthetic.prompt import messages
from raytst.synthetic.teachers import Answer, Keep, Task, Teacher, TeacherStage

_THREADS = 32  # requests that one actor keeps in flight, at most
KEY_VARIABLE = "OPENAI_API_KEY"
_RETRIES, _TIMEOUT = 6, 180  # and seconds
_SPARE_TOKENS = 2048  # beyond the source's length: some models think before they answer
_FAULTS = {"length": "cut off", "content_filter": "a refusal"}  # by finish reason


@dataclass(frozen=True)
class ApiTeacher(TeacherStage):
    url: str = field(repr=False)
    model: str
    instructions: Mapping[str, str]  # by target
    api_key: str = field(repr=False)
    concurrency: int = 1

    @property
    def place(self) -> str:
        """The URL, less any password or query."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")

    @property
    def identity(self) -> list[object]:
        """All that decides its answers."""
        return [self.model, self.instructions]

    @property
    def id(self) -> str:
        return f"api-{digest(*self.identity)}"

    @property
    def key(self) -> str:
        return f"teacher-{self.id}"

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        return {"id": self.id, "targets": list(self.instructions)}

    def open(self, store: Store, cluster: Cluster) -> Teacher:
        return self

    @property
    def actors(self) -> int:
        return math.ceil(self.concurrency / _THREADS)

    def begin(self, tasks: Sequence[Task], keep: Keep) -> int:
        """The first request goes alone, so that a wrong key or model stops the work at once."""
        note(
            f"Sending {len(tasks):,} requests, {self.concurrency} at a time, to {self.model} at "
            f"{self.place}. Each holds text from the corpus, and may cost money."
        )
        self.answer(tasks[:1], 1, "cpu", keep)
        return 1

    def rewrite_in(self, task: Task, text: str) -> str:
        return cleaned(task.text, text)

    def answer(self, tasks: Sequence[Task], count: int, device: str, keep: Keep) -> None:
        """After a failure nothing more is sent, and what is in flight is still kept."""
        openai, failed = import_extra("openai", "teacher"), threading.Event()

        def ask(task: Task) -> None:
            try:
                if not failed.is_set():
                    keep({task: self._ask(openai, client, task)})
            except BaseException:
                failed.set()
                raise

        options = {"max_retries": _RETRIES, "timeout": _TIMEOUT}
        with (
            openai.OpenAI(base_url=self.url, api_key=self.api_key or "none", **options) as client,
            ThreadPoolExecutor(self.concurrency // self.actors) as pool,
        ):
            list(pool.map(ask, tasks))

    def _ask(self, openai: Any, client: Any, task: Task) -> Answer:
        try:
            response = client.chat.completions.create(
                model=self.model,
                messages=messages(self.instructions[task.to], task.text),
                max_completion_tokens=len(task.text) + _SPARE_TOKENS,
            )
        except openai.APIError as error:
            return self._rejected(getattr(error, "status_code", None), str(error))
        if not getattr(response, "choices", None):
            raise UserError(f"{self.place}: gave no chat completion. Does the URL end in /v1?")
        choice, usage = response.choices[0], response.usage
        return Answer(
            [choice.message.content or ""],
            "a refusal" if choice.message.refusal else _FAULTS.get(choice.finish_reason, ""),
            *((usage.prompt_tokens or 0, usage.completion_tokens or 0) if usage else ()),
        )

    def _rejected(self, status: int | None, message: str) -> Answer:
        """Only an error that speaks of the text itself costs a row. Any other stops the work."""
        said = " ".join(
            (message.replace(self.api_key, "[key]") if self.api_key else message).split()
        )[:300]
        of_text = any(word in said.lower() for word in ("context", "too long", "filter", "policy"))
        if status == 413 or (status in (400, 422) and of_text):
            return Answer([], "rejected by the API")
        if status in (401, 403):
            raise UserError(f"{self.place}: refused the key ({status}). Check {KEY_VARIABLE}.")
        if status in (400, 404, 405, 422):
            raise UserError(f"{self.place}: {said}. Check the URL and --teacher-model.")
        raise RaytstError(
            f"{self.place}: still failed after {_RETRIES} retries: {said.rstrip('.')}. No answer "
            "is lost. Go on with --resume, perhaps with a lower --concurrency."
        )
