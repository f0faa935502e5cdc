"""The defaults that a run takes from the model it starts from. No TensorFlow."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kerasmt.config.base import merge, validate
from kerasmt.config.presets import PRESETS
from kerasmt.config.run import LIMITS, TrainConfig
from kerasmt.config.tasks import PRETRAINED, TASKS
from kerasmt.data.tokenization.encoder_files import is_pretrained
from kerasmt.data.tokenization.encoder_tokenizer import stored_backbone
from kerasmt.errors import UserError
from kerasmt.runs.folder import TOKENIZER, RunFolder
from kerasmt.runs.locate import locate
from kerasmt.runs.record import RunRecord

# A trained model forgets what it knew at the rate that suits random weights.
_FINE_TUNING_RATE_SHARE = 0.1
_PRETRAINED_RATE, _EPOCHS_FOR_A_NEW_HEAD = 5e-5, 3


def inherited(
    config: TrainConfig, given: Mapping[str, Any], own: RunFolder | None
) -> dict[str, Any]:
    """The values to lay beneath the `given` ones.

    Once the run has a checkpoint they come from its `own` folder, because that model may be gone.
    """
    unlimited = all(given.get(limit) is None for limit in LIMITS)
    budget = {"max_epochs": _EPOCHS_FOR_A_NEW_HEAD} if _has_head(config) and unlimited else {}
    if own is None and starts_pretrained(config):
        return budget | _for_a_pretrained_body(config)
    source = own or _starting_run(config)
    start = RunRecord.read(source).config
    values = budget | _from_a_run(config, start, given)
    if _has_head(start) and stored_backbone(source.path / TOKENIZER) == PRETRAINED:
        return merge(values, _for_a_pretrained_body(config))
    return values


def starts_pretrained(config: TrainConfig) -> bool:
    """Whether --init-from names a pretrained encoder that the task can take."""
    return _has_head(config) and is_pretrained(str(config.init_from))


def is_gone(model: str | None) -> bool:
    """Whether a MODEL argument is a local path at which nothing lies."""
    return model is not None and "://" not in model and not Path(model).exists()


def _has_head(config: TrainConfig) -> bool:
    return PRETRAINED in TASKS[config.task].starts_from


def _starting_run(config: TrainConfig) -> RunFolder:
    if _has_head(config) and is_gone(config.init_from):
        raise UserError(
            f"--init-from {config.init_from} is not a folder. Give a run's folder, a pretrained "
            "encoder's, or one on Hugging Face as hf://OWNER/MODEL."
        )
    folder = RunFolder(locate(str(config.init_from)))
    task, usable = RunRecord.read(folder).config.task, TASKS[config.task].starts_from
    if task not in usable:
        titles = [TASKS[one].title if one in TASKS else "a pretrained encoder" for one in usable]
        raise UserError(
            f"--init-from {config.init_from} is {TASKS[task].title}. "
            f"--task {config.task} starts from {' or '.join(titles)}."
        )
    return folder


def _from_a_run(
    config: TrainConfig, start: TrainConfig, given: Mapping[str, Any]
) -> dict[str, Any]:
    preset = config.preset if "preset" in given else start.preset
    recipe = validate(TrainConfig, {**given, "preset": preset})
    rate = _FINE_TUNING_RATE_SHARE * PRESETS[preset].rate(recipe.optimizer.name)
    values = {
        "preset": preset,
        "optimizer": {"learning_rate": float(f"{rate:g}")},
        "tokenizer": start.tokenizer.model_dump(exclude={"files"}),
        "model": start.model.model_dump(exclude=None if start.task == config.task else {"dropout"}),
        "nfc": start.nfc,
    }
    if preset != start.preset:
        values["model"] = {"tie_embeddings": start.model.tie_embeddings}
    if start.task == config.task == "lm":
        values["lm"] = {"block_size": start.lm.block_size}
    return values


def _for_a_pretrained_body(config: TrainConfig) -> dict[str, Any]:
    plain = TrainConfig(task=config.task, train=config.train, preset=config.preset)
    sizes = config.model.model_copy(update={"dropout": plain.model.dropout})
    if sizes != plain.model or config.tokenizer != plain.tokenizer:
        raise UserError(
            "A pretrained encoder brings its own architecture and tokenizer. "
            "Leave out --tokenizer.* and --model.*, apart from --model.dropout."
        )
    return {"optimizer": {"learning_rate": _PRETRAINED_RATE}}
