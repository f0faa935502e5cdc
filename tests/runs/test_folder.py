import json

import pytest

from kerasmt.errors import UserError
from kerasmt.runs.folder import RunFolder, write_atomically
from tests.runs.fakes import contents, data_name, is_intact, save


@pytest.fixture
def folder(tmp_path):
    folder = RunFolder(tmp_path / "run [1]")
    for step, ranking in [(1, [1]), (9, [9, 1]), (10, [9, 10, 1]), (100, [9, 10, 1])]:
        save(folder, step, ranking)
    return folder


def test_a_failed_write_keeps_the_old_content(tmp_path):
    write_atomically(tmp_path / "file", "old ü")
    with pytest.raises(UnicodeEncodeError):
        write_atomically(tmp_path / "file", "new \ud800")
    assert (tmp_path / "file").read_text(encoding="utf-8") == "old ü"


def test_only_checkpoints_with_an_index_count_and_they_are_in_numeric_order(folder):
    for name in ("ckpt-200.json", data_name(200), "ckpt-200.index.partial"):
        (folder.path / name).touch()
    assert folder.steps() == [1, 9, 10, 100]
    assert [file.name for file in folder.files(1)] == [data_name(1), "ckpt-1.json", "ckpt-1.index"]


@pytest.mark.parametrize(
    ("checkpoint", "count", "steps"),
    [
        ("best", 1, [9]),
        ("best", 3, [9, 10, 1]),
        ("latest", 2, [100, 10]),
        ("10", 2, [10, 9]),
        (1, 1, [1]),
    ],
)
def test_names_of_checkpoints(folder, checkpoint, count, steps):
    assert folder.choose(checkpoint, count) == steps


@pytest.mark.parametrize(
    ("checkpoint", "count", "message"),
    [("5", 1, "1, 9, 10, 100"), ("newest", 1, "best, latest"), ("best", 4, "too few")],
)
def test_wrong_names_of_checkpoints(folder, checkpoint, count, message):
    with pytest.raises(UserError, match=message):
        folder.choose(checkpoint, count)


def test_before_a_validation_the_best_is_the_latest(tmp_path):
    folder = RunFolder(tmp_path)
    with pytest.raises(UserError, match="no checkpoint"):
        folder.choose()
    save(folder, 1)
    save(folder, 2)
    assert folder.choose() == [2]


@pytest.mark.parametrize("damage", [b"", b'{"format_ver', b"\xff\0\0", b"[]"])
def test_the_ranking_survives_a_damaged_state(folder, damage):
    (folder.path / "ckpt-100.json").write_bytes(damage)
    assert folder.choose() == [9]


def test_a_newer_format_is_refused(folder):
    (folder.path / "ckpt-100.json").write_text('{"format_version": 2, "state": {}}')
    with pytest.raises(UserError, match=r"format version 2.*Upgrade"):
        folder.choose()


def test_rotation_removes_other_checkpoints_and_leftovers_only(folder):
    for name in ("ckpt-200.json", "ckpt-100_temp/part-0", "set-aside/ckpt-7.index", "notes"):
        (folder.path / name).parent.mkdir(exist_ok=True)
        (folder.path / name).touch()
    folder.keep_only([1, 100])
    kept = {file.name for step in (1, 100) for file in folder.files(step)}
    assert contents(folder.path).keys() == kept | {"checkpoint", "notes", "set-aside/ckpt-7.index"}
    assert all(is_intact(folder, step) for step in (1, 100))
    assert (folder.path / "checkpoint").read_text().splitlines() == [
        'model_checkpoint_path: "ckpt-100"',
        'all_model_checkpoint_paths: "ckpt-1"',
        'all_model_checkpoint_paths: "ckpt-100"',
    ]


def test_a_rewind_sets_later_checkpoints_aside(folder):
    assert folder.rewind(9) == [10, 100]
    assert folder.steps() == [1, 9]
    assert (folder.path / "checkpoint").read_text().startswith('model_checkpoint_path: "ckpt-9"')
    assert all(is_intact(RunFolder(folder.path / "set-aside"), step) for step in (10, 100))


def test_the_status_is_json(folder):
    folder.write_status("paused", step=100)
    status = json.loads((folder.path / "status.json").read_text())
    assert status == {"status": "paused", "step": 100}
