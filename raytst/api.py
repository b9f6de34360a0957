"""The public functions. Each imports what it needs when called, so `load` imports no Ray."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from raytst.storage import Location, PathLike

if TYPE_CHECKING:
    from raytst.corpus.corpus import Corpus
    from raytst.corpus.sources import Options
    from raytst.rewriter import Rewriter

# A path or a name; a pandas or polars DataFrame; an Arrow table; a Hugging Face or Ray dataset.
CorpusLike = Any
Styles = Mapping[str, Sequence[object] | str | int]
Names = str | Sequence[str]


@dataclass(frozen=True)
class Trained:
    """A finished run. It can be given wherever a path to a model is wanted."""

    path: str
    method: str
    dev: dict[str, float]
    trials: list[dict[str, Any]] = field(default_factory=list)  # of a sweep, best first

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.path


def load(
    model: PathLike,
    *,
    device: str | None = None,
    teacher: str | None = None,
    teacher_model: str | None = None,
    max_requests: int | None = None,
) -> "Rewriter":
    """Open "english", a model folder, or a run's best model. It uses a GPU if there is one.

    With `teacher`, the URL of an OpenAI-compatible API, the sentences that fall short are sent to
    its model `teacher_model`, in at most `max_requests` requests over the Rewriter's life.
    """
    from raytst.rewriter import Rewriter

    return Rewriter.load(model, device, teacher, teacher_model, max_requests)


def train(
    corpus: CorpusLike,
    out: PathLike,
    *,
    method: str | None = None,
    preset: str | None = None,
    workers: int | None = None,
    seed: int | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    address: str | None = None,
    max_gpus: int | None = None,
    track: str | None = None,
    quality: bool | None = None,
    text_column: str | None = None,
    style_column: str | None = None,
    context_column: str | None = None,
    styles: Styles | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    pairs: Names | None = None,
    to: Names | None = None,
) -> Trained:
    """Train a model on `corpus` into the run folder `out`, as `raytst train` does.

    Unless `quality` is False, a model of English gets a judge, which chooses its checkpoint.
    """
    from raytst.cluster import pipeline
    from raytst.cluster.parsing import parsed_on_ray
    from raytst.cluster.resources import Placement
    from raytst.console import note
    from raytst.runs.config import resolve
    from raytst.runs.defaults import describe_choice, unshadowed
    from raytst.runs.folder import Run

    opened = open_corpus(
        corpus, text_column, style_column, context_column, styles, encoding, separator, pairs, to
    )
    run, given = Run(Location.of(out)), _seeded(settings, seed)
    started = run.request if resume else {}
    placement = Placement(address, workers, max_gpus)
    with parsed_on_ray(opened, address):
        method, resolved = resolve(method, preset, config, given, opened, started)
        note(describe_choice(method, resolved, opened))
        models = {method: (method, unshadowed(resolved, run.folder))}
        pipeline.train(opened, run, models, placement, resume, track, quality)
    return _trained(run.folder)


def sweep(
    corpus: CorpusLike,
    out: PathLike,
    *,
    methods: str | Sequence[str] | None = None,
    trials: int | None = None,
    time_budget: float | None = None,
    trial_budget: float | None = None,
    preset: str | None = None,
    workers: int | None = None,
    seed: int | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    address: str | None = None,
    max_gpus: int | None = None,
    track: str | None = None,
    quality: bool | None = None,
    text_column: str | None = None,
    style_column: str | None = None,
    context_column: str | None = None,
    styles: Styles | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    pairs: Names | None = None,
    to: Names | None = None,
) -> Trained:
    """Search settings on dev, then train the winner in full, as `raytst sweep` does.

    `trials` is for each method, and `time_budget` is in minutes.
    """
    from raytst.cluster.parsing import parsed_on_ray
    from raytst.cluster.resources import Placement
    from raytst.runs.defaults import unshadowed
    from raytst.runs.folder import Run
    from raytst.runs.search import Clock, SweepSpec

    clock = Clock.of(time_budget)
    opened = open_corpus(
        corpus, text_column, style_column, context_column, styles, encoding, separator, pairs, to
    )
    run, placement = Run(Location.of(out)), Placement(address, workers, max_gpus)
    with parsed_on_ray(opened, address):
        search = SweepSpec.resolve(
            [methods] if isinstance(methods, str) else methods,
            {"trials": trials, "trial_budget": trial_budget, "preset": preset},
            config,
            _seeded(settings, seed),
            opened,
            run.request if resume else {},
        )
        spaces = [replace(s, base=unshadowed(s.base, run.folder)) for s in search.spaces]
        search = replace(search, spaces=spaces)
        from raytst.cluster import tune

        ranked = tune.sweep(opened, run, search, clock, placement, resume, track, quality)
    return _trained(run.folder, ranked)


def pairs(
    corpus: CorpusLike,
    out: PathLike,
    *,
    teacher: PathLike,
    teacher_model: str | None = None,
    to: Names | None = None,
    describe: Mapping[str, str] | None = None,
    rows: int | None = None,
    min_quality: float | None = None,
    concurrency: int = 8,
    resume: bool = False,
    address: str | None = None,
    text_column: str | None = None,
    style_column: str | None = None,
    styles: Styles | None = None,
    encoding: str | None = None,
    separator: str | None = None,
) -> dict[str, Any]:
    """Have a teacher rewrite `corpus` into the table of pairs `out`, as `raytst pairs` does.

    An API is sent a random 2,000 sources, unless `rows` is given.
    `min_quality` is 0.7 for a model that has a judge, and otherwise 0.
    Returns its `path`, the rows `tried`, `kept` and `dropped`, and `tokens_in` and `tokens_out`.
    """
    from raytst.cluster.pipeline import make_pairs
    from raytst.corpus.corpus import Corpus
    from raytst.runs.pairs import PairsJob

    options = options_of(text_column, style_column, None, styles, encoding, separator, None, to)
    opened, table = Corpus(corpus, replace(options, one_style=True)), Location.of(out)
    teaching = (os.fspath(teacher), teacher_model, describe or {})
    job = PairsJob.of(opened, table, *teaching, rows, min_quality, concurrency)
    return make_pairs(job, resume, address)


def calibrate(
    model: PathLike,
    ratings: PathLike | None = None,
    *,
    out: PathLike,
    corpus: CorpusLike = None,
    **reading: Any,
) -> dict[str, Any]:
    """Copy `model` to `out`, with a judge adapted to `corpus`, fitted to `ratings`, or both.

    Returns its `path` and `dev` scores, and with ratings, the agreement `before` and `after`.
    It takes `train`'s arguments from `text_column` on.
    """
    from raytst.files.ratings import Sheet
    from raytst.model_folder import read_card
    from raytst.runs import calibrating

    styles, sheet = read_card(Location.of(model))[1].styles, None
    opened = None if corpus is None else open_corpus(corpus, **reading)
    if ratings is not None:
        sheet = Sheet(Location.of(ratings), options_of(**({} if opened else reading)), styles)
    return calibrating.calibrate(Location.of(model), sheet, opened, Location.of(out))


def evaluate(
    corpus: CorpusLike,
    *systems: PathLike | Sequence[PathLike],
    judge: str = "bilstm",
    metrics: Collection[str] = (),
    language_model: str | None = None,
    encoder: str | None = None,
    vectors: PathLike | None = None,
    source: str | None = None,
    to: str | None = None,
    strength: float | None = None,
    baselines: bool = False,
    quality: bool = False,
    text_column: str | None = None,
    style_column: str | None = None,
    context_column: str | None = None,
    styles: Styles | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    pairs: Names | None = None,
) -> list[dict[str, Any]]:
    """Score systems on the test split. Returns the rows of `raytst evaluate --json`."""
    from raytst.evaluation import evaluator

    paths = [
        path
        for system in systems
        for path in ([system] if isinstance(system, str | os.PathLike) else system)
    ]
    protocol = evaluator.Protocol(
        judge,
        [metrics] if isinstance(metrics, str) else metrics,
        language_model,
        encoder or evaluator.Protocol.encoder,
        vectors,
        source,
        to,
        strength,
        quality,
    )
    opened = open_corpus(
        corpus, text_column, style_column, context_column, styles, encoding, separator, pairs
    )
    return evaluator.evaluate(opened, paths, protocol, baselines)


def inspect(corpus: CorpusLike, **reading: Any) -> dict[str, Any]:
    """What `raytst inspect --json` prints. It takes `train`'s arguments from `text_column` on."""
    return asdict(open_corpus(corpus, **reading).summary)


