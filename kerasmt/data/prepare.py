"""From a run's data settings to its loaders: clean, hold out, learn a tokenizer, encode.

Each stage is cached under the content and settings that decide it, so a second start only hashes
the files.
"""

import logging
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np

from kerasmt.config.data import DataConfig, FilteringConfig, ReadingConfig
from kerasmt.data import learning, mixing
from kerasmt.data.cache import cache_key, cached
from kerasmt.data.encoding import Store, write_store
from kerasmt.data.files import fingerprint
from kerasmt.data.loader import SequenceLoader, StoreLoader
from kerasmt.data.overlap import SeenSources
from kerasmt.data.readers import corpus_format
from kerasmt.data.readers.aligned import named_languages
from kerasmt.data.report import Report
from kerasmt.data.selection import Selection, ValidPair, nothing_left, write_selection
from kerasmt.data.survey import Corpus
from kerasmt.data.tokenizer import Tokenizer
from kerasmt.data.vocabulary import Vocabulary
from kerasmt.errors import UserError

logger = logging.getLogger("kerasmt")

# Raise this whenever a change to reading, cleaning or encoding makes cached entries wrong.
_CACHE_VERSION = 1
# Attention's memory grows with the square of a row's width, so the validation loss has a limit.
_LONGEST_VALIDATED = 1023
_POOR_COVERAGE = 0.05


@dataclass(frozen=True)
class PreparedData:
    """A run's data, ready to train on."""

    config: DataConfig
    vocabulary: Vocabulary
    valid_pairs: list[ValidPair]
    report: Report
    _store: Store

    @property
    def source_frequencies(self) -> np.ndarray:
        """How often each source id occurs in the training pairs."""
        return self._store.frequencies[0]

    @property
    def target_frequencies(self) -> np.ndarray:
        """How often each target id occurs in the training pairs."""
        return self._store.frequencies[1]

    @property
    def seen_sources(self) -> SeenSources:
        """The training pairs' sources, as hashes."""
        return SeenSources(self._store.source_keys)

    def train_loader(self, seed: int) -> SequenceLoader:
        """The training batches, in an order that `seed` decides."""
        return StoreLoader(
            self._store.source,
            self._store.target,
            self.vocabulary,
            sizes=[corpus.kept for corpus in self.report.corpora],
            quotas=self._quotas(),
            batch_tokens=self.config.batch_tokens,
            seed=seed,
        )

    def valid_loader(self) -> SequenceLoader:
        """The validation batches, the same each time."""
        limit = self.config.max_length
        return SequenceLoader.from_ids(
            *self._valid_ids(),
            self.vocabulary,
            batch_tokens=self.config.batch_tokens,
            max_length=None if limit is None else max(limit, _LONGEST_VALIDATED),
            shuffle=False,
        )

    def _quotas(self) -> list[int]:
        weights = [corpus.weight for corpus in self.config.training_corpora()]
        return mixing.quotas([corpus.kept for corpus in self.report.corpora], weights)

    def _valid_ids(self) -> tuple[list[list[int]], list[list[int]]]:
        sources, targets, tags = zip(*self.valid_pairs, strict=True)
        # Without their tags first, as those may differ from pair to pair.
        skip = len(self.vocabulary.tag_ids(tags[0]))
        plain = self.vocabulary.encode_source(sources, tags[0])
        tagged = [
            self.vocabulary.tag_ids(t) + ids[skip:] for t, ids in zip(tags, plain, strict=True)
        ]
        return tagged, self.vocabulary.encode_target(targets)


def fingerprints(config: DataConfig) -> dict[str, str]:
    """The SHA-256 of each file's content, by its role, such as `train.source` or `valid`."""
    roles = {"train": config.train, "valid": config.valid, "tokenizer": config.tokenizer.files}
    for number, corpus in enumerate(config.corpora, 1):
        roles |= {f"corpora.{number}": corpus.files, f"corpora.{number}.valid": corpus.valid}
    roles |= {f"exclude.{number}": files for number, files in enumerate(config.exclude, 1)}
    return {
        role + side: fingerprint(file)
        for role, files in roles.items()
        for side, file in zip((".source", ".target") if files[1:] else ("",), files, strict=False)
    }


def prepare(config: DataConfig, vocabulary: Vocabulary | None = None) -> PreparedData:
    """Make a run's data ready, with the given vocabulary or a new one. Warnings are logged."""
    settings = config.training_corpora()
    if not settings:
        raise UserError("There is nothing to train on. Give --train with a corpus.")
    corpora = [Corpus(corpus.files, corpus.reading(config)) for corpus in settings]
    tags = [corpus.tag for corpus in settings]
    if vocabulary is not None:
        for tag in tags:
            vocabulary.tag_ids(tag)  # An unknown tag is refused before the long work.
    own = config.tokenizer.files
    bare = learning.own_tokenizers(own) if own and vocabulary is None else None
    valid = _read_valid(config)

    key = _selection_key(config, corpora, valid)
    folder = cached("selections", key, lambda to: write_selection(to, corpora, valid, config))
    selection = Selection.load(folder, corpora)
    if vocabulary is None:
        vocabulary = learning.describe(bare or _learned(key, selection, config), selection, config)
    store = _encoded(key, selection, vocabulary, config)

    data = PreparedData(
        config, vocabulary, valid or selection.held_out, Report(selection.reports), store
    )
    _summarise(data, held_out=not valid)
    return data


