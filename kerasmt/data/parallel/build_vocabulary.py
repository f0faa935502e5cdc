"""A run's vocabulary: learned from a sample of its corpora, or made of the user's own models."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from kerasmt.config.data import DataConfig, TokenizerConfig
from kerasmt.data.files import open_file
from kerasmt.data.parallel.splits import Split, ValidPair
from kerasmt.data.tokenization.tokenizer import Tokenizer
from kerasmt.data.tokenization.vocabulary import Vocabulary

logger = logging.getLogger("kerasmt")

# The trainer's time and memory grow with its text, and its pieces hardly change beyond this much.
_SAMPLE_CHARACTERS = 30_000_000
_SAMPLE_PAIRS = 300_000
_CHECKED_PAIRS = 50_000


def write_tokenizers(folder: Path, split: Split, config: TokenizerConfig) -> None:
    """Learn the tokenizers from the training pairs, and save them as a bare vocabulary."""
    logger.info("Learning a %s tokenizer", config.kind)
    sources, targets = [], []
    for corpus, mask in zip(split.corpora, _sample(split), strict=True):
        for source, target, _ in corpus.chosen(mask):
            sources.append(source)
            targets.append(target)
    Vocabulary.learn(sources, targets, config).save(folder)


def own_tokenizers(files: Sequence[str], nfc: bool = False) -> Vocabulary:
    """A bare vocabulary of the user's SentencePiece models: one for both sides, or one each."""
    tokenizers = []
    for file in files:
        with open_file(file) as stream:
            tokenizers.append(Tokenizer.adopt(stream.read(), file))
    return Vocabulary(*tokenizers, nfc=nfc)


def check_round_trip(vocabulary: Vocabulary, split: Split, valid: Sequence[ValidPair]) -> None:
    """Warn if a tokenizer that the user brought changes targets, as one that normalises does."""
    targets = [pair.target for pair in valid or split.held_out]
    for corpus, mask in zip(split.corpora, split.masks, strict=True):
        targets += [pair.target for pair in islice(corpus.chosen(mask), _CHECKED_PAIRS)]
    targets = [target.strip() for target in targets]
    if vocabulary.nfc:
        targets = [unicodedata.normalize("NFC", target) for target in targets]
    returned = vocabulary.target.decode(vocabulary.target.encode(targets))
    losses = [Counter(a) - Counter(b) for a, b in zip(targets, returned, strict=True) if a != b]
    # Nearly every model collapses a run of spaces, which does no harm.
    losses = [loss for loss in losses if set(loss) - {" "}]
    if losses:
        lost = Counter(character for loss in losses for character in loss if character != " ")
        logger.warning(
            "Your tokenizer changes %s of %s targets in a round trip, so the model can never "
            "write: %s. Leave out --tokenizer.files, or train the SentencePiece model with "
            "normalization_rule_name=identity and byte_fallback.",
            f"{len(losses):,}",
            f"{len(targets):,}",
            " ".join(repr(character) for character, _ in lost.most_common(10)),
        )


def describe(bare: Vocabulary, split: Split, config: DataConfig) -> Vocabulary:
    """The vocabulary with the run's languages, tags and Unicode form."""
    tags = [corpus.tag for corpus in config.training_corpora()]

    def languages(*of_tags: str | None) -> tuple[str, ...]:
        reports = zip(split.reports, tags, strict=True)
        found = {report.languages for report, tag in reports if tag in of_tags} - {()}
        return found.pop() if len(found) == 1 else ()

    return Vocabulary(
        bare.source,
        bare.target,
        languages=languages(*tags),
        tags={tag: languages(tag) for tag in tags if tag is not None},
        untagged=None in tags,
        nfc=config.nfc,
    )


def carry_over(given: Vocabulary, split: Split, config: DataConfig) -> Vocabulary:
    """An existing model's vocabulary, with the same ids, for corpora that may be new to it."""
    languages = () if given.tags else describe(given, split, config).languages
    return Vocabulary(
        given.source,
        given.target,
        languages=languages or given.languages,
        tags=given.tag_languages,
        untagged=given.untagged,
        nfc=given.nfc or config.nfc,
    )


def _sample(split: Split) -> list[np.ndarray]:
    """A mask for each corpus. Each gets an equal allowance, so a small one is not drowned."""
    masks = []
    for mask, report in zip(split.masks, split.reports, strict=True):
        kept = np.flatnonzero(mask)
        # A histogram's bin `at` holds the lengths just below 2**at.
        characters = sum(
            n * 0.75 * 2**at for side in report.histograms for at, n in enumerate(side)
        )
        allowance = min(_SAMPLE_PAIRS, _SAMPLE_CHARACTERS * len(kept) / characters)
        count = max(1, int(allowance / len(split.masks)))
        if count < len(kept):
            # This generator's stream is frozen, so the sample is the same under any NumPy.
            mask = np.zeros_like(mask)
            mask[np.random.RandomState(0).choice(kept, count, replace=False)] = True
        masks.append(mask)
    return masks
