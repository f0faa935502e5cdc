"""The parts of a text that a translation must carry over unchanged."""

import re
from collections import Counter

_PLACEHOLDER = re.compile(
    r"""
      </?[A-Za-z][\w:.-]*+(?:\s[^<>]{0,500})?/?>                    # <b>, </b>, <a href="...">
    | \{\{\s?[\w.]{1,80}\s?\}\}                                     # {{name}}
    | \$?\{[\w.]{0,80}(?:[:!][^{}\s]{1,20})?\}                      # {0}, {}, ${name}, {0:.2f}
    | %%                                                            # a literal percent sign
    | (?<!\d)%(?:\d{1,2}\$|\(\w{1,80}\))?[-+0\#]?\d{0,3}(?:\.\d{1,3})?l{0,2}[sdifuxXeEgc@]
    """,
    re.VERBOSE,
)


def placeholders(text: str) -> Counter[str]:
    """Count the tags and format placeholders in a text, such as `<b>`, `{0}` and `%s`.

    A percent sign straight after a digit is prose, as in German "100%ig".
    """
    return Counter(found for found in _PLACEHOLDER.findall(text) if found != "%%")


def may_have_placeholders(text: str) -> bool:
    """A quick test that lets nearly all text skip the full one."""
    return "<" in text or "{" in text or "%" in text