def open_corpus(corpus: CorpusLike, *arguments: Any, **reading: Any) -> "Corpus":
    from raytst.corpus.corpus import Corpus

    return Corpus(corpus, options_of(*arguments, **reading))


def options_of(
    text_column: str | None = None,
    style_column: str | None = None,
    context_column: str | None = None,
    styles: Styles | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    pairs: Names | None = None,
    to: Names | None = None,
) -> "Options":
    from raytst.corpus.sources import Options
    from raytst.tables.reading import Format

    labels = {
        name: [str(value) for value in ([given] if isinstance(given, str | int) else given)]
        for name, given in (styles or {}).items()
    }
    sides = [name.strip() for name in (pairs.split(",") if isinstance(pairs, str) else pairs or ())]
    targets = [to] if isinstance(to, str) else list(to or ())
    columns = (text_column, style_column, context_column)
    return Options(*columns, labels, Format(encoding, separator), sides, targets)


def _seeded(settings: Mapping[str, Any] | None, seed: int | None) -> dict[str, Any]:
    return {**(settings or {}), **({} if seed is None else {"seed": seed})}


def _trained(folder: Location, trials: Sequence[dict[str, Any]] = ()) -> Trained:
    from raytst.model_folder import read_card

    card = read_card(folder)[1]
    return Trained(folder.uri, card.method, card.dev, list(trials))
