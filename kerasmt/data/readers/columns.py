"""Telling from column names which two columns hold the pair."""

import re
from collections.abc import Sequence

from kerasmt.data import languages
from kerasmt.data.readers import label_columns
from kerasmt.data.readers.reading import Reading
from kerasmt.errors import LanguageError, UserError

_SOURCES = "source src original input quelle quelltext ausgangstext"
_TARGETS = "target tgt trg translation translated output reference ziel zieltext übersetzung"
_SIDES = dict.fromkeys(_SOURCES.split(), "source") | dict.fromkeys(_TARGETS.split(), "target")
# Words that add nothing to a name such as "source text", and alone mean a text column.
_FILLERS = {"text", "sentence", "sentences", "segment", "string", "phrase", "words"}
_EXTRAS = {"id", "no", "nr", "index", "idx", "key", "number", "note", "notes", "comment", "score"}
_EXTRAS |= {"comments", "context", "url", "date", "domain", "status", "author", "attribution"}
# Codes that are also words. Two of them side by side are more likely a pair than a header.
_WORDS = {"am", "an", "as", "be", "cat", "da", "dan", "fin", "he", "hi", "is", "it", "ja", "la"}
_WORDS |= {"lit", "mal", "mar", "my", "ne", "or", "pan", "si", "sin", "so", "spa", "to", "zu"}
_SENTENCE_ENDS = (".", "!", "?", "。")
_IDENTIFIER = re.compile(r"[\W\d_]+|(?=\D*\d)[!-~]+|https?://\S+")
_KEY = re.compile(r"[!-~]*[A-Za-z\d\]]")
_KEY_JOINT = re.compile(r"\w[./:-]\w|_|[a-z][A-Z]")


def looks_like_header(cells: Sequence[str], reading: Reading) -> bool:
    """Whether a row names columns: it has the names asked for, or two different usual ones."""
    wanted = [column for column in reading.options.columns if not column.isdecimal()]
    if wanted:
        return {_plain(name) for name in wanted} <= {_plain(cell) for cell in cells}
    if reading.labelled:
        return label_columns.names_text_and_label(cells)
    meanings = {cell: meaning for cell in cells if (meaning := column_meaning(cell, reading))}
    asked = {_plain(language) for language in reading.options.languages}
    return len(set(meanings.values())) >= 2 and any(
        meaning != "extra" and cell.casefold().split()[0] not in _WORDS - asked
        for cell, meaning in meanings.items()
    )


def names_wanted_language(cell: str, reading: Reading) -> bool:
    """Whether a cell such as "English" or "English version" names one of `--languages`."""
    words = _words(cell)
    titled = 0 < len(words) <= 3 and len(words[0]) > 3 and not cell.endswith(_SENTENCE_ENDS)
    found = {
        column_meaning(name, reading).partition("-")[0]
        for name in [cell, *(words[:1] if titled else [])]
    }
    return any(languages.subtags(wanted)[0] in found for wanted in reading.options.languages)


def holds_identifiers(cells: Sequence[str]) -> bool:
    """Whether no cell is more than a number, a code or an address."""
    return all(map(_IDENTIFIER.fullmatch, filter(None, cells)))


def holds_keys(cells: Sequence[str]) -> bool:
    """Whether the cells are a program's names for its messages, such as `menu.open`."""
    if not all(map(_KEY.fullmatch, filter(None, cells[1:] or cells))):
        return False
    return 2 * sum(map(bool, map(_KEY_JOINT.search, cells))) > len(cells)


def choose_columns(
    names: Sequence[str], values: Sequence[Sequence[str]], reading: Reading
) -> tuple[int, int]:
    """The source's and the target's index among named columns, with a note of the choice.

    `values` has each column's first cells, apart from empty ones.
    """
    if reading.options.columns:
        source, target = given_columns(names, len(names), reading)
    elif reading.labelled:
        source, target = label_columns.named_columns(names, values, reading)
    else:
        source, target = _by_meaning(names, reading)
        for index in (source, target):
            if problem := _misleading(index, (source, target), names, values, reading):
                raise UserError(
                    f"In {reading.name}, {names[index]!r} {problem}, such as "
                    f"{values[index][0]!r:.60}. Give --columns SOURCE TARGET, from: "
                    f"{_listed(names)}."
                )
    found = tuple(_language(names[index]) for index in (source, target))
    if not reading.options.languages and all(map(languages.is_language, found)):
        reading.languages = tuple(
            languages.conventional("-".join(languages.subtags(name))) for name in found
        )
    first, second = reading.roles
    reading.notes.append(f"The {first} is {names[source]!r} and the {second} {names[target]!r}.")
    return source, target


