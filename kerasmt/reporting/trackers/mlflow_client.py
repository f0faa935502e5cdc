"""MLflow."""

import contextlib
import logging
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kerasmt.config.base import flatten
from kerasmt.config.training import ReportConfig
from kerasmt.errors import import_extra
from kerasmt.reporting.trackers.tracker import Client, TrackedRun, without_secrets
from kerasmt.runs.folder import CONFIG, TOKENIZER
from kerasmt.training.callbacks import TrainingResult

_ID_TAG, _ARTIFACTS = "kerasmt.run_id", "checkpoints"

logger = logging.getLogger("kerasmt")


class MlflowClient(Client):
    """MLflow makes up its own ids, so the tracked run is found again by a tag.

    The server is MLflow's own choice: `MLFLOW_TRACKING_URI`, or else `mlflow.db` where we are.
    """

    title = "MLflow"

    def __init__(self, config: ReportConfig) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        # By default MLflow takes four minutes to say that a server is not there.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        self._mlflow = import_extra("mlflow", "mlflow", self.title)
        self._config = config
        self._client: Any = None
        self._id = ""
        self._stored: Path | None = None

    def open(self, run: TrackedRun) -> bool:
        self._client, self._stored = self._mlflow.MlflowClient(), None
        experiment = self._experiment_id()
        found = self._client.search_runs([experiment], f"tags.`{_ID_TAG}` = '{run.id}'")
        if found:
            tracked = found[0]
            self._client.update_run(tracked.info.run_id, status="RUNNING")
        else:
            tracked = self._client.create_run(experiment, tags={_ID_TAG: run.id}, run_name=run.name)
        self._id = tracked.info.run_id
        self._describe(run.settings, known=tracked.data.params)
        return not found

    def send(self, step: int, figures: Mapping[str, float]) -> None:
        metric, now = self._mlflow.entities.Metric, int(time.time() * 1000)
        metrics = [metric(_legal(tag), value, now, step) for tag, value in figures.items()]
        self._client.log_batch(self._id, metrics=metrics, synchronous=True)

    def store(self, prefix: Path) -> None:
        """Lay the artifacts out as a run's folder, so that a download of them is a MODEL."""
        if not self._config.mlflow_checkpoints:
            return
        folder = prefix.parent
        files = sorted(folder.glob(f"{prefix.name}.*"), key=lambda file: file.suffix == ".index")
        if prefix == self._stored:
            files = [prefix.with_suffix(".json")]  # Only this changes, with a validation's result.
        elif self._stored is None:
            files = [*folder.glob(TOKENIZER), *files]
            for config in folder.glob(CONFIG):
                lines = without_secrets(config.read_text(encoding="utf-8").splitlines())
                self._client.log_text(self._id, "\n".join(lines) + "\n", f"{_ARTIFACTS}/{CONFIG}")
        with contextlib.suppress(FileNotFoundError):  # Rotated away: a newer one is on its way.
            for file in files:
                self._client.log_artifact(self._id, str(file), _ARTIFACTS)
            self._stored = prefix

    def close(self, result: TrainingResult) -> None:
        stopped = "FAILED" if result.reason == "error" else "KILLED"
        self._client.set_terminated(self._id, "FINISHED" if result.finished else stopped)

    def _experiment_id(self) -> str:
        name = self._config.project
        if self._client.get_experiment_by_name(name) is None:
            try:
                self._client.create_experiment(name)
            except self._mlflow.MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":  # By another run of a sweep.
                    raise
        experiment = self._client.get_experiment_by_name(name)
        if experiment.lifecycle_stage == "deleted":
            # Its name stays taken until MLflow's garbage collection has removed it.
            logger.warning("Restoring MLflow's deleted experiment %s, to track this run.", name)
            self._client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def _describe(self, settings: Mapping[str, Any], known: Mapping[str, str]) -> None:
        """A parameter can never change, so a resumed run's new value becomes a tag."""
        entities = self._mlflow.entities
        values = {_legal(name): str(value) for name, value in flatten(settings).items()}
        new = [entities.Param(name, text) for name, text in values.items() if name not in known]
        tags = {f"resumed.{k}": text for k, text in values.items() if known.get(k, text) != text}
        tags |= {_legal(tag): "" for tag in self._config.tags}
        run_tags = [entities.RunTag(name, text) for name, text in tags.items()]
        self._client.log_batch(self._id, params=new, tags=run_tags, synchronous=True)


def _legal(name: str) -> str:
    """MLflow takes few characters, and only what is a plain relative path: `chrf++` is `chrf__`."""
    parts = re.sub(r"[^/\w.\- ]", "_", name).split("/")
    return "/".join(re.sub(r"^\.*$|^\.\.", "_", part) for part in parts)
