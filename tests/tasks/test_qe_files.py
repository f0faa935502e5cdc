"""Reading the WMT layout."""

import gzip

import pytest

from kerasmt import UserError
from kerasmt.data.datasets.qe import QeSample, find_files, read_qe_samples
from tests.tasks.samples import write_judged

FILES = {
    "src": ["ein Hund", "ja"],
    "mt": ["a cat here", "yes"],
    "tags": ["OK OK OK BAD BAD OK OK", "OK OK BAD"],
    "source_tags": ["OK BAD", "OK"],
    "hter": ["0.5", "0"],
    "da_z": ["-1.25", "0.75"],
}
FIRST_TAGS = {
    "target": [False, True, False],
    "gap": [False, False, True, False],
    "source": [False, True],
}


@pytest.fixture
def read(tmp_path):
    def read(files, given=("dev",), score="auto"):
        write_judged(tmp_path / "dev", files)
        found = find_files([str(tmp_path / name) for name in given], score)
        return read_qe_samples(found, "utf-8")

    return read


@pytest.mark.parametrize("given", [["dev"], ["dev.mt"], ["dev.src"], ["dev.src", "dev.mt"]])
def test_any_name_of_the_corpus_finds_all_its_files(read, given):
    first, second = read(FILES, given)
    assert first == QeSample(["ein", "Hund"], ["a", "cat", "here"], -1.25, FIRST_TAGS)
    assert second.tags["gap"] == [False, True]


def test_the_score_can_be_chosen_and_any_file_be_missing(read, tmp_path):
    assert [one.score for one in read(FILES, score="hter")] == [0.5, 0]
    assert read(FILES, score="none")[0].score is None
    for suffix in ("da_z", "tags", "source_tags"):
        (tmp_path / f"dev.{suffix}").unlink()
    assert read({})[0] == QeSample(["ein", "Hund"], ["a", "cat", "here"], 0.5)
    with pytest.raises(UserError, match=r"no .*dev\.da_z"):
        read({}, score="da_z")
    (tmp_path / "dev.hter").unlink()
    with pytest.raises(UserError, match=r"No judgements lie beside .*dev\.tags"):
        read({})


def test_resaved_files_give_the_same_judgements(read, tmp_path):
    clean = read(FILES)
    (tmp_path / "dev.source_tags").unlink()
    (tmp_path / "dev.SOURCE_TAGS.gz").write_bytes(gzip.compress(b"0\t1\r\n0"))
    resaved = {
        "src": ["\ufeffein  Hund \r", "ja\r", "", ""],
        "tags": [line.lower() for line in FILES["tags"]],
        "da_z": ["-1,25", " 7.5E-1", ""],
    }
    assert read(resaved) == clean


def test_tags_without_gaps_are_recognised(read):
    tags = read(FILES | {"tags": ["OK BAD OK", "OK"]})[0].tags
    assert tags == {"target": FIRST_TAGS["target"], "source": FIRST_TAGS["source"]}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tags": [FILES["tags"][0], "OK OK"]}, r"dev\.tags, line 2: there are 2 tags.* needs 3"),
        ({"source_tags": ["OK", "OK"]}, r"dev\.source_tags, line 1: there are 1 tags.* needs 2"),
        ({"source_tags": ["OK,BAD", "OK"]}, "line 1: 'OK,BAD' is no tag"),
        ({"da_z": ["1", "nan"]}, r"dev\.da_z, line 2: 'nan' is not a score"),
        ({"da_z": ["1"]}, r"same number of lines.*dev\.da_z has 1"),
    ],
)
def test_a_misfit_is_refused_with_its_line(read, change, words):
    with pytest.raises(UserError, match=words):
        read(FILES | change)


@pytest.mark.parametrize("given", [["dev.mt", "dev.src"], ["dev.src", "dev.tags"]])
def test_other_files_in_place_of_the_two_sides_are_refused(read, given):
    with pytest.raises(UserError, match="source's file first"):
        read(FILES, given)


def test_direct_assessments_come_from_the_published_table(read, tmp_path):
    files = {role: lines for role, lines in FILES.items() if role != "da_z"}
    header = "index\toriginal\ttranslation\tscores\tmean\tz_scores\tz_mean\tmodel_scores\n"
    rows = ['0\t"Ein Hund\ta\t[1]\t1\t[0]\t-1.25\t0\n', "1\tJa.\tb\t[1]\t1\t[0]\t0.75\t0\n"]
    (table := tmp_path / "dev.deen.df.short.tsv").write_text(header + "".join(rows))
    assert [one.score for one in read(files, score="da_z")] == [-1.25, 0.75]
    table.write_text(header + "".join(rows[::-1]))
    with pytest.raises(UserError, match="Only 0 of the 2 sources"):
        read(files, score="da_z")
