"""A synthetic English-German corpus from a small grammar.

German makes a model work for it: articles and adjectives agree with gender and case, the verb
comes second in a main clause and last in a subordinate one, and a separable prefix leaves its
verb. Each English sentence has exactly one translation.
"""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_TRAIN, _VALID, _UNSEEN = 20_000, 200, 200

_MASCULINE, _FEMININE, _NEUTER = range(3)
_NOMINATIVE, _ACCUSATIVE, _DATIVE = range(3)

# None of these nouns changes its own ending in the singular.
_NOUNS = (
    ("dog", "Hund", _MASCULINE),
    ("man", "Mann", _MASCULINE),
    ("teacher", "Lehrer", _MASCULINE),
    ("king", "König", _MASCULINE),
    ("bird", "Vogel", _MASCULINE),
    ("cat", "Katze", _FEMININE),
    ("woman", "Frau", _FEMININE),
    ("queen", "Königin", _FEMININE),
    ("mouse", "Maus", _FEMININE),
    ("goat", "Ziege", _FEMININE),
    ("child", "Kind", _NEUTER),
    ("horse", "Pferd", _NEUTER),
    ("girl", "Mädchen", _NEUTER),
    ("sheep", "Schaf", _NEUTER),
)
_ADJECTIVES = (
    ("small", "klein"),
    ("big", "groß"),
    ("young", "jung"),
    ("clever", "klug"),
    ("hungry", "hungrig"),
    ("friendly", "freundlich"),
)
# By case, then gender: the article, and the ending of an adjective after it.
_ARTICLES = {
    "the": (
        (("der", "e"), ("die", "e"), ("das", "e")),
        (("den", "en"), ("die", "e"), ("das", "e")),
        (("dem", "en"), ("der", "en"), ("dem", "en")),
    ),
    "a": (
        (("ein", "er"), ("eine", "e"), ("ein", "es")),
        (("einen", "en"), ("eine", "e"), ("ein", "es")),
        (("einem", "en"), ("einer", "en"), ("einem", "en")),
    ),
}
# The English verb, the German one, its separable prefix, and the case of its object.
_VERBS = (
    ("sees", "sieht", "", _ACCUSATIVE),
    ("finds", "findet", "", _ACCUSATIVE),
    ("loves", "liebt", "", _ACCUSATIVE),
    ("visits", "besucht", "", _ACCUSATIVE),
    ("helps", "hilft", "", _DATIVE),
    ("follows", "folgt", "", _DATIVE),
    ("thanks", "dankt", "", _DATIVE),
    ("invites", "lädt", "ein", _ACCUSATIVE),
    ("wakes", "weckt", "auf", _ACCUSATIVE),
    ("listens to", "hört", "zu", _DATIVE),
)
_ADVERBS = (("today", "heute"), ("now", "jetzt"), ("sometimes", "manchmal"))
_OPENINGS = (
    ("I know that", "ich weiß, dass"),
    ("we hope that", "wir hoffen, dass"),
    ("she asks whether", "sie fragt, ob"),
    ("he laughs because", "er lacht, weil"),
)


@dataclass(frozen=True)
class Demo:
    """The files of the two corpora, and (English, German) pairs that are in neither."""

    train: tuple[str, ...]
    valid: tuple[str, ...]
    unseen: list[tuple[str, str]]


class _Phrase(NamedTuple):
    english: str
    german: str


def write_demo(folder: str | Path) -> Demo:
    """Write the demo's corpora into `folder`. They are the same every time."""
    pairs = demo_pairs(_UNSEEN + _VALID + _TRAIN)
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    return Demo(
        train=_write(folder / "demo-train", pairs[_UNSEEN + _VALID :]),
        valid=_write(folder / "demo-valid", pairs[_UNSEEN : _UNSEEN + _VALID]),
        unseen=pairs[:_UNSEEN],
    )


def demo_pairs(count: int) -> list[tuple[str, str]]:
    """The grammar's first `count` (English, German) pairs, each with a source of its own."""
    chance, pairs = random.Random(0), dict[str, str]()
    while len(pairs) < count:
        english, german = (text[0].upper() + text[1:] + "." for text in _sentence(chance))
        pairs[english] = german
    return list(pairs.items())


def _write(stem: Path, pairs: list[tuple[str, str]]) -> tuple[str, ...]:
    paths = stem.with_suffix(".en"), stem.with_suffix(".de")
    for side, path in enumerate(paths):
        content = "".join(pair[side] + "\n" for pair in pairs).encode()
        # Another demo may be reading a file that is already right.
        if not path.exists() or path.read_bytes() != content:
            path.write_bytes(content)
    return tuple(map(str, paths))


def _sentence(chance: random.Random) -> _Phrase:
    english_verb, verb, prefix, case = chance.choice(_VERBS)
    subject, object_ = _noun_phrase(chance, _NOMINATIVE), _noun_phrase(chance, case)
    clause = f"{subject.english} {english_verb} {object_.english}"
    form = chance.random()
    if form < 0.35:
        return _Phrase(clause, f"{subject.german} {verb} {object_.german} {prefix}".rstrip())
    if form < 0.65:
        english, german = chance.choice(_ADVERBS)
        inverted = f"{german} {verb} {subject.german} {object_.german} {prefix}".rstrip()
        return _Phrase(f"{english} {clause}", inverted)
    english, german = chance.choice(_OPENINGS)
    verb_last = f"{german} {subject.german} {object_.german} {prefix}{verb}"
    return _Phrase(f"{english} {clause}", verb_last)


def _noun_phrase(chance: random.Random, case: int) -> _Phrase:
    english_noun, noun, gender = chance.choice(_NOUNS)
    english_article = chance.choice(list(_ARTICLES))
    article, ending = _ARTICLES[english_article][case][gender]
    if chance.random() < 0.5:
        return _Phrase(f"{english_article} {english_noun}", f"{article} {noun}")
    english, german = chance.choice(_ADJECTIVES)
    return _Phrase(
        f"{english_article} {english} {english_noun}", f"{article} {german}{ending} {noun}"
    )
