"""Terms that a translation must use: finding them in a source, and in its translation."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from os import PathLike, fspath
from typing import NamedTuple, Self

import regex

from kerasmt.data.glossaries import read_entries
from kerasmt.data.glossaries.entries import Status

Span = tuple[int, int]

# In these scripts no space marks the end of a word, or a particle follows it with none.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_KATAKANA = r"[\p{Katakana}ー]"
_LETTER = rf"[\w--[{_UNSPACED}{_KATAKANA}]]"
# A term begins and ends between two of these units, and never inside one.
_UNIT = regex.compile(rf"(?V1){_LETTER}+|{_KATAKANA}[{_KATAKANA}\p{{M}}]*|\S\p{{M}}*")
_PART = regex.compile(rf"(?V1){_LETTER}+|.")
_HANGUL_RUN = regex.compile(r"\p{Hangul}{2}")
_SPELLINGS = str.maketrans("\u2019\u2010\u2011\u0130", "'--i")
_ACCENTS = re.compile("[\u0300-\u036f]")
_VOWELS = "aeiouyаеиоуыэюяіїєьαεηιουωة"
# What inflection may replace: the -e of Farbe, the -en of löschen, the -n of speichern.
_ENDING = re.compile(rf"(?<=.{{3}}[^{_VOWELS}])(?:[{_VOWELS}]{{1,2}}|[{_VOWELS}][^{_VOWELS}\d]|n)$")
# A shorter word is often part of another by chance, as "Rand" is of "Brand".
_DISTINCTIVE_LETTERS = 5


class Term(NamedTuple):
    """A term and its translation."""

    source: str
    target: str
    synonyms: tuple[str, ...] = ()
    """Other translations that are allowed."""
    deprecated: tuple[str, ...] = ()
    """Translations that are not, even where they contain one that is."""

    @property
    def untranslated(self) -> bool:
        """Whether the term is to stay as it is."""
        return self.source == self.target

    def spans_in(self, translation: str) -> list[Span]:
        """The whole words that hold an allowed translation, perhaps inflected or compounded."""
        text, origins = _folded(translation, accents=False)
        parts, verbatim = _parts(text), self.untranslated
        starts = [0, *accumulate(map(len, parts))]

        def found(form: str) -> Iterator[Span]:
            wanted = _parts(_folded(form, accents=False)[0].strip())
            for at in range(len(parts) - len(wanted) + 1 if wanted else 0):
                if all(_holds(parts[at + i], one, verbatim) for i, one in enumerate(wanted)):
                    yield starts[at], starts[at + len(wanted)]

        spans = set()
        for form in (self.target, *self.synonyms):
            wrong = [span for one in self.deprecated if len(one) > len(form) for span in found(one)]
            spans |= {(a, b) for a, b in found(form) if not any(x <= a < b <= y for x, y in wrong)}
        return [(origins[start], origins[end]) for start, end in _longest_first(spans, len(text))]

    def obeyed_by(self, translation: str) -> bool:
        """Whether the translation uses the term."""
        return bool(self.spans_in(translation))


class TermMatch(NamedTuple):
    """A term, and where it stands in a text."""

    start: int
    end: int
    term: Term


class Glossary:
    """Terms, indexed so that finding them takes the same time however many there are."""

    def __init__(self, terms: Mapping[str, str] | Iterable[Term] = ()) -> None:
        if isinstance(terms, Mapping):
            terms = [Term(source.strip(), target.strip()) for source, target in terms.items()]
        self._terms: dict[str, list[Term]] = {}
        # For each first unit, the length of the longest key that begins with it.
        self._reach: dict[str, int] = {}
        for term in terms:
            key = _key(term.source)
            if (first := _UNIT.match(key)) and term.target.strip():
                self._terms.setdefault(key, []).append(term)
                self._reach[first[0]] = max(len(key), self._reach.get(first[0], 0))

    @classmethod
    def read(cls, file: str | PathLike[str], languages: Sequence[str] = ()) -> Self:
        """Read a table or a TBX file. `languages` pick the sides where the file names its own."""
        targets: dict[str, dict[str, Status]] = {}
        for source, target, status in read_entries(fspath(file), languages):
            known = targets.setdefault(source, {})
            known[target] = min(status, known.get(target, status))
        return cls(filter(None, (_term(source, known) for source, known in targets.items())))

    def __len__(self) -> int:
        return sum(map(len, self._terms.values()))

    def __iter__(self) -> Iterator[Term]:
        return (term for terms in self._terms.values() for term in terms)

    def find(self, text: str) -> list[TermMatch]:
        """The terms in a text, in its order: whole words, the longest first, ignoring case.

        Of terms that differ only in case, the one that is spelled as in the text is taken.
        """
        folded, origins = _folded(text)
        matches = []
        for start, end in _longest_first(self._occurrences(folded), len(folded)):
            terms = self._terms[folded[start:end]]
            start, end = origins[start], origins[end]
            same = (term for term in terms if term.source == text[start:end])
            matches.append(TermMatch(start, end, next(same, terms[0])))
        return matches

    def _occurrences(self, text: str) -> Iterator[Span]:
        units = [unit.span() for unit in _UNIT.finditer(text)]
        for index, (start, end) in enumerate(units):
            reach = self._reach.get(text[start:end], 0)
            # Korean has spaces, so only the end of a word is hidden.
            if reach and not (start and _HANGUL_RUN.match(text, start - 1)):
                for _, stop in units[index : index + reach]:
                    if stop - start <= reach and text[start:stop] in self._terms:
                        yield start, stop


def _term(source: str, targets: dict[str, Status]) -> Term | None:
    """The term with its best translation first, or None if all are deprecated."""
    if len(targets) == 1 and Status.DEPRECATED not in targets.values():
        return Term(source, next(iter(targets)))
    ranked = sorted(targets, key=targets.__getitem__)
    allowed = [target for target in ranked if targets[target] != Status.DEPRECATED]
    if not allowed:
        return None
    return Term(source, allowed[0], tuple(allowed[1:]), tuple(ranked[len(allowed) :]))


def _longest_first(spans: Iterable[Span], length: int) -> list[Span]:
    """The spans that no longer one overlaps, in the order of the text."""
    taken, chosen = bytearray(length), []
    for start, end in sorted(spans, key=lambda span: (span[0] - span[1], span[0])):
        if not any(taken[start:end]):
            taken[start:end] = b"\1" * (end - start)
            chosen.append((start, end))
    return sorted(chosen)


def _key(term: str) -> str:
    return " ".join((term.lower() if term.isascii() else "".join(map(_fold, term))).split())


def _folded(text: str, accents: bool = True) -> tuple[str, list[int]]:
    """The text as terms are compared, and the index in `text` of each character and of the end."""
    parts: list[str] = []
    origins: list[int] = []
    for index, character in enumerate(text):
        part = _fold(character, accents)
        if part and not (part == " " and parts[-1:] == [" "]):
            parts.append(part)
            origins += [index] * len(part)
    return "".join(parts), [*origins, len(text)]


@lru_cache(maxsize=1 << 16)
def _fold(character: str, accents: bool = True) -> str:
    """A character without its case, in decomposed form. What is invisible becomes nothing."""
    if character.isspace():
        return " "
    if unicodedata.category(character) == "Cf":
        return ""
    folded = character.translate(_SPELLINGS).casefold()
    if not _HANGUL_RUN.match(2 * folded):  # Taken apart, one syllable would match inside another.
        folded = unicodedata.normalize("NFD", folded)
    return folded if accents else _ACCENTS.sub("", folded)


def _parts(folded: str) -> list[str]:
    """A text's words, and each other character by itself. A hyphen counts as a space."""
    return _PART.findall(folded.replace("-", " "))


def _holds(part: str, wanted: str, verbatim: bool) -> bool:
    """Whether a word is the wanted one, an inflection of it, or a compound with it."""
    if part == wanted or len(wanted) < 3 or wanted[-1].isdigit():
        return part == wanted
    if verbatim:
        return len(wanted) >= _DISTINCTIVE_LETTERS and wanted in (part[:-1], part[:-2])
    stem = _ENDING.sub("", wanted)
    if part.startswith(stem):
        rest = part
    elif (at := part.find(stem, 1 if len(stem) >= _DISTINCTIVE_LETTERS else 4)) > 0:
        rest = part[at:]
    else:
        return False
    # A compound may drop one last letter of its first part, as Farbauswahl does.
    return rest.startswith(wanted) or len(wanted) - len(stem) < 2 or len(rest) - len(stem) <= 3
