"""`export.json`: what an export holds, and all that a program must know to feed it."""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from kerasmt import __version__
from kerasmt.config.base import validate
from kerasmt.config.decoding import LENGTH_MARGIN, DecodingConfig, Quantization
from kerasmt.config.export import SEARCH_OPTIONS, Format
from kerasmt.data.tokenization.published import PublishedTokenizer
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.errors import UserError
from kerasmt.runs.folder import TOKENIZER, RunFolder

DESCRIPTION = "export.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Description:
    """What kerasmt itself reads back from an export."""

    format: Format
    quantization: Quantization
    steps: tuple[int, ...]
    """The checkpoints whose mean the weights are."""
    decoding: DecodingConfig

    def save(self, folder: Path, vocabulary: Vocabulary) -> None:
        """Write `export.json` and the tokenizer."""
        vocabulary.save(folder / TOKENIZER)
        RunFolder(folder).seal_tokenizer()
        values = {
            "format_version": FORMAT_VERSION,
            "format": self.format,
            "quantization": self.quantization,
            "kerasmt_version": __version__,
            "steps": self.steps,
            "languages": vocabulary.languages,
            "tokenizer": _describe_tokenizer(vocabulary),
            "decoding": self.decoding.model_dump(include=set(SEARCH_OPTIONS)),
            "length_margin": LENGTH_MARGIN,
        }
        text = json.dumps(values, indent=2, ensure_ascii=False)
        (folder / DESCRIPTION).write_text(text + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / DESCRIPTION
        try:
            values = json.loads(path.read_bytes())
            if values["format_version"] > FORMAT_VERSION:
                raise UserError(
                    f"{folder} has format version {values['format_version']}, and this kerasmt "
                    f"reads up to {FORMAT_VERSION}. Upgrade kerasmt."
                )
            decoding = validate(DecodingConfig, values["decoding"])
            return cls(values["format"], values["quantization"], tuple(values["steps"]), decoding)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged ({error}). Export the model again.") from error


def _describe_tokenizer(vocabulary: Vocabulary) -> dict[str, Any]:
    files = {}
    for side, tokenizer in (("source", vocabulary.source), ("target", vocabulary.target)):
        stem = f"{TOKENIZER}/{'joint' if vocabulary.joint else side}"
        files[side] = f"{stem}.model"
        if isinstance(tokenizer, PublishedTokenizer):
            files[side] = f"{stem}.tokenizer.json" if tokenizer.is_json else files[side]
            files[f"{side}_pieces"] = f"{stem}.pieces.json"
    prefixes = usable_prefixes(vocabulary)
    default_prefix, default_forced = prefixes.pop(None, (None, None))
    return files | {
        "nfc": vocabulary.nfc,
        "tag_prefixes": {tag: source for tag, (source, _) in prefixes.items()},
        "default_prefix": default_prefix,
        "tag_forced": {tag: target for tag, (_, target) in prefixes.items()},
        "default_forced": default_forced,
    }


def usable_prefixes(vocabulary: Vocabulary) -> dict[str | None, tuple[list[int], list[int]]]:
    """The ids that begin a source and its translation, for each tag and for none.

    A choice is left out if the model needs more to be said: a tag, or the languages.
    """
    prefixes = {}
    for tag in (None, *vocabulary.tags):
        with contextlib.suppress(UserError):
            prefixes[tag] = vocabulary.source_prefix(tag), vocabulary.target_prefix(tag)
    return prefixes
