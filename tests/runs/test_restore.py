"""What a mirror is checked for, and what comes down from it, before step 1."""

import shutil
import socket
import sys

import pytest
from fsspec.implementations.local import LocalFileSystem

from kerasmt.errors import UserError
from kerasmt.runs.remote.mirror import Mirror
from tests.runs.fakes import Machine, contents, data_name, finish, is_intact


def check(url, tmp_path):
    Mirror(url, tmp_path / "checkpoints/run", tmp_path / "logs/run").check()


def uploaded(store, *steps):
    machine = store.machine("first")
    for step in steps:
        machine.save(step)
    machine.upload()
    return machine


def test_a_check_leaves_nothing_behind(store, tmp_path):
    check(store.url, tmp_path)
    assert store.contents() == {}


def test_a_missing_bucket_is_named_and_not_created(s3, tmp_path):
    with pytest.raises(UserError, match=r"s3://mistyped/run.*bucket does not exist"):
        check("s3://mistyped/run", tmp_path)
    assert not s3.files.exists("mistyped")


def test_credentials_that_the_server_does_not_know_are_named(s3, tmp_path, monkeypatch):
    monkeypatch.setattr("moto.settings.INITIAL_NO_AUTH_ACTION_COUNT", 0)
    with pytest.raises(UserError, match=r"Access Key.*Check your credentials"):
        check(s3.url, tmp_path)


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE"])
def test_each_permission_is_tried(s3, tmp_path, method):
    s3.hook = lambda used, path: "403 Forbidden" if used == method else None
    with pytest.raises(UserError, match="Check your credentials"):
        check(s3.url, tmp_path)


