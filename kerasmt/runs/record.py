"""A run's `config.yaml`, and which of its settings may change on resume."""

import importlib
import platform
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from kerasmt import __version__
from kerasmt.config.base import flag, flatten, merge, nest, validate
from kerasmt.config.run import TrainConfig
from kerasmt.config.tasks import TASKS
from kerasmt.config.yaml_files import format_yaml, read_settings
from kerasmt.errors import UserError
from kerasmt.runs.folder import CONFIG, FORMAT_VERSION, RunFolder, write_atomically

RECORD = "record"
"""The key in `config.yaml` of the facts that are not settings."""

_LIBRARIES = ("tensorflow", "keras", "numpy", "sentencepiece", "sacrebleu")
# Left out of the file, so that a moved or copied run never writes to its old place.
_LOCATIONS = {"log_dir", "checkpoint_dir", "mirror"}
# These matter only through the other settings and the fingerprints.
_NOT_COMPARED = {*_LOCATIONS, "name", "preset", "init_from"}
_MAY_CHANGE = (
    *("max_steps", "max_epochs", "time_limit", "patience", "max_skipped_steps"),
    *("valid_every", "log_every", "save_every", "save_minutes", "save_each_epoch"),
    *("validate_first", "save_at_validation", "lm.prompt"),
    *("keep_last", "keep_best", "report.", "validation.metrics", "decoding.batch_size"),
    *("devices", "micro_batch_tokens", "jit_compile", "precision"),
    "optimizer.learning_rate.config.total_steps",  # A user's own schedule follows the limit too.
)
# Settings whose default is not what a release without them did. A run keeps its own value of these.
_BEFORE_THEY_EXISTED = {"loss.sampled_share": 1.0}


@dataclass(frozen=True)
class RunRecord:
    """What defines a run."""

    config: TrainConfig
    fingerprints: Mapping[str, str]
    """Of each corpus's content."""
    start_fingerprint: str | None = None
    """Of the weights that `init_from` gave."""
    schedule_steps: int = 1
    """The schedule's length, whether pinned or worked out from the limits."""
    versions: Mapping[str, str] = field(default_factory=lambda: _versions())

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        path = folder.path / CONFIG
        if not path.is_file():
            raise UserError(
                f"{folder.path} has no {CONFIG}, so it is not a run's folder. "
                "Give one that `kerasmt train` made, such as checkpoints/RUN."
            )
        values = read_settings(path)
        facts = values.pop(RECORD, None)
        if not isinstance(facts, dict) or "format_version" not in facts:
            raise UserError(f"{path} has lost its `{RECORD}` section. Restore it from a copy.")
        folder.check_format(facts["format_version"])
        return cls(
            validate(TrainConfig, completed(values)),
            fingerprints={entry["of"]: entry["is"] for entry in facts["fingerprints"]},
            start_fingerprint=facts["start_fingerprint"],
            schedule_steps=facts["schedule_steps"],
            versions=facts["versions"],
        )

    def settings(self) -> dict[str, Any]:
        unused = TASKS[self.config.task].unused
        return self.config.model_dump(mode="json", exclude={*_LOCATIONS, *unused})

    def lasting_settings(self) -> dict[str, Any]:
        """The values that hold on resume in place of today's defaults."""
        values = flatten(self.settings())
        return merge(*(nest(name, values[name]) for name in _BEFORE_THEY_EXISTED if name in values))

    def write(self, folder: RunFolder) -> None:
        facts = {
            "format_version": FORMAT_VERSION,
            "versions": dict(self.versions),
            "fingerprints": [{"of": role, "is": one} for role, one in self.fingerprints.items()],
            "start_fingerprint": self.start_fingerprint,
            "schedule_steps": self.schedule_steps,
        }
        text = format_yaml(self.settings() | {RECORD: facts})
        heading = f"# To repeat this run: kerasmt train --config {CONFIG} --name NEW_NAME\n"
        write_atomically(folder.path / CONFIG, heading + text)

    def changes_from(self, stored: "RunRecord", folder: RunFolder) -> list[str]:
        """The permitted changes, in words. Any other is refused."""
        changes, refused = compare(_comparable(stored.config), _comparable(self.config), flag)
        old, new = stored.fingerprints, self.fingerprints
        roles = [role for role in {**old, **new} if old.get(role) != new.get(role)]
        refused += [f"the {role} data is not the same" for role in roles]
        if self.start_fingerprint != stored.start_fingerprint:
            starts = (_shown(one.config.init_from) for one in (stored, self))
            refused.append("--init-from was {}, and is now {}".format(*starts))
        if refused:
            if stored.config.preset != self.config.preset:
                refused.insert(
                    0, f"--preset was {stored.config.preset}, and is now {self.config.preset}"
                )
            path = folder.path
            same = ["--config", path / CONFIG, "--checkpoint-dir", path.parent, "--name", path.name]
            raise refusal(
                folder,
                refused,
                "Use a new --name to start another run, or go on with this one as it was: "
                f"kerasmt train {shlex.join(map(str, same))}",
            )
        return changes + [
            f"{name} was {stored.versions.get(name)}, and is now {version}, so rounding may differ"
            for name, version in self.versions.items()
            if stored.versions.get(name) != version
        ]


def completed(values: Mapping[str, Any]) -> dict[str, Any]:
    """A stored run's settings, with those that its release did not have."""
    unused = TASKS.get(str(values.get("task")), TASKS["translation"]).unused
    older = merge(*(nest(name, value) for name, value in _BEFORE_THEY_EXISTED.items()))
    return merge({group: one for group, one in older.items() if group not in unused}, values)


def compare(
    old: Mapping[str, Any], new: Mapping[str, Any], spell: Callable[[str], str] = str
) -> tuple[list[str], list[str]]:
    """The differences between flat settings, in words: those permitted on resume, and the rest."""
    permitted: list[str] = []
    refused: list[str] = []
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            words = f"{spell(name)} was {_shown(old.get(name))}, and is now {_shown(new.get(name))}"
            (permitted if name.startswith(_MAY_CHANGE) else refused).append(words)
    return permitted, refused


def refusal(folder: RunFolder, refused: list[str], advice: str) -> UserError:
    lines = "".join(f"  {words}\n" for words in refused)
    return UserError(f"{folder.path} holds a run with other settings:\n{lines}{advice}")


def _comparable(config: TrainConfig) -> dict[str, Any]:
    values = config.without_paths()
    return flatten({name: value for name, value in values.items() if name not in _NOT_COMPARED})


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value)) or "unset"
    return "unset" if value is None else str(value)


def _versions() -> dict[str, str]:
    """By module, because TensorFlow is distributed under several names."""
    found = {name: importlib.import_module(name).__version__ for name in _LIBRARIES}
    return {"kerasmt": __version__, "python": platform.python_version(), **found}
