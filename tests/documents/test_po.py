import polib
import pytest
from hypothesis import given, settings

from kerasmt.errors import UserError
from tests.documents.samples import (
    ANY_OUTPUT,
    HEADER,
    assert_msgfmt_accepts,
    opened,
    shout,
    texts,
    translated,
)

CATALOGUE = (
    HEADER
    + r"""# A translator's remark.
#: main.c:1
msgid   "Open"
msgstr "Öffnen"

#. The verb.
#: main.c:2
msgctxt "menu"
msgid "Close"
msgstr ""

#, fuzzy
#| msgid "Save"
msgid "Save all"
msgstr "Speichern"

#, c-format
msgid ""
"Cannot read \"%s\".\n"
"Try again.\n"
msgstr ""

#, fuzzy
#~ msgid "Old"
#~ msgstr ""
msgid "%d file"
msgid_plural "%d files"
msgstr[0] "%d Datei"
msgstr[1] ""
"""
)
TEMPLATE = r"""#, fuzzy
msgid ""
msgstr ""
"Project-Id-Version: PACKAGE VERSION\n"
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

#, c-format
msgid "One café"
msgid_plural "%d cafés"
msgstr[0] ""
msgstr[1] ""
"""


def entries(text):
    return {entry.msgid: entry for entry in polib.pofile(text)}


def test_only_what_is_untranslated_is_filled_and_marked():
    expected = (
        CATALOGUE.replace('msgctxt "menu"', '#, fuzzy\nmsgctxt "menu"')
        .replace('"Close"\nmsgstr ""', '"Close"\nmsgstr "CLOSE"')
        .replace("#, c-format", "#, fuzzy, c-format")
        .replace('n"\nmsgstr ""', 'n"\nmsgstr ""\n"CANNOT READ \\"%s\\".\\n"\n"TRY AGAIN.\\n"')
        .replace('msgid "%d file"', '#, fuzzy\nmsgid "%d file"')
        .replace('msgstr[1] ""', 'msgstr[1] "%d FILES"')
    )
    assert translated("de.po", CATALOGUE) == expected
    assert translated("de.po", expected) == expected
    assert_msgfmt_accepts(expected)


@pytest.mark.parametrize(
    ("redo", "saved", "opening", "singular"),
    [
        ("none", "Speichern", "Öffnen", "%d Datei"),
        ("fuzzy", "SAVE ALL", "Öffnen", "%d Datei"),
        ("all", "SAVE ALL", "OPEN", "%d FILE"),
    ],
)
def test_fuzzy_or_all_entries_are_redone(redo, saved, opening, singular):
    found = entries(translated("de.po", CATALOGUE, redo))
    assert (found["Save all"].msgstr, found["Open"].msgstr) == (saved, opening)
    assert found["%d file"].msgstr_plural[0] == singular
    assert (found["Save all"].flags, found["Open"].fuzzy) == (["fuzzy"], redo == "all")
    assert found["Old"].msgstr == ""


@pytest.mark.parametrize(
    ("language", "forms"),
    [
        ("de", ["ONE CAFÉ", "%d CAFÉS"]),
        ("ja", ["%d CAFÉS"]),
        ("pl", ["ONE CAFÉ", "%d CAFÉS", "%d CAFÉS"]),
        ("ru", ["%d CAFÉS"] * 3),  # The first form is for 21 too.
        ("ar", ["%d CAFÉS", "ONE CAFÉ", *["%d CAFÉS"] * 4]),
        ("bzd", ["ONE CAFÉ", "%d CAFÉS"]),
    ],
)
def test_a_template_gets_a_language_a_charset_and_its_plural_forms(language, forms):
    result = translated("app.pot", TEMPLATE, languages=("en", language))
    catalogue = polib.pofile(result)
    assert list(catalogue[0].msgstr_plural.values()) == forms
    assert catalogue.metadata["Language"] == language
    assert catalogue.metadata["Content-Type"] == "text/plain; charset=UTF-8"
    assert catalogue.metadata["Plural-Forms"].startswith(f"nplurals={len(forms)};")
    assert_msgfmt_accepts(result)


def test_without_a_formula_a_catalogue_keeps_the_two_forms_that_it_uses():
    content = CATALOGUE.replace("Language: de", "Language: fr").replace("Plural-Forms", "X-Old")
    forms = entries(translated("fr.po", content))["%d file"].msgstr_plural
    assert forms == {0: "%d Datei", 1: "%d FILES"}


