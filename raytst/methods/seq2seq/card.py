"""The model card of the standard folder."""

import json
from collections.abc import Sequence

from raytst.methods.seq2seq.prompts import prompt
from raytst.methods.seq2seq.settings import Seq2SeqSettings

_CARD = """\
---
library_name: transformers
tags: [text-style-transfer, raytst]
---

# A text style transfer model

raytst fine-tuned this encoder-decoder on pairs. Its base's licence and limits still apply, and so
do those of the pairs. The model.json beside this folder has its settings and dev scores.

    base: {base}
    rewrites into: {targets}

It reads the target style, a colon, a space and the text:

    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSeq2SeqLM.from_pretrained(folder)
    ids = model.generate(**tokenizer({example}, return_tensors="pt"), num_beams={beams})
    print(tokenizer.decode(ids[0], skip_special_tokens=True).strip())

Used so, it may drop a link, alter a number or cut a long text. `raytst.load` on the folder above
this one guards against those. Either way it can change the meaning: read what it writes.
"""


def model_card(settings: Seq2SeqSettings, targets: Sequence[str]) -> bytes:
    """The user's names stand in code blocks, as JSON, so that none of them is Markdown."""
    values = {
        "base": settings.base,
        "targets": targets,
        "example": prompt(targets[0], "Your text."),
    }
    quoted = {name: json.dumps(value) for name, value in values.items()}
    return _CARD.format(**quoted, beams=settings.beams).encode()
