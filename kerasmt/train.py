"""`kerasmt train`: train a model or resume a run. With no options, the demo."""

import sys
from collections.abc import Sequence

from pydantic import Field

from kerasmt.cli.command import run_command
from kerasmt.cli.flags import parse_flags
from kerasmt.cli.process import as_worker
from kerasmt.cli.summary import Summary, show_demo
from kerasmt.config.base import Settings
from kerasmt.config.run import TrainConfig
from kerasmt.tasks.build import build_run
from kerasmt.tasks.settings import resolve_config


class _File(Settings):
    config: str | None = Field(None, json_schema_extra={"metavar": "FILE"})
    """A YAML file of these settings, such as a recipe or a run's config.yaml."""


class _Options(TrainConfig, _File):
    __doc__ = TrainConfig.__doc__


def main(arguments: Sequence[str]) -> None:
    flags = parse_flags(_Options, arguments, "train")
    config = resolve_config(flags.pop("config", None), flags)
    with as_worker() as is_chief:
        summary = Summary(config)
        with build_run(config) as parts:
            from kerasmt.api.trainer import Trainer  # `build_run` has loaded TensorFlow by now.

            result = Trainer(**parts, callbacks=[summary]).train(resume=True)
    summary.show(result)
    if config.is_demo and result.finished and is_chief:
        show_demo(config)


if __name__ == "__main__":
    run_command(main, sys.argv[1:])
