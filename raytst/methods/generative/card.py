"""The model card of the standard Hugging Face folder."""

import json
from collections.abc import Sequence
from typing import Any

from raytst.methods.generative.network import architecture
from raytst.methods.generative.prompts import prompt
from raytst.methods.generative.settings import Seq2SeqSettings

_CARD = """\
---
library_name: transformers
tags: [text-style-transfer, raytst]
---

# A text style transfer model

raytst fine-tuned this generator on pairs. Its base's licence and limits still apply, and so do
those of the pairs. The model.json beside this folder has its settings and dev scores.

    base: {base}
    rewrites into: {targets}

It reads the target style, a colon, a space and the text:

    from transformers import {auto}, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = {auto}.from_pretrained(folder)
{usage}
    print(tokenizer.decode(ids, skip_special_tokens=True).strip())

Used so, it may drop a link, alter a number or cut a long text. `raytst.load` on the folder above
this one guards against those. Either way it can change the meaning: read what it writes.
"""


def model_card(settings: Seq2SeqSettings, targets: Sequence[str], config: Any) -> str:
    """The user's names stand in code blocks, as JSON, so that none of them is Markdown."""
    usage = architecture(config).USAGE
    example = json.dumps(prompt(targets[0], "Your text."))
    return _CARD.format(
        base=json.dumps(settings.base),
        targets=json.dumps(targets),
        auto=architecture(config).AUTO_CLASS,
        usage=usage.format(example=example, beams=settings.beams),
    )
