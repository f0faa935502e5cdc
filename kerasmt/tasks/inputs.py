"""The files that a run reads, as far as they can be found without TensorFlow."""

from kerasmt.config.run import TrainConfig
from kerasmt.data.datasets.qe import find_files, score_among
from kerasmt.data.files import fingerprint
from kerasmt.data.parallel.demo import write_demo
from kerasmt.data.parallel.prepare import fingerprints
from kerasmt.runs.cache import cache_folder


def input_fingerprints(config: TrainConfig) -> dict[str, str]:
    """The SHA-256 of each file's content, by its role."""
    if config.task not in _FINDERS:
        return fingerprints(with_demo_corpus(config))
    corpora = zip(("train", "valid"), _FINDERS[config.task](config), strict=True)
    found = {f"{part}.{role}": file for part, files in corpora for role, file in files.items()}
    others = fingerprints(config.model_copy(update={"train": (), "valid": ()}))
    return {role: fingerprint(file) for role, file in found.items()} | others


def with_demo_corpus(config: TrainConfig) -> TrainConfig:
    """The settings as they are, or with the demo's files if they name no corpus."""
    if not config.is_demo:
        return config
    demo = write_demo(cache_folder() / "demo")
    return config.model_copy(update={"train": demo.train, "valid": demo.valid})


def qe_files(config: TrainConfig) -> tuple[dict[str, str], dict[str, str]]:
    """The training and the validation files by role. Both must have the same kind of score."""
    train = find_files(config.train, config.quality.score)
    return train, find_files(config.valid, score_among(train) or "none") if config.valid else {}


# The tasks whose corpora are more files than --train and --valid name.
_FINDERS = {"quality": qe_files}
