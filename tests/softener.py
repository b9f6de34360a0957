"""A model that knows one rude word, and a judge by rule that knows several. Neither is trained."""

import json
from unittest import mock

import numpy as np

from raytst.files.transfer import Task
from raytst.methods.base import Candidate, Method
from raytst.methods.settings import Settings
from raytst.quality.base import Verdict
from raytst.rewriter.engine import Engine

RUDE = ("damn", "lousy", "stupid")


class Softener(Method):
    name, settings_type = "softener", Settings
    open_vocabulary, has_classifier, reads_context = True, False, True
    untrained = phases = None

    def generate(self, segments):
        return [[Candidate(segment.text.replace("damn ", ""))] for segment in segments]

    def style_probabilities(self, segments):
        return np.zeros((len(segments), 2))


class Rule:
    def verdicts(self, cases):
        return list(map(self.verdict, cases))

    def verdict(self, case):
        if not case.source.isascii():
            return None
        style = 0.1 if any(word in case.rewrite for word in RUDE) else 1.0
        if case.source == case.rewrite:
            return Verdict(style, style, 1, 1, style == 1, style, style == 1)
        meaning = 0.05 if "bananas" in case.rewrite else 0.95 if "sadly" in case.rewrite else 0.8
        return Verdict(style * meaning, style, meaning, 1, style * meaning >= 0.5)


class SoftenerSettings(Settings):
    screen: bool = True


def engine(judged=True):
    model = Softener(SoftenerSettings(), ["rude", "civil"])
    model.targets = ["civil"]
    return Engine(model, Rule() if judged else None)


def kindly(source):
    """What a large model answers."""
    for word in RUDE:
        source = source.replace(f"{word} ", "")
    return json.dumps({"rewrite": source.replace(" is ", " is sadly ")})


class SoftenerTask(Task):
    """It brings the model to Ray's actors."""

    def load(self, device=None):
        with mock.patch.object(Engine, "load", return_value=engine()):
            return super().load(device)
