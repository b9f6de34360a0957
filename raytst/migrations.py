"""All that knows how models, runs and answers of format version 1 differ from today's."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch

from raytst import english
from raytst.console import note
from raytst.corpus.corpus import Corpus
from raytst.corpus.splits import text_key
from raytst.networks.tokenizer import bare_tokenizer
from raytst.quality.adaptation import adapted
from raytst.quality.judge import LearntJudge
from raytst.quality.network import CONFIG, TOKENIZER
from raytst.quality.profile import Linear
from raytst.quality.shipped import shipped_judge
from raytst.stages.base import Stage, Store
from raytst.storage import Location, cache_folder, digest
from raytst.synthetic.generate import Generate
from raytst.synthetic.judge import JudgeCandidates
from raytst.synthetic.sample import Sample
from raytst.synthetic.select import Select
from raytst.synthetic.teachers import Answer, Task, TeacherStage
from raytst.text.scripts import scripts_of
from raytst.text.tokens import words

OLD_JUDGE, OLD_REHEARSAL = "quality/", "rehearsal.json"
COVERAGE = "coverage.json"
_EXAMPLES, _EVERY = 200, 8  # of each style, found among every so-manyth of the package's pairs
_LONGEST = 60  # characters of an example; the judge takes minutes over long ones
_BASE_WORDS = 128_100  # in the vocabulary of the judge's base
_BATCH = 128  # answers in a file


# Generators did not record what their pairs held.


def coverage_of(model: Path) -> dict[str, Any]:
    """The classifier's words show the scripts, and the rehearsal's prompts any contexts."""
    known = json.loads((model / "classifier.json").read_bytes())["words"]
    contexts = True
    if (model / OLD_REHEARSAL).exists():
        tokenizer = bare_tokenizer((model / "generator" / TOKENIZER).read_text("utf-8"))
        pairs = json.loads((model / OLD_REHEARSAL).read_bytes())
        marked = [" | " in tokenizer.decode(pair["ids"][: pair["offset"]]) for pair in pairs]
        contexts = sum(marked) > len(marked) / 20
    return {"scripts": scripts_of(known), "contexts": contexts}


def add_coverage(model: Path, copy: Path) -> None:
    if (model / "generator").exists() and not (model / COVERAGE).exists():
        (copy / COVERAGE).write_text(json.dumps(coverage_of(model)))


# The quality estimate was four networks and a regression over hand-made features.


def judge_for(model: Location, model_id: str, styles: Sequence[str]) -> Location:
    """Today's judge, with the old estimate's styles and strictness, made once in the cache."""
    old = model / OLD_JUDGE.rstrip("/")
    shipped = _shipped_judge(old / "entailment")
    folder = Location.of(cache_folder() / "judges" / digest(shipped.name, model_id))
    if not folder.exists():
        note(f"Giving {model} today's judge. This happens once.")
        examples = _examples((old / "corpus.json").read_json()["lexicon"], styles)
        profile = adapted(LearntJudge.load(shipped), examples)
        strictness = Linear(strictness_of((old / "calibration.json").read_json()))
        with folder.staged(shared=True) as draft:
            shipped.copy_to(Location.of(draft))
            replace(profile, strictness=strictness).save(draft)
    return folder


def _shipped_judge(stored: Location) -> Location:
    """One of the four networks is today's base, so a machine that is offline has that too."""
    is_base = (stored / CONFIG).read_json()["vocab_size"] == _BASE_WORDS
    return shipped_judge(stored if is_base else None)


def _examples(lexicon: dict[str, Any], styles: Sequence[str]) -> dict[str, list[str]]:
    """The corpus is gone, but its word counts can find texts like each style's among our own."""
    counts, sizes = [Counter[str](each) for each in lexicon["counts"]], lexicon["sizes"]
    pairs = [pair for pair in english.pairs()[::_EVERY] if len(pair["source"]) <= _LONGEST]
    texts = {pair[side]: words(pair[side]) for pair in pairs for side in ("source", "rewrite")}
    examples, totals = {}, sum(counts, Counter[str]())
    prior = 2 * len(sizes) / sum(sizes)
    for style, own, size in zip(styles, counts, sizes, strict=True):
        rest = sum(sizes) - size
        leaning = {
            word: math.log((own[word] / size + prior) / ((total - own[word]) / rest + prior))
            for word, total in totals.items()
        }
        scores = {t: sum(leaning.get(w, 0) for w in ws) / (5 + len(ws)) for t, ws in texts.items()}
        examples[style] = sorted(texts, key=lambda text: -scores[text])[:_EXAMPLES]
    return examples


