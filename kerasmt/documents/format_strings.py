"""The arguments that a gettext message takes, by its format flag."""

import re
from collections.abc import Hashable, Iterable

_PRINTF = re.compile(
    r"%(?:%|(?:(\d{1,3})\$|\(([^()]{0,100})\))?[-+ #0'I]{0,6}"
    r"((?:\*(?:\d+\$)?|\d*)(?:\.(?:\*(?:\d+\$)?|\d*))?)([hlLqjzt]{0,2}[a-zA-Z@]|<PRI\w+>)?)"
)
_BRACES = re.compile(r"\{\{|\}\}|\{[^{}]*+\}|[{}]")
_NUMBERED = re.compile(r"%L?(?:\d\d?|n)")
_NOT_PRINTF = {
    **dict.fromkeys(("python-brace", "perl-brace", "csharp", "java", "rust", "c++"), _BRACES),
    **dict.fromkeys(("qt", "qt-plural", "kde", "kde-kuit", "ycp", "smalltalk"), _NUMBERED),
    **dict.fromkeys(("lisp", "scheme"), re.compile(r"~[\d,:@]{0,9}.")),
    "sh": re.compile(r"\$\w+|\$\{\w+\}"),
}


def format_kinds(flags: Iterable[str]) -> list[str]:
    """The languages among an entry's flags: `c` for `c-format`, and none for `no-c-format`."""
    found = (re.fullmatch(r"(?!no-)(?:possible-)?(.+)-format", flag) for flag in flags)
    return [kind[1] for kind in found if kind]


def arguments(text: str, kind: str) -> set[Hashable]:
    """What a format string consumes. A translation that differs in it can crash a program."""
    if kind in _NOT_PRINTF:
        found = _NOT_PRINTF[kind].findall(text)
        return {*found, ("unnumbered", found.count("{}"))} - {"{{", "}}"}
    directives = [one for one in _PRINTF.finditer(text) if one[0] != "%%"]
    return {
        (one[1] or one[2] or str(position), one[3].count("*"), one[4])
        for position, one in enumerate(directives, 1)
    }
