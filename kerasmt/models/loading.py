"""A translation model from its folder, as the stock `Transformer` or as a user's own class."""

import pkgutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from kerasmt.config.decoding import ModelClass
from kerasmt.config.model import ModelConfig
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.errors import UserError
from kerasmt.models.folder import ModelFolder

if TYPE_CHECKING:
    from kerasmt.models.transformer import Transformer


def check_class_given(stored: ModelClass, given: ModelClass, where: object) -> None:
    """A file may come from anyone, so the class that it names is never imported on its word."""
    if stored and not given:
        raise UserError(
            f"{where} needs the class {stored}, and kerasmt runs no code that a file names. "
            f"If you trust it, add --model-class {stored} (in Python, model_class=)."
        )


def load_transformer(
    folder: ModelFolder, model_class: ModelClass = None
) -> tuple["Transformer", Vocabulary]:
    """What can be refused is, before TensorFlow starts."""
    check_class_given(folder.config.model_class, model_class, folder.choice.model)
    vocabulary = folder.vocabulary
    from kerasmt.models.weights import load_into

    model = new_transformer(vocabulary, folder.config.model, model_class, "float32")
    load_into(model, folder)
    return model, vocabulary


def new_transformer(
    vocabulary: Vocabulary, config: ModelConfig, model_class: ModelClass, dtype: str
) -> "Transformer":
    """A model with random weights."""
    from kerasmt.models.transformer import Transformer

    kind = _import(model_class) if isinstance(model_class, str) else model_class or Transformer
    if not (isinstance(kind, type) and issubclass(kind, Transformer)):
        raise UserError(f"--model-class {model_class} is not a subclass of kerasmt.Transformer.")
    return kind(len(vocabulary.source), len(vocabulary.target), config, dtype=dtype)


def _import(name: str) -> object:
    # `python -m kerasmt` finds a module in the working folder, and `kerasmt` should do the same.
    sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import --model-class {name}: {error}. Write it as MODULE:CLASS, with the "
            "module in the working folder or on PYTHONPATH."
        ) from error
    finally:
        sys.path.pop()
