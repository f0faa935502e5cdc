"""A run's settings, from the preset, starting model, stored run, file and flags. No TensorFlow."""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from kerasmt.config.base import flag, flatten, merge, validate
from kerasmt.config.run import LIMITS, TrainConfig, plain_values
from kerasmt.config.tasks import TASKS
from kerasmt.config.yaml_files import anchored, read_settings
from kerasmt.data.files import COMPRESSION_SUFFIXES
from kerasmt.distributed.cluster import find_cluster
from kerasmt.distributed.processor import fastest_precision
from kerasmt.errors import UserError
from kerasmt.models.loading import check_class_given
from kerasmt.runs.directory import RunDirectory
from kerasmt.runs.record import RECORD, completed, lasting_settings
from kerasmt.tasks.warm_start import warm_start_defaults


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
    config = validate(TrainConfig, given)
    stored = RunDirectory.of(config).stored_record()
    return validate(
        TrainConfig,
        merge(
            {"cpu_precision": _cpu_precision(config)},
            warm_start_defaults(config, given, stored) if config.init_from else {},
            lasting_settings(stored.config) if stored else {},
            given,
        ),
    )


def _cpu_precision(config: TrainConfig) -> str:
    """Only a compiled step gains from bfloat16. The hosts of a cluster may have different CPUs."""
    is_compiled = config.jit_compile and "loss" not in TASKS[config.task].unused
    return fastest_precision() if is_compiled and not find_cluster() else "float32"


def _read(file: Path, overrides: Mapping[str, Any]) -> dict[str, Any]:
    values = anchored(read_settings(file), file.absolute().parent)
    check_class_given(values.get("model_class"), overrides.get("model_class"), file)
    if values.pop(RECORD, None):
        _check_resolved(file, values, overrides)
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
    if not TASKS[config.task].translates:
        words[1:] = [config.task]
    return re.sub(r"[^\w-]+", "-", "-".join(words)).strip("-") or "run"
