"""Give the model words in their ordinary case. Its tokenizer tells which case that is."""

from collections.abc import Iterator, Sequence

import regex

from kerasmt.data.tokenization.tokenizer import Tokenizer

CAPITALS_ON, CAPITALS_OFF = "\x0e", "\x0f"
"""A pair of hidden tags round a word that is to come back in capitals."""

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*+(?:['’]\p{L}++)?")
_EMPHASIS = regex.compile(r"\b\p{Lu}{3,}+\b")
# Shorter texts in capitals are mostly abbreviations, such as "OK" and "FPS".
_FEWEST_CAPITALS = 4
_FEWEST_HEADLINE_WORDS = 3


def in_capitals(prose: str) -> bool:
    """Whether a sentence is in capitals. One in a script without case is not, whatever it cites."""
    if not prose.isupper():
        return False
    return sum(map(str.isalpha, prose)) == sum(map(str.isupper, prose)) >= _FEWEST_CAPITALS


def is_headline(prose: str) -> bool:
    """Whether Every Word Of A Sentence Begins With A Capital."""
    words = [word for word in prose.split() if word[0].isalpha()]
    return len(words) >= _FEWEST_HEADLINE_WORDS and all(word[0].isupper() for word in words)


def ordinary_case(runs: Sequence[str], tokenizer: Tokenizer) -> list[str]:
    """The runs of prose of a sentence in capitals or a headline, each word in its cheapest case."""
    capitals, first = in_capitals(" ".join(runs)), True

    def recase(found: regex.Match[str]) -> str:
        nonlocal first
        word, lower = found[0], [] if first else [found[0].lower()]
        first = False
        if capitals:
            return _cheapest([*lower, word.capitalize(), word], tokenizer)
        return _cheapest([word, *lower], tokenizer) if word == word.capitalize() else word

    return [_WORD.sub(recase, run) for run in runs]


def _cheapest(spellings: Sequence[str], tokenizer: Tokenizer) -> str:
    """The first of the spellings with the fewest tokens. Of single letters, the commoner piece."""
    costs = [(len(ids), len(spellings[0]) == 1 and ids) for ids in tokenizer.encode(spellings)]
    return spellings[costs.index(min(costs))]


def emphasized(prose: str, tokenizer: Tokenizer) -> Iterator[tuple[int, int]]:
    """The places of common words in capitals, such as NOT, that the model could only spell out."""
    for word in _EMPHASIS.finditer(prose):
        upper, lower = tokenizer.encode([word[0], word[0].lower()])
        if len(lower) == 1 and len(upper) >= max(3, len(word[0]) - 1):
            yield word.span()