def test_a_server_that_is_not_there_is_named(s3, tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        with pytest.raises(UserError, match=endpoint):
            check(s3.url, tmp_path)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(UserError, match=r"pip install \".\[s3\]\""):
        check("s3://bucket/run", tmp_path)


def test_an_unknown_protocol_is_named_without_the_password(tmp_path):
    with pytest.raises(UserError, match=r"Cannot open s4://bucket/run: .*s4"):
        check("s4://me:secret@bucket/run", tmp_path)


def test_a_drive_that_is_not_mounted_is_not_made_up(tmp_path):
    with pytest.raises(UserError, match=r"no folder .*drive.*mounted"):
        check(str(tmp_path / "drive/mirror/run"), tmp_path)
    assert not (tmp_path / "drive").exists()


@pytest.mark.parametrize("mirror", ["checkpoints/run", "logs/run", "checkpoints/run/run", "logs"])
def test_a_mirror_may_not_overlap_the_run(tmp_path, mirror):
    with pytest.raises(UserError, match="overlaps"):
        check(str(tmp_path / mirror), tmp_path)


def test_a_new_machine_gets_the_whole_run(store):
    first, second = uploaded(store, 10, 20), store.machine("second")
    second.start()
    assert second.contents() == first.contents()
    assert (second.logs / "metrics.jsonl").read_text() == "10\n20\n"


def test_a_machine_that_is_behind_fetches_only_what_is_new(bucket, s3):
    first, second = uploaded(bucket, 10), bucket.machine("second")
    second.start()
    second.save(20)
    second.upload()
    s3.requests.clear()
    mirror = first.start()
    assert first.contents() == second.contents()
    assert s3.names("GET").count(data_name(20)) == 1
    s3.requests.clear()
    finish(mirror)
    assert s3.names("PUT") == s3.names("DELETE") == []


def test_a_machine_that_is_ahead_keeps_what_it_has(drive):
    machine = uploaded(drive, 10)
    machine.save(20)
    machine.folder.keep_only([20])
    before = machine.contents()
    machine.upload()
    assert machine.contents() == before == drive.contents()


@pytest.mark.parametrize("step", [5, 10, 20])
def test_another_run_of_the_same_name_is_refused(drive, step):
    first, other = uploaded(drive, 10), drive.machine("other", run_id="other")
    other.save(step)
    before = other.contents()
    with pytest.raises(UserError, match="different runs of the same name"):
        other.start()
    assert other.contents() == before
    assert drive.contents() == first.contents()


def test_logs_that_another_run_left_here_are_neither_overwritten_nor_mixed_in(drive):
    first, second = drive.machine("first"), drive.machine("second", run_id="other")
    for machine, step in [(first, 10), (second, 5)]:
        machine.save(step)
        (machine.logs / "run-id").write_text(machine.run_id)
        (machine.logs / f"events.{machine.run_id}").touch()
    first.upload()
    shutil.rmtree(second.folder.path)
    earlier = {f"earlier-1/{name}": content for name, content in contents(second.logs).items()}
    second.start()
    assert contents(second.logs) == contents(first.logs) | earlier


def test_a_failed_read_is_not_taken_for_damage(bucket, s3):
    uploaded(bucket, 20)
    other = bucket.machine("other", run_id="other")
    other.save(10)
    s3.hook = lambda method, path: "403 Forbidden" if path.endswith("ckpt-20.json") else None
    before = other.contents()
    with pytest.raises(UserError, match="Cannot read"):
        other.start()
    assert other.contents() == before


def test_a_newer_format_is_refused(drive):
    uploaded(drive, 10)
    drive.write("ckpt-10.json", b'{"format_version": 99, "state": {}}')
    with pytest.raises(UserError, match="Upgrade kerasmt"):
        drive.machine("second").start()


@pytest.mark.parametrize("lost", ["ckpt-20.index", "ckpt-20.json", data_name(20)])
def test_a_checkpoint_without_one_of_its_files_is_passed_over(drive, lost):
    uploaded(drive, 10, 20)
    drive.files.rm(f"{drive.url}/{lost}")
    second = drive.machine("second")
    second.start()
    assert second.folder.steps() == [10]
    assert "ckpt-20" not in (second.folder.path / "checkpoint").read_text()


@pytest.mark.parametrize("damaged", ["ckpt-20.index", "ckpt-20.json", data_name(20)])
def test_a_damaged_newest_checkpoint_leaves_the_one_before_and_is_replaced(drive, damaged):
    first, second = uploaded(drive, 10, 20), drive.machine("second")
    drive.write(damaged, b"?" + first.contents()[damaged][1:])
    mirror = second.start()
    assert is_intact(second.folder, 10)
    second.folder.rewind(10)
    second.save(20)
    finish(mirror)
    assert drive.contents()[damaged] == first.contents()[damaged]


def test_what_was_lost_or_cut_here_comes_back(drive):
    machine = uploaded(drive, 10, 20)
    before = machine.contents()
    shutil.rmtree(machine.logs)
    shutil.rmtree(machine.folder.path / "tokenizer")
    (machine.folder.path / data_name(20)).write_text("a 2")
    machine.upload()
    assert machine.contents() == before == drive.contents()


def test_a_download_that_is_cut_anywhere_is_completed_next_time(drive, monkeypatch):
    first = uploaded(drive, 10, 20)
    copy = LocalFileSystem.get_file
    for cut in sorted(first.contents().keys() - {"checkpoint"}):

        def fail_halfway(self, source, target, cut=cut):
            copy(self, source, target)
            if source.endswith(f"/runs/run/{cut}"):
                self.pipe_file(target, b"a")
                raise ConnectionError("cut")

        second = drive.machine(f"without {cut}")
        with monkeypatch.context() as patch:
            patch.setattr(LocalFileSystem, "get_file", fail_halfway)
            with pytest.raises(UserError, match="cut"):
                second.start()
        assert all(is_intact(second.folder, step) for step in second.folder.steps())
        second.start()
        assert second.contents() == first.contents()


def test_folder_markers_and_neighbours_are_not_part_of_the_run(bucket, s3):
    first = uploaded(bucket, 10)
    for key in ("runs/run/", "runs/run/tokenizer/", "runs/run-2/ckpt-99.index"):
        s3.files.call_s3("put_object", Bucket=s3.bucket, Key=key)
    second = bucket.machine("second")
    second.start()
    assert second.contents() == first.contents()


def test_logs_may_lie_in_the_runs_own_folder(drive, tmp_path):
    first, second = (Machine(tmp_path / name, drive.url) for name in ("first", "second"))
    first.logs, second.logs = first.folder.path, second.folder.path
    first.save(10)
    first.upload()
    second.start()
    assert second.contents() == first.contents()
    assert not any(name.startswith("logs/") for name in drive.contents())
