"""A run's settings, from the preset, starting model, stored run, file and flags. No TensorFlow."""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from kerasmt.config.base import flag, flatten, merge, validate
from kerasmt.config.presets import PRESETS
from kerasmt.config.run import LENGTHS, LIMITS, TrainConfig, plain_values
from kerasmt.config.tasks import TASKS
from kerasmt.config.yaml_files import anchored, read_settings
from kerasmt.data.files import COMPRESSION_SUFFIXES
from kerasmt.distributed.cluster import find_cluster
from kerasmt.distributed.processor import fastest_precision
from kerasmt.errors import UserError
from kerasmt.models.loading import check_class_given
from kerasmt.runs.directory import RunDirectory
from kerasmt.runs.record import RECORD, completed, lasting_settings
from kerasmt.tasks.auto_preset import auto_settings, chosen_in
from kerasmt.tasks.warm_start import warm_start_defaults

# With this many tokens in an update for each unit of width, Muon would add a third to a step.
_FEW_TOKENS_PER_WIDTH, _HIGHEST_RATE_FOR_FEW_TOKENS = 8, 0.01
_LEAST_WIDTH_FOR_BLOCKS = 128  # In blocks of 16 columns, Muon learns no faster than AdamW.


def resolve_config(
    base: TrainConfig | str | os.PathLike | None, overrides: Mapping[str, Any]
) -> TrainConfig:
    """A run's final settings, from a file or an object with `overrides` on top."""
    file = None if base is None or isinstance(base, TrainConfig) else Path(base).expanduser()
    overrides = plain_values(overrides)
    if file:
        values = _read(file, overrides)
    else:
        values = anchored(base.given() if isinstance(base, TrainConfig) else {}, Path.cwd())
    given = _overridden(values, anchored(overrides, Path.cwd()))
    config = _validated(given, file)
    given["name"] = config.name or _default_name(config, file)
    if config.time_budget and any(given.get(limit) for limit in LIMITS):
        raise UserError("--time-budget plans the steps. Leave out --max-steps and --max-epochs.")
    if config.preset == "auto" and not _can_be_fitted(config):
        del given["preset"]
    config = validate(TrainConfig, given)
    if config.monolingual:  # Each of its stages is a run, with settings of its own.
        return config
    stored = RunDirectory.of(config).stored_record()
    is_auto = not stored and _can_be_fitted(config) and given.get("preset", "auto") == "auto"
    return validate(
        TrainConfig,
        merge(
            {"cpu_precision": _cpu_precision(config)},
            auto_settings(config, given) if is_auto else {},
            _muon_for_small_updates(stored.config if stored else config, is_new=not stored),
            warm_start_defaults(config, given, stored) if config.init_from else {},
            _stored_plan(stored.config, config, given) if stored else {},
            lasting_settings(stored.config) if stored else {},
            given,
        ),
    )


def _can_be_fitted(config: TrainConfig) -> bool:
    return TASKS[config.task].translates and not (config.is_demo or config.init_from)


def _muon_for_small_updates(config: TrainConfig, is_new: bool) -> dict[str, Any]:
    """A language model's defaults where orthogonalising whole matrices costs more than it gains."""
    optimizer, width = config.optimizer, config.model.width
    applies = config.task == "lm" and optimizer.name == "muon" and not optimizer.options
    is_wide = width >= max(_LEAST_WIDTH_FOR_BLOCKS, config.batch_tokens / _FEW_TOKENS_PER_WIDTH)
    if not (applies and is_wide) or config.init_from:
        return {}
    if not is_new:
        return {"optimizer": {"learning_rate": optimizer.learning_rate}}
    rate = min(PRESETS[config.preset].muon_rate, _HIGHEST_RATE_FOR_FEW_TOKENS)
    chosen = {"learning_rate": rate, "block_width": width // 4, "newton_schulz_steps": 2}
    return {"optimizer": chosen}


def _stored_plan(stored: TrainConfig, now: TrainConfig, given: Mapping[str, Any]) -> dict[str, Any]:
    """What preset auto and a time budget chose for a run. They choose only once."""
    if now.time_budget and now.budget_seconds != stored.budget_seconds:
        raise UserError(
            f"The run {now.name} has begun, so --time-budget cannot plan it anew. Change its "
            "length with --max-steps, or use a new --name."
        )
    is_auto = stored.preset == "auto" == given.get("preset", "auto")
    values = chosen_in(stored) if is_auto else {}
    if stored.time_budget:
        values |= stored.model_dump(include={*LENGTHS, "valid_every"})
    is_limited = any(given.get(limit) for limit in LIMITS)
    return {name: one for name, one in values.items() if not (is_limited and name in LIMITS)}


def is_compiled_on_one_host(config: TrainConfig) -> bool:
    return config.jit_compile and "loss" not in TASKS[config.task].unused and not find_cluster()


def _cpu_precision(config: TrainConfig) -> str:
    """Only a compiled step gains from bfloat16. The hosts of a cluster may have different CPUs."""
    return fastest_precision() if is_compiled_on_one_host(config) else "float32"


def _read(file: Path, overrides: Mapping[str, Any]) -> dict[str, Any]:
    values = anchored(read_settings(file), file.absolute().parent)
    check_class_given(values.get("model_class"), overrides.get("model_class"), file)
    if values.pop(RECORD, None):
        _check_resolved(file, values, overrides)
        values.pop("time_budget", None)  # The steps that it came to are what repeats the run.
        return completed(values)
    return values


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
    replaced = [*LENGTHS] if any(overrides.get(limit) for limit in LENGTHS) else []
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
    if not TASKS[config.task].translates:
        words[1:] = [config.task]
    return re.sub(r"[^\w-]+", "-", "-".join(words)).strip("-") or "run"
