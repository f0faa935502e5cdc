"""Language codes and names, as files spell them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from kerasmt.errors import LanguageError

_ISO_639_1 = """
aa ab ae af ak am an ar as av ay az ba be bg bi bm bn bo br bs ca ce ch co cr cs cu cv cy da de dv
dz ee el en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu hy hz ia id ie
ig ii ik io is it iu ja jv ka kg ki kj kk kl km kn ko kr ks ku kv kw ky la lb lg li ln lo lt lu lv
mg mh mi mk ml mn mr ms mt my na nb nd ne ng nl nn no nr nv ny oc oj om or os pa pi pl ps pt qu rm
rn ro ru rw sa sc sd se sg si sk sl sm sn so sq sr ss st su sv sw ta te tg th ti tk tl tn to tr ts
tt tw ty ug uk ur uz ve vi vo wa wo xh yi yo za zh zu
"""
# Other spellings of the widely used ones: codes, the English name, and then other names. Any
# further language works by its exact spelling. langcodes has names only with a large data package.
_SPELLINGS = """
af afr afrikaans; am amh amharic; ar ara arabic; be bel belarusian; bg bul bulgarian;
bn ben bengali; ca cat catalan; cs ces cze czech čeština; cy cym welsh; da dan danish dansk;
de deu ger german deutsch allemand alemán; el ell greek; en eng english englisch anglais inglés;
eo epo esperanto; es spa spanish español spanisch espagnol; et est estonian; eu eus basque;
fa fas pes persian farsi; fi fin finnish suomi; fr fra fre french français französisch francés;
ga gle irish; gl glg galician; gu guj gujarati; ha hau hausa; he heb hebrew; hi hin hindi;
hr hrv croatian; hu hun hungarian magyar; hy hye armenian; id ind indonesian; is isl icelandic;
it ita italian italiano italienisch; ja jpn japanese 日本語; ka kat georgian; kk kaz kazakh;
km khm khmer; kn kan kannada; ko kor korean 한국어; la lat latin; lt lit lithuanian;
lv lav latvian; mk mkd macedonian; ml mal malayalam; mn mon mongolian; mr mar marathi;
ms msa malay; mt mlt maltese; my mya burmese; ne nep nepali; nl nld dutch nederlands;
no nor norwegian norsk; pa pan punjabi; pl pol polish polski; pt por portuguese português;
ro ron romanian română; ru rus russian русский; si sin sinhala; sk slk slovak; sl slv slovenian;
so som somali; sq sqi albanian; sr srp serbian; sv swe swedish svenska; sw swa swahili;
ta tam tamil; te tel telugu; th tha thai; tl tgl tagalog; tr tur turkish türkçe;
uk ukr ukrainian українська; ur urd urdu; vi vie vietnamese; yo yor yoruba;
zh zho cmn chinese 中文; zu zul zulu
"""
_CODES = {code: code for code in _ISO_639_1.split()} | {
    spelling: line.split()[0] for line in _SPELLINGS.split(";") for spelling in line.split()
}
_NAMES = {
    code: next(word for word in spellings if len(word) > 3).title()
    for code, *spellings in map(str.split, _SPELLINGS.split(";"))
}
_SCRIPTS = "arab|beng|cyrl|deva|ethi|grek|hang|hans|hant|hebr|jpan|kore|latn|taml|thai"
_GETTEXT_SCRIPTS = {"latin": "latn", "cyrillic": "cyrl"}
_SUBTAG = re.compile(rf"[a-z]{{2}}|\d{{3}}|{_SCRIPTS}")


def subtags(name: str) -> tuple[str, ...]:
    """A name's parts in one spelling: `en_US` and `English (US)` are both ("en", "us")."""
    first, *rest = re.findall(r"[^\W_]+", name.casefold()) or [""]
    return (_CODES.get(first, first), *rest)


@lru_cache(maxsize=1024)
def conventional(code: str) -> str:
    """One spelling for a code that tools write in several: `EN_us` is `en-US`."""
    first, *rest = code.strip().replace("_", "-").split("-")
    return "-".join([first.lower(), *(p.upper() if len(p) == 2 else p.title() for p in rest)])


