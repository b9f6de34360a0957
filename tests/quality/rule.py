"""A judge whose answers are known: it has a rule for a rewrite's language."""

from raytst.quality.base import Verdict


class Rule:
    def __init__(self, language, stays=0.0):
        self.language, self.stays, self.seen = language, stays, []

    def verdicts(self, cases):
        self.seen += cases
        return list(map(self.verdict, cases))

    def verdict(self, case):
        if case.source == case.rewrite:
            return Verdict(0.1, 0.1, 1, 1, self.stays >= 0.5, self.stays, self.stays == 1)
        language = self.language(case.rewrite)
        return Verdict(0.9 * language, 0.9, 1.0, language, passes=language >= 0.5)
