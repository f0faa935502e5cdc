"""The layout of a run on a mirror: the run's own folder, with its logs under `logs/`."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from kerasmt.runs.folder import CHECKPOINT_NAME, PARTIAL, POINTER, RunFolder
from kerasmt.runs.lock import LOCK
from kerasmt.runs.remote.storage import Listing, RemoteFolder

LOGS = "logs/"


def step_of(name: str) -> int | None:
    """The step of the checkpoint that a file is part of."""
    found = re.match(rf"{CHECKPOINT_NAME}-(\d+)[._]", name)
    return int(found[1]) if found else None


def index_name(step: int) -> str:
    return f"{CHECKPOINT_NAME}-{step}.index"


def state_name(step: int) -> str:
    return f"{CHECKPOINT_NAME}-{step}.json"


def data_names(step: int, names: Iterable[str]) -> list[str]:
    pattern = rf"{CHECKPOINT_NAME}-{step}\.data-\d+-of-\d+"
    return sorted(name for name in names if re.fullmatch(pattern, name))


def whole_steps(listing: Listing) -> list[int]:
    """The steps of the checkpoints that have all their files, ascending."""
    steps = {step for name in listing if (step := step_of(name)) is not None}
    return sorted(
        step
        for step in steps
        if index_name(step) in listing and state_name(step) in listing and data_names(step, listing)
    )


def is_plain_file(name: str) -> bool:
    """Whether a file is copied as it is. Checkpoints and their pointer need more care."""
    is_private = name.startswith((LOCK, "set-aside/")) or PARTIAL in name
    return not is_private and name != POINTER and step_of(name) is None


@dataclass(frozen=True)
class LocalRun:
    """The two local folders of a run, addressed by the mirror's names."""

    folder: RunFolder
    logs: Path

    def path(self, name: str) -> Path:
        if name.startswith(LOGS) and self._has_separate_logs:
            return self.logs / name.removeprefix(LOGS)
        return self.folder.path / name

    def plain_names(self) -> list[str]:
        names = _names_under(self.folder.path)
        if self._has_separate_logs:
            names += [LOGS + name for name in _names_under(self.logs)]
        return sorted(filter(is_plain_file, set(names)))

    def data_names(self, step: int) -> list[str]:
        return data_names(step, (file.name for file in self.folder.files(step)))

    @property
    def _has_separate_logs(self) -> bool:
        return not self.logs.resolve().is_relative_to(self.folder.path.resolve())


class RemoteRun(RunFolder):
    """A remote run as listed at one moment, so that a name means the checkpoint it does locally.

    Only `steps`, `read_state`, `ranked_steps` and `choose` apply; they use `path` for messages.
    """

    def __init__(self, remote: RemoteFolder, listing: Listing) -> None:
        super().__init__(cast(Path, remote.label))
        self._remote = remote
        self._steps = whole_steps(listing)

    def steps(self) -> list[int]:
        return self._steps

    def read_state(self, step: int) -> dict[str, Any]:
        # Callers pass over an OSError as damage, which a failed connection is not.
        with self._remote.explaining_errors("read"):
            try:
                content = self._remote.read(state_name(step))
            except FileNotFoundError:
                content = b""
        return self.parse_state(content)


def _names_under(folder: Path) -> list[str]:
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return [file.relative_to(folder).as_posix() for file in files]
