"""What a figure is called, where it is filed, and how it is written for people."""

import math
import re
from typing import Literal

Split = Literal["train", "valid"]

# TensorBoard sorts groups by name and opens the first two: `loss` and `metrics`.
_GROUPS = {
    "optimizer": ("learning_rate", "gradient_norm", "skipped_steps", "loss_scale"),
    "progress": ("epoch", "source_tokens", "target_tokens", "elapsed_seconds"),
    "speed": ("tokens_per_second", "padding_share", "data_seconds", "step_seconds"),
    "system": ("host_memory_gb", "gpu_memory_gb", "gpu_load"),
}
_GROUP_OF = {name: group for group, names in _GROUPS.items() for name in names}
_TITLES = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++", "ter": "TER"}
_SHARES = ("accuracy", "padding_share", "gpu_load")


def tag_of(name: str, split: Split) -> str:
    """A figure's place on a dashboard. One that is not known here is a metric of its split."""
    if name == "loss":
        return f"loss/{split}"
    if split == "train" and name in _GROUP_OF:
        return f"{_GROUP_OF[name]}/{name}"
    return f"metrics/{name}/{split}"


def is_metric(name: str) -> bool:
    """Whether a figure judges the model, as opposed to describing the training process."""
    return name not in _GROUP_OF


def title_of(name: str) -> str:
    """A figure's name in running text."""
    return _TITLES.get(name, re.sub("^rouge", "ROUGE-", name).rstrip("-").replace("_", " "))


def format_figure(name: str, value: float, sign: str = "") -> str:
    """A value with as many digits as are worth reading. `sign` is "+" for a change."""
    if not math.isfinite(value):
        return str(value)
    if name in _SHARES:
        return f"{value:{sign}.1%}"
    if name in _TITLES or name == "perplexity":
        return f"{value:{sign}.2f}" if abs(value) < 1e5 else f"{value:{sign}.1e}"
    if 1e3 <= abs(value) < 1e9:
        return f"{value:{sign},.0f}"
    return f"{value:{sign}.3f}" if value == 0 or 0.01 <= abs(value) < 1e3 else f"{value:{sign}.2e}"


def format_duration(seconds: float) -> str:
    """A length of time in its two largest units."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"
