"""Spell a text as the model is used to: without invisible marks, odd spaces or capitals."""

import html
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import regex

from kerasmt.data.placeholders import Mark, blank_out, edited, find_marks
from kerasmt.data.tokenization.tokenizer import Tokenizer
from kerasmt.data.tokenization.tokens import END, UNKNOWN
from kerasmt.data.tokenization.vocabulary import Vocabulary

CASED = r"[\p{Latin}\p{Greek}\p{Cyrillic}]"
"""A letter of the scripts that put spaces between words and need no joiners."""

_INVISIBLE = regex.compile(
    r"[\xad\u200b\u2060\ufeff\p{Bidi_Control}]"
    rf"|(?<=^|{CASED}|\s)[\u200c\u200d](?=$|{CASED}|[\s\p{{P}}])"
)
_ODD_SPACE = regex.compile(r"(?<=\S)\p{Zs}++(?=\S)")
_PLAIN_PUNCTUATION = dict(zip("‘’‚ʼ“”„«»‐‑–—…", [*"''''", *'"""""', *"----", "..."], strict=True))
# A published English model has a few Greek and Cyrillic pieces, and still cannot read either.
_PIECES_OF_A_SCRIPT, _SHARE_OF_A_SCRIPT = 100, 0.01


class Alphabet:
    """What a model can read and write, judged by its tokenizers."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.source, self._target = vocabulary.source, vocabulary.target
        self._characters = set("".join(p for p in self.source.pieces if not p.startswith("<")))
        self._unknown: dict[str, bool] = {}
        self.lower_case = "".join(self._characters).islower()
        """Whether the model has seen no capitals."""
        self.knows_tags = any("</" in piece for piece in self._target.pieces[END + 1 :])
        """Whether it was trained on so many closing tags that its tokenizer learned them."""

    def copies(self, text: str) -> bool:
        """Whether both sides have pieces for this text, so that the model may have seen it."""
        return _spells(self.source, text) and _spells(self._target, text)

    def reads(self, character: str) -> bool:
        """Whether the source side has a piece for this character."""
        return character in self._characters or _spells(self.source, character)

    def unknown(self, text: str) -> Iterator[Mark]:
        """The foreign words and the symbols that the model would lose."""
        unknown = [character for character in set(text) if self._is_unknown(character)]
        if not unknown:
            return
        # NUL stands for the marks, so it is in no word. It keeps these classes from being empty.
        letter, symbol = (
            f"(?!\0)[\0{regex.escape(''.join(c for c in unknown if c.isalpha() == wanted))}]"
            for wanted in (True, False)
        )
        rest = rf"(?:{CASED}|[\p{{M}}\u200c\u200d]|\ ?{letter})*+"
        pattern = rf"(?P<word>(?:(?<!{CASED}){CASED}*?)?{letter}{rest})|(?P<symbol>(?:{symbol})++)"
        for found in regex.finditer(pattern, text):
            yield Mark(found.start(), found.end(), found[0], found.lastgroup)

    def respell(self, prose: str) -> str:
        """Prose with the punctuation, accents and case that the model knows."""
        if not prose.isascii():
            for character in _PLAIN_PUNCTUATION.keys() & set(prose):
                if not self.reads(character):
                    prose = prose.replace(character, _PLAIN_PUNCTUATION[character])
            composed = unicodedata.normalize("NFC", prose)
            if composed != prose and not all(map(self.reads, set(prose) - set(composed))):
                prose = composed
        return prose.lower() if self.lower_case else prose

    def decode(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        """Each sequence's text. An unknown token before a word is the capital that completes it.

        T5 has "ö" and no "Ö", so it writes "Öffnen" as an unknown token and "ffnen".
        """
        texts = self._target.decode(sequences)
        return [
            self._with_capitals(ids) if UNKNOWN in ids and self._lacking_capitals else text
            for ids, text in zip(sequences, texts, strict=True)
        ]

    def _with_capitals(self, ids: Sequence[int]) -> str:
        cuts = [at for at, token in enumerate(ids) if token == UNKNOWN]
        runs = [ids[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, len(ids)], strict=True)]
        # A run alone would lose the spaces at its ends, so it is decoded between two words.
        word = self._target.encode(["a"])[0]
        framed = self._target.decode([*word, *run, *word] for run in runs)
        text, *others = (run[1:].removesuffix(" a") for run in framed)
        for run in others:
            if rest := regex.match(r"\p{Ll}++", run):
                words = [letter + rest[0] for letter in self._lacking_capitals]
                costs = [len(tokens) for tokens in self._target.encode(words)]
                text += self._lacking_capitals[costs.index(min(costs))].upper()
            text += run
        return text.strip()

    @cached_property
    def _lacking_capitals(self) -> list[str]:
        """The target's small letters whose capitals it lacks, commonest first."""
        letters = Counter("".join(self._target.pieces))
        return [
            letter
            for letter, _ in letters.most_common()
            if len(letter.upper()) == 1 and letter.upper() not in letters and not self.lower_case
        ]

    def _is_unknown(self, character: str) -> bool:
        if character not in self._unknown:
            self._unknown[character] = self._would_lose(character)
        return self._unknown[character]

    def _would_lose(self, character: str) -> bool:
        category = unicodedata.category(character)[0]
        if category not in "LSP" or character in _PLAIN_PUNCTUATION:
            return False
        seen = character.lower() if self.lower_case else character
        if seen not in self._characters and UNKNOWN in self.source.encode([seen])[0]:
            return True
        if character.isascii() or category == "P":
            return False
        return _script(character) not in self._scripts if category == "L" else not self.reads(seen)

    @cached_property
    def _scripts(self) -> set[str]:
        """The scripts that the source side knows. A Latin letter is never foreign."""
        pieces = self.source.pieces
        # Byte-level pieces show their letters only when they are decoded.
        if "Ġ" in self._characters:
            pieces = self.source.decode([token] for token in range(len(pieces)))
        letters = Counter(piece[-1] for piece in pieces if piece[-1:].isalpha())
        counts: Counter[str] = Counter()
        for letter, count in letters.items():
            counts[_script(letter)] += count
        enough = min(_PIECES_OF_A_SCRIPT, _SHARE_OF_A_SCRIPT * counts.total())
        return {"LATIN", *(script for script, count in counts.items() if count >= enough)}