def test_a_catalogue_without_a_header_gets_one():
    result = translated("de.po", 'msgid "Café"\nmsgstr ""')
    assert polib.pofile(result).metadata["Language"] == "de"
    assert result.endswith('\n\n#, fuzzy\nmsgid "Café"\nmsgstr "CAFÉ"')
    assert_msgfmt_accepts(result)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    ],
)
def test_encoding_and_line_ends_stay(save):
    assert translated("de.po", save(CATALOGUE), "all") == save(
        translated("de.po", CATALOGUE, "all")
    )
    assert translated("de.po", save(CATALOGUE), model=lambda _: None) == save(CATALOGUE)


def test_a_charset_that_cannot_hold_the_translation_becomes_utf_8():
    content = CATALOGUE.replace("UTF-8", "ISO-8859-1").encode("latin-1")
    result = translated("de.po", content, model=lambda text: f"„{text}“")
    assert result.decode() == translated("de.po", CATALOGUE, model=lambda text: f"„{text}“")


def test_a_backslash_byte_inside_a_character_is_no_escape():
    content = HEADER.replace("UTF-8", "Shift_JIS") + 'msgid "表"\nmsgstr ""\n'
    assert texts("de.po", content.encode("shift_jis")) == ["表"]


def test_escapes_are_read_and_outer_space_is_put_back():
    content = HEADER + r'msgid "\n caf\303\251\t\x41: " msgstr ""'
    assert texts("de.po", content) == ["café\tA:"]
    assert translated("de.po", content).endswith('msgstr ""\n"\\n"\n" CAFÉ\\tA: "')


def test_long_translations_are_wrapped_unless_the_entry_says_not_to():
    entry = f'msgid "{"word " * 40}"\nmsgstr ""\n'
    lines = translated("de.po", HEADER + entry).splitlines()
    assert [len(line) for line in lines[-3:]] == [77, 77, 52]
    assert translated("de.po", f"{HEADER}#, no-wrap\n{entry}").endswith(f'"{"WORD " * 40}"\n')


@pytest.mark.parametrize(
    ("flag", "source", "translation", "written"),
    [
        ("c-format", "%s of %d", "%2$d von %1$s", True),
        ("c-format", "%s of %d", "%d von %s", False),
        ("c-format", "%d%% done", "%d % fertig", False),
        ("no-c-format", "100% done", "100 % fertig", True),
        ("python-format", "%(a)s of %(b)d", "%(b)d von %(a)s", True),
        ("python-brace-format", "{a} of {b}", "{a} von {c}", False),
        ("qt-format", "%1 of %2", "%2 von %1", True),
    ],
)
def test_a_translation_that_would_break_a_program_is_left_out(flag, source, translation, written):
    content = f'{HEADER}#, {flag}\nmsgid "{source}"\nmsgstr ""\n'
    result, problems = opened("de.po", content).fill([translation])
    assert entries(result.decode())[source].msgstr == (translation if written else "")
    assert bool(problems) != written
    assert_msgfmt_accepts(result)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(ANY_OUTPUT)
def test_whatever_a_model_writes_the_catalogue_compiles(output):
    result = translated("de.po", CATALOGUE, "all", model=lambda _: output)
    before, after = (list(opened("de.po", one).units()) for one in (CATALOGUE, result))
    assert {unit.source for unit in after} >= {unit.source for unit in before}
    assert_msgfmt_accepts(result)


def test_quotes_and_backslashes_stay_text():
    output = 'a "b" \\n \\\nmsgid "c"'
    assert entries(translated("de.po", CATALOGUE, model=lambda _: output))["Close"].msgstr == output


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('msgid "a "b" c"\nmsgstr ""', "line 7: .* not PO syntax"),
        ('msgid "a"\nmsgid "b"\nmsgstr ""', "line 8: msgid cannot follow msgid"),
        ('msgid "a"\nmsgstr[0] ""', r"line 8: msgstr\[0\] cannot follow msgid"),
        ('msgid "a"', "line 7: this entry has no msgstr"),
        ('msgid "C:\\users"\nmsgstr ""', "line 7: .* escape"),
        ('<<<<<<< HEAD\nmsgid "a"\nmsgstr ""', "line 7: '<<<<<<< HEAD' is not PO syntax"),
        ('msgid "caf\udce9"\nmsgstr ""', "line 7: this is not UTF-8 text. .*--encoding"),
    ],
)
def test_a_broken_catalogue_is_refused_at_its_line(body, message):
    with pytest.raises(UserError, match=f"de.po, {message}"):
        opened("de.po", (HEADER + body).encode(errors="surrogateescape"))


@pytest.mark.parametrize("formula", ["n", "n / 0", "__import__('os')"])
def test_a_wrong_plural_formula_is_refused(formula):
    with pytest.raises(UserError, match="Plural-Forms is wrong"):
        opened("de.po", CATALOGUE.replace("n != 1", formula))


def test_segments_know_their_line_and_context():
    first = opened("de.po", CATALOGUE).segments[0]
    assert (shout(first.text), first.line, first.name) == ("CLOSE", 15, "menu")
