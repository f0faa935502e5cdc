"""Gettext catalogues and templates."""

import codecs
import gettext
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kerasmt.documents.document import STATES_TO_FILL, Document, Languages, Redo, State, Unit
from kerasmt.documents.file_text import Edit, FileText
from kerasmt.documents.format_strings import arguments, format_kinds
from kerasmt.documents.locales import language_tag
from kerasmt.documents.po_entries import Entry, field_lines, mark_fuzzy, read_entries
from kerasmt.documents.segments import Piece, Segment, UnusableError

# A template has the word CHARSET in place of one.
_CHARSET = re.compile(
    rb'^(?:msgstr\s*)?"[^\n]{0,999}?Content-Type:[^\n]{0,99}?charset=([\w.:-]+)', re.I | re.M
)
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")
_UTF_8 = "text/plain; charset=UTF-8"


class _Plurals(NamedTuple):
    """A language's plural forms: how many, and the form that each small number takes."""

    total: int
    form_of: list[int]


class _Message(Segment):
    """A msgid or msgid_plural, whose translation must suit the entry's format flags."""

    def __init__(self, entry: Entry, keyword: str, file: FileText) -> None:
        line = file.line(entry.spans[keyword][0])
        super().__init__([entry.fields[keyword]], line, entry.fields.get("msgctxt", ""))
        self._kinds = format_kinds(entry.flags)

    def restore(self, translation: str) -> tuple[list[Piece], str]:
        pieces, problem = super().restore(translation)
        for kind in self._kinds:
            if arguments(str(pieces[0]), kind) != arguments(str(self.pieces[0]), kind):
                raise UnusableError(f"The translation has other {kind}-format arguments")
        return pieces, problem


