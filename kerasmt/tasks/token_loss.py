"""The loss of the tasks that predict tokens, from its settings."""

import numpy as np

from kerasmt.config.run import LossConfig
from kerasmt.training.consistency import Consistency
from kerasmt.training.losses import LabelSmoothedCrossEntropy
from kerasmt.training.sampled_softmax import CandidateSampler, sampler_for


def loss_parts(
    config: LossConfig, frequencies: np.ndarray
) -> tuple[LabelSmoothedCrossEntropy, CandidateSampler | None, Consistency]:
    """A `TokenObjective`'s arguments, given how often each token is a label."""
    return (
        LabelSmoothedCrossEntropy(config.smoothing, config.kl_divergence),
        sampler_for(frequencies, config.sampled_share),
        Consistency(config.consistency, config.consistency_after),
    )
