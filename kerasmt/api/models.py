"""A trained model from its run's folder."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import keras

from kerasmt.config.run import TrainConfig
from kerasmt.data.vocabulary import Vocabulary
from kerasmt.errors import UserError
from kerasmt.models.transformer import Transformer
from kerasmt.runs.folder import TOKENIZER, RunFolder
from kerasmt.runs.locate import locate
from kerasmt.runs.record import RunRecord
from kerasmt.training import weights

logger = logging.getLogger("kerasmt")


@dataclass(frozen=True)
class LoadedModel:
    model: Transformer
    vocabulary: Vocabulary
    config: TrainConfig
    folder: Path
    steps: Sequence[int]
    """The checkpoints whose weights were averaged; usually one."""


def load_model(model: str | Path, checkpoint: str | int = "best", average: int = 1) -> LoadedModel:
    """The model at "best", "latest" or a step, or the mean of `average` such checkpoints."""
    folder = RunFolder(locate(model, checkpoint, average))
    config = RunRecord.read(folder).config
    steps = folder.choose(checkpoint, average)
    vocabulary = Vocabulary.load(folder.path / TOKENIZER)
    network = Transformer(
        len(vocabulary.source), len(vocabulary.target), config.model, dtype="float32"
    )
    variables, arrays = weights.named(network.weights), weights.read_weights(folder, steps)
    if found := weights.misfits(variables, arrays):
        raise UserError(
            f"The weights in {folder.path} do not fit its config.yaml and tokenizer. "
            f"Restore those from a copy.\n{weights.describe(found)}"
        )
    weights.assign(variables, arrays)
    return LoadedModel(network, vocabulary, config, folder.path, steps)


def start_from(model: keras.Model, folder: RunFolder, skip_mismatched: bool) -> None:
    """Give `model` the best weights of another run."""
    variables, steps = weights.named(model.weights), folder.choose("best")
    arrays = weights.read_weights(folder, steps)
    found = weights.misfits(variables, arrays)
    fitting = {name: variable for name, variable in variables.items() if name not in found}
    if not fitting:
        raise UserError(
            f"No weight of {folder.path} fits this model. Leave out --preset and sizes."
        )
    if found and not skip_mismatched:
        raise UserError(
            f"{len(found)} weights of {folder.path} do not fit this model:\n"
            f"{weights.describe(found)}\nLeave the architecture as it is, or add --skip-mismatched."
        )
    if found:
        logger.warning("Skipped %d weights:\n%s", len(found), weights.describe(found, most=None))
    weights.assign(fitting, arrays)
    logger.info("Starting from the weights of %s at step %d.", folder.path, steps[0])


def freeze(model: keras.Model, parts: Sequence[str]) -> None:
    """Stop training the weights whose paths hold one of `parts` as whole words."""
    for part in parts:
        pattern = re.compile(rf"(^|[/_]){re.escape(part.strip('/'))}($|[/_])")
        matching = [weight for weight in model.weights if pattern.search(weight.path)]
        if not matching:
            known = dict.fromkeys(weight.path.split("/")[1] for weight in model.weights)
            raise UserError(
                f"--freeze {part} matches no weight. The parts are {', '.join(known)}, and those "
                f"within them, as in {model.weights[-2].path.split('/', 1)[1]}."
            )
        for weight in matching:
            weight.trainable = False
    if not model.trainable_weights:
        raise UserError("--freeze leaves nothing to train. Freeze fewer parts.")
