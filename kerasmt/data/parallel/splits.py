"""Which pairs of a run's corpora train and which are held out, decided once and cached."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from kerasmt.config.data import BACK_TRANSLATED, DataConfig
from kerasmt.data.parallel.cleaning import Verdict
from kerasmt.data.parallel.filtering import Corpus, CorpusFilter, excluded_keys
from kerasmt.data.parallel.overlap import contains, distinct, source_keys
from kerasmt.data.parallel.report import CorpusReport
from kerasmt.errors import UserError

# At most one source in this many is held out.
_HOLD_OUT_ONE_IN = 20


class ValidPair(NamedTuple):
    """A validation pair as raw text, with the tag that its source takes."""

    source: str
    target: str
    tag: str | None


@dataclass(frozen=True)
class Split:
    """The outcome of cleaning, with a mask and a report for each corpus."""

    corpora: Sequence[Corpus]
    masks: list[np.ndarray]
    reports: list[CorpusReport]
    held_out: list[ValidPair]
    source_keys: np.ndarray

    @classmethod
    def load(cls, folder: Path, corpora: Sequence[Corpus]) -> Self:
        """Read what `write_split` wrote."""
        return cls(
            corpora,
            [np.load(folder / f"kept-{number}.npy") for number in range(len(corpora))],
            [
                CorpusReport.from_json((folder / f"report-{number}.json").read_text(), corpus.name)
                for number, corpus in enumerate(corpora)
            ],
            [ValidPair(*pair) for pair in json.loads((folder / "held-out.json").read_text())],
            np.load(folder / "source-keys.npy", mmap_mode="r"),
        )


def write_split(
    folder: Path, corpora: Sequence[Corpus], valid: Sequence[ValidPair], config: DataConfig
) -> None:
    """Clean the corpora, and hold out a sample if there are no validation pairs."""
    excluded = excluded_keys(config, corpora)
    filters = [CorpusFilter(corpus, config) for corpus in corpora]
    for filtered in filters:
        filtered.drop_sources(excluded, Verdict.EXCLUDED)
        if config.clean.overlap:
            filtered.drop_sources([source_keys(pair.source for pair in valid)], Verdict.OVERLAP)
        if not filtered.kept.any():
            raise nothing_left(filtered.finish())
    held_out = [] if valid else _hold_out(filters, config)
    (folder / "held-out.json").write_text(json.dumps(held_out))
    for number, filtered in enumerate(filters):
        np.save(folder / f"kept-{number}.npy", filtered.kept)
        (folder / f"report-{number}.json").write_text(filtered.finish().to_json())
        if not filtered.kept.any():
            raise nothing_left(filtered.report)
    np.save(folder / "source-keys.npy", np.concatenate([s.source_keys[s.kept] for s in filters]))


def nothing_left(report: CorpusReport) -> UserError:
    """The refusal of a corpus whose every pair was dropped."""
    return UserError(f"No pair of {report.name} is left to train on: {report.drops()}.")


def _hold_out(filters: list[CorpusFilter], config: DataConfig) -> list[ValidPair]:
    """Take the sources with the lowest keys out of training, and one pair of each to validate.

    The keys are hashes, so this is a random sample that depends on no seed and no order of lines.
    """
    tags = [corpus.tag for corpus in config.training_corpora()]
    eligible = [one.kept & (tag != BACK_TRANSLATED) for one, tag in zip(filters, tags, strict=True)]
    keys = distinct(
        np.concatenate([one.source_keys[rows] for one, rows in zip(filters, eligible, strict=True)])
    )
    if len(keys) < 2:
        raise UserError("The corpus has too few sources to hold any out. Give --valid.")
    keys = keys[: min(config.hold_out, max(1, len(keys) // _HOLD_OUT_ONE_IN))]
    best: dict[int, tuple[int, int, int]] = {}
    for number, filtered in enumerate(filters):
        for index in np.flatnonzero(eligible[number] & contains(keys, filtered.source_keys)):
            candidate = (int(filtered.pair_keys[index]), number, int(index))
            key = int(filtered.source_keys[index])
            best[key] = min(best.get(key, candidate), candidate)
        filtered.drop_sources([keys], Verdict.OVERLAP)
    for _, number, row in best.values():
        filters[number].verdicts[row] = Verdict.HELD_OUT
    return [
        ValidPair(pair.source, pair.target, tag)
        for filtered, tag in zip(filters, tags, strict=True)
        for pair in filtered.corpus.chosen(filtered.verdicts == Verdict.HELD_OUT)
    ]
