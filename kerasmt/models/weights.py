"""The names that variables are stored under, and reading them back."""

import collections
import contextlib
import logging
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasmt.errors import UserError
from kerasmt.models.folder import ModelFolder
from kerasmt.runs.folder import RunFolder

logger = logging.getLogger("kerasmt")
Arrays = dict[str, np.ndarray]
_STORED_KEY = re.compile(r"(\w+)/([^/]+)/\.ATTRIBUTES/VARIABLE_VALUE")


def named(variables: Sequence[keras.Variable]) -> dict[str, keras.Variable]:
    """Variables by their paths, less the numbers in Keras's automatic names.

    Those (`dense_3`) depend on what the process built before. Variables that then share a name are
    numbered in their order. Only letters, digits, `_` and `-` remain: TensorFlow escapes others.
    """
    seen: collections.Counter[str] = collections.Counter()
    result = {}
    for variable in variables:
        name = re.sub(r"\W", "-", re.sub(r"_\d+(?=[_/]|$)", "", variable.path))
        seen[name] += 1
        result[name if seen[name] == 1 else f"{name}--{seen[name]}"] = variable
    return result


def read_tensors(folder: RunFolder, step: int, groups: Sequence[str]) -> dict[str, Arrays]:
    """Arrays by group and name. Raises ValueError if the files are damaged.

    TensorFlow verifies each tensor's checksum as it reads.
    """
    tensors: dict[str, Arrays] = {group: {} for group in groups}
    try:
        with _readable_prefix(folder, step) as prefix:
            reader = tf.train.load_checkpoint(str(prefix))
            for key in reader.get_variable_to_shape_map():
                if (parts := _STORED_KEY.fullmatch(key)) and parts[1] in groups:
                    tensors[parts[1]][parts[2]] = reader.get_tensor(key)
    except (tf.errors.OpError, RuntimeError, IndexError) as error:
        raise ValueError(str(error).strip().splitlines()[0]) from error
    return tensors


def tensorflow_can_find(folder: RunFolder) -> bool:
    """TensorFlow takes a path for a pattern, and so misses a folder named `rate [0.1]`."""
    return not set("[\\") & set(folder.path.as_posix())


@contextlib.contextmanager
def _readable_prefix(folder: RunFolder, step: int) -> Iterator[Path]:
    if tensorflow_can_find(folder):
        yield folder.prefix(step)
        return
    with tempfile.TemporaryDirectory() as scratch:
        for file in folder.files(step):
            shutil.copy(file, scratch)
        yield RunFolder(Path(scratch)).prefix(step)


def misfits(variables: Mapping[str, Any], arrays: Arrays) -> dict[str, str]:
    """What is wrong with each name that is on one side only or has two shapes."""
    found = {name: "the model has no such weight" for name in arrays if name not in variables}
    for name, variable in variables.items():
        if name not in arrays:
            found[name] = "not in the checkpoint"
        elif tuple(variable.shape) != arrays[name].shape:
            found[name] = f"stored as {list(arrays[name].shape)}, needed as {list(variable.shape)}"
    return found


def describe(found: Mapping[str, str], most: int | None = 8) -> str:
    """Misfits, one a line."""
    lines = [f"  {name}: {problem}" for name, problem in sorted(found.items())]
    rest = [f"  and {len(lines) - most} more"] if most and len(lines) > most else []
    return "\n".join(lines[:most] + rest)


def assign(variables: Mapping[str, Any], arrays: Arrays) -> None:
    for name, variable in variables.items():
        variable.assign(arrays[name])


def load_into(model: keras.Model, folder: ModelFolder) -> None:
    """Give a folder's own model its stored weights."""
    variables, arrays = named(model.weights), folder.read_weights()
    if found := misfits(variables, arrays):
        raise UserError(
            f"The weights in {folder.path} do not fit its settings and tokenizer, or the "
            f"--model-class. Restore those from a copy.\n{describe(found)}"
        )
    assign(variables, arrays)


def start_from(
    model: keras.Model, folder: ModelFolder, skip_mismatched: bool, arrays: Arrays | None = None
) -> None:
    """Give `model` the weights of another, or the `arrays` that were made from them."""
    variables, arrays = named(model.weights), arrays or folder.read_weights()
    found = misfits(variables, arrays)
    fitting = {name: variable for name, variable in variables.items() if name not in found}
    if not fitting:
        raise UserError(
            f"No weight of {folder.path} fits this model. Leave out --preset and sizes."
        )
    if found and not skip_mismatched:
        raise UserError(
            f"{len(found)} weights of {folder.path} do not fit this model:\n"
            f"{describe(found)}\nLeave the architecture as it is, or add --skip-mismatched."
        )
    if found:
        logger.warning("Skipped %d weights:\n%s", len(found), describe(found, most=None))
    assign(fitting, arrays)
    checkpoint = f"the weights of {folder.path} at step {folder.steps[0]}"
    logger.info("Starting from %s.", folder.vocabulary.origin if folder.is_import else checkpoint)
