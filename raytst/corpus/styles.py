"""From the files' labels to the corpus's styles."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from raytst.corpus.columns import MAX_STYLES, label_of
from raytst.errors import UserError, quoted

_MISSING = re.compile(r"|nan|n/a|#n/a|#\S+[!?]")  # as pandas and spreadsheets write a gap


def styles_of(
    labels: Counter[str], chosen: Mapping[str, Sequence[str]], skipped: Counter[str], name: str
) -> dict[str, str]:
    """The style of each label that is kept. The rows of the others are counted in `skipped`."""
    styles: dict[str, str] = {}
    for style, given in chosen.items():
        for label in map(label_of, given):
            if styles.setdefault(label, style) != style:
                raise UserError(f"--style gives the label {label!r} to two styles. Keep one.")
    if missing := [label for label in styles if label not in labels]:
        raise UserError(
            f"{name}: no row has the label {quoted(missing)} that --style names. "
            f"The labels are {quoted(sorted(labels)[:MAX_STYLES])}."
        )
    for label in [label for label in labels if label not in styles]:
        if _MISSING.fullmatch(label) or (label == "-" and "+" not in labels):
            skipped["no style"] += labels[label]
        elif chosen:
            skipped["label not chosen by --style"] += labels[label]
        else:
            styles[label] = label
    if len({*styles.values()}) > MAX_STYLES:
        raise UserError(
            f"{name}: has over {MAX_STYLES} styles, which is the limit. Check --style-column, or "
            "merge labels with --style NAME=VALUE,VALUE."
        )
    return styles
