"""How a published model is told which language to translate from, and which into."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from kerasmt.config.base import suggest
from kerasmt.data.languages import english_name, remoteness, spell_like
from kerasmt.errors import UserError


class Prefixes(NamedTuple):
    """What goes before a pair's two sides."""

    prompt: str = ""
    source: tuple[str, ...] = ()
    """Pieces, which follow the prompt."""
    target: tuple[str, ...] = ()


@dataclass(frozen=True)
class Directions:
    """A model has either pairs of languages, or a piece for each language."""

    pairs: Sequence[Sequence[str]] = ()
    """(source, target, prompt). An empty language stands for any, and a prompt may be empty."""
    prompt: str = ""
    """The prompt for a further pair, with {source} and {target} for the languages' names."""
    any_pair: bool = False
    """Whether the model follows instructions, so that it may be given such a prompt untrained."""
    sources: Sequence[str] = ()
    """The pieces that name a source's language, such as `eng_Latn`."""
    targets: Sequence[str] = ()
    """The same for targets. They begin the target if there are `sources`, or else the source."""

    def prefixes(self, languages: Sequence[str]) -> Prefixes:
        """Those for (source, target). The languages may be left out where there is no choice."""
        if self.sources:
            source, target = languages or (None, None)
            return Prefixes(
                source=(_piece(source, self.sources, "from"),),
                target=(_piece(target, self.targets, "into"),),
            )
        if self.targets:
            target = languages[1] if languages else None
            return Prefixes(source=(_piece(target, self.targets, "into"),))
        prompt = self._find_prompt(languages)
        if prompt is None:
            problem = "was not trained for " + " ".join(languages) if languages else _UNDIRECTED
            known = ", ".join(f"{one or 'ANY'} {other or 'ANY'}" for one, other, _ in self.pairs)
            choices = "such as en de" if self.any_pair else f"with one of: {known}"
            raise UserError(f"This model {problem}. Give --languages {choices}.")
        return Prefixes(prompt)

    def listed(self) -> list[tuple[str, str]]:
        """Every (source, target) of which the model names both languages."""
        if not self.targets:
            return [(source, target) for source, target, _ in self.pairs if source and target]
        sources = [*map(_code, self.sources)] or [source for source, *_ in self.pairs if source]
        pairs = itertools.product(sources, map(_code, self.targets))
        return [(source, target) for source, target in pairs if source != target]

    def learning(self, languages: Sequence[str]) -> Self:
        """These directions and (source, target), for a model that is about to be trained on it."""
        source, target = languages
        if self.targets:
            sources = _with_language(source, self.sources) if self.sources else ()
            targets = _with_language(target, self.targets)
            return replace(self, sources=sources, targets=targets)
        if self._find_prompt(languages) is not None:
            return self
        return replace(self, pairs=[*self.pairs, (source, target, self._new_prompt(languages))])

    def trained_on(self, trained: Sequence[Sequence[str]]) -> Self:
        """A model that cannot be told its direction keeps only those of its last training."""
        if self.prompt or self.targets or not trained:
            return self
        kept = [one for one in self.pairs if any(all(map(_will_do, t, one[:2])) for t in trained)]
        return replace(self, pairs=kept)

    def _find_prompt(self, languages: Sequence[str]) -> str | None:
        if not languages:
            prompts = {prompt for _, _, prompt in self.pairs} or {""}
            return prompts.pop() if len(prompts) == 1 and not self.any_pair else None
        for *pair, prompt in self.pairs:
            if all(map(_will_do, languages, pair)):
                return prompt
        return self._new_prompt(languages) if self.any_pair or not self.pairs else None

    def _new_prompt(self, languages: Sequence[str]) -> str:
        source, target = map(english_name, languages)
        return self.prompt.format(source=source, target=target)


_UNDIRECTED = "translates in several directions"


def _code(piece: str) -> str:
    """`>>deu<<` is deu, and `__de__` is de."""
    return piece.strip("<>_")


def _will_do(wanted: str, offered: str) -> bool:
    return not offered or remoteness(wanted, offered) is not None


def _candidates(language: str, pieces: Sequence[str]) -> list[str]:
    """The pieces that a language could mean, of the closest kind that there is."""
    code = _code(language).replace("-", "_").lower()
    if exact := [piece for piece in pieces if _code(piece).lower() == code]:
        return exact
    gaps = {one: gap for one in pieces if (gap := remoteness(code, _code(one))) is not None}
    return [piece for piece, gap in gaps.items() if gap == min(gaps.values())]


def _piece(language: str | None, pieces: Sequence[str], side: str) -> str:
    found = _candidates(language, pieces) if language else pieces
    if len(found) == 1:
        return found[0]
    codes = [_code(piece) for piece in found or pieces]
    if language is None:
        problem = f"This model {_UNDIRECTED}. Give --languages SOURCE TARGET, such as en de."
    elif found:
        problem = f"For this model, {language} in --languages could mean several languages."
    else:
        problem = f"This model has no language {language} for --languages."
        problem += suggest(language, codes)
    raise UserError(f"{problem} It translates {side}: {', '.join(codes)}.")


def _with_language(language: str, pieces: Sequence[str]) -> Sequence[str]:
    if _candidates(language, pieces):
        return pieces
    example = pieces[0]
    return [*pieces, example.replace(_code(example), spell_like(language, _code(example)))]