def given_columns(names: Sequence[str], width: int, reading: Reading) -> tuple[int, int]:
    """The indices for `--columns`, in a table of `width` columns that may have no names."""
    chosen = []
    for column in reading.options.columns:
        found = [index for index, name in enumerate(names) if name == column]
        if not found:
            found = [index for index, name in enumerate(names) if _plain(name) == _plain(column)]
        if column.isdecimal() and 1 <= int(column) <= width:
            found = [int(column) - 1]
        if len(found) != 1:
            problem = "has several columns named" if found else "has no column"
            listed = f", or names from: {_listed(names)}" if names else ""
            raise UserError(
                f"{reading.name} {problem} {column!r}. "
                f"--columns takes numbers from 1 to {width}{listed}."
            )
        chosen += found
    if chosen[0] == chosen[1]:
        raise UserError(f"--columns names one column of {reading.name} twice. Name two.")
    return chosen[0], chosen[1]


def _by_meaning(names: Sequence[str], reading: Reading) -> tuple[int, int]:
    meanings = [column_meaning(name, reading) for name in names]
    spoken = [i for i, one in enumerate(meanings) if one not in ("", "extra", "text", *_SIDES)]
    wanted = reading.options.languages
    only_languages = [_language(name) if i in spoken else "" for i, name in enumerate(names)]
    named = all(any(languages.matches(one, name) for name in only_languages) for one in wanted)
    # Beside a source and a target, a name such as "mt" or "ts" is seldom a language.
    if meanings.count("source") == meanings.count("target") == 1 and not (wanted and named):
        return meanings.index("source"), meanings.index("target")
    if wanted and spoken:
        return languages.pick(wanted, only_languages, reading.name)
    if len(names) == 2 and spoken and all(languages.is_language(_language(n)) for n in names):
        spoken = [0, 1]  # With no other column, "id" is Indonesian and "no" Norwegian.
    candidates = [i for i, name in enumerate(names) if name.strip() and meanings[i] != "extra"]
    for two in (spoken, candidates):
        if len(two) == 2:
            first, second = (column_side(names[index]) for index in two)
            reverse = first == "target" != second or second == "source" != first
            return (two[1], two[0]) if reverse else (two[0], two[1])
    option, error = ("--languages", LanguageError) if len(spoken) > 2 else ("--columns", UserError)
    raise error(
        f"{reading.name} does not say which two columns hold the pair. "
        f"Give {option} SOURCE TARGET, from: {_listed(names)}."
    )


def _misleading(
    index: int,
    chosen: tuple[int, int],
    names: Sequence[str],
    values: Sequence[Sequence[str]],
    reading: Reading,
) -> str:
    """What a chosen column holds if its cells belie its name, or else nothing."""
    cells = values[index]
    if cells and _language(names[index]) in _EXTRAS and holds_identifiers(cells):
        return "holds ids rather than text"
    others = [column_meaning(name, reading) for i, name in enumerate(names) if i not in chosen]
    if cells and column_meaning(names[index], reading) in _SIDES and set(others) - {"", "extra"}:
        repetitive = 2 * len(set(cells)) <= len(cells) if cells[1:] else cells[0].isalnum()
        return "may hold labels rather than text" if repetitive else ""
    return ""


def column_meaning(name: str, reading: Reading) -> str:
    """A language's code, "source", "target", "text" or "extra"; or nothing for other names."""
    if len(name) > 40 or name.rstrip().endswith(_SENTENCE_ENDS):
        return ""
    language, words = _language(name), _words(name)
    code, *variety = languages.subtags(language)
    asked = any(code == languages.subtags(wanted)[0] for wanted in reading.options.languages)
    if language in _EXTRAS and not asked:
        return "extra"
    if languages.is_language(language) or (asked and _is_variety(variety)):
        return "-".join([code, *variety])
    if words and not language:
        return column_side(name) or "text"
    return ""


def _is_variety(subtags: Sequence[str]) -> bool:
    return languages.is_language("-".join(["en", *subtags]))


def column_side(name: str) -> str:
    """The side, "source" or "target", that a word of the name stands for; else nothing."""
    return next((_SIDES[word] for word in _words(name) if word in _SIDES), "")


def _language(name: str) -> str:
    """What is left of a name such as "Source text (en-US)" without the usual words."""
    words = [word for word in _words(name) if word not in _FILLERS and word not in _SIDES]
    return languages.conventional("-".join(words))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _plain(name: str) -> str:
    return " ".join(_words(name)) or name.strip()


def _listed(names: Sequence[str]) -> str:
    return ", ".join(name.strip()[:40] for name in names if name.strip())
