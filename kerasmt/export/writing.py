"""Turn a run into a folder that translates elsewhere."""

import logging
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kerasmt.config.base import validate
from kerasmt.config.export import SEARCH_OPTIONS, ExportConfig, Format
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.errors import UserError, import_extra
from kerasmt.export.destination import check_destination, staged
from kerasmt.models.export_description import Description
from kerasmt.models.folder import ModelFolder
from kerasmt.models.loading import load_transformer

if TYPE_CHECKING:
    from kerasmt.models.transformer import Transformer

EXAMPLE = "example.py"

logger = logging.getLogger("kerasmt")


def export_model(model: str | Path, output: str | Path, format: Format, **options: Any) -> Path:
    """Write a run's weights, tokenizer, decoding defaults and an example, and return the folder.

    Args:
        model: such as "checkpoints/RUN".
        output: a new or empty folder.
        format: "ctranslate2", "savedmodel" or "keras".
        **options: the command's, such as `quantization="int8"`, `average=3` or `beam=2`.
    """
    given = {"model": str(model), "output": str(output), "format": format, **options}
    config = validate(ExportConfig, given)
    destination = check_destination(config.output)
    if config.format == "ctranslate2":
        import_extra("ctranslate2", "ctranslate2", "--format ctranslate2")
    folder = ModelFolder.open(config.model, config.checkpoint, config.average, "translation")
    if folder.export_format:
        raise UserError(f"{model} is an export already. Give the run's folder.")
    if folder.config.model_class and config.format == "ctranslate2":
        raise UserError(
            f"CTranslate2 cannot run the code of {folder.config.model_class}. "
            "Use --format savedmodel or keras."
        )
    defaults = folder.config.decoding
    if defaults.sample:
        logger.warning("The run samples by default, but its export will search with a beam.")
    changes = config.model_dump(include=set(SEARCH_OPTIONS), exclude_unset=True)
    decoding = defaults.with_options({"sample": False, **changes})

    loaded = load_transformer(folder, config.model_class)
    description = Description(config.format, config.quantization, tuple(folder.steps), decoding)
    with staged(destination) as stage:
        write_export(*loaded, description, stage)
    return destination


def write_export(
    model: "Transformer", vocabulary: Vocabulary, description: Description, folder: Path
) -> None:
    """Fill an empty folder."""
    if description.format == "ctranslate2":
        from kerasmt.export.ctranslate2_weights import save_weights

        pieces = vocabulary.source.pieces, vocabulary.target.pieces
        save_weights(model, *pieces, folder, description.quantization)
    elif description.format == "savedmodel":
        from kerasmt.export.saved_model import save_search

        save_search(model, description.decoding, folder)
    else:
        model.save(folder / "model.keras")
    example = resources.files("kerasmt.export.examples") / f"{description.format}_example.py"
    (folder / EXAMPLE).write_bytes(example.read_bytes())
    description.save(folder, vocabulary)
