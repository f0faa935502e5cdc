"""A vocabulary in the tokenizer files of the model that it came from, with the tokens it gained."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kerasmt.data.tokenization.origin import NEW, Origin
from kerasmt.data.tokenization.published import json_with_rare_pieces
from kerasmt.data.tokenization.tokenizer import Tokenizer, parse_model, with_rare_pieces
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.models.pretrained.token_files import ADDED, JSON_MODEL, OPTIONS, SPECIAL_NAMES

Files = dict[str, bytes]

_TABLE, _TARGET_TABLE = "vocab.json", "target_vocab.json"
_SPECIAL_LISTS = ("additional_special_tokens", "extra_special_tokens")
_ADDED_TOKEN = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)


@dataclass(frozen=True)
class Numbering:
    """The ids that `transformers` is to have for one side's tokens.

    New pieces follow the published vocabulary at once, and the tokens that were listed beside it
    move up. They cannot go at the end: T5 and M2M100 number their further tokens from the
    vocabulary's size.
    """

    tokenizer: Tokenizer
    published: Sequence[int]
    """The published id of each token that the model had."""
    start: int
    """The size of the published vocabulary."""

    @property
    def new(self) -> list[str]:
        """The pieces that were gained."""
        return self.tokenizer.pieces[len(self.published) :]

    @property
    def ids(self) -> list[int]:
        """The id for each of ours, or `NEW` for a special token that the family does not have."""
        return [*map(self.moved, self.published), *range(self.start, self.start + len(self.new))]

    @property
    def rows(self) -> list[int]:
        """Our id for each row of an embedding."""
        pairs = sorted((theirs, ours) for ours, theirs in enumerate(self.ids) if theirs != NEW)
        return [ours for _, ours in pairs]

    def moved(self, published_id: int) -> int:
        return published_id + len(self.new) * (published_id >= self.start)


def numberings(vocabulary: Vocabulary, origin: Origin) -> tuple[Numbering, Numbering]:
    """The source's and the target's."""
    table = _TABLE if vocabulary.shares_ids else _TARGET_TABLE
    return (
        Numbering(vocabulary.source, origin.source_ids, _vocabulary_size(origin, _TABLE)),
        Numbering(vocabulary.target, origin.target_ids, _vocabulary_size(origin, table)),
    )


def _vocabulary_size(origin: Origin, table: str) -> int:
    if JSON_MODEL in origin.files:
        return len(json.loads(origin.files[JSON_MODEL])["model"]["vocab"])
    if table in origin.files:
        return len(json.loads(origin.files[table]))
    [model] = [content for name, content in origin.files.items() if name.endswith(".model")]
    # NLLB has one more special token than its SentencePiece model.
    return len(parse_model(model).pieces) + (origin.family == "m2m_100")


def grown_files(files: Mapping[str, bytes], source: Numbering, target: Numbering) -> Files:
    """The published `files`, with the new pieces in each that lists pieces."""
    if not source.new and not target.new:
        return dict(files)
    controls = {
        piece: id_
        for id_, piece in enumerate(source.new, source.start)
        if piece in source.tokenizer.controls  # type: ignore[attr-defined]
    }
    grown = {}
    for name, content in ({OPTIONS: b"{}"} | dict(files)).items():
        side = target if name.startswith("target") else source
        if name.endswith((".model", ".spm")):
            grown[name] = with_rare_pieces(content, _pieces_to_split_into(side))
        elif name == JSON_MODEL:
            fast = json.loads(json_with_rare_pieces(content, side.new))
            grown[name] = dump(_renumbered_fast(fast, side, controls))
        elif name in (_TABLE, _TARGET_TABLE):
            new = {piece: id_ for id_, piece in enumerate(side.new, side.start)}
            grown[name] = dump(json.loads(content) | new)
        elif name == ADDED:
            listed = json.loads(content)
            grown[name] = dump({piece: side.moved(id_) for piece, id_ in listed.items()})
        elif name in (OPTIONS, SPECIAL_NAMES):
            grown[name] = dump(_renumbered_options(json.loads(content), name, side, controls))
        else:
            grown[name] = content
    return grown


def _pieces_to_split_into(side: Numbering) -> list[str]:
    """A SentencePiece model may also have gained a piece that the table had all along."""
    model = side.tokenizer.model
    known = [] if model.startswith(b"{") else [one.piece for one in parse_model(model).pieces]
    return list(dict.fromkeys([*side.new, *known]))


def _renumbered_fast(
    fast: dict[str, Any], side: Numbering, controls: Mapping[str, int]
) -> dict[str, Any]:
    added = [one | {"id": side.moved(one["id"])} for one in fast["added_tokens"]]
    added += [{"id": id_} | _special(piece) for piece, id_ in controls.items()]
    for token in (fast["post_processor"] or {}).get("special_tokens", {}).values():
        token["ids"] = list(map(side.moved, token["ids"]))
    return fast | {"added_tokens": sorted(added, key=lambda one: one["id"])}


def _renumbered_options(
    options: dict[str, Any], name: str, side: Numbering, controls: Mapping[str, int]
) -> dict[str, Any]:
    if listed := options.get("added_tokens_decoder"):
        added = {side.moved(int(id_)): token for id_, token in listed.items()}
        added |= {id_: _special(piece) for piece, id_ in controls.items()}
        options["added_tokens_decoder"] = dict(sorted(added.items()))
    key = next((key for key in _SPECIAL_LISTS if options.get(key)), _SPECIAL_LISTS[0])
    if controls and (name == OPTIONS or options.get(key)):
        options[key] = [*(options.get(key) or ()), *controls]
    return options


def _special(piece: str) -> dict[str, Any]:
    return {"content": piece, **_ADDED_TOKEN, "special": True}


def dump(content: Mapping[Any, Any]) -> bytes:
    """The content of a JSON file."""
    return json.dumps(content, ensure_ascii=False, indent=2).encode() + b"\n"
