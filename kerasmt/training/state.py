"""All that a run remembers besides its tensors, and what follows from it. No TensorFlow."""

import math
import uuid
from collections.abc import Sequence

from pydantic import BaseModel, Field

from kerasmt.config.training import TrainerConfig
from kerasmt.errors import UserError

_LOWER_IS_BETTER = {"loss", "perplexity", "ter", "error", "crossentropy", "mae", "mse", "rmse"}
_LOWER_IS_BETTER |= {"bits"}
_HIGHER_IS_BETTER = {"accuracy", "bleu", "chrf", "chrf++", "rouge", "auc", "precision", "recall"}
_HIGHER_IS_BETTER |= {"f1", "mcc", "pearson", "spearman", "correlation"}

Sums = dict[str, float | list]


class TrainerState(BaseModel):
    """Stored as `ckpt-STEP.json`. A new field needs a default that suits older files.

    Patience and plateaus have no counters: they are worked out from `validations`.
    """

    run_id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    step: int = 0
    epoch: int = 0
    """Whole epochs done."""
    position: list[int] = []
    """Where in that epoch the next update starts, in the loader's own terms."""
    validation_due: bool = False
    validations: list[dict[str, int | float]] = []
    ranking: list[int] = []
    """The validated steps, best first. Step 0 is not among them, since it is never saved."""
    skipped_steps: int = 0
    skipped_in_a_row: int = 0
    loss_scale: float = 2.0**15
    steps_at_this_scale: int = 0
    totals: dict[str, float] = {}
    interval: Sums = {}
    """Sums since the last report."""
    train_loss: float | None = None
    elapsed_seconds: float = 0.0

    @property
    def validated(self) -> bool:
        """Whether the present weights have been validated."""
        return bool(self.validations) and self.validations[-1]["step"] == self.step

    def limit_reached(self, config: TrainerConfig) -> bool:
        steps, epochs = config.max_steps or math.inf, config.max_epochs or math.inf
        return self.step >= steps or self.epoch >= epochs

    def beyond_limit(self, config: TrainerConfig) -> bool:
        steps, epochs = config.max_steps or math.inf, config.max_epochs or math.inf
        return self.step > steps or self.epoch + bool(self.position) > epochs

    def patience_spent(self, config: TrainerConfig) -> bool:
        if config.patience is None or not self.validations:
            return False
        return stalls(self.scores(config), config.min_gain)[-1] >= config.patience

    def scores(self, config: TrainerConfig) -> list[float]:
        """The chosen metric at each validation, signed so that higher is better."""
        sign = 1 if higher_is_better(config) else -1
        values = (sign * figures[config.best_metric] for figures in self.validations)
        return [value if math.isfinite(value) else -math.inf for value in values]

    def add_validation(self, figures: dict[str, float], config: TrainerConfig) -> None:
        """Record the present step's validation. Of equal scores, the later ranks first."""
        if config.best_metric not in figures:
            raise UserError(
                f"best_metric is {config.best_metric!r}, but validation gives {', '.join(figures)}."
            )
        self.validations.append({"step": self.step, **figures})
        self.validation_due = False
        steps = [int(validation["step"]) for validation in self.validations]
        ranked = sorted(zip(self.scores(config), steps, strict=True), reverse=True)
        self.ranking = [step for score, step in ranked if score > -math.inf and step]


def stalls(scores: Sequence[float], min_gain: float) -> list[int]:
    """For each validation, how many in a row have then gone without a gain."""
    best, stalled, counts = -math.inf, 0, []
    for score in scores:
        best, stalled = (score, 0) if score > best + min_gain else (best, stalled + 1)
        counts.append(stalled)
    return counts


def higher_is_better(config: TrainerConfig) -> bool:
    if config.best_direction != "auto":
        return config.best_direction == "max"
    words = set(config.best_metric.lower().split("_"))
    if words & (_LOWER_IS_BETTER | _HIGHER_IS_BETTER):
        return not words & _LOWER_IS_BETTER
    raise UserError(
        f"Is {config.best_metric} better low or high? Set best_direction to 'min' or 'max'."
    )
