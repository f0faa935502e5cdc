"""The model that a run starts from, and the defaults that the run takes from it. No TensorFlow."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kerasmt.config.base import flatten, merge, nest, validate
from kerasmt.config.presets import PRESETS
from kerasmt.config.run import LIMITS, TrainConfig
from kerasmt.config.tasks import PRETRAINED, TASKS
from kerasmt.data.files import fingerprint
from kerasmt.data.tokenization.encoder_tokenizer import stored_backbone
from kerasmt.errors import UserError
from kerasmt.models.folder import ModelFolder
from kerasmt.models.loading import check_class_given
from kerasmt.models.pretrained.encoder import encoder_fingerprint, fetch_encoder
from kerasmt.models.pretrained.hub import is_published
from kerasmt.runs.folder import CONFIG, RunFolder
from kerasmt.runs.record import RunRecord

# A trained model forgets what it knew at the rate that suits random weights.
_FINE_TUNING_RATE_SHARE = 0.1
_PRETRAINED_RATE, _EPOCHS_FOR_A_NEW_HEAD = 5e-5, 3
_KEPT_ON_RESUME: dict[str, Any] = {
    **dict.fromkeys(("preset", "model", "nfc"), True),
    "optimizer": {"learning_rate"},
    "tokenizer": {"kind", "vocabulary_size", "joint"},
    "lm": {"block_size"},
}


def warm_start_defaults(
    config: TrainConfig, given: Mapping[str, Any], stored: RunRecord | None
) -> dict[str, Any]:
    """The values to lay beneath the `given` ones.

    A `stored` run has them in its own record, because the model that it started from may be gone.
    """
    unlimited = all(given.get(limit) is None for limit in LIMITS)
    budget = {"max_epochs": _EPOCHS_FOR_A_NEW_HEAD} if _has_head(config) and unlimited else {}
    if stored:
        return budget | stored.config.model_dump(include=_KEPT_ON_RESUME)
    if _starts_pretrained(config):
        return budget | _for_a_pretrained_backbone(config)
    start = _starting_model(config)
    values = budget | _from_a_model(config, start, given)
    if _has_head(start.config) and stored_backbone(start.tokenizer_folder) == PRETRAINED:
        return merge(values, _for_a_pretrained_backbone(config))
    return values


def fetch_start(config: TrainConfig) -> Path | None:
    """The local folder of the model that --init-from names."""
    if not config.init_from:
        return None
    if _starts_pretrained(config):
        return fetch_encoder(config.init_from)
    return _starting_model(config).path


def start_fingerprint(start: Path | None) -> str | None:
    """A hash of the starting weights. A checkpoint's index holds each tensor's checksum."""
    if start is None:
        return None
    if is_published(start):
        return encoder_fingerprint(start)
    run = RunFolder(start)
    return fingerprint(str(run.files(run.choose("best")[0])[-1]))


def is_gone(model: str | None) -> bool:
    """Whether a MODEL argument is a local path at which nothing lies."""
    return model is not None and "://" not in model and not Path(model).exists()


def _has_head(config: Any) -> bool:
    return PRETRAINED in TASKS[config.task].starts_from


def _starts_pretrained(config: TrainConfig) -> bool:
    return _has_head(config) and is_published(str(config.init_from))


def _starting_model(config: TrainConfig) -> ModelFolder:
    if _has_head(config) and is_gone(config.init_from):
        raise UserError(
            f"--init-from {config.init_from} is not a folder. Give a run's folder, a pretrained "
            "encoder's, or one on Hugging Face as hf://OWNER/MODEL."
        )
    start, usable = ModelFolder.open(str(config.init_from)), TASKS[config.task].starts_from
    if start.export_format:
        raise UserError(f"--init-from {config.init_from} is an export. Give the run's folder.")
    if start.config.task not in usable:
        titles = [TASKS[one].title if one in TASKS else "a pretrained encoder" for one in usable]
        raise UserError(
            f"--init-from {config.init_from} is {TASKS[start.config.task].title}. "
            f"--task {config.task} starts from {' or '.join(titles)}."
        )
    check_class_given(start.config.model_class, config.model_class, config.init_from)
    return start


def _from_a_model(
    config: TrainConfig, start: ModelFolder, given: Mapping[str, Any]
) -> dict[str, Any]:
    """A model that was trained from parts has no recipe, so the default one stands in."""
    has_recipe = (start.path / CONFIG).exists()
    parent = RunRecord.read(RunFolder(start.path)).config if has_recipe else config
    preset = config.preset if "preset" in given else parent.preset
    optimizer = validate(TrainConfig, {**given, "preset": preset}).optimizer.name
    rate = _FINE_TUNING_RATE_SHARE * PRESETS[preset].rate(optimizer)
    described = flatten(start.config.model_dump())
    inherited = TASKS[config.task].inherited if start.config.task == config.task else ()
    values = merge(
        {"preset": preset, "nfc": parent.nfc, "optimizer": {"learning_rate": float(f"{rate:g}")}},
        {"tokenizer": parent.tokenizer.model_dump(exclude={"files"})},
        {"model": start.config.model.model_dump(exclude={"dropout"})},
        *(nest(name, described[name]) for name in inherited),
    )
    if preset != parent.preset:
        values["model"] = {"tie_embeddings": start.config.model.tie_embeddings}
    return values


def _for_a_pretrained_backbone(config: TrainConfig) -> dict[str, Any]:
    plain = TrainConfig(task=config.task, train=config.train, preset=config.preset)
    sizes = config.model.model_copy(update={"dropout": plain.model.dropout})
    if sizes != plain.model or config.tokenizer != plain.tokenizer:
        raise UserError(
            "A pretrained encoder brings its own architecture and tokenizer. "
            "Leave out --tokenizer.* and --model.*, apart from --model.dropout."
        )
    return {"optimizer": {"learning_rate": _PRETRAINED_RATE}}
