"""The parts of a text that a translation must carry over: markup, placeholders and numbers.

Translation and the corpus report share this recogniser. Its time is linear in the text.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import regex

_PRINTF = r"""
    %(?!L\d)(?:\d{1,2}\$|\(\w{1,80}\)|<\w{1,80}>)?[-+0\#]{0,3}(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?
    (?:(?:hh|ll|[hlLqjzt])(?=[diouxXfeEgGcsn]))?[A-Za-z@]
"""
_URL_CHARACTER = r"""(?!&(?:lt|gt|quot);)[^\s<>"()\[\]\p{Pi}\p{Pf}„\u2190-\U0010ffff]"""
_PICTURE = r"(?![©®™‼⁉])\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}\U000e0020-\U000e007f]*+"
_MARK = regex.compile(
    rf"""
    (?P<tag>
        </?\w[\w:.-]*+(?:\s++[\w-]++)?\s*+/?>                       # <b>, </b>, <br />, <0>
      | <[^\W\d][\w:.-]*+\s(?=[^<>=]*+=)(?:"[^"<]*+"|'[^'<]*+'|[^<>])*+>    # <a href="...">
      | <!--(?:[^<>]|(?<!--)>)*+> | <[!?][A-Za-z][^<>]*+>
      | &lt;/?[A-Za-z][\w:.-]*+(?:\s(?=[^&=]*+=)(?:(?!&[lg]t;)[^<>])*+)?\s?/?&gt;
      | \[/?(?:[A-Za-z]\w*+|\*)(?:(?:\s\w++)?=[^\[\]\n]*+)?\]       # [b], [url=...]
    )
    | (?P<escape> %% | &(?:amp;)?(?:[A-Za-z]\w{{1,31}}|\#\d{{1,7}}|\#[xX]\p{{AHex}}{{1,6}}); )
    | (?P<variable>
        \{{\{{\{{?[^{{}}\n]*+\}}\}}\}}? | \{{%[^{{}}\n]*+\}}        # Jinja, Handlebars
      | [$%\#]?\{{\ ?[^\s{{}}]*+\ ?\}}                              # Python, shell, Ruby, Fluent
      | \{{\ ?[$\w.-]++\ ?[,(:][^{{}}\n]*+\}}                       # the same with a format
      | \$[A-Za-z_][A-Za-z0-9_]*+\$? | \$\(\w++\) | %[A-Z_][A-Z0-9_]{{2,}}+%
      | %(?:\d\$)?\#@\w++@                                          # Apple's plurals
      | (?<!\d){_PRINTF} | {_PRINTF}(?!\p{{L}})                     # but not "100%ig"
      | %L?\d\d?(?!\d)                                              # Qt
    )
    | (?P<address>
        (?<![A-Za-z0-9])(?:[A-Za-z]{{2,12}}+://|www\.|mailto:)
        (?:{_URL_CHARACTER}|\((?:{_URL_CHARACTER})*+\))+(?<![.,:;!?'])
      | (?<![A-Za-z0-9_.+-])[A-Za-z0-9_.+-]++@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++
    )
    | (?P<emoji>
        {_PICTURE}(?:\u200d{_PICTURE})*+ | \p{{Regional_Indicator}}{{2}} | [\d\#*]\ufe0f?\u20e3
    )
    """,
    regex.VERBOSE,
)
_SUSPECT = re.compile(r"[<\[{%$&@\u20e3-\u2fff\U0001f000-\U0001faff]|://|www\.")
_TAG_NAME = re.compile(r"(<|&lt;|\[)(/?)([\w:.*-]*)")
# Other words in square brackets are prose, such as "[unsaved]", unless something closes them.
# Weblate writes "[X12X]" in place of each code before it sends a text.
_LONE_BRACKETS = re.compile(r"\[(?:[biu*]|[bh]r|[lr]b|X\d+X)\]|.*=")
_UNNUMBERED = regex.compile(
    rf"%%|(?!%\d+\$|%[(<]){_PRINTF}|\{{(?:[:!][^{{}}]*+)?\}}", regex.VERBOSE
)
_CHOICE = re.compile(r"\{\s*+(?:\w++\s*+,\s*+(?:plural|select|selectordinal)\s*+,|\$\w++\s*+->)")
_NUMBER = re.compile(
    r"""(?<!\d)(?:
        \d{1,3}([,.'’\ \xa0\u202f\u2009٬])\d{3}(?!\d)(?:\1\d{3}(?!\d))*+(?:[.,٫]\d++)?  # 1,234.5
      | (?<!\d[.,])\d++[.,٫]\d++(?![.,]\d)                          # 3.75, but not 1.2.2024
      | \d++
    )""",
    re.VERBOSE,
)
_THOUSANDS = re.compile(r"(?<!^0)\D(?=\d{3}(?!\d))")


class Mark(NamedTuple):
    """A part of a text that is not prose."""

    start: int
    end: int
    text: str
    kind: str
    """One of: tag, escape (an entity or `%%`), variable, address, emoji."""


def find_marks(text: str) -> list[Mark]:
    """The tags, escapes, placeholders, addresses and emoji of a text, in order."""
    if not may_have_placeholders(text):
        return []
    marks = [Mark(one.start(), one.end(), one[0], one.lastgroup) for one in _MARK.finditer(text)]
    closed = {tag_name(mark.text) for mark in marks if mark.text.startswith("[/")}
    return [
        mark
        for mark in marks
        if not mark.text.startswith("[")
        or _LONE_BRACKETS.match(mark.text)
        or tag_name(mark.text) in closed
    ]


def may_have_placeholders(text: str) -> bool:
    """A quick test that lets nearly all text skip the full one."""
    return _SUSPECT.search(text) is not None


def placeholders(text: str) -> Counter[str]:
    """Count the marks of a text, such as `<b>`, `{0}` and `%s`. Escapes stand for prose."""
    return Counter(mark.text for mark in find_marks(text) if mark.kind != "escape")


def tag_name(tag: str) -> str:
    """The name in a tag, in lower case: "a" for `<A href="...">`, `</a>` and `[a]`."""
    found = _TAG_NAME.match(tag)
    return found[3].lower() if found else ""


def pair_tags(marks: Sequence[Mark]) -> dict[Mark, Mark]:
    """Each opening tag's closing tag. The pairs are well nested; other tags are left out."""
    pairs: dict[Mark, Mark] = {}
    stack: list[tuple[tuple[str, str], Mark]] = []
    waiting: Counter[tuple[str, str]] = Counter()
    for mark in marks:
        found = _TAG_NAME.match(mark.text) if mark.kind == "tag" else None
        if not found or mark.text.endswith(("/>", "/&gt;")):
            continue
        name = (found[1], found[3].lower())
        if not found[2]:
            stack.append((name, mark))
            waiting[name] += 1
        while found[2] and waiting[name]:
            opened, opening = stack.pop()
            waiting[opened] -= 1
            if opened == name:
                pairs[opening] = mark
                break
    return pairs


def unnumbered(marks: Sequence[Mark]) -> list[str]:
    """The placeholders that a program fills in order, such as `%s` and `{}`, inside tags too."""
    return [found for mark in marks for found in _UNNUMBERED.findall(mark.text) if found != "%%"]


def has_choices(text: str) -> bool:
    """Whether this is a plural or select message of ICU or Fluent."""
    return "{" in text and _CHOICE.search(text) is not None


def find_numbers(text: str) -> Iterator[re.Match[str]]:
    """The numbers in a text that has no marks, each with its separators."""
    return _NUMBER.finditer(text)


def number_value(number: str) -> str:
    """One spelling for a number in any language: "1,234.5" and "1 234,5" are both "1234.5"."""
    digits = "".join(str(unicodedata.decimal(one, ".")) for one in number)
    value = _THOUSANDS.sub("", digits)
    return value.removeprefix("0") if len(value) == 2 else value


def numbers(text: str) -> Counter[str]:
    """Count the values of a text's numbers, but for those in its marks."""
    prose = blank_out(text, find_marks(text))
    return Counter(number_value(found[0]) for found in find_numbers(prose))


def blank_out(text: str, spans: Iterable[Sequence[Any]]) -> str:
    """The text with NUL for each character of these spans, which begin with a start and an end."""
    return edited(text, [(start, end, "\0" * (end - start)) for start, end, *_ in spans])


def edited(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """The text with each (start, end, replacement) made. Insertions keep their order."""
    parts, at = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
        parts += [text[at:start], replacement]
        at = max(at, end)
    return "".join([*parts, text[at:]])