def _spells(tokenizer: Tokenizer, text: str) -> bool:
    return set(tokenizer.encode([text])[0]).isdisjoint(tokenizer.fallback_ids)


def _script(letter: str) -> str:
    """The first word of a letter's Unicode name, which is its script. Modifiers count as Latin."""
    name = unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "")
    script = name.replace("-", " ").partition(" ")[0].replace("IDEOGRAPHIC", "CJK")
    return "LATIN" if script == "MODIFIER" else script


def tidy(segment: str, alphabet: Alphabet) -> str:
    """Drop invisible marks, make each space between words plain, and spell out escaped letters.

    Nothing changes inside a tag or placeholder, or at either end of a line.
    """
    if segment.isascii() and "  " not in segment and "&" not in segment:
        return segment
    for pattern, replacement in ((_INVISIBLE, ""), (_ODD_SPACE, " ")):
        prose = blank_out(segment, find_marks(segment))
        edits = [(found.start(), found.end(), replacement) for found in pattern.finditer(prose)]
        segment = edited(segment, edits)
    letters = [
        (mark.start, mark.end, letter.replace("\xad", ""))
        for mark in find_marks(segment)
        if (letter := escaped_letter(mark)) and (letter != "'" or alphabet.reads(letter))
    ]
    return edited(segment, letters)


def escaped_letter(mark: Mark) -> str:
    """The part of a word that an entity such as `&eacute;` or `&#39;` stands for, if it does."""
    character = html.unescape(mark.text) if mark.kind == "escape" else ""
    in_word = len(character) == 1 and (character.isalpha() or character in "'’\xad")
    return character if in_word else ""
