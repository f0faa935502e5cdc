"""Turn a run into a folder that translates elsewhere."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kerasmt.config.base import validate
from kerasmt.config.decoding import DecodingConfig
from kerasmt.config.export import SEARCH_OPTIONS, ExportConfig, Format
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.errors import UserError, import_extra
from kerasmt.export.destination import check_destination, staged
from kerasmt.export.examples import example_for
from kerasmt.export.model_card import CARD, model_card
from kerasmt.export.published_model import check_publishable, save_published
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
        model: such as "checkpoints/RUN" or "hf://OWNER/NAME".
        output: a new or empty folder.
        format: "ctranslate2", "savedmodel", "keras" or "transformers".
        **options: the command's, such as `quantization="int8"`, `average=3` or `beam=2`.
    """
    given = {"model": str(model), "output": str(output), "format": format, **options}
    config = validate(ExportConfig, given)
    destination = check_destination(config.output)
    if config.format == "ctranslate2":
        import_extra("ctranslate2", "ctranslate2", "--format ctranslate2")
    folder = ModelFolder.open(
        config.model, config.checkpoint, config.average, "translation", languages=config.languages
    )
    _check_format(folder, config.format)
    decoding = _decoding(folder.config.decoding, config)
    if config.format == "transformers":
        check_publishable(folder.config.model, folder.vocabulary, model)

    loaded, vocabulary = load_transformer(folder, config.model_class)
    with staged(destination) as stage:
        if config.format == "transformers":
            save_published(loaded, vocabulary, decoding, stage)
            (stage / CARD).write_text(model_card(folder, vocabulary), "utf-8")
        else:
            steps = tuple(folder.steps)
            description = Description(config.format, config.quantization, steps, decoding)
            write_export(loaded, vocabulary, description, stage)
    return destination


def _check_format(folder: ModelFolder, format: Format) -> None:
    if folder.export_format:
        raise UserError(f"{folder.choice.model} is an export already. Give the run's folder.")
    runtime = {"ctranslate2": "CTranslate2", "transformers": "transformers"}.get(format)
    if folder.config.model_class and runtime:
        raise UserError(
            f"{runtime} cannot run the code of {folder.config.model_class}. "
            "Use --format savedmodel or keras."
        )


def _decoding(defaults: DecodingConfig, config: ExportConfig) -> DecodingConfig:
    if defaults.sample:
        logger.warning("The run samples by default, but its export will search with a beam.")
    changes = config.model_dump(include=set(SEARCH_OPTIONS), exclude_unset=True)
    return defaults.with_options({"sample": False, **changes})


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

        forces = bool(vocabulary.directions and vocabulary.directions.sources)
        save_search(model, description.decoding, folder, forces)
    else:
        model.save(folder / "model.keras")
    (folder / EXAMPLE).write_text(example_for(description.format), "utf-8")
    description.save(folder, vocabulary)