def _read_valid(config: DataConfig) -> list[ValidPair]:
    """All validation pairs. A top-level `valid` takes the first corpus's tag."""
    settings = config.training_corpora()
    named: list[tuple[tuple[str, ...], ReadingConfig, str | None]] = [
        (config.valid, config, settings[0].tag),
        *((corpus.valid, corpus.reading(config), corpus.tag) for corpus in settings),
    ]
    return [
        ValidPair(pair.source, pair.target, tag)
        for files, options, tag in named
        if files
        for pair in Corpus(files, options).all_pairs()
    ]


def _selection_key(config: DataConfig, corpora: list[Corpus], valid: list[ValidPair]) -> str:
    def identity(corpus: Corpus) -> object:
        options = corpus.options.model_dump(include=set(ReadingConfig.model_fields))
        from_names = corpus_format(corpus.files, corpus.options), named_languages(corpus.files)
        return [fingerprint(file) for file in corpus.files], from_names, options

    return cache_key(
        _CACHE_VERSION,
        [identity(corpus) for corpus in corpora],
        [identity(Corpus(files, config)) for files in config.exclude],
        [corpus.tag for corpus in config.training_corpora()],
        [pair.source for pair in valid] or config.hold_out,
        config.model_dump(include=set(FilteringConfig.model_fields) - {"exclude"}),
    )


def _learned(selection_key: str, selection: Selection, config: DataConfig) -> Vocabulary:
    settings = config.tokenizer
    key = cache_key(selection_key, settings.model_dump(), version("sentencepiece"))
    return Vocabulary.load(
        cached("tokenizers", key, lambda to: learning.write_tokenizers(to, selection, settings))
    )


def _encoded(
    selection_key: str, selection: Selection, vocabulary: Vocabulary, config: DataConfig
) -> Store:
    """The store, with its over-long pairs added to the selection's reports."""
    tags = [corpus.tag for corpus in config.training_corpora()]
    folder = cached(
        "stores",
        cache_key(selection_key, vocabulary.fingerprint()),
        lambda to: write_store(to, selection, tags, vocabulary, config.max_length),
    )
    store = Store.load(folder, vocabulary)
    for report, too_long in zip(selection.reports, store.too_long, strict=True):
        report.finding("too_long").add(too_long.count, too_long.examples)
        if not report.kept:
            raise nothing_left(report)
    return store


def _summarise(data: PreparedData, held_out: bool) -> None:
    """Complete the report, and log what must not be overlooked."""
    vocabulary, summary = data.vocabulary, data.report.summary
    for corpus in data.report.corpora:
        for warning in corpus.warnings():
            logger.warning("%s", warning)
    if len(data.report.corpora) > 1:
        quotas = zip(data.report.corpora, data._quotas(), strict=True)
        shares = (
            f"{quota:,} of {corpus.name} ({quota / corpus.kept:.2g}x)" for corpus, quota in quotas
        )
        summary.append(f"Pairs in an epoch: {', '.join(shares)}")
    tags = sorted({pair.tag for pair in data.valid_pairs if pair.tag})
    summary.append(
        f"Validation: {len(data.valid_pairs):,} pairs{', held out' * held_out}"
        + (f", tagged {', '.join(tags)}" if tags else "")
    )
    sizes = f"{len(vocabulary.source):,} source and {len(vocabulary.target):,} target pieces"
    summary.append(
        f"Vocabulary: {f'{len(vocabulary.source):,} joint pieces' if vocabulary.joint else sizes}; "
        f"{data.source_frequencies.sum():,} source and {data.target_frequencies.sum():,} target tokens"
    )
    for side, tokenizer, counts, ids in zip(
        ("source", "target"),
        (vocabulary.source, vocabulary.target),
        data._store.frequencies,
        data._valid_ids(),
        strict=True,
    ):
        valid_counts = np.bincount([id_ for one in ids for id_ in one], minlength=len(tokenizer))
        _check_coverage(side, tokenizer, counts, valid_counts)


def _check_coverage(side: str, tokenizer: Tokenizer, *counts: np.ndarray) -> None:
    train, valid = (one[tokenizer.fallback_ids].sum() / max(1, one.sum()) for one in counts)
    if max(train, valid) > _POOR_COVERAGE:
        logger.warning(
            "Poor tokenizer coverage of the %s: %.0f%% of its tokens in training and %.0f%% in "
            "validation are unknown or single bytes. Check that the languages are the right ones, "
            "or try a larger --tokenizer.vocabulary-size or another --tokenizer.kind.",
            *(side, 100 * train, 100 * valid),
        )
