"""The language codes that documents declare."""

import re
from functools import lru_cache

import langcodes

_GETTEXT_SCRIPTS = {"latin": "Latn", "cyrillic": "Cyrl"}
_RIGHT_TO_LEFT = {"Adlm", "Arab", "Hebr", "Nkoo", "Rohg", "Syrc", "Thaa"}


@lru_cache(maxsize=1024)
def language_tag(code: str) -> str:
    """The BCP 47 tag for `de_DE.UTF-8`, `sr@latin` or `deu_Latn`; empty if it is no language."""
    locale, _, variant = code.strip().partition("@")
    locale = locale.partition(".")[0]
    if not langcodes.tag_is_valid(locale):
        # Tools add parts of their own, as in `de_DE_formal` or `es-EM`.
        first = re.match(r"([a-zA-Z]{2,3})[-_]", locale)
        return language_tag(first[1]) if first else ""
    language = langcodes.Language.get(langcodes.standardize_tag(locale, macro=True))
    if variant in _GETTEXT_SCRIPTS:
        language = language.update_dict({"script": _GETTEXT_SCRIPTS[variant]})
    return str(language) if language.language and not locale.startswith("x-") else ""


def full_tag(tag: str) -> str:
    """A tag with its usual script and region, so that `de` equals `de-DE` but not `de-CH`."""
    return tag and str(langcodes.Language.get(tag).maximize())


def same_language(first: str, second: str) -> bool:
    """Whether two tags may mean one written language. An empty tag may mean any.

    Regions do not count, except that they imply a script: `zh-TW` is not `zh-CN`.
    """
    if not (first and second):
        return True
    # Bokmål is written both as `nb` and as plain Norwegian.
    languages = {{"nb": "no"}.get(code, code) for code in (_primary(first), _primary(second))}
    bare = "-" not in first or "-" not in second
    return len(languages) == 1 and (bare or _script(first) == _script(second))


def is_right_to_left(tag: str) -> bool:
    """Whether a language is written from right to left."""
    return _script(tag) in _RIGHT_TO_LEFT


def _primary(tag: str) -> str:
    return tag.partition("-")[0]


def _script(tag: str) -> str | None:
    return langcodes.Language.get(tag).maximize().script
