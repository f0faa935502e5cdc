"""The presets: a model's size, a recipe that suits it, and a default budget."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kerasmt.config.base import merge


@dataclass(frozen=True)
class Preset:
    settings: Mapping[str, Any]
    muon_rate: float
    adam_rate: float
    """For every optimizer but Muon, whose updates have quite another scale."""
    budget: Mapping[str, int]
    """The limits of a run that sets none. The first one reached ends it."""

    def rate(self, optimizer: str) -> float:
        return self.muon_rate if optimizer.lower() == "muon" else self.adam_rate


def _model(layers: int, width: int, heads: int, feed_forward: int, dropout: float) -> dict:
    sizes = {"width": width, "heads": heads, "feed_forward": feed_forward, "dropout": dropout}
    return {"model": {"encoder_layers": layers, "decoder_layers": layers, **sizes}}


_LARGE = {
    "batch_tokens": 24576,
    "tokenizer": {"vocabulary_size": 32000},
    "optimizer": {"name": "adamw", "weight_decay": 0.01},
    "schedule": {"warmup_steps": 4000},
    "average_decay": 0.999,
    "loss": {"sampled_share": 1.0},
}

PRESETS = {
    "micro": Preset(
        _model(1, 64, 2, 128, 0.1)
        | {
            "batch_tokens": 1024,
            "tokenizer": {"vocabulary_size": 1000},
            "schedule": {"warmup_steps": 50},
        },
        muon_rate=0.03,
        adam_rate=0.005,
        budget={"max_steps": 1000, "max_epochs": 30},
    ),
    "tiny": Preset(
        _model(4, 128, 4, 256, 0.15),
        muon_rate=0.03,
        adam_rate=0.003,
        budget={"max_steps": 20_000, "max_epochs": 12},
    ),
    "small": Preset(
        _model(6, 512, 4, 1024, 0.2)
        | {
            "batch_tokens": 8192,
            "micro_batch_tokens": 4096,
            "tokenizer": {"vocabulary_size": 16000},
            "schedule": {"warmup_steps": 500},
        },
        muon_rate=0.01,
        adam_rate=0.001,
        budget={"max_steps": 50_000, "max_epochs": 30},
    ),
    "base": Preset(
        merge(_LARGE, _model(6, 512, 8, 2048, 0.1), {"micro_batch_tokens": 8192}),
        muon_rate=0.005,
        adam_rate=0.001,
        budget={"max_steps": 100_000, "max_epochs": 50},
    ),
    "big": Preset(
        merge(_LARGE, _model(6, 1024, 16, 4096, 0.3), {"micro_batch_tokens": 4096}),
        muon_rate=0.003,
        adam_rate=0.0005,
        budget={"max_steps": 300_000, "max_epochs": 60},
    ),
}

PRESETS["auto"] = PRESETS["tiny"]  # What it chooses for a corpus is laid over this.


def preset_of_width(width: int) -> str:
    """The named preset whose recipe suits a model that preset auto has sized."""
    return "small" if width >= PRESETS["small"].settings["model"]["width"] else "tiny"


DEMO = Preset(
    _model(2, 64, 2, 128, 0.0)
    | {
        "batch_tokens": 1024,
        "tokenizer": {"vocabulary_size": 1000},
        "schedule": {"warmup_steps": 50},
        "log_every": 100,
    },
    muon_rate=0.02,
    adam_rate=0.005,
    budget={"max_epochs": 5},
)
"""For a run with neither a corpus nor a preset."""


@dataclass(frozen=True)
class FineTuning:
    """What suits the published models of one family, whatever their size."""

    smoothing: float
    """What the family was trained with."""
    rates: Mapping[str, float]
    """By optimizer. Any that is not listed takes AdamW's."""

    def settings(self, optimizer: str) -> dict[str, Any]:
        rate = self.rates.get(optimizer, self.rates["adamw"])
        return {
            "batch_tokens": 1024,
            "average_decay": None,
            "optimizer": {"name": optimizer, "learning_rate": rate, "weight_decay": 0.0},
            "schedule": {"warmup_steps": 30},
            "loss": {"smoothing": self.smoothing, "sampled_share": 0.125, "sampling_power": 1.0},
        }


# Adafactor moves each matrix by a share of its own size. In T5 those sizes are 500 times apart.
FINE_TUNING_OPTIMIZER = "compact_adafactor"
FINE_TUNING_BUDGET = {"max_steps": 20_000, "max_epochs": 3}
_OF_TRANSLATORS = FineTuning(0.1, {"compact_adafactor": 0.001, "adamw": 5e-5, "muon": 0.0005})
FINE_TUNING = {
    "t5": FineTuning(0.0, {"compact_adafactor": 0.007, "adamw": 0.001, "muon": 0.01}),
    "marian": _OF_TRANSLATORS,
    "m2m_100": _OF_TRANSLATORS,
}
"""By the family of the starting model."""
