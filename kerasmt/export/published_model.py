"""A model that came from Hugging Face, back in the files that `transformers` loads."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from kerasmt.config.base import flag
from kerasmt.config.decoding import DecodingConfig
from kerasmt.config.model import ModelConfig
from kerasmt.data.tokenization.origin import NEW, Origin
from kerasmt.data.tokenization.tokens import BEGIN, PAD
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.errors import UserError
from kerasmt.export.published_tokens import Files, Numbering, dump, grown_files, numberings
from kerasmt.models.export_description import usable_prefixes
from kerasmt.models.pretrained.convert import FAMILIES
from kerasmt.models.pretrained.hub import SETTINGS, Repository
from kerasmt.models.pretrained.settings import GENERATION, PublishedSettings
from kerasmt.models.pretrained.token_files import OPTIONS

if TYPE_CHECKING:
    from kerasmt.models.transformer import Transformer

_OTHER_FORMATS = "Use --format ctranslate2, savedmodel or keras."
_TOKEN_IDS = ("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id")
# Older files keep these in config.json, where they would contradict generation_config.json.
_STALE = ("num_beams", "length_penalty", "no_repeat_ngram_size", "max_length", "early_stopping")
_STALE_IDS = ("bad_words_ids", "forced_bos_token_id", "forced_eos_token_id")
# Without a length, `generate` stops after 20 tokens.
_LONGEST = 512


def check_publishable(config: ModelConfig, vocabulary: Vocabulary, name: object) -> None:
    """Refuse a model unless `transformers` could compute what it does."""
    if (origin := vocabulary.origin) is None:
        raise UserError(
            f"--format transformers is for models that came from Hugging Face, with their own "
            f"tokenizer, and {name} did not. {_OTHER_FORMATS}"
        )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, SETTINGS).write_bytes(origin.files[SETTINGS])
        settings = PublishedSettings(Repository.open(folder))
    for field, value in FAMILIES[origin.family].architecture(settings).items():
        if field != "dropout" and getattr(config, field) != value:
            raise UserError(
                f"{name} has another {flag(f'model.{field}')} than {origin.name}, so that "
                f"model's config.json does not describe it. {_OTHER_FORMATS}"
            )
    if vocabulary.tags and not vocabulary.shares_ids:
        raise UserError(
            f"{name} has tags and two vocabularies, and the tokenizer of transformers would "
            f"take a tag's id for a tag on both sides. {_OTHER_FORMATS}"
        )
    _check_source_language(vocabulary, origin, name)


def _check_source_language(vocabulary: Vocabulary, origin: Origin, name: object) -> None:
    for prefix, forced in usable_prefixes(vocabulary).values():
        piece = vocabulary.source.pieces[prefix[0]] if forced else ""
        if piece.startswith("__") and prefix[0] >= len(origin.source_ids):
            raise UserError(
                f"{name} has learned to read {piece.strip('_')}, and M2M100's tokenizer in "
                f"transformers has a fixed list of source languages. {_OTHER_FORMATS}"
            )


def save_published(
    model: "Transformer", vocabulary: Vocabulary, decoding: DecodingConfig, folder: Path
) -> None:
    """Write the weights, settings and tokenizer of a model that `check_publishable` took."""
    assert vocabulary.origin is not None
    origin = vocabulary.origin
    source, target = numberings(vocabulary, origin)
    files = grown_files(origin.files, source, target)
    config = _read(files, SETTINGS)
    generation = _generation(config | _read(files, GENERATION), decoding, vocabulary, target)
    files[GENERATION] = dump(generation)
    files[SETTINGS] = dump(_settings(config, vocabulary, source, target))
    files[OPTIONS] = dump(_read(files, OPTIONS) | _tokenizer_languages(vocabulary))
    for name, content in files.items():
        (folder / name).write_bytes(content)
    weights = _weights(model, origin, source, target)
    try:
        safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    except safetensors.SafetensorError as error:
        raise OSError(str(error)) from error


def _weights(
    model: "Transformer", origin: Origin, source: Numbering, target: Numbering
) -> dict[str, np.ndarray]:
    variables = {variable.path: variable for variable in model.weights}
    to_theirs = {
        "same": lambda array: array,
        "transposed": lambda array: np.ascontiguousarray(array.T),
        "source rows": lambda array: array[source.rows],
        "target rows": lambda array: array[target.rows],
        "target columns": lambda array: array[None, target.rows],
    }
    return {
        weight.theirs: to_theirs[weight.layout](variables[weight.ours].numpy())
        for weight in FAMILIES[origin.family].weights(model.config)
    }


def _settings(
    config: dict[str, Any], vocabulary: Vocabulary, source: Numbering, target: Numbering
) -> dict[str, Any]:
    dropped = {*_STALE, *_STALE_IDS, "_name_or_path", "dtype"}
    config = {field: value for field, value in config.items() if field not in dropped}
    config |= {"vocab_size": len(source.rows), "torch_dtype": "float32"}
    if "decoder_vocab_size" in config:
        config["decoder_vocab_size"] = len(target.rows)
    if vocabulary.languages and vocabulary.directions and vocabulary.directions.prompt:
        prompt = vocabulary.directions.prefixes(vocabulary.languages).prompt
        task = "translation_{}_to_{}".format(*vocabulary.languages)
        config["task_specific_params"] = {task: {"prefix": prompt}}
    return config


def _generation(
    published: dict[str, Any], decoding: DecodingConfig, vocabulary: Vocabulary, target: Numbering
) -> dict[str, Any]:
    """The nearest that `generate` has to our search."""
    ids, (_, forced) = target.ids, usable_prefixes(vocabulary).get(None, ([], []))
    settings = {field: published[field] for field in _TOKEN_IDS if field in published}
    settings |= {
        "num_beams": decoding.beam,
        "no_repeat_ngram_size": decoding.no_repeat_ngram,
        "min_new_tokens": len(forced) + 1,
        "max_length": min(_LONGEST, published.get("max_position_embeddings", _LONGEST)),
        "bad_words_ids": [[ids[token]] for token in (PAD, BEGIN) if ids[token] != NEW],
    }
    if decoding.beam > 1:
        settings["length_penalty"] = decoding.length_penalty
    return settings | ({"forced_bos_token_id": ids[forced[0]]} if forced else {})


def _tokenizer_languages(vocabulary: Vocabulary) -> dict[str, str]:
    """M2M100's and NLLB's tokenizers add the languages' tokens themselves."""
    prefix, forced = usable_prefixes(vocabulary).get(None, ([], []))
    if not forced:
        return {}
    source, target = vocabulary.source.pieces[prefix[0]], vocabulary.target.pieces[forced[0]]
    return {"src_lang": source.strip("_"), "tgt_lang": target.strip("_")}


def _read(files: Files, name: str) -> dict[str, Any]:
    return json.loads(files.get(name, b"{}"))
