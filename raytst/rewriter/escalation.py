"""Send the sentences that fall short to a large model, and keep its rewrite where that is better.

This is a step between `Engine.rewrite_sentences` and `rewritten_text`. `ask` only waits for the
network, and `keep_better` only runs the judge, so the endpoint gives them different threads.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from raytst.console import warn
from raytst.errors import RaytstError, UserError
from raytst.methods.generative.ranking import drafts
from raytst.methods.generative.spans import Guarded
from raytst.quality.base import Judge
from raytst.rewriter.ranking import judged
from raytst.rewriter.records import Sentence, Version
from raytst.synthetic.answers import cleaned
from raytst.synthetic.chat import Chat, Unexplained
from raytst.synthetic.faults import fault_of
from raytst.synthetic.prompt import DESCRIPTIONS, STAND_INS, instruction
from raytst.text.numbers import spelt_number
from raytst.text.protection import possible_names, protected
from raytst.text.tokens import TAG

_THREADS = 8  # requests in flight, at most
_SECONDS, _RETRIES = 30.0, 2  # for one sentence
_FAILURES, _PAUSE = 3, 10.0  # after so many failures in a row, nothing is sent for so many seconds


def checked_teacher(url: str | None, model: str | None, max_requests: int | None) -> Chat | None:
    if url is None and (model is not None or max_requests is not None):
        raise UserError("--teacher-model and --max-requests are for a teacher. Add --teacher URL.")
    if max_requests is not None and max_requests < 0:
        raise UserError(f"--max-requests must be at least 0, not {max_requests}")
    return None if url is None else Chat.of(url, model)


def needs_judge(model: object) -> UserError:
    return UserError(
        f"{model}: has no judge, which --teacher needs to tell which sentences fall short. Add "
        f"one: raytst calibrate {model} --corpus CORPUS --out NEW_MODEL"
    )


def budget(most: int | None) -> Callable[[], bool]:
    """A function that says yes `most` times, from any thread."""
    calls = itertools.count()
    return lambda: most is None or next(calls) < most


def falls_short(sentence: Sentence) -> bool:
    """What the judge cannot read is never sent, since the answer could not be judged either."""
    is_judged = sentence.has_words and sentence.is_readable and sentence.best.verdict
    return bool(is_judged) and not _merit(sentence, sentence.best)[0]


def hidden(sentence: Sentence) -> Guarded:
    """The sentence with a stand-in for each protected span or name, except for spelt numbers."""
    segment, words = sentence.segment, [token.word for token in sentence.segment.tokens]
    locked = protected(segment.text, segment.tokens, sentence.request.keep, respells=True)
    locked |= {token for token in segment.locked if token.word.isalnum() and not token.fixed}
    locked.update(possible_names(segment.text, segment.tokens))
    tokens = [  # Guarded hides every tag
        t._replace(word=TAG, fixed=True) if t in locked and spelt_number(words, i) is None else t
        for i, t in enumerate(segment.tokens)
    ]
    return Guarded(segment.text, tokens, locked, lambda word: True)


class Escalation:
    def __init__(
        self,
        chat: Chat,
        may_send: Callable[[], bool],
        report: Callable[[str], None] = warn,
        threads: int = _THREADS,
    ) -> None:
        """`may_send` is asked before every request. `report` is told of each new problem."""
        self._chat, self._may_send, self._report = chat, may_send, report
        self._pool = ThreadPoolExecutor(threads)
        self._window = 1  # the requests that `improve` now keeps in flight
        self._failures, self._paused_until, self._problem = 0, 0.0, ""
        self._mistake: UserError | None = None

    def improve(self, judge: Judge, sentences: Sequence[Sentence]) -> None:
        """The worst go first, in case the requests run out. A wrong key or model is an error."""
        short = sorted(filter(falls_short, sentences), key=lambda s: _merit(s, s.best))
        asked = {_question(sentence): sentence for sentence in short}
        answers = dict(zip(asked, self._ask_all(asked.values()), strict=True))
        versions = [answers[_question(sentence)].result() for sentence in short]
        if short and self._mistake and not self._chat.dialect:
            raise self._mistake
        keep_better(judge, short, versions)

    def _ask_all(self, sentences: Iterable[Sentence]) -> list[Future[list[Version]]]:
        """More go at once only while answers are quick.

        A server on a CPU takes requests in turn, and eight at once would all run out of time.
        """
        answers, sent_at = [], dict[Future[list[Version]], float]()
        for sentence in sentences:
            while len(sent_at) >= self._window:
                for answer in wait(sent_at, return_when=FIRST_COMPLETED).done:
                    is_quick = time.monotonic() - sent_at.pop(answer) < _SECONDS / 2
                    window = self._window + 1 if is_quick else self._window // 2
                    self._window = min(max(window, 1), _THREADS)
            answers.append(self.ask(sentence))
            sent_at[answers[-1]] = time.monotonic()
        return answers

    def ask(self, sentence: Sentence, deadline: float = math.inf) -> Future[list[Version]]:
        """The teacher's rewrite, not yet judged, or none. Nothing is sent after `deadline`."""
        return self._pool.submit(self._versions, sentence, deadline)

    def _versions(self, sentence: Sentence, deadline: float) -> list[Version]:
        def may_send() -> bool:
            if time.monotonic() >= deadline:
                return False
            if not (allowed := self._may_send()):
                self._tell("--max-requests is used up.")
            return allowed

        if time.monotonic() < self._paused_until:
            return []
        source, to = hidden(sentence), sentence.request.to
        prompt = instruction(to, DESCRIPTIONS.get(to, "")) + STAND_INS * bool(source.spans)
        try:
            answer = self._chat.ask(prompt, source.shown, may_send, _SECONDS, _RETRIES)
        except RaytstError as error:
            self._failed(error)
            return []
        if answer is None:
            return []
        self._failures, self._mistake = 0, None
        if answer.fault:
            return []
        text = cleaned(source.shown, answer.texts[0], to).encode(errors="replace").decode()
        if fault_of(source.shown, text):
            return []
        found = drafts(source, [(" ".join(text.split()), 0.0)])
        return [Version(draft.edits, by_teacher=True) for draft in found if draft.edits]

    def _failed(self, error: RaytstError) -> None:
        if isinstance(error, UserError) and not isinstance(error, Unexplained):
            self._mistake = error
        self._failures += 1
        if self._failures >= _FAILURES:
            self._paused_until = time.monotonic() + _PAUSE
        self._tell(str(error))

    def _tell(self, problem: str) -> None:
        """What follows the second colon is the server's own message, which may vary."""
        if (kind := ": ".join(problem.split(": ")[:2])) != self._problem:
            self._problem = kind
            self._report(f"{problem} Sentences keep the small model's result.")


def keep_better(judge: Judge, sentences: Sequence[Sentence], versions: list[list[Version]]) -> None:
    for sentence, own in zip(sentences, judged(judge, sentences, versions), strict=True):
        for version in own:
            if _merit(sentence, version) > _merit(sentence, sentence.best):
                sentence.best, sentence.others = version, [sentence.best, *sentence.others]


def _merit(sentence: Sentence, version: Version) -> tuple[bool, float]:
    """Whether it is good enough, and the chance that a reader accepts it."""
    chance = version.chance
    return version.passes and chance >= (sentence.request.min_quality or 0), chance


def _question(sentence: Sentence) -> object:
    """Sentences that agree in this share one request."""
    return sentence.segment.text, sentence.request.to, frozenset(sentence.segment.locked)
