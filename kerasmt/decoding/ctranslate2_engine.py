"""Run a CTranslate2 export. Nothing here needs TensorFlow."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from kerasmt.config.decoding import DecodingConfig
from kerasmt.data.tokenization.tokenizer import usable_cores
from kerasmt.data.tokenization.tokens import BEGIN, PAD
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.errors import UserError, import_extra
from kerasmt.models.export_description import DESCRIPTION, Description
from kerasmt.runs.folder import TOKENIZER
from kerasmt.text.raw import Hypothesis, Ids

# CTranslate2 fills a beam that is wider than the choices with forbidden tokens, scored near -3e38.
_IMPOSSIBLE = -1e15
# With more, each share of a batch would be too small for efficient matrix products.
_MOST_WORKERS = 8


def is_export(folder: str | Path) -> bool:
    """Whether `folder` holds an export, of any format, rather than a run."""
    return (Path(folder) / DESCRIPTION).is_file()


def load_export(folder: str | Path) -> tuple["CTranslate2Engine", Vocabulary, DecodingConfig]:
    """A CTranslate2 export's engine, vocabulary and decoding defaults."""
    folder = Path(folder)
    description = Description.load(folder)
    if description.format != "ctranslate2":
        raise UserError(
            f"{folder} is a {description.format} export, which its example.py runs. "
            "Here, give a run's folder or a ctranslate2 export."
        )
    vocabulary = Vocabulary.load(folder / TOKENIZER)
    return CTranslate2Engine(folder, vocabulary), vocabulary, description.decoding


class CTranslate2Engine:
    """Searches and scores with CTranslate2, on the CPU."""

    def __init__(self, folder: Path, vocabulary: Vocabulary) -> None:
        library = import_extra("ctranslate2", "ctranslate2", "A CTranslate2 export")
        # Workers of one thread each, sharing out a batch, beat one worker of several threads.
        # Those threads spin as they wait for one another, and crawl if anything else is running.
        self._workers = min(usable_cores(), _MOST_WORKERS)
        try:
            self._translator = library.Translator(
                str(folder), inter_threads=self._workers, intra_threads=1
            )
        except (RuntimeError, ValueError, IndexError) as error:
            raise UserError(
                f"CTranslate2 cannot load {folder} ({error}). Export the model again."
            ) from error
        self._source_pieces = vocabulary.source.pieces
        self._target_pieces = vocabulary.target.pieces
        self._target_ids = {piece: id_ for id_, piece in enumerate(self._target_pieces)}

    def search(
        self, sources: Sequence[Ids], config: DecodingConfig, banned: Ids = ()
    ) -> list[list[Hypothesis]]:
        """The hypotheses for each source of one batch, best first."""
        if config.sample:
            raise UserError(
                "A CTranslate2 export cannot --sample, because it has no seed for each line. "
                "Give the run's folder instead."
            )
        limits = [config.length_limit(len(source)) for source in sources]
        longest = max(limits, default=1)
        found = self._search(sources, config, banned, longest)
        # CTranslate2 has one limit for a batch. The few sentences that reach their own are searched
        # again, so that none depends on its neighbours.
        overlong = defaultdict(list)
        for index, limit in enumerate(limits):
            if limit < longest and any(len(ids) + 1 >= limit for ids, _ in found[index]):
                overlong[limit].append(index)
        for limit, indices in overlong.items():
            again = self._search([sources[index] for index in indices], config, banned, limit)
            for index, hypotheses in zip(indices, again, strict=True):
                found[index] = hypotheses
        return [
            self._end_at_limit(source, hypotheses, config)
            for source, hypotheses in zip(sources, found, strict=True)
        ]

    def score(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> list[list[float]]:
        """The log-probability of each target token, and then of END, for one batch."""
        results = self._translator.score_batch(
            _spell(sources, self._source_pieces),
            _spell(targets, self._target_pieces),
            max_batch_size=math.ceil(len(sources) / self._workers),
            max_input_length=0,
        )
        return [result.log_probs for result in results]

    def _search(
        self, sources: Sequence[Ids], config: DecodingConfig, banned: Ids, limit: int
    ) -> list[list[Hypothesis]]:
        results = self._translator.translate_batch(
            _spell(sources, self._source_pieces),
            beam_size=config.beam,
            num_hypotheses=config.beam,
            length_penalty=config.length_penalty,
            no_repeat_ngram_size=config.no_repeat_ngram,
            suppress_sequences=[[self._target_pieces[id_]] for id_ in (PAD, BEGIN, *banned)],
            max_batch_size=math.ceil(len(sources) / self._workers),
            max_input_length=0,
            max_decoding_length=limit,
            return_scores=True,
        )
        return [
            [
                Hypothesis([self._target_ids[piece] for piece in pieces], score)
                for pieces, score in zip(result.hypotheses, result.scores, strict=True)
                if score > _IMPOSSIBLE
            ]
            for result in results
        ]

    def _end_at_limit(
        self, source: Ids, hypotheses: list[Hypothesis], config: DecodingConfig
    ) -> list[Hypothesis]:
        """Count END in the scores of the hypotheses that the limit cut off, as in the others'."""
        limit = config.length_limit(len(source))
        cut = [ids for ids, _ in hypotheses if len(ids) == limit]
        if not cut:
            return hypotheses
        divisor = (limit + 1) ** config.length_penalty
        ended = [one for one in hypotheses if len(one.ids) < limit] + [
            Hypothesis(ids, sum(scores) / divisor)
            for ids, scores in zip(cut, self.score([source] * len(cut), cut), strict=True)
        ]
        return sorted(ended, key=lambda hypothesis: -hypothesis.score)


def _spell(sequences: Sequence[Ids], pieces: Sequence[str]) -> list[list[str]]:
    return [[pieces[id_] for id_ in ids] for ids in sequences]
