"""A method with no vocabulary, no helpers and no masks: it learns how a style's texts end."""

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from raytst.methods.base import Candidate, Method
from raytst.methods.settings import Range, Settings
from raytst.stages.base import ROWS
from raytst.stages.shards import read_split
from raytst.training.examples import Examples
from raytst.training.phase import Loss, Phase


class Ending(Method):
    name = "ending"
    settings_type = Settings
    search_space = {"learning_rate": Range(0.001, 1.0, log=True)}

    def __init__(self, settings, styles):
        super().__init__(settings, styles)
        self.logits = torch.nn.Parameter(torch.zeros(len(styles), 128))  # of the last character

    @classmethod
    def untrained(cls, settings, store):
        rows = read_split(store.files(ROWS), "train").to_pydict()
        endings = [[ord(text[-1]) % 128] for text in rows["text"]]
        return cls(settings, store.styles), Examples.of(endings, rows["style"])

    def losses(self, batch):
        total = cross_entropy(self.logits[batch.styles], batch.ids[:, 0], reduction="sum")
        return {"ending": Loss(total, len(batch))}

    def phases(self, rows):
        steps = self.settings.steps(epochs=4, rows=rows, batch_size=16)
        rate = 100 * self.settings.learning_rate
        return [Phase("count", self.losses, [self.logits], steps, 16, rate, validations=1)]

    def generate(self, segments):
        endings = [chr(index) for index in self.logits.argmax(1).tolist()]
        return [[Candidate(s.text[:-1] + endings[s.target])] for s in segments]

    def style_probabilities(self, segments):
        likelihoods = (
            self.logits.softmax(1).cpu().numpy().T[[ord(s.text[-1]) % 128 for s in segments]]
        )
        return likelihoods / np.sum(likelihoods, 1, keepdims=True)
