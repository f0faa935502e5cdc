import datetime
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerasmt.data.readers import read_pairs
from kerasmt.errors import UserError
from tests.data.samples import PAIRS, jsonl, read, seeded, tmx, units

SWAPPED = [pair[::-1] for pair in PAIRS]
NESTED = [{"id": 1, "translation": {"en": en, "de": de}} for en, de in PAIRS]
CODED = (
    'Press <bpt i="1">&lt;b&gt;</bpt><hi>Save</hi><ept i="1">&lt;/b&gt;</ept><!-- x -->'
    '<ph x="2"/> now<ut>{0}</ut>.'
)


def test_unequal_files_are_refused_with_both_counts(write):
    short, long = write("short", "a\nb\n"), write("long", "a\nb\nc\n\ne\n")
    with pytest.raises(UserError, match=r"short has 2 lines but .*long has 5"):
        read(short, long)
    with pytest.raises(UserError, match=r"long has 5 lines but .*short has 2"):
        read(long, short)


def test_two_files_that_are_not_source_and_target_are_refused(write):
    with pytest.raises(UserError, match="source's file first"):
        read(write("a.de", "Ja\n"), write("a.en", "Yes\n"), languages=("en", "de"))
    with pytest.raises(UserError, match="holds both sides"):
        read(write("a.tsv", "a\tb\n"), write("b.tsv", "c\td\n"))


@pytest.mark.parametrize(
    "records",
    [
        NESTED,
        [{"tgt": de, "id": 1, "src": en} for en, de in PAIRS],
        [{"en": en, "de": de, "source": "web"} for en, de in PAIRS],
        [{"en": PAIRS[0][0], "de": PAIRS[0][1]}, *({"DE": de, "EN": en} for en, de in PAIRS[1:])],
    ],
)
def test_json_lines_flat_or_nested(write, records):
    assert read(write("a.jsonl", jsonl(records))) == PAIRS
    assert read(write("a.jsonl", "\ufeff" + jsonl(records).replace("\n", "\r\n\r\n"))) == PAIRS


@seeded
@given(st.lists(st.tuples(*[st.text().filter(lambda text: text[:1] != "\ufeff")] * 2)))
def test_any_text_survives_json_lines(write, pairs):
    assert read(write("a.jsonl", jsonl({"source": s, "target": t} for s, t in pairs))) == pairs


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"en": "a", "de": ', "not JSON Lines"),
        ('["a", "b"]', "no object"),
        ('{"en": "a"}', "no 'de'"),
        ('{"en": "a", "de": ["b"]}', "not text"),
        ('{"en": "a", "de": "\\ud83d"}', "half of a character"),
    ],
)
def test_a_bad_record_names_its_line(write, line, message):
    with pytest.raises(UserError, match=f"line 2: .*{message}"):
        read(write("a.jsonl", '{"en": "a", "de": "b"}\n' + line))


def test_missing_values_are_empty_and_numbers_stay_as_written(write):
    text = '{"en": "a", "de": null}\n{"en": NaN, "de": "b"}\n{"en": 1.50, "de": 2}\n'
    assert read(write("a.jsonl", text)) == [("a", ""), ("", "b"), ("1.50", "2")]


@seeded
@given(st.lists(st.tuples(*[st.text("aü語😀 <>&\"'\t\n\u2028")] * 2)))
def test_any_text_survives_tmx(write, pairs):
    assert read(write("a.tmx", tmx(units(pairs)))) == pairs


@pytest.mark.parametrize(
    "content",
    [
        tmx(units(PAIRS, "EN-US", "DE_de"), '<!DOCTYPE tmx SYSTEM "tmx11.dtd">', attribute="lang"),
        tmx(units(PAIRS), '<?xml version="1.0" encoding="UTF-16"?>').encode("utf-16"),
        tmx(units(PAIRS), '<?xml version="1.0" encoding="windows-1252"?>').encode("cp1252"),
        "\ufeff" + tmx(units(PAIRS)).replace("\n", "\r\n"),
        tmx(units(PAIRS)).replace("<tmx", '<tmx xmlns="http://www.lisa.org/tmx14"'),
        tmx(units(SWAPPED, "de", "en")),
        tmx(units(PAIRS[:2], "en-us") + units(PAIRS[2:], "en-US"), header='srclang="*all*"'),
    ],
)
def test_tmx_as_tools_write_it(write, content):
    assert read(write("a.tmx", content)) == PAIRS
    assert read(write("a.tmx", content), languages=("de", "en")) == SWAPPED


