"""A source and its translation as one row of tokens, with each tag on a token."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import Self

import numpy as np

from kerasmt.data.batching.examples import Example
from kerasmt.data.datasets.qe import TAG_KINDS, QeSample, score_among
from kerasmt.data.tokenization.encoder_tokenizer import EncoderTokenizer, Ids
from kerasmt.runs.folder import read_json, write_json

_FILE = "annotations.json"


@dataclass(frozen=True)
class Annotations:
    """What a quality estimator was taught. The model itself gives standardised scores."""

    score: str | None
    tag_kinds: Sequence[str]
    mean: float = 0.0
    deviation: float = 1.0
    lowest: float = 0.0
    highest: float = 0.0

    @classmethod
    def found_in(cls, samples: Sequence[QeSample], roles: Sequence[str]) -> Self:
        kinds = [kind for kind in TAG_KINDS if kind in samples[0].tags]
        score = score_among(roles)
        if score is None:
            return cls(None, kinds)
        scores = np.array([sample.score for sample in samples], float)
        spread = scores.mean(), scores.std() or 1.0, scores.min(), scores.max()
        return cls(score, kinds, *map(float, spread))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**read_json(folder / _FILE))

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE, asdict(self))

    def scores_of(self, outputs: np.ndarray) -> np.ndarray:
        """The model's outputs on the data's scale, and within its range."""
        return np.clip(self.mean + self.deviation * outputs, self.lowest, self.highest)


class PairEncoder:
    """Makes examples of samples. A long side loses its last words, and is marked `cut`.

    `places` [tokens, kinds] is 1 where a tag is read: a word's and that of the gap before it on
    the word's first token, and the last gap's on the token after the translation. `known` is 1
    where that tag is given, and `bad` where it is BAD.
    """

    def __init__(
        self, tokenizer: EncoderTokenizer, max_length: int | None, annotations: Annotations
    ) -> None:
        self._tokenizer, self._annotations, frame = tokenizer, annotations, tokenizer.frame
        self.limit = tokenizer.room(max_length, len(frame.before + frame.between + frame.after), 2)

    def encode(self, samples: Sequence[QeSample]) -> list[Example]:
        sources = self._spell([one.source for one in samples], is_translation=False)
        translations = self._spell([one.translation for one in samples], is_translation=True)
        return list(map(self._example, samples, sources, translations))

    def _spell(self, sentences: Sequence[Sequence[str]], is_translation: bool) -> list[list[Ids]]:
        """For each sentence, the ids of as many of its words as fit."""
        words = list(set(chain.from_iterable(sentences)))
        ids = dict(zip(words, self._tokenizer.encode_words(words, is_translation), strict=True))
        spelled = []
        for sentence in sentences:
            whole = [ids[word] for word in sentence]
            spelled.append(whole[: sum(end <= self.limit for end in accumulate(map(len, whole)))])
        return spelled

    def _example(self, sample: QeSample, source: list[Ids], translation: list[Ids]) -> Example:
        frame = self._tokenizer.frame
        first = [*frame.before, *chain(*source), *frame.between]
        tokens = np.array([*first, *chain(*translation), *frame.after], np.int32)
        starts = _starts(translation, len(first))
        is_whole = len(translation) == len(sample.translation)
        cut = np.array(not is_whole or len(source) < len(sample.source))
        positions = {
            "target": starts[:-1],
            "gap": starts if is_whole else starts[:-1],
            "source": _starts(source, len(frame.before))[:-1],
        }
        # A translation model's decoder starts with the tokens after the source's END.
        early = len(frame.between) - 1 if self._tokenizer.body == "translator" else 0
        second = np.arange(len(tokens)) >= len(first) - early
        types = (second * frame.second_type).astype(np.int32)
        answers = self._answers(sample, positions, len(tokens))
        return {"tokens": tokens, "types": types, "cut": cut} | answers

    def _answers(
        self, sample: QeSample, positions: dict[str, list[int]], length: int
    ) -> dict[str, np.ndarray]:
        taught = self._annotations
        places, known, bad = np.zeros((3, length, len(TAG_KINDS)), np.int8)
        for column, kind in enumerate(TAG_KINDS):
            places[positions[kind], column] = 1
            if kind in sample.tags and kind in taught.tag_kinds:
                known[positions[kind], column] = 1
                bad[positions[kind], column] = sample.tags[kind][: len(positions[kind])]
        scored = sample.score is not None and taught.score is not None
        score = ((sample.score or 0.0) - taught.mean) / taught.deviation
        numbers = {"score": np.array(score, np.float32), "scored": np.array(scored, np.float32)}
        return {"places": places, "known": known, "bad": bad} | numbers


def _starts(words: list[Ids], offset: int) -> list[int]:
    """Where each word begins, and where one more would."""
    return list(accumulate(map(len, words), initial=offset))