def strictness_of(calibration: Mapping[str, Mapping[str, float]]) -> float:
    """How far a team's calibration moved the log-odds of usable, for a typical rewrite.

    migrations.json has the calibration that was shipped, and each feature's mean over 250 rewrites.
    """
    release = json.loads(Path(__file__).with_name("migrations.json").read_bytes())
    typical = release["features"] | {"bias": 1}

    def odds(weights: Mapping[str, Mapping[str, float]]) -> float:
        each = (sum(w * typical[name] for name, w in own.items()) for own in weights.values())
        chance = min(math.prod(1 / (1 + math.exp(-x)) for x in each), 1 - 1e-6)
        return math.log(chance / (1 - chance))

    return odds(calibration) - odds(release["calibration"])


# A run kept its teacher's pairs in one stage, and named its adapters as the peft library does.


def upgrade_run(run: Location, stages: Iterable[Stage]) -> None:
    store, kinds = Store(run / "stages"), (TeacherStage, Sample, Generate, JudgeCandidates, Select)
    making_pairs = [stage for stage in stages if isinstance(stage, kinds)]
    if making_pairs and (taught := store.files_of_any("taught")):

        def copy(folder: Location) -> dict[str, Any]:
            taught.copy_to(folder)
            return {}

        store.add(making_pairs[-1], copy)
        for stage in making_pairs:
            store.add(stage, lambda folder: {})
    (run / "pairs.csv.answers").remove()  # a model's, which cost nothing to make again
    for folder in (run, *(run / "trials").children()):
        if (file := folder / "checkpoint.safetensors").exists():
            _rename_adapters(file)


def _rename_adapters(checkpoint: Location) -> None:
    with checkpoint.local() as file:
        try:
            with safetensors.safe_open(file, "pt") as stored:
                if not any(".default." in name for name in stored.keys()):  # noqa: SIM118
                    return
        except safetensors.SafetensorError:
            return  # the training loop says that it is damaged
        renamed = {
            name.replace("base_model.model.", "").replace(".default.", "."): tensor
            for name, tensor in safetensors.torch.load_file(file).items()
        }
        with checkpoint.staged() as draft:
            safetensors.torch.save_file(renamed, draft)


# `raytst pairs` stored answers by their place in the corpus's order, in files of 128.


def stored_answers(folder: Location, corpus: Corpus, targets: Sequence[str]) -> dict[Task, Answer]:
    by_place: dict[int, list[Any]] = {}
    for child in folder.children():
        if (number := child.name.removesuffix(".json")).isdigit():
            for file in child.children() if child.is_folder() else [child]:
                rows = file.read_json() if not file.name.startswith(".") else {}
                by_place |= {int(number) * _BATCH + int(row): own for row, own in rows.items()}
    turns = itertools.zip_longest(*(_tasks(corpus, style, targets) for style in corpus.styles))
    tasks = filter(None, itertools.chain.from_iterable(turns))
    return {
        task: Answer([stored[0]], *stored[1:4])
        for place, task in enumerate(itertools.islice(tasks, max(by_place, default=-1) + 1))
        if (stored := by_place.get(place))
    }


def _tasks(corpus: Corpus, style: str, targets: Sequence[str]) -> Iterator[Task]:
    others, seen = [target for target in targets if target != style], set[int]()
    for row in corpus.rows() if others else ():
        is_source = row.style == style and (len(corpus.styles) == 1 or row.split == "train")
        if is_source and (key := text_key(row.text)) not in seen:
            seen.add(key)
            yield Task(row.text, others[key % len(others)], row.context)
