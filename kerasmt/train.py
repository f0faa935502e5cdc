"""`kerasmt train`: train a model or resume a run. With no options, the demo."""

import logging
import sys
import time
from collections.abc import Sequence

from pydantic import Field

from kerasmt.api.back_translation import BackTranslation
from kerasmt.cli.command import run_command
from kerasmt.cli.flags import parse_flags
from kerasmt.cli.process import as_worker
from kerasmt.cli.summary import Summary, show_demo
from kerasmt.config.base import Settings
from kerasmt.config.run import TrainConfig
from kerasmt.tasks.build import build_run
from kerasmt.tasks.settings import is_compiled_on_one_host, resolve_config
from kerasmt.training.allocator import limit_arenas

logger = logging.getLogger("kerasmt")


class _File(Settings):
    config: str | None = Field(None, json_schema_extra={"metavar": "FILE"})
    """A YAML file of these settings, such as a recipe or a run's config.yaml."""


class _Options(TrainConfig, _File):
    __doc__ = TrainConfig.__doc__


def main(arguments: Sequence[str]) -> None:
    started, flags = time.monotonic(), parse_flags(_Options, arguments, "train")
    file = flags.pop("config", None)
    config = resolve_config(file, flags)
    limit_arenas(main_thread_allocates=is_compiled_on_one_host(config) and len(config.devices) < 2)
    if config.monolingual:
        stages = BackTranslation(config)
        if not stages.is_done():
            if not _train(resolve_config(file, flags | stages.reverse_settings()), started):
                return
            stages.translate()
        config = resolve_config(file, flags | stages.final_settings())
    _train(config, started)


def _train(config: TrainConfig, started: float) -> bool:
    """Returns whether the run has finished."""
    with as_worker() as is_chief:
        if config.is_demo:
            logger.info("No corpus was given, so this is the demo: synthetic English and German.")
        with build_run(config, started) as parts:
            from kerasmt.api.trainer import Trainer  # `build_run` has loaded TensorFlow by now.

            summary = Summary(parts["config"])
            result = Trainer(**parts, callbacks=[summary]).train(resume=True)
    summary.show(result)
    if config.is_demo and result.finished and is_chief:
        show_demo(config)
    return result.finished


if __name__ == "__main__":
    run_command(main, sys.argv[1:])
