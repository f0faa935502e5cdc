"""A run's settings from its layers: preset, starting model, file, flags. No TensorFlow."""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from kerasmt.config.base import flag, flatten, merge, validate
from kerasmt.config.files import anchored, read_settings
from kerasmt.config.presets import PRESETS
from kerasmt.config.run import LIMITS, TrainConfig, plain_values
from kerasmt.config.tasks import PRETRAINED, TASKS
from kerasmt.data.files import COMPRESSION_SUFFIXES
from kerasmt.data.lexicon import stored_body
from kerasmt.data.pretrained import is_pretrained
from kerasmt.errors import UserError
from kerasmt.runs.folder import TOKENIZER, RunFolder
from kerasmt.runs.locate import locate
from kerasmt.runs.record import RECORD, RunRecord, completed

# A trained model forgets what it knew at the rate that suits random weights.
_FINE_TUNING_RATE_SHARE = 0.1
_PRETRAINED_RATE, _EPOCHS_FOR_A_NEW_HEAD = 5e-5, 3


def resolve_config(
    base: TrainConfig | str | os.PathLike | None, overrides: Mapping[str, Any]
) -> TrainConfig:
    """Settings with a name and absolute paths, from a file or object with `overrides` on top."""
    if base is None or isinstance(base, TrainConfig):
        file, values = None, anchored(base.given() if base else {}, Path.cwd())
    else:
        file = Path(base).expanduser()
        values = anchored(read_settings(file), file.absolute().parent)
        if values.pop(RECORD, None):
            _check_resolved(file, values, plain_values(overrides))
            values = completed(values)
    values = _overridden(values, anchored(plain_values(overrides), Path.cwd()))
    config = _validated(values, file)
    values["name"] = config.name or _default_name(config, file)
    if config.init_from:
        values = merge(_inherited(validate(TrainConfig, values), values), values)
    return validate(TrainConfig, values)


def folder_of(config: TrainConfig) -> RunFolder:
    return RunFolder(Path(config.checkpoint_dir) / str(config.name))


def starts_pretrained(config: TrainConfig) -> bool:
    """Whether --init-from names a pretrained encoder that the task can take."""
    takes_one = PRETRAINED in TASKS[config.task].starts_from
    return takes_one and is_pretrained(str(config.init_from))


def is_gone(model: str | None) -> bool:
    """Whether a MODEL argument is a local path at which nothing lies."""
    return model is not None and "://" not in model and not Path(model).exists()


def _check_resolved(file: Path, values: Mapping[str, Any], overrides: Mapping[str, Any]) -> None:
    """A run's own file spells out everything, so a choice of other defaults would do nothing."""
    old, new = flatten(values), flatten(overrides)
    choosers = ["preset"] if "optimizer.learning_rate" in new else ["preset", "optimizer.name"]
    for name in choosers:
        if name in new and str(new[name]).lower() != old.get(name):
            raise UserError(
                f"{file} already fixes the sizes and the rate that {flag(name)} would choose. "
                "Set those as well, or start from your own recipe or flags instead."
            )


