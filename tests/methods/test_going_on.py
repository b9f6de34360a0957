"""`train` going on from a model: its real checks, defaults and stages, without Ray."""

import contextlib
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

import raytst
from raytst import english
from raytst.api import open_corpus
from raytst.cluster import pipeline
from raytst.cluster.resources import Capacity, Node
from raytst.methods.generative import network, rehearsal
from raytst.methods.generative.method import Seq2Seq
from raytst.methods.generative.stages import Base, inherited_targets
from raytst.model_folder import read_card
from raytst.runs.config import resolve
from raytst.runs.folder import Run
from raytst.storage import Location
from tests import toy_pairs
from tests.toy_pairs import PAIRS, QUICK, write_table

SHAPE = ("source", "rewrite", "to")
BRIEF = QUICK | {"max_steps": 2, "dev_rows": 2, "beams": 1}


@pytest.fixture(autouse=True)
def without_ray(monkeypatch):
    def prepare(plans, store, *_):
        for stages in plans:
            toy_pairs.build(stages, store)

    def fit(jobs, *_):
        for job in jobs:
            job.run(torch.device("cpu"), lambda *_: None)

    own = {
        "connect": lambda address: contextlib.nullcontext(),
        "Capacity": SimpleNamespace(of_cluster=lambda _: Capacity([Node(1, 0)], [])),
        "bring_up": lambda capacity, *_: capacity,
        "check_gpus": lambda capacity: capacity,
        "check_shared": lambda *_: None,
        "prepare": prepare,
        "fit": fit,
    }
    for name, value in own.items():
        monkeypatch.setattr(pipeline, name, value)


@pytest.fixture(scope="module")
def numbered(base, tmp_path_factory):
    """A run with adapters and no judge, which writes the styles 0 and 1."""
    folder = tmp_path_factory.mktemp("numbered")
    file = write_table(folder / "p.csv", PAIRS[:40], ("a", "b"))
    settings = BRIEF | {"base": base, "lora": 4, "learn_all": True}
    return toy_pairs.train(file, folder / "run", settings, pairs="0=a,1=b")


def sheet(folder, **counts):
    targets = [to for to, count in counts.items() for _ in range(count)]
    rows = [(*pair, to) for pair, to in zip(PAIRS, targets, strict=False)]
    return write_table(folder / "sheet.csv", rows, SHAPE)


