"""The verdicts in the table of the papers' claims follow from the scores."""

import json

import pytest

from benchmarks.claims import table_of_claims
from raytst.storage import Location


def row_of(claim, folder):
    lines = table_of_claims(Location.of(folder)).splitlines()
    return [cell.strip() for cell in next(x for x in lines if claim in x).split("|")[3:5]]


@pytest.mark.parametrize(
    ("ablated", "wanted"),
    [
        ([53, 54, 55], ["6.0 ± 1.0", "Reproduced"]),
        ([57, 58, 59], ["2.0 ± 1.0", "Weaker"]),
        ([45, 53, 61], ["7.0 ± 8.0", "Not reproduced"]),  # one seed has the other sign
    ],
)
def test_a_gap_needs_the_papers_sign_in_every_seed_and_half_its_size(ablated, wanted, tmp_path):
    for seed, bleu in enumerate(ablated):
        bleus = {"": 60, "-stylizer": bleu, "-reverse-attention": 40, "-content-loss": 60}
        models = {
            f"racoln{name}": {"accuracy": 90, "sentence_self_bleu": each}
            for name, each in bleus.items()
        }
        (tmp_path / f"racoln-yelp-{seed}.json").write_text(json.dumps({"models": models}))
    assert row_of("Without the stylizer", tmp_path) == wanted
    assert row_of("Table 1: Yelp", tmp_path) == ["90.0 ± 0.0, 60.0 ± 0.0", "Reproduced"]
    assert row_of("SNLI", tmp_path) == ["", "Not run"]


@pytest.mark.parametrize(
    ("accuracy", "bleu", "verdict"),
    [(88, 54, "Reproduced"), (74, 66, "Another trade-off"), (74, 54, "Not reproduced")],
)
def test_one_figure_cannot_make_up_for_the_other(accuracy, bleu, verdict, tmp_path):
    models = {"samlm": {"accuracy": accuracy, "self_bleu": bleu}}
    (tmp_path / "samlm-yelp-0.json").write_text(json.dumps({"models": models}))
    assert row_of("Table 3: Yelp", tmp_path)[1] == verdict
