"""How much each token carries its sentence's style: the five methods of SA-MLM's Table 2."""

from typing import Literal, get_args

import torch
from torch import Tensor

from raytst.errors import import_extra
from raytst.networks.batch import Batch
from raytst.networks.classifier import Classifier
from raytst.networks.layers import masked_softmax

Attribution = Literal[
    "vanilla_attention",
    "explainable_attention",
    "vanilla_gradients",
    "gradients_x_input",
    "integrated_gradients",
]
ATTRIBUTIONS: tuple[Attribution, ...] = get_args(Attribution)
INTEGRATION_STEPS = 16


def attribute(classifier: Classifier, batch: Batch, method: Attribution) -> Tensor:
    """[batch, time]: each row sums to 1 over its text, and is 0 on context and padding.

    The two attention methods differ only in how their classifier was trained. The gradient
    methods explain the style that the classifier predicts, since new text has no label.
    """
    with torch.no_grad():
        embedded = classifier.embedding(batch.ids)
        output = classifier.read(embedded, batch.lengths)
    if method.endswith("attention"):
        return masked_softmax(output.energies, batch.text)

    captum = import_extra("captum.attr", "research")
    explainer, options = {
        "vanilla_gradients": (captum.Saliency, {}),
        "gradients_x_input": (captum.InputXGradient, {}),
        "integrated_gradients": (
            captum.IntegratedGradients,
            {"n_steps": INTEGRATION_STEPS, "internal_batch_size": len(batch)},
        ),
    }[method]
    with torch.enable_grad():
        parts = explainer(
            lambda inputs, lengths: classifier.read(inputs, lengths).logits
        ).attribute(
            embedded.requires_grad_(),
            target=output.logits.argmax(-1),
            additional_forward_args=batch.lengths,
            **options,
        )
    # Saliency is already absolute. The other two are signed, and add up to a token's effect.
    scores: Tensor = (parts.detach().sum(-1).abs().float() + 1e-12) * batch.text
    return scores / scores.sum(1, keepdim=True)
