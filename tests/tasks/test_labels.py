"""Reading texts with labels."""

import json

import openpyxl
import pytest

from kerasmt import UserError
from kerasmt.config.data import ReadingConfig
from kerasmt.data.datasets.labels import Labelled, Labels, read_labelled
from tests.data.samples import csv_text, tsv

ROWS = [(f'A "fine" film, take {n}; really', ("good", "very bad")[n % 2]) for n in range(12)]
SWAPPED = [row[::-1] for row in ROWS]
WRITERS = {"a.tsv": tsv, "a.csv": csv_text, "b.CSV": lambda rows: csv_text(rows, delimiter=";")}
TABLES = {
    "header": [("text", "label"), *ROWS],
    "no header": ROWS,
    "label first": SWAPPED,
    "other case": [(" LABEL ", "Text"), *SWAPPED],
    "other names": [("Review text", "Sentiment"), *ROWS],
    "one known name": [("Satz", "label"), *ROWS],
    "title": [("My reviews",), (), ("text", "label"), *ROWS],
    "empty rows": [(), ("text", "label"), *ROWS[:2], ("", ""), *ROWS[2:], ()],
    "ids": [("idx", "sentence", "label"), *((str(n), *row) for n, row in enumerate(ROWS))],
    "named ids": [
        ("review_id", "reviewText", "sentiment"),
        *((f"r{n}", *row) for n, row in enumerate(ROWS)),
    ],
    "unknown label name": [("Text", "Spam"), *ROWS],
    "ids and no header": [(str(n), *row) for n, row in enumerate(ROWS)],
    "more columns": [
        ("title", "text", "label_text", "label"),
        *(("t", a, "x", b) for a, b in ROWS),
    ],
    "spaces": [("text", "label"), *((f"{text} ", f"{label} ") for text, label in ROWS)],
}


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode())
        examples = read_labelled([str(tmp_path / name)], ReadingConfig(**options))
        return [example[:2] for example in examples]

    return read


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("name", WRITERS)
def test_resaved_tables_give_the_same_examples(read, name, table):
    assert read(name, "\ufeff" + WRITERS[name](TABLES[table])) == ROWS


def test_records_workbooks_and_aligned_files(read, tmp_path):
    records = [{"id": n, "Text": text, "Label": n % 2 == 0} for n, (text, _) in enumerate(ROWS)]
    found = read("a.jsonl", "\n".join(map(json.dumps, records)))
    assert found == [(text, str(label == "good")) for text, label in ROWS]
    book = openpyxl.Workbook()
    for row in TABLES["title"]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    for name, side in zip(("texts", "labels"), zip(*ROWS, strict=True), strict=True):
        (tmp_path / name).write_text("\n".join(side))
    for files in (["a.xlsx"], ["texts", "labels"]):
        examples = read_labelled([str(tmp_path / file) for file in files], ReadingConfig())
        assert [example[:2] for example in examples] == ROWS


@pytest.mark.parametrize(
    ("rows", "words", "remedy"),
    [
        ([("Satz", "Klasse"), *ROWS], "line 1: this may be a header", {"header": True}),
        ([("query", "intent"), *ROWS], "may be a header", {"header": True}),
        (
            [("source", "article", "label"), *(("bbc", *row) for row in ROWS)],
            "--columns TEXT LABEL",
            {"columns": ["article", "label"]},
        ),
        (
            [("tweet", "target_user", "is_hate"), *((text, "x", label) for text, label in ROWS)],
            "--columns TEXT LABEL",
            {"columns": ["1", "3"]},
        ),
        (
            [("review", "topic", "sentiment"), *((text, "film", label) for text, label in ROWS)],
            "--columns TEXT LABEL",
            {"columns": ["review", "sentiment"]},
        ),
        (
            [*ROWS, ("What of this?", "")],
            "line 13: this text has no label",
            {"skip_bad_rows": True},
        ),
    ],
)
def test_a_doubtful_table_is_refused_with_a_remedy_that_works(read, rows, words, remedy):
    with pytest.raises(UserError, match=words):
        read("a.tsv", tsv(rows))
    assert read("a.tsv", tsv(rows), **remedy) == ROWS


def labels_of(*names):
    return Labels.found_in([Labelled("a", name, 1) for name in names], "a.tsv")


def test_spellings_of_one_label_are_joined_with_a_warning(messages):
    assert labels_of("Good", "good", "good", "bad", "bad", "bad.", "ｂａｄ").names == (
        "bad",
        "good",
    )
    assert "'Good' and 'good' are read as one label" in messages.text
    assert labels_of("10", "2", "2.0", "2", "-1").names == ("-1", "2", "10")


@pytest.mark.parametrize(
    ("names", "words"), [(["a", "A"], "Give two"), (list(map(str, range(25))), "must repeat")]
)
def test_labels_that_cannot_be_learned_are_refused(names, words):
    with pytest.raises(UserError, match=words):
        labels_of(*names)


@pytest.mark.parametrize("rows", [[], [(text, "") for text, _ in ROWS]])
def test_an_empty_column_is_named(read, rows):
    with pytest.raises(UserError, match=r"The column '(text|label)' of .* is empty"):
        read("a.tsv", tsv([("text", "label"), *rows]))
