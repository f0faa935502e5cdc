"""M2M100 and NLLB. A piece for its language begins the source, and another begins the target."""

import re
from typing import Any

from kerasmt.data.tokenization.directions import Directions
from kerasmt.models.pretrained.hub import Repository
from kerasmt.models.pretrained.marian import BartLike
from kerasmt.models.pretrained.settings import PublishedSettings
from kerasmt.models.pretrained.token_files import (
    JSON_MODEL,
    Side,
    Tokens,
    read_options,
    special_tokens,
)

_SENTENCEPIECE, _TABLE = "sentencepiece.bpe.model", "vocab.json"
_LANGUAGE = re.compile(r"__\w+__|[a-z]{2,3}_[A-Z][a-z]{3}")
# M2M100's files need not list these. Their ids follow those of vocab.json, in this order.
_LANGUAGES = {
    "m2m100": """
        af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu
        ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr
        ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk
        ur uz vi wo xh yi yo zh zu""",
    "wmt21": "en ha is ja cs ru zh de",
}


class M2M100(BartLike):
    name = "m2m_100"
    unused = ("model.encoder.embed_positions.weights", "model.decoder.embed_positions.weights")
    token_files = (JSON_MODEL, _SENTENCEPIECE, _TABLE)

    def architecture(self, settings: PublishedSettings) -> dict[str, Any]:
        return self.common_architecture(settings, "relu") | {
            "positions": "sinusoidal",
            "first_position": settings.get("pad_token_id", 1) + 1,
            "scale_embeddings": settings.get("scale_embedding", True),
        }

    def start(self, settings: PublishedSettings) -> int:
        return settings.get("decoder_start_token_id", 2)

    def tokens(self, repository: Repository, settings: PublishedSettings) -> Tokens:
        options = read_options(repository)
        if repository.has(JSON_MODEL):
            side = Side.from_json(repository)
        elif repository.has(_TABLE):
            side = _m2m100(repository, options.get("language_codes", "m2m100"))
        else:
            side = _nllb(repository)
        rows = settings.get("vocab_size")
        pieces = sorted(
            one for one in side.controls if _LANGUAGE.fullmatch(one) and side.ids[one] < rows
        )
        if not pieces:
            raise repository.lacks("language tokens in its tokenizer")
        # A model that was fine-tuned for one direction may name it.
        forced = settings.get("forced_bos_token_id")
        target = next((one.strip("_") for one in pieces if side.ids[one] == forced), None)
        pair = options.get("src_lang"), target or options.get("tgt_lang")
        directions = Directions(sources=pieces, targets=pieces)
        return Tokens(side, side, directions, tuple(map(str, pair)) if all(pair) else ())


def _m2m100(repository: Repository, codes: str) -> Side:
    side = Side.from_sentencepiece(repository, _SENTENCEPIECE, _TABLE)
    _append(side, [f"__{code}__" for code in _LANGUAGES[codes].split()])
    return side.with_added_tokens(repository)


def _nllb(repository: Repository) -> Side:
    """Without tokenizer.json. fairseq has one more special token, which moves the others up."""
    side = Side.from_sentencepiece(repository, _SENTENCEPIECE)
    side.ids = {piece: id_ + 1 for piece, id_ in side.ids.items()}
    side.ids |= {"<s>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3}
    side = side.with_added_tokens(repository)
    _append(side, [piece for piece in special_tokens(repository) if piece not in side.ids])
    return side


def _append(side: Side, controls: list[str]) -> None:
    side.ids |= {piece: id_ for id_, piece in enumerate(controls, len(side.ids))}
    side.controls.update(controls)