def test_inline_codes_stay_as_text_unless_stripped(write):
    file = write("a.tmx", tmx([{"en": CODED, "de": "Ja"}]))
    assert read(file) == [('Press <b>Save</b><ph x="2"/> now{0}.', "Ja")]
    assert read(file, strip_inline_codes=True) == [("Press Save now.", "Ja")]


def test_a_memory_with_more_languages_needs_a_clear_choice(write, caplog):
    file = write("a.tmx", tmx([*units(PAIRS * 100, "en-US"), {"en-GB": "Colour", "fr": "Couleur"}]))
    with pytest.raises(UserError, match="en-US, de, en-GB, fr"):
        read(file)
    with pytest.raises(UserError, match="en-US, en-GB"):
        read(file, languages=("en", "de"))
    assert read(file, languages=("en-us", "de")) == PAIRS * 100
    assert "units without both en-US and de: 1 (line 402)" in caplog.text


def test_an_external_entity_is_refused_and_an_internal_one_is_text(write):
    secret = write("secret.txt", "password")
    external = f'<!DOCTYPE tmx [<!ENTITY x SYSTEM "file://{secret}">]>'
    for prologue in (external, '<!DOCTYPE tmx SYSTEM "tmx14.dtd">'):
        with pytest.raises(UserError, match="external entities"):
            read(write("a.tmx", tmx([{"en": "a &x; b", "de": "c"}], prologue)))
    file = write("a.tmx", tmx([{"en": "a &x;", "de": "c"}], '<!DOCTYPE tmx [<!ENTITY x "b">]>'))
    assert read(file) == [("a b", "c")]


def test_parquet_flat_or_nested(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    for records in (NESTED, [{"n": 1, "en": en, "de": de} for en, de in PAIRS]):
        parquet.write_table(arrow.Table.from_pylist(records), tmp_path / "a.parquet")
        assert read(tmp_path / "a.parquet", languages=("de", "en")) == SWAPPED


def workbook(path, **sheets):
    book = pytest.importorskip("openpyxl").Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_with_a_cover_a_title_and_numbers(tmp_path):
    rows = [("Glossary",), (), ("ID", "English", "German"), *((1, *p) for p in PAIRS), (2, 42)]
    file = workbook(tmp_path / "a.xlsx", Cover=[("Read me",)], Terms=rows)
    assert read(file) == [*PAIRS, ("42", "")]
    assert next(read_pairs([file])).line == 4


def test_several_tables_need_a_sheet(tmp_path):
    file = workbook(tmp_path / "a.xlsx", One=PAIRS, Two=SWAPPED)
    with pytest.raises(UserError, match=r"--sheet .*One, Two"):
        read(file)
    assert read(file, sheet="two") == SWAPPED


@pytest.mark.parametrize("value", ["#N/A", datetime.date(2024, 1, 2)])
def test_a_cell_that_a_spreadsheet_mangled_is_refused(tmp_path, value):
    with pytest.raises(UserError, match=r"line 5: .* is not text"):
        read(workbook(tmp_path / "a.xlsx", One=[*PAIRS, ("1/2", value)]))


@pytest.mark.parametrize("suffix", ["tmx", "jsonl", "parquet", "xlsx", "xls", "tsv.gz", "tsv.xz"])
def test_a_file_that_is_not_what_its_name_says_is_refused(write, suffix):
    with pytest.raises(UserError, match=f"a.{suffix}"):
        read(write(f"a.{suffix}", "Go.\tGeh.\nHi.\tHallo.\n"))


def test_a_missing_extra_gives_the_install_command(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(UserError, match=r"pip install \"\.\[xlsx\]\""):
        read(write("a.xlsx", ""))
