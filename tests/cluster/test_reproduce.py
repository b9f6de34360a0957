"""jobs/reproduce.py, on the toy corpus in Yelp's place."""

import json

import pytest

from jobs.reproduce import reproduce
from raytst.errors import UserError
from raytst.storage import Location
from tests.cluster.helpers import QUICK

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("private_ray")]


def test_it_fills_in_the_claims_that_it_has_run_and_repeats_none(toy_corpus, tmp_path):
    (tmp_path / "yelp").symlink_to(toy_corpus)
    config = tmp_path / "small.json"
    config.write_text(json.dumps({"samlm": QUICK | {"classifier_epochs": 2}}))
    names, out = ["masking-0", "attributions-0", "markers-0", "samlm-yelp-0"], tmp_path / "out"
    table = reproduce(names, Location.of(out), tmp_path, str(config))

    verdicts = {line.split("|")[1]: line.split("|")[4].strip() for line in table.splitlines()[2:]}
    assert [verdict != "Not run" for verdict in verdicts.values()] == [True] * 5 + [False] * 10
    scores = json.loads((out / "scores" / "samlm-yelp-0.json").read_text())["models"]["samlm"]
    assert f"| {scores['accuracy']:.1f}, {scores['self_bleu']:.1f} |" in table
    assert (out / "claims.md").read_text() == table

    (tmp_path / "yelp").unlink()
    (tmp_path / "yelp").mkdir()  # an experiment that started again would find no rows
    assert reproduce(names, Location.of(out), tmp_path, str(config)) == table
    with pytest.raises(UserError, match="markers-0"):
        reproduce(["marker-0"], Location.of(out), tmp_path, None)
