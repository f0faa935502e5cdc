"""All that a model needs to know about its text: tokenizers, languages and tags."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from kerasmt.config.data import TokenizerConfig
from kerasmt.data.tokenization.tokenizer import Tokenizer
from kerasmt.errors import UserError

_DESCRIPTION = "vocabulary.json"
_FORMAT = 1


def tag_piece(tag: str) -> str:
    """The piece that stands for a tag in the source tokenizer."""
    return f"<tag:{tag}>"


class Vocabulary:
    """The tokenizers of both sides, and how sources were prepared for training.

    `languages` is (source, target), or empty if they are unknown or differ between corpora.
    `tags` maps each tag to its own languages. `untagged` says whether the model saw sources with
    no tag. The source tokenizer gains a piece for each tag that it lacks.
    """

    def __init__(
        self,
        source: Tokenizer,
        target: Tokenizer | None = None,
        *,
        languages: Sequence[str] = (),
        tags: Mapping[str, Sequence[str]] | None = None,
        untagged: bool = True,
        nfc: bool = False,
    ) -> None:
        self.joint = target is None or target is source
        self.languages = tuple(languages)
        self.tag_languages = {tag: tuple(pair) for tag, pair in (tags or {}).items()}
        self.tags = tuple(self.tag_languages)
        self.untagged = untagged or not self.tags
        self.nfc = nfc
        pieces = [tag_piece(tag) for tag in self.tags]
        self.source = source.with_controls(pieces) if pieces else source
        self.target = self.source if target is None or self.joint else target
        self._tag_ids = {tag: self.source.pieces.index(tag_piece(tag)) for tag in self.tags}

    @classmethod
    def learn(cls, sources: Sequence[str], targets: Sequence[str], config: TokenizerConfig) -> Self:
        """Learn one tokenizer for both sides, or one for each."""
        if config.joint:
            return cls(Tokenizer.learn([*sources, *targets], config))
        return cls(Tokenizer.learn(sources, config), Tokenizer.learn(targets, config))

    def tag_ids(self, tag: str | None) -> list[int]:
        """What goes before a source: the tag's id, or nothing. An only tag need not be named."""
        if tag is None and self.untagged:
            return []
        if tag is None and len(self.tags) == 1:
            tag = self.tags[0]
        if tag in self._tag_ids:
            return [self._tag_ids[tag]]
        if not self.tags:
            raise UserError(f"This model was trained without tags, so it cannot take {tag!r}.")
        problem = "needs a tag" if tag is None else f"has no tag {tag!r}"
        raise UserError(f"This model {problem}. Give --tag with one of: {', '.join(self.tags)}.")

    def encode_source(self, texts: Iterable[str], tag: str | None = None) -> list[list[int]]:
        """Sources as the model saw them in training, the tag first, with no END."""
        start = self.tag_ids(tag)
        encoded = self.source.encode(self._normalized(texts))
        return [start + ids for ids in encoded] if start else encoded

    def encode_target(self, texts: Iterable[str]) -> list[list[int]]:
        """Targets as the model saw them in training, with no BEGIN or END."""
        return self.target.encode(self._normalized(texts))

    def fingerprint(self) -> str:
        """A digest of everything that decides the ids of a text."""
        digest = hashlib.sha256(self.source.model + self.target.model)
        digest.update(json.dumps([self.nfc, self.untagged, self.tags]).encode())
        return digest.hexdigest()

    def save(self, folder: str | Path) -> None:
        """Write `vocabulary.json`, and `joint.model` or `source.model` and `target.model`."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        for name, tokenizer in zip(_files(self.joint), (self.source, self.target), strict=False):
            (folder / name).write_bytes(tokenizer.model)
        description = {
            "format": _FORMAT,
            "joint": self.joint,
            "languages": self.languages,
            "tags": self.tag_languages,
            "untagged": self.untagged,
            "nfc": self.nfc,
        }
        (folder / _DESCRIPTION).write_text(json.dumps(description, indent=2) + "\n", "utf-8")

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read what `save` wrote."""
        folder = Path(folder)
        try:
            stored: dict[str, Any] = json.loads((folder / _DESCRIPTION).read_bytes())
            if stored["format"] > _FORMAT:
                raise UserError(f"{folder} was written by a newer kerasmt. Upgrade to read it.")
            tokenizers = [Tokenizer((folder / n).read_bytes()) for n in _files(stored["joint"])]
            if not all(len(tokenizer) for tokenizer in tokenizers):
                raise ValueError("a model file is empty")
            options = {name: stored[name] for name in ("languages", "tags", "untagged", "nfc")}
            return cls(*tokenizers, **options)
        except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise UserError(
                f"The tokenizer in {folder} is missing or damaged ({error}). "
                "Restore that folder from a copy of the run."
            ) from error

    def _normalized(self, texts: Iterable[str]) -> Iterable[str]:
        return (unicodedata.normalize("NFC", text) for text in texts) if self.nfc else texts


def _files(joint: bool) -> tuple[str, ...]:
    return ("joint.model",) if joint else ("source.model", "target.model")