class PoDocument(Document):
    """A PO or POT file. New translations are marked fuzzy."""

    def __init__(self, content: bytes, name: str, redo: Redo, encoding: str | None) -> None:
        declared = _CHARSET.search(content)
        charset = declared[1].decode() if declared and declared[1] != b"CHARSET" else ""
        self.file = FileText(content, name, encoding or charset or "utf-8")
        entries = list(read_entries(self.file))
        self._header = next((entry for entry in entries if entry.is_header), None)
        self._entries = [entry for entry in entries if not entry.is_header]
        source, target = map(language_tag, map(self._setting, ("X-Source-Language", "Language")))
        self.directions = [(source, target)]
        self._plurals = self._read_plurals(self._setting("Plural-Forms"))
        self._to_fill = STATES_TO_FILL[redo]
        self._messages = [
            (entry, [_Message(entry, key, self.file) for key in entry.fields if "msgid" in key])
            for entry in self._entries
            if self._state(entry) in self._to_fill and entry.fields["msgid"].strip()
        ]
        self.segments = [message for _, messages in self._messages for message in messages]

    def units(self, strip_codes: bool = False) -> Iterator[Unit]:
        """Each message. One with plurals gives its forms for one and for many."""
        for entry in self._entries:
            state, forms = self._state(entry), list(entry.forms.values())
            pairs = [(entry.fields.get("msgid", ""), forms[0] if forms else "")]
            if state == "finished" and "msgid_plural" in entry.fields:
                one, many = self._plurals.form_of[1:6:4] if self._plurals else (0, -1)
                plural = (entry.fields["msgid_plural"], forms[many])
                pairs = [(pairs[0][0], forms[one]), plural] if len(forms) > 1 else [plural]
            for source, target in pairs:
                yield Unit(source, target, self.file.line(entry.start), state, self.languages)

    def _setting(self, name: str) -> str:
        header = self._header.fields.get("msgstr", "") if self._header else ""
        found = re.search(rf"^{name}:(.*)", header, re.I | re.M)
        return found[1].strip() if found else ""

    def _read_plurals(self, setting: str) -> _Plurals | None:
        if not (found := _PLURAL_FORMS.match(setting)):
            return None
        try:
            form_of = list(map(gettext.c2py(found[2].strip()), range(200)))
            if not set(form_of) <= set(range(int(found[1]))):
                raise ValueError(f"it gives forms beyond nplurals={found[1]}")
        except (ValueError, ArithmeticError) as error:
            raise self.file.error(
                self._header.start if self._header else 0,
                f"the header's Plural-Forms is wrong: {error}. Mend it, or remove that line.",
            ) from None
        return _Plurals(int(found[1]), form_of)

    def _state(self, entry: Entry) -> State:
        if entry.obsolete:
            return "obsolete"
        needed = self._plurals.total if self._plurals and "msgid_plural" in entry.fields else 1
        if len(entry.forms) < needed or not all(entry.forms.values()):
            return "untranslated"
        return "fuzzy" if "fuzzy" in entry.flags else "finished"

    def _write(self, translations: Mapping[Segment, list[Piece]], languages: Languages) -> bytes:
        language = self.languages[1] or languages[1]
        settings = {} if self._setting("Language") else {"Language": language.replace("-", "_")}
        if self._setting("Content-Type").endswith("CHARSET") or not self._setting("Content-Type"):
            settings["Content-Type"] = f"text/plain; charset={self._charset()}"
        plurals = self._plurals
        if not plurals and any(len(messages) > 1 for _, messages in self._messages):
            # A catalogue that has got by with two forms keeps them, whatever is usual.
            has_two = any(len(one.forms) == 2 and any(one.forms.values()) for one in self._entries)
            settings["Plural-Forms"] = _usual_plural_forms("en" if has_two else language)
            plurals = self._read_plurals(settings["Plural-Forms"])
        edits: list[Edit] = []
        for entry, messages in self._messages:
            if all(message in translations for message in messages):
                texts = [str(translations[message][0]) for message in messages]
                edits += self._entry_edits(entry, _forms(entry, texts, plurals))
        try:
            return self.file.edited(self._header_edits(settings) + edits).encode(self.file.encoding)
        except UnicodeEncodeError:
            # A catalogue has no escape for a character, so it changes charset, as in `msgmerge`.
            settings["Content-Type"] = _UTF_8
            return self.file.edited(self._header_edits(settings) + edits).encode()

    def _charset(self) -> str:
        return codecs.lookup(self.file.encoding).name.upper().replace("ISO8", "ISO-8")

    def _entry_edits(self, entry: Entry, forms: dict[str, str]) -> Iterator[Edit]:
        newline, flags = self.file.newline, entry.flags
        redone = ("fuzzy" if "fuzzy" in flags else "finished") in self._to_fill
        end = max(end for _, end in entry.spans.values())
        for keyword, text in forms.items():
            lines = newline.join(field_lines(keyword, text, "no-wrap" not in flags))
            if keyword not in entry.spans:
                yield Edit(end, end, newline + lines)
            elif redone or not entry.fields[keyword]:
                yield Edit(*entry.spans[keyword], lines)
        # A template has two forms, and some languages have one.
        if any(keyword not in forms for keyword in entry.forms):
            yield Edit(entry.spans[list(forms)[-1]][1], end, "")
        if "fuzzy" not in flags:
            yield mark_fuzzy(entry, newline)

    def _header_edits(self, settings: Mapping[str, str]) -> list[Edit]:
        """Set these fields of the header, which is made if there is none."""
        old = header = self._header.fields["msgstr"] if self._header else ""
        for name, value in settings.items():
            field = re.compile(rf"^{name}:.*", re.I | re.M)
            if value and field.search(header):
                header = field.sub(f"{name}: {value}", header)
            elif value:
                header = f"{header.rstrip()}\n{name}: {value}\n".lstrip()
        lines = field_lines("msgstr", header, wrap=False)
        if not self._header:
            start = int(self.file.text.startswith("\ufeff"))
            return [Edit(start, start, self.file.newline.join(['msgid ""', *lines, "", ""]))]
        if header == old:
            return []
        return [Edit(*self._header.spans["msgstr"], self.file.newline.join(lines))]


def _forms(entry: Entry, texts: list[str], plurals: _Plurals | None) -> dict[str, str]:
    """The text for each msgstr, from the translations of the singular and of any plural."""
    if len(texts) == 1 or not plurals:
        return {"msgstr": texts[0]}
    # Russian uses the form of 1 for 21 too, and there "One file" cannot stand for "%d files".
    one = plurals.form_of[1]
    counts_alike = all(
        arguments(entry.fields["msgid"], kind) == arguments(entry.fields["msgid_plural"], kind)
        for kind in format_kinds(entry.flags) or ("c", "python-brace")
    )
    singular = plurals.total > 1 and (plurals.form_of.count(one) == 1 or counts_alike)
    return {
        f"msgstr[{form}]": texts[0] if singular and form == one else texts[1]
        for form in range(plurals.total)
    }


def _usual_plural_forms(language: str) -> str:
    """The Plural-Forms of a language. An unknown one gets those of English, as in gettext."""
    from babel import UnknownLocaleError
    from babel.messages.plurals import get_plural

    try:
        return get_plural(language.partition("-")[0] or "en").plural_forms
    except UnknownLocaleError:
        return get_plural("en").plural_forms
