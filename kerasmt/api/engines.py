"""Choosing what runs a model, and converting it for CTranslate2 into the cache."""

import contextlib
import importlib.util
import logging
import shutil
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

from kerasmt import __version__
from kerasmt.config.decoding import EngineChoice, EngineName, ModelClass
from kerasmt.decoding.ctranslate2_engine import CTranslate2Engine
from kerasmt.distributed.hardware import count_gpus
from kerasmt.errors import UserError, require_extra
from kerasmt.models.folder import ModelFolder
from kerasmt.models.loading import check_class_given, load_transformer
from kerasmt.runs.cache import cache_key, cached
from kerasmt.runs.folder import RunFolder
from kerasmt.text.engine import Engine

logger = logging.getLogger("kerasmt")

# A run that is still training has new weights each time, and a conversion is as large as they are.
_CONVERSIONS_KEPT = 3


def engine_for(wanted: EngineName, samples: bool) -> EngineName:
    """Only TensorFlow samples, since CTranslate2 has no seed for each line."""
    return "tensorflow" if samples and wanted == "auto" else wanted


def load_engine(
    folders: Sequence[ModelFolder], choice: EngineChoice, model_class: ModelClass
) -> Engine:
    """The engine of one model, or of an ensemble. An export always runs on CTranslate2."""
    check_models(folders, model_class)
    first = folders[0]
    if first.export_format:
        if choice.quantization != "float32":
            raise UserError("An export keeps the type that it was made with. Drop --quantization.")
        return CTranslate2Engine(first.path, first.vocabulary)
    if _takes_ctranslate2(folders, choice, model_class):
        try:
            return CTranslate2Engine(_converted(first, choice.quantization), first.vocabulary)
        except UserError as error:
            if choice != EngineChoice() or not isinstance(error.__cause__, OSError):
                raise
            logger.warning("%s TensorFlow runs the model instead.", error)
    from kerasmt.decoding.keras_engine import KerasEngine

    # In an ensemble, one flag serves all the models, of which only some may need it.
    classes = [model_class if one.config.model_class or one is first else None for one in folders]
    return KerasEngine(*(model for model, _ in map(load_transformer, folders, classes)))


def check_models(folders: Sequence[ModelFolder], model_class: ModelClass) -> None:
    """Refuse what cannot run, or cannot run together, before any of it loads."""
    for folder in folders:
        name = folder.choice.model
        check_class_given(folder.config.model_class, model_class, name)
        if folder.export_format not in (None, "ctranslate2"):
            raise UserError(
                f"{name} is a {folder.export_format} export, which its example.py runs. "
                "Here, give a run's folder or a ctranslate2 export."
            )
        if folder.export_format and folders[1:]:
            raise UserError(f"{name} is an export, which joins no ensemble. Give the run's folder.")
    for folder in folders[1:]:
        if folder.vocabulary.fingerprint() != folders[0].vocabulary.fingerprint():
            raise UserError(
                f"{folder.choice.model} has another vocabulary than {folders[0].choice.model}. "
                "Train an ensemble's models on the same data and --tokenizer.* settings."
            )


def _takes_ctranslate2(
    folders: Sequence[ModelFolder], choice: EngineChoice, model_class: ModelClass
) -> bool:
    is_able = len(folders) == 1 and not model_class
    if choice.engine == "ctranslate2" or choice.quantization != "float32":
        if not is_able or choice.engine == "tensorflow":
            raise UserError(
                "Only CTranslate2 quantizes, and it takes no ensemble, --model-class or --sample. "
                "Leave out --engine and --quantization."
            )
        require_extra("ctranslate2", "ctranslate2", "The engine ctranslate2")
        return True
    is_wanted = choice.engine == "auto" and not folders[0].config.decoding.sample
    is_installed = importlib.util.find_spec("ctranslate2") is not None
    return is_wanted and is_able and is_installed and not count_gpus()


def _converted(folder: ModelFolder, quantization: str) -> Path:
    indexes = []  # A checkpoint's index holds each tensor's checksum.
    for step in folder.steps:
        # An import has none, but lies under its hash. A step that was rotated away never returns.
        with contextlib.suppress(FileNotFoundError):
            indexes.append(Path(f"{RunFolder(folder.path).prefix(step)}.index").read_bytes().hex())
    weights = list(folder.steps), indexes, folder.vocabulary.fingerprint(), quantization
    key = cache_key(weights, folder.config.model.model_dump(), __version__, version("ctranslate2"))
    kind = f"ctranslate2/{cache_key(str(folder.path.resolve()))}"
    return cached(kind, key, partial(_convert, folder, quantization))


def _convert(folder: ModelFolder, quantization: str, to: Path) -> None:
    logger.info("Converting %s for CTranslate2, which is needed once.", folder.choice.model)
    model, vocabulary = load_transformer(folder)
    from kerasmt.export.ctranslate2_weights import save_weights

    save_weights(model, vocabulary.source.pieces, vocabulary.target.pieces, to, quantization)
    earlier = [one for one in to.parent.iterdir() if one.is_dir() and not one.suffix]
    for entry in sorted(earlier, key=lambda one: -one.stat().st_mtime)[_CONVERSIONS_KEPT - 1 :]:
        shutil.rmtree(entry, ignore_errors=True)
