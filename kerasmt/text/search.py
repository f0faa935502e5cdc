"""Ask the model for sentences, and ask again in another way where its answer has a fault."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kerasmt.config.decoding import MAX_BEAM, DecodingConfig
from kerasmt.data.languages import subtags
from kerasmt.text.alignment import Alignment, attend
from kerasmt.text.checks import keeps_markup
from kerasmt.text.drafts import SYNTAX, Draft
from kerasmt.text.protection import Sentence, with_help, with_tags
from kerasmt.text.raw import RawTranslator
from kerasmt.text.spelling import Alphabet

# A second attempt at a sentence that looped may not repeat a run of this many tokens.
_NO_REPEAT = 3

Drafts = dict[int, list[Draft]]
"""The best drafts of some sentences, by the sentences' indices."""


@dataclass(frozen=True)
class Search:
    """A model with the settings of one request. `count` is the most drafts for a sentence."""

    model: RawTranslator
    alphabet: Alphabet
    config: DecodingConfig
    tag: str | None = None
    count: int = 1

    @property
    def language(self) -> str:
        """The source's, for finding its sentences."""
        vocabulary = self.model.vocabulary
        languages = vocabulary.tag_languages.get(self.tag or "") or vocabulary.languages
        return subtags(languages[0])[0] if languages else "en"

    def drafts(self, sentences: Sequence[Sentence]) -> list[list[Draft]]:
        """Each sentence's drafts with the fewest faults, best first."""
        found = self._with_own_tags(sentences)
        rest = {at: sentence for at, sentence in enumerate(sentences) if at not in found}
        found |= self._attempt(rest, self.config)
        for at, others in self._second_attempts(found).items():
            found[at] = self._best([*found[at], *others])
        return [found[at] for at in range(len(sentences))]

    def align(self, drafts: Mapping[int, Draft]) -> dict[int, Alignment]:
        """How each draft's words are linked to its sentence."""
        pairs = [(draft.sentence.text, draft.text) for draft in drafts.values()]
        attention = attend(self.model.engine, self.model.vocabulary, pairs, self.tag)
        return {
            at: Alignment(*pair, weights, {one[:2]: place for one, place in draft.found.items()})
            for (at, draft), pair, weights in zip(drafts.items(), pairs, attention, strict=True)
        }

    def fits(self, text: str) -> bool:
        """Whether a text is within `max_source_length`."""
        limit = self.config.max_source_length
        # No token is shorter than a byte, so most sentences need not be encoded to know.
        if 2 * len(text.encode(errors="replace")) < limit:
            return True
        return len(self.model.vocabulary.encode_source([text], self.tag)[0]) <= limit

    def _with_own_tags(self, sentences: Sequence[Sentence]) -> Drafts:
        """A model that knows a sentence's tags places them itself, if it does so without fault."""
        shown = {at: with_tags(sentence, self.alphabet) for at, sentence in enumerate(sentences)}
        found = self._attempt({at: one for at, one in shown.items() if one}, self.config)
        right = {at: [*filter(_has_its_tags, drafts)] for at, drafts in found.items()}
        return {at: drafts for at, drafts in right.items() if drafts}

    def _second_attempts(self, found: Drafts) -> Drafts:
        """Search again for the faulty ones: with help for what was lost, without the characters
        that were invented, and with settings against a loop or an early end."""
        groups: dict[tuple[str, str], dict[int, Sentence]] = defaultdict(dict)
        for at, (best, *_) in found.items():
            if any(best.faults):
                sentence = with_help(best.sentence, best.lost, self.alphabet)
                banned = "".join(sorted((SYNTAX & set(best.text)) - set(sentence.text)))
                if best.defect or banned or sentence.text != best.sentence.text:
                    groups[best.defect, banned][at] = sentence
        config = self.config
        remedies = {
            "loop": {"no_repeat_ngram": _NO_REPEAT},
            "short": {"beam": min(2 * config.beam + 2, MAX_BEAM), "seed": config.seed + 1},
        }
        again: Drafts = {}
        for (defect, banned), group in groups.items():
            again |= self._attempt(group, config.model_copy(update=remedies.get(defect)), banned)
        return again

    def _attempt(
        self, sentences: Mapping[int, Sentence], config: DecodingConfig, banned: str = ""
    ) -> Drafts:
        texts = [sentence.text for sentence in sentences.values()]
        found = self.model.hypotheses(texts, config, self.tag, self.count, banned)
        return {
            at: self._best([Draft(sentence, one.text, one.score, one.flags) for one in own])
            for (at, sentence), own in zip(sentences.items(), found, strict=True)
        }

    def _best(self, drafts: list[Draft]) -> list[Draft]:
        """The drafts with the fewest faults. Among equals, the model's own order decides."""
        if self.count == 1 and not any(drafts[0].faults):
            return drafts[:1]
        return sorted(drafts, key=lambda draft: draft.faults)[: self.count]


def _has_its_tags(draft: Draft) -> bool:
    source = draft.sentence.text
    emptied = any(draft.text.count(pair) > source.count(pair) for pair in ("></", "> </", "][/"))
    return not (any(draft.faults) or emptied) and keeps_markup(source, draft.text)
