"""Small models with random weights, whose outputs depend strongly on their inputs."""

import numpy as np

from kerasmt.config.model import ModelConfig
from kerasmt.models.transformer import Transformer

ARCHITECTURES = {
    "default": {},
    "classic": {
        "norm": "post",
        "positions": "sinusoidal",
        "query_key_norm": False,
        "activation": "gelu",
        "tie_embeddings": "none",
    },
}


def small_model(vocabulary_size=12, seed=0, dtype=None, **settings):
    shape = {"encoder_layers": 1, "decoder_layers": 2, "width": 16, "heads": 2, "feed_forward": 24}
    config = ModelConfig(**shape | settings)
    model = Transformer(vocabulary_size, vocabulary_size, config, dtype=dtype)
    randomize(model, seed)
    return model


def randomize(model, seed):
    random = np.random.default_rng(seed)
    for weight in model.weights:
        is_scale, is_embedding = len(weight.shape) == 1, "embedding" in weight.path
        weight.assign(random.normal(is_scale, 0.2 if is_embedding else 0.35, weight.shape))
