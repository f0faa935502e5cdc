"""Rewrite some training pairs so that a model learns to copy stand-ins.

Translation shows a placeholder as a stand-in such as X1, which a model copies only if it has had
to. Here a word and its translation both give way to one.
"""

import random
import re
from collections import defaultdict
from collections.abc import Sequence

from kerasmt.data.readers import Pair

_WORD = re.compile(r"(?<!\w)[^\W\d_]{3,24}(?!\w)")
# Two words translate each other if their Dice coefficient over a block of pairs is this high.
_LEAST_DICE, _FEWEST_PAIRS = 0.5, 2
# A word in a greater share of the pairs is mostly grammar, which no placeholder stands for.
_COMMONEST = 0.05
_MOST_WORDS, _STAND_INS = 3, 6


def with_copying(block: Sequence[Pair], share: float) -> list[Pair]:
    """The pairs, with stand-ins in about `share` of them. The same block gives the same."""
    generator = random.Random(block[0].source)
    sources = _pairs_by_word([pair.source for pair in block])
    targets = _pairs_by_word([pair.target for pair in block])

    def dice(source: str, target: str) -> float:
        one, other = sources[source], targets[target]
        return 2 * len(one & other) / (len(one) + len(other))

    def rewritten(pair: Pair) -> Pair:
        words, translations = _lone_words(pair.source), _lone_words(pair.target)
        most = max(_COMMONEST * len(block), _FEWEST_PAIRS)
        words = [word for word in words if _FEWEST_PAIRS <= len(sources[word]) <= most]
        links = {}
        for word in generator.sample(words, len(words)) if translations else ():
            score, best = max((dice(word, other), other) for other in translations)
            if score >= _LEAST_DICE and score >= max(dice(other, best) for other in words):
                links[best] = word
        chosen = list(links.items())[: generator.randint(1, _MOST_WORDS)]
        letter = "x" if pair.source.islower() and pair.target.islower() else "X"
        names = [f"{letter}{n}" for n in generator.sample(range(1, _STAND_INS + 1), len(chosen))]
        return pair._replace(
            source=_replaced(pair.source, {s: x for (_, s), x in zip(chosen, names, strict=True)}),
            target=_replaced(pair.target, {t: x for (t, _), x in zip(chosen, names, strict=True)}),
        )

    return [rewritten(pair) if generator.random() < share else pair for pair in block]


def _pairs_by_word(texts: Sequence[str]) -> dict[str, set[int]]:
    indices = defaultdict(set)
    for index, text in enumerate(texts):
        for word in _WORD.findall(text):
            indices[word].add(index)
    return indices


def _lone_words(text: str) -> list[str]:
    """The words that a text has once, in its order."""
    words = _WORD.findall(text)
    return [word for word in words if words.count(word) == 1]


def _replaced(text: str, words: dict[str, str]) -> str:
    return _WORD.sub(lambda found: words.get(found[0], found[0]), text)