def _overridden(values: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The limits are one setting, or a file's epochs could cut `--max-steps N` short."""
    replaced = [*LIMITS] if any(overrides.get(limit) for limit in LIMITS) else []
    replaced += ["corpora"] if overrides.get("train") else []
    return merge({name: one for name, one in values.items() if name not in replaced}, overrides)


def _validated(values: Mapping[str, Any], file: Path | None) -> TrainConfig:
    try:
        return validate(TrainConfig, values)
    except UserError as error:
        if file is None:
            raise
        raise UserError(f"In {file} or the flags: {error}") from None


def _default_name(config: TrainConfig, file: Path | None) -> str:
    """The recipe's name, or the corpus's: `news.tok.en.gz news.tok.de.gz` gives `news-en-de`."""
    if file is not None:
        return file.stem
    if config.is_demo:
        return "demo"
    paths = [PurePosixPath(one.split("?")[0]) for one in config.training_corpora()[0].files]
    paths = [
        path.with_suffix("") if path.suffix in COMPRESSION_SUFFIXES else path for path in paths
    ]
    sides = config.languages or [path.suffix[1:] for path in paths]
    words = [paths[0].name.split(".")[0], *(sides if len(set(sides)) == 2 else ())]
    if config.task != "translation":
        words[1:] = [config.task]
    return re.sub(r"[^\w-]+", "-", "-".join(words)).strip("-") or "run"


def _inherited(config: TrainConfig, given: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults that a run takes from the model it starts from.

    Once it has a checkpoint it reads them from itself, because that model may be gone.
    """
    own = _started_copy(config)
    has_head = PRETRAINED in TASKS[config.task].starts_from
    unlimited = all(given.get(limit) is None for limit in LIMITS)
    budget = {"max_epochs": _EPOCHS_FOR_A_NEW_HEAD} if has_head and unlimited else {}
    if own is None and starts_pretrained(config):
        return budget | _for_a_pretrained_body(config)
    if own is None and has_head and is_gone(config.init_from):
        raise UserError(
            f"--init-from {config.init_from} is not a folder. Give a run's folder, a pretrained "
            "encoder's, or one on Hugging Face as hf://OWNER/MODEL."
        )
    source = own or RunFolder(locate(str(config.init_from)))
    start = RunRecord.read(source).config
    if own is None:
        _check_start(config, start)
    inherited = budget | _from_a_run(config, start, given)
    if (
        has_head
        and start.task == config.task
        and stored_body(source.path / TOKENIZER) == PRETRAINED
    ):
        return merge(inherited, _for_a_pretrained_body(config))
    return inherited


def _from_a_run(
    config: TrainConfig, start: TrainConfig, given: Mapping[str, Any]
) -> dict[str, Any]:
    preset = config.preset if "preset" in given else start.preset
    recipe = validate(TrainConfig, {**given, "preset": preset})
    rate = _FINE_TUNING_RATE_SHARE * PRESETS[preset].rate(recipe.optimizer.name)
    inherited = {
        "preset": preset,
        "optimizer": {"learning_rate": float(f"{rate:g}")},
        "tokenizer": start.tokenizer.model_dump(exclude={"files"}),
        "model": start.model.model_dump(exclude=None if start.task == config.task else {"dropout"}),
        "nfc": start.nfc,
    }
    if preset != start.preset:
        inherited["model"] = {"tie_embeddings": start.model.tie_embeddings}
    if start.task == config.task == "lm":
        inherited["lm"] = {"block_size": start.lm.block_size}
    return inherited


def _for_a_pretrained_body(config: TrainConfig) -> dict[str, Any]:
    plain = TrainConfig(task=config.task, train=config.train, preset=config.preset)
    sizes = config.model.model_copy(update={"dropout": plain.model.dropout})
    if sizes != plain.model or config.tokenizer != plain.tokenizer:
        raise UserError(
            "A pretrained encoder brings its own architecture and tokenizer. "
            "Leave out --tokenizer.* and --model.*, apart from --model.dropout."
        )
    return {"optimizer": {"learning_rate": _PRETRAINED_RATE}}


def _check_start(config: TrainConfig, start: TrainConfig) -> None:
    kind = TASKS[config.task]
    if start.task not in kind.starts_from:
        usable = [
            TASKS[one].title if one in TASKS else "a pretrained encoder" for one in kind.starts_from
        ]
        raise UserError(
            f"--init-from {config.init_from} is {TASKS[start.task].title}. "
            f"--task {config.task} starts from {' or '.join(usable)}."
        )


def _started_copy(config: TrainConfig) -> RunFolder | None:
    if folder_of(config).steps():
        return folder_of(config)
    if config.mirror:
        try:
            return RunFolder(locate(f"{config.mirror.rstrip('/')}/{config.name}", "latest"))
        except UserError:
            return None  # It is a new run; a mirror that does not work is reported later.
    return None
