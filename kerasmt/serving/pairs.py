"""Which model serves each pair of languages, and the codes by which clients know them."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import langcodes

from kerasmt.api.translator import Translator
from kerasmt.data.languages import english_name, subtags
from kerasmt.data.tokenization.vocabulary import Vocabulary
from kerasmt.documents.locales import language_tag
from kerasmt.errors import UserError
from kerasmt.text.raw import Translation

AUTO = "auto"
_NAMED = 12

Codes = tuple[str, ...]
"""A source's code and a target's."""


class Direction(NamedTuple):
    """A pair of languages as a model spells them, and the tag that asks it for them."""

    languages: Sequence[str]
    tag: str | None = None
    told: bool = False
    """Whether the model must be told the languages, as they are neither its own nor the tag's."""


def directions_of(
    vocabulary: Vocabulary, languages: Sequence[str] = (), tag: str | None = None
) -> list[Direction]:
    """All that a model can serve, or the part of it that `languages` and `tag` choose."""
    if own := _own_directions(vocabulary, languages, tag):
        return own
    if any(vocabulary.tag_languages.values()):
        return []
    vocabulary.tag_ids(tag)  # Refuses to go without a tag that is needed.
    if languages:
        return [Direction(vocabulary.towards(languages).languages, tag, told=True)]
    listed = vocabulary.directions.listed() if vocabulary.directions else []
    return [Direction(pair, tag, told=True) for pair in listed]


def _own_directions(
    vocabulary: Vocabulary, languages: Sequence[str], tag: str | None
) -> list[Direction]:
    """Those that it was trained for, with or without tags."""
    tags = [tag] if tag else [*([None] if vocabulary.untagged else []), *vocabulary.tags]
    found: dict[Codes, Direction] = {}
    for one in tags:
        vocabulary.tag_ids(one)  # Refuses a tag that the model lacks.
        pair = vocabulary.tag_languages.get(one or "") or vocabulary.languages
        if pair and (not languages or _plain(pair) == _plain(languages)):
            first = found.setdefault(regional_codes(pair), Direction(pair, one))
            if first.tag not in (None, one):
                raise UserError(f"The tags {first.tag} and {one} serve one pair. Choose by --tag.")
    return list(found.values())


@dataclass(frozen=True, eq=False)
class Pair:
    """A direction that is served, and the model for it."""

    codes: Codes
    direction: Direction
    translator: Translator


@dataclass(frozen=True)
class Query:
    """What is asked of a model. Texts with equal queries can share a batch."""

    pair: Pair
    best: int = 1

    def __call__(self, texts: list[str]) -> list[list[Translation]]:
        return _directed(self.pair).n_best(texts, self.best, tag=self.pair.direction.tag)


@functools.lru_cache(maxsize=64)
def _directed(pair: Pair) -> Translator:
    """The pair's translator. The directions of a multilingual model share its weights."""
    direction = pair.direction
    return pair.translator.towards(direction.languages) if direction.told else pair.translator


class Pairs:
    """The pairs that a server offers. Where two models have the same one, the first serves it."""

    def __init__(self, models: Iterable[tuple[Translator, Sequence[Direction]]]) -> None:
        varieties: dict[Codes, dict[Codes, tuple[Direction, Translator]]] = defaultdict(dict)
        for translator, directions in models:
            for one in directions:
                rivals = varieties[_plain(one.languages)]
                rivals.setdefault(regional_codes(one.languages), (one, translator))
        self._pairs: dict[Codes, Pair] = {}
        for plain, rivals in varieties.items():
            for regional, served in rivals.items():
                # Clients fall back from pt-BR to pt, but not the other way. So a region is
                # named only where it tells two models apart.
                codes = tuple(
                    regional[side] if len({one[side] for one in rivals}) > 1 else plain[side]
                    for side in (0, 1)
                )
                self._pairs[codes] = Pair(codes, *served)
        self.first = next(iter(self._pairs.values()))

    def __str__(self) -> str:
        return _some([f"{source} to {target}" for source, target in self._pairs])

    def languages(self) -> list[dict[str, Any]]:
        """The answer of `/languages`. Weblate needs to find targets there too, not only sources."""
        targets: dict[str, list[str]] = {code: [] for pair in self._pairs for code in pair}
        for source, target in self._pairs:
            targets[source].append(target)
        return [
            {"code": code, "name": english_name(code), "targets": targets[code]} for code in targets
        ]

    def get(self, source: str, target: str) -> Pair | None:
        """The pair for codes in any usual spelling, if it is served."""
        spellings = itertools.product(_spellings(source), _spellings(target))
        return next(filter(None, map(self._pairs.get, spellings)), None)

    def find(self, source: str, target: str) -> Pair:
        """The same, or a refusal. The source may be `auto` if only one goes with the target."""
        if source == AUTO:
            source = self._only_source(target)
        if pair := self.get(source, target):
            return pair
        known = {code for codes in self._pairs for code in codes}
        for code in (target, source):
            if known.isdisjoint(_spellings(code)):
                raise UserError(f"{code} is not supported. This server translates {self}")
        raise UserError(
            f"{english_name(target)} ({target}) is not available as a target language from "
            f"{english_name(source)} ({source}). This server translates {self}"
        )

    def _only_source(self, target: str) -> str:
        wanted = _spellings(target)
        sources = list(dict.fromkeys(source for source, other in self._pairs if other in wanted))
        if not sources:
            raise UserError(f"{target} is not supported. This server translates {self}")
        if len(sources) > 1:
            raise UserError(
                f"Invalid request: this server does not detect languages, and {len(sources)} can "
                f"be translated into {target}. Give one as source: {_some(sources)}"
            )
        return sources[0]


@functools.lru_cache(maxsize=1024)
def _spellings(name: str) -> tuple[str, str]:
    """A language's code with any region and without. A script is named only if it is unusual.

    `deu_Latn` is (de, de), `pt_BR` is (pt-BR, pt), and `zh-TW` is (zh-Hant-TW, zh-Hant).
    """
    tag = language_tag(name) or language_tag("-".join(subtags(name)))
    if not tag:
        return name, name
    language = langcodes.Language.get(tag)
    plain, script = str(language.language), language.maximize().script
    # NLLB names Hangul for Korean, where the standard names its mixture with Han.
    if script not in (langcodes.Language.get(plain).maximize().script, "Hang"):
        plain += f"-{script}"
    return (f"{plain}-{language.territory}" if language.territory else plain), plain


def regional_codes(languages: Sequence[str]) -> Codes:
    """The standard codes of a pair, with any regions."""
    return tuple(_spellings(name)[0] for name in languages)


def _plain(languages: Sequence[str]) -> Codes:
    return tuple(_spellings(name)[1] for name in languages)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
