"""Uploads, while the run changes and the storage fails."""

import contextlib
import itertools
import re
import shutil
from pathlib import Path

import pytest
from fsspec.implementations.local import LocalFileSystem

from kerasmt.runs.folder import RunFolder
from kerasmt.runs.lock import run_lock
from kerasmt.runs.remote import mirror as mirror_module
from kerasmt.runs.remote.remote_run import LocalRun
from kerasmt.runs.remote.storage import RemoteFolder
from kerasmt.runs.remote.upload import Uploader
from tests.runs.fakes import PATIENCE, Gate, data_name, finish, is_intact, wait_until


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(mirror_module, "_FIRST_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(mirror_module, "_LONGEST_PAUSE_SECONDS", 0.1)


def test_the_mirror_follows_saves_and_rotation(store):
    machine = store.machine("first")
    mirror = machine.start()
    for step in (10, 20, 30, 40):
        machine.save(step, ranking=[10])
        machine.folder.keep_only(sorted({10, step}))
        mirror.sync()
    assert mirror.close(PATIENCE)
    assert store.contents() == machine.contents()


def test_private_files_stay_here_and_strangers_files_stay_there(drive):
    machine = drive.machine("first")
    machine.save(10)
    machine.upload()
    drive.write("notes.txt", b"mine")
    expected = machine.contents() | {"notes.txt": b"mine"}
    for name in ("status.json.partial", "ckpt-20.json", "ckpt-20_temp/part-0", "set-aside/x"):
        (machine.folder.path / name).parent.mkdir(exist_ok=True)
        (machine.folder.path / name).touch()
    with run_lock(machine.folder.path):
        machine.upload()
    assert drive.contents() == expected


def test_only_what_changed_is_sent(bucket, s3):
    machine = bucket.machine("first")
    machine.save(10)
    machine.upload()
    mirror = machine.start()
    machine.folder.write_state(10, {"run_id": "first", "step": 10, "ranking": [10]})
    (machine.logs / "metrics.jsonl").write_text("11\n")
    (machine.logs / "train/events.1").rename(machine.logs / "train/events.2")
    s3.requests.clear()
    finish(mirror)
    assert sorted(s3.names("PUT")) == ["ckpt-10.json", "events.2", "metrics.jsonl"]
    assert bucket.contents() == machine.contents()


def test_a_slow_upload_stalls_nothing_and_outlives_its_local_files(bucket, s3):
    machine = bucket.machine("first")
    mirror = machine.start()
    s3.hook = gate = Gate("PUT", data_name(10))
    machine.save(10)
    mirror.sync()
    assert gate.reached.wait(PATIENCE)
    for step in (20, 30, 40):
        machine.save(step)
        machine.folder.keep_only([step])
        mirror.sync()
    assert "ckpt-10.index" not in s3.names("PUT")
    gate.opened.set()
    assert mirror.close(PATIENCE)
    assert [name for name in s3.names("PUT") if "index" in name] == [
        "ckpt-10.index",
        "ckpt-40.index",
    ]
    assert bucket.contents() == machine.contents()


def test_a_step_that_is_rewritten_during_its_upload_is_not_mixed(bucket, s3):
    machine = bucket.machine("first")
    mirror = machine.start()
    s3.hook = gate = Gate("PUT", data_name(20))
    machine.save(10)
    machine.save(20)
    mirror.sync()
    assert gate.reached.wait(PATIENCE)
    machine.folder.rewind(10)
    machine.save(20, branch="b")
    gate.opened.set()
    finish(mirror)
    assert s3.names("PUT").count("ckpt-20.index") == 1
    assert bucket.contents() == machine.contents()


@pytest.mark.parametrize("restarted", [False, True])
def test_the_mirror_follows_a_rewind(drive, restarted):
    machine = drive.machine("first")
    for step in (10, 20, 30):
        machine.save(step)
    machine.upload()
    mirror = machine.start()
    machine.folder.rewind(10)
    machine.save(20, branch="b")
    if restarted:
        machine.save(30, branch="b")
        mirror = machine.start()
    finish(mirror)
    assert drive.contents() == machine.contents()


def test_tensors_that_were_cut_on_either_side_end_up_whole_on_the_mirror(drive):
    machine = drive.machine("first")
    machine.save(10)
    machine.save(20)
    machine.upload()
    expected, mirror = machine.contents(), machine.start()
    drive.write(data_name(10), b"a")
    (machine.folder.path / data_name(20)).write_text("a")
    finish(mirror)
    assert drive.contents() == expected


def test_losing_the_local_folder_does_not_empty_the_mirror(drive):
    machine = drive.machine("first")
    machine.save(10)
    machine.upload()
    expected, mirror = machine.contents(), machine.start()
    shutil.rmtree(machine.folder.path)
    finish(mirror)
    assert drive.contents() == expected


def fail_from(patch, count):
    """Let a plain folder take `count` changes. The next write stops halfway."""
    changes = itertools.count()

    def limited(name):
        method = getattr(LocalFileSystem, name)

        def change(self, *arguments):
            if next(changes) < count:
                return method(self, *arguments)
            if name in ("put_file", "pipe_file"):
                Path(arguments[name == "put_file"]).write_text("a")
            raise ConnectionError

        return change

    for name in ("put_file", "pipe_file", "mv", "rm_file"):
        patch.setattr(LocalFileSystem, name, limited(name))


@pytest.mark.parametrize("rewinds", [False, True])
def test_an_upload_that_is_cut_anywhere_leaves_a_run_to_resume(drive, monkeypatch, rewinds):
    for count in itertools.count():
        machine = drive.machine(f"cut after {count}")
        for step in (10, 20, 30):
            machine.save(step)
        machine.upload()
        remote = RemoteFolder(drive.url)
        uploader = Uploader(remote, LocalRun(machine.folder, machine.logs))
        uploader.adopt(remote.list(), [])
        if rewinds:
            machine.folder.rewind(10)
            machine.save(20, branch="b")
        machine.save(40, branch="b")
        machine.folder.keep_only([20, 40] if rewinds else [40])
        machine.folder.write_status("finished")
        with monkeypatch.context() as patch, contextlib.suppress(ConnectionError):
            fail_from(patch, count)
            uploader.upload()
            break
        folder = RunFolder(Path(drive.url))
        assert folder.steps()
        assert all(is_intact(folder, step) for step in folder.steps())
        assert 40 in folder.steps() or b"finished" not in drive.contents()["status.json"]
        newest = re.search(r"ckpt-(\d+)", (folder.path / "checkpoint").read_text())[1]
        assert int(newest) in folder.steps()
        machine.upload()
        assert drive.contents() == machine.contents()
        shutil.rmtree(drive.url)
    assert count > 20


def test_an_outage_is_reported_once_and_retried_until_it_ends(bucket, s3, messages):
    machine = bucket.machine("first")
    mirror = machine.start()
    s3.hook = lambda method, path: "503 Service Unavailable"
    s3.requests.clear()
    machine.save(10)
    mirror.sync()
    # The client itself makes two requests in each attempt.
    wait_until(lambda: len(s3.requests) > 4)
    s3.hook = None
    wait_until(lambda: "works again" in messages.text)
    assert messages.text.count("Cannot upload") == 1
    assert bucket.contents() == machine.contents()
    assert mirror.close(PATIENCE)


def test_a_mirror_left_behind_is_reported_and_caught_up_next_time(
    drive, tmp_path, messages, monkeypatch
):
    monkeypatch.setattr(mirror_module, "_OUTAGE_SECONDS_AT_CLOSE", 0.1)
    machine = drive.machine("first")
    machine.save(10)
    machine.upload()
    mirror = machine.start()
    (tmp_path / "drive").rename(tmp_path / "unmounted")
    machine.save(20)
    mirror.sync()
    wait_until(lambda: "Cannot upload" in messages.text)
    assert not mirror.close(timeout=3600)
    assert re.search(r"is behind \(there is no folder.*newest checkpoint is step 10", messages.text)
    wait_until(lambda: not mirror._thread.is_alive())
    (tmp_path / "unmounted").rename(tmp_path / "drive")
    machine.upload()
    assert drive.contents() == machine.contents()


def test_close_does_not_wait_for_a_hung_upload_and_nothing_follows_it(bucket, s3, messages):
    machine = bucket.machine("first")
    mirror = machine.start()
    s3.hook = gate = Gate("PUT", data_name(10))
    machine.save(10)
    mirror.sync()
    assert gate.reached.wait(PATIENCE)
    assert not mirror.close(0.1)
    assert "is behind (the upload needed more time): it has no checkpoint" in messages.text
    gate.opened.set()
    wait_until(lambda: not mirror._thread.is_alive())
    assert "ckpt-10.index" not in bucket.contents()


@pytest.mark.parametrize("run_id", ["first", "other"])
def test_a_mirror_that_another_machine_has_written_to_is_left_alone(drive, run_id, messages):
    slow, fast = drive.machine("slow"), drive.machine("fast", run_id)
    mirror = slow.start()
    fast.save(20)
    fast.upload()
    slow.save(10)
    mirror.sync()
    assert not mirror.close(PATIENCE)
    assert "another process has put step 20 there" in messages.text
    assert drive.contents() == fast.contents()
