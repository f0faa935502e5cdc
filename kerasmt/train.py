"""`kerasmt train`: train a model or resume a run. With no options, the demo."""

import logging
import sys
import time
from collections.abc import Sequence

from pydantic import Field

from kerasmt.cli.command import run_command
from kerasmt.cli.flags import parse_flags
from kerasmt.cli.worker import leaving_abruptly_on_failure
from kerasmt.config.base import Settings
from kerasmt.config.run import TrainConfig
from kerasmt.distributed.cluster import find_cluster
from kerasmt.tasks.settings import resolve_config


class _File(Settings):
    config: str | None = Field(None, json_schema_extra={"metavar": "FILE"})
    """A YAML file of these settings, such as a recipe or a run's config.yaml."""


class _Options(TrainConfig, _File):
    __doc__ = TrainConfig.__doc__


def main(arguments: Sequence[str]) -> None:
    started = time.monotonic()
    flags = parse_flags(_Options, arguments, "train")
    config = resolve_config(flags.pop("config", None), flags)
    cluster = find_cluster()
    is_chief = cluster is None or cluster.rank == 0
    if not is_chief:
        logging.getLogger("kerasmt").setLevel(logging.WARNING)

    from kerasmt.api.trainer import Trainer
    from kerasmt.cli.summary import Summary, show_demo

    summary = Summary(config)
    with leaving_abruptly_on_failure():
        result = Trainer._of(config, [summary], started).train(resume=True)
    summary.show(result)
    if config.is_demo and result.finished and is_chief:
        show_demo(config)


if __name__ == "__main__":
    run_command(main, sys.argv[1:])