def claimed(corpus, out, monkeypatch):
    """The run as it is before its first stage, and its settings."""
    monkeypatch.setattr(pipeline, "prepare", mock.Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        raytst.train(corpus, out, quality=False)
    run = Run(Location.of(out))
    return run, run.request["settings"]["seq2seq"]


@pytest.mark.parametrize("styles", [("positive", "negative"), ("formal", "casual")])
@pytest.mark.parametrize("names_sources", [False, True])
def test_a_sheet_of_opposites_corrects_english(tmp_path, monkeypatch, styles, names_sources):
    """A table that names its sources' styles, as that of `raytst pairs` does, is no sheet."""
    width = 3 + names_sources
    rows = [(*pair, styles[n % 2], styles[~n % 2])[:width] for n, pair in enumerate(PAIRS[:40])]
    file = write_table(tmp_path / "p.csv", rows, (*SHAPE, "from")[:width])
    store, base = claimed(file, tmp_path / "run", monkeypatch)[0].store, Base("english")
    store.add(base, lambda folder: base.model.copy_to(folder) or {})
    assert inherited_targets(base, store) == ([] if names_sources else sorted(english.STYLES))


@pytest.mark.parametrize("out", ["english", "english/first"])
def test_a_run_called_english_goes_on_from_the_shipped_one(toy_corpus, tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    settings = claimed(toy_corpus, out, monkeypatch)[1]
    found = {english.located(settings[key]) for key in ("base", "teacher")}
    assert found == {Location.of(english.MODEL)}


def test_only_a_style_that_the_base_lacks_needs_many_rows(tmp_path, monkeypatch, capsys):
    with pytest.raises(raytst.UserError, match=r"'breezy' has .* remove those of that style"):
        claimed(sheet(tmp_path, polite=60, civil=3, breezy=3), tmp_path / "run", monkeypatch)
    run = claimed(sheet(tmp_path, polite=60, civil=3), tmp_path / "run", monkeypatch)[0]
    assert run.store.targets == ["civil", "polite"]
    assert "tiny" not in capsys.readouterr().err


@pytest.mark.usefixtures("with_judge")
def test_a_few_corrections_keep_the_bases_classifier_and_adapters(numbered, tmp_path):
    file, settings = sheet(tmp_path, **{"1": 4}), BRIEF | {"base": str(numbered)}
    with pytest.raises(raytst.UserError, match=r"styles '0'.*raytst calibrate"):
        raytst.train(file, tmp_path / "run", settings=settings, quality=True)
    raytst.train(file, tmp_path / "run", settings=settings)
    old, new = (read_card(Location.of(run))[1] for run in (numbered, tmp_path / "run"))
    assert (new.styles, new.has_quality, new.settings["lora"]) == (["0", "1"], False, 4)
    assert new.sha256["classifier.safetensors"] == old.sha256["classifier.safetensors"]


def test_pairs_that_were_learnt_last_are_kept_for_rehearsal_too(numbered):
    files = Run(Location.of(numbered)).store.files_of_any("rehearsal-")
    assert len(rehearsal.read(files / rehearsal.FILE)) == 2 * 40  # both directions


@pytest.mark.parametrize(("to", "share"), [("polite", 0), (None, 0.5)])
def test_a_generator_teaches_forwards_the_styles_that_it_writes(generator, tmp_path, to, share):
    rows = [row for pair in PAIRS[:40] for row in zip(pair, ("rude", "polite"), strict=True)]
    corpus = open_corpus(write_table(tmp_path / "c.csv", rows, ("text", "style")), to=to)
    settings = resolve(None, None, None, {"teacher": str(generator)}, corpus, {})[1]
    assert settings.back_translated == share


def test_a_second_round_needs_no_judge(generator, tmp_path):
    rows = [row for pair in PAIRS[:40] for row in zip(pair, ("rude", "polite"), strict=True)]
    file = write_table(tmp_path / "c.csv", rows, ("text", "style"))
    settings = BRIEF | dict.fromkeys(("base", "teacher"), str(generator))
    raytst.train(file, tmp_path / "run", settings=settings, quality=False, to="polite")
    made = [line.split(",") for line in (tmp_path / "run/pairs.csv").read_text().splitlines()[1:]]
    assert len(made) > 20
    assert {(source, rewrite) for source, rewrite, *_ in made} <= {*PAIRS}


@pytest.mark.parametrize(
    ("bytes_each", "address", "refusal"),
    [(7, None, "GB to train"), (5, "auto", "GB to load"), (7, "auto", None)],
)
def test_a_driver_must_hold_a_model_to_train_it_or_on_a_cluster_to_load_it(
    numbered, tmp_path, monkeypatch, bytes_each, address, refusal
):
    total = bytes_each * network.load(numbered / "model/generator").num_parameters()
    memory = SimpleNamespace(virtual_memory=lambda: SimpleNamespace(total=total))
    monkeypatch.setattr(network, "psutil", memory)
    monkeypatch.setattr(pipeline, "connect", mock.Mock(side_effect=KeyboardInterrupt))
    file, settings = sheet(tmp_path, **{"1": 20}), {"base": str(numbered)}
    with pytest.raises(raytst.UserError if refusal else KeyboardInterrupt, match=refusal):
        raytst.train(file, tmp_path / "run", settings=settings, address=address)


def test_weights_that_do_not_fit_the_gpu_get_their_own_cure(numbered, tmp_path, monkeypatch):
    monkeypatch.setattr(Seq2Seq, "to", mock.Mock(side_effect=torch.OutOfMemoryError))
    file, settings = sheet(tmp_path, **{"1": 20}), BRIEF | {"base": str(numbered)}
    with pytest.raises(raytst.RaytstError, match="larger GPU"):
        raytst.train(file, tmp_path / "run", settings=settings)