def is_language(name: str) -> bool:
    """Whether this is a known language, perhaps with a script or region, or like `kin_Latn`."""
    first, *rest = subtags(name)
    known = first in _CODES or bool(re.match(rf"[a-z]{{3}}[-_]({_SCRIPTS})", name.casefold()))
    return known and len(rest) <= 2 and all(map(_SUBTAG.fullmatch, rest))


def matches(wanted: str, name: str) -> bool:
    """Whether `name` is the wanted language or a variety of it: `en` matches `en-US`."""
    start = subtags(wanted)
    return subtags(name)[: len(start)] == start


def english_name(language: str) -> str:
    """`de-AT` is German. A language that is not widely used keeps its code."""
    return _NAMES.get(_parse(language).language, language)


def remoteness(wanted: str, offered: str) -> int | None:
    """How far a model's language is from the wanted one: 0 if they agree, None if it will not do.

    Codes may follow any standard: `de` is `deu_Latn`, `ar` is `arb_Arab` and `zh-TW` is `zho_Hant`.
    """
    one, other = _parse(wanted), _parse(offered)
    if one.language not in (other.language, other.macrolanguage):
        return None
    if one.script and other.script and one.script != other.script:
        return None
    return (
        8 * (one.language != other.language)
        + 4 * (one.likely_script != other.likely_script)
        + (0 if one.region == other.region else 2 if other.region else 1)
    )


def spell_like(language: str, example: str) -> str:
    """A language's code in a model's own style, which is that of `de`, `deu` or `deu_Latn`."""
    import langcodes

    parsed, (code, _, rest) = _parse(language), example.partition("_")
    name = parsed.language
    if len(code) == 3 and len(name) == 2 and langcodes.tag_is_valid(name):
        name = langcodes.Language.get(name).to_alpha3()
    script = parsed.likely_script if len(rest) == 4 else parsed.script
    return f"{name}_{script}" if script else name


class _Language(NamedTuple):
    language: str
    macrolanguage: str | None = None
    script: str | None = None
    likely_script: str | None = None
    region: str | None = None


@lru_cache(maxsize=1024)
def _parse(name: str) -> _Language:
    import langcodes  # It takes 0.1 s, which only published models need to spend.

    try:
        parts = (_GETTEXT_SCRIPTS.get(part, part) for part in subtags(name))
        tag = langcodes.Language.get("-".join(parts)).prefer_macrolanguage()
    except ValueError:
        return _Language(name.casefold())
    code = tag.language or name
    # Models say Norwegian for Bokmål, and Hangul for the script of Korean, as often as not.
    script, likely = (
        one and one.replace("Hang", "Kore") for one in (tag.script, tag.maximize().script)
    )
    broader = langcodes.data_dicts.MACROLANGUAGES.get(code)
    return _Language(
        {"nb": "no", "fil": "tl"}.get(code, code), broader, script, likely, tag.territory
    )


def opposite(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether two (source, target) pairs of languages run in opposite directions."""

    def alike(first: Sequence[str], second: Sequence[str]) -> bool:
        return all(matches(a, b) or matches(b, a) for a, b in zip(first, second, strict=True))

    return bool(one and other) and alike(one, other[::-1]) and not alike(one, other)


def pick(wanted: Sequence[str], names: Sequence[str], file: str) -> tuple[int, int]:
    """The indices in `names` of the two wanted languages. An exact match beats varieties."""
    listed = ", ".join(name for name in names if name)
    chosen = []
    for language in wanted:
        near = [index for index, name in enumerate(names) if matches(language, name)]
        found = [index for index in near if subtags(names[index]) == subtags(language)] or near
        if not found:
            raise LanguageError(
                f"{file} has no language {language}. Choose --languages from: {listed}."
            )
        if len(found) > 1:
            raise LanguageError(
                f"In {file}, {language} could be any of: {', '.join(names[i] for i in found)}. "
                "Name one of them in --languages, or in --columns for a table."
            )
        chosen.append(found[0])
    if chosen[0] == chosen[1]:
        raise LanguageError(
            f"In {file}, both of --languages mean {names[chosen[0]]}. Choose two from: {listed}."
        )
    return chosen[0], chosen[1]
