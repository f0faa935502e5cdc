"""Leaving parts of a model as they are."""

import re
from collections.abc import Sequence

import keras

from kerasmt.errors import UserError


def freeze(model: keras.Model, parts: Sequence[str]) -> None:
    """Stop training the weights whose paths hold one of `parts` as whole words."""
    for part in parts:
        pattern = re.compile(rf"(^|[/_]){re.escape(part.strip('/'))}($|[/_])")
        matching = [weight for weight in model.weights if pattern.search(weight.path)]
        if not matching:
            known = dict.fromkeys(weight.path.split("/")[1] for weight in model.weights)
            example = model.weights[len(model.weights) // 2].path.split("/", 1)[1]
            raise UserError(
                f"--freeze {part} matches no weight. The parts are {', '.join(known)}, and those "
                f"within them, as in {example}."
            )
        for weight in matching:
            weight.trainable = False
    if not model.trainable_weights:
        raise UserError("--freeze leaves nothing to train. Freeze fewer parts.")
