import errno
import os
import re
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from kerasmt.errors import TrainingError, UserError
from kerasmt.runs import lock as lock_module
from kerasmt.runs.lock import LOCK, RunLock, run_lock

HOLDER = """
import pathlib, socket, sys
from kerasmt.runs import lock

socket.gethostname = lambda: sys.argv[2]
lock._LEASE_SECONDS, lock._HEARTBEAT_SECONDS = float(sys.argv[3]), 0.05
with lock.run_lock(pathlib.Path(sys.argv[1])):
    print("holding", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def holder(tmp_path):
    """Starts a process that holds `tmp_path`, and may claim to be on another host."""
    processes = []

    def start(host=None):
        arguments = [tmp_path, host or socket.gethostname(), str(lock_module._LEASE_SECONDS)]
        process = subprocess.Popen(
            [sys.executable, "-c", HOLDER, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        processes.append(process)
        assert process.stdout.readline() == b"holding\n"
        return process

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr(lock_module, "_LEASE_SECONDS", 0.5)
    monkeypatch.setattr(lock_module, "_HEARTBEAT_SECONDS", 0.2)


def take(folder):
    """Take the lock and give it back. Returns the names that the folder had meanwhile."""
    with run_lock(folder):
        return sorted(file.name for file in folder.iterdir())


def test_the_lock_touches_nothing_else_and_leaves_nothing(tmp_path):
    (tmp_path / "status.json").write_text("{}")
    before = (tmp_path / "status.json").stat().st_mtime_ns
    assert take(tmp_path) == [LOCK, "status.json"]
    assert take(tmp_path / "new") == [LOCK]
    assert {file.name: file.stat().st_mtime_ns for file in tmp_path.iterdir()} == {
        "status.json": before
    }


def test_an_exception_gives_the_lock_back(tmp_path):
    with pytest.raises(KeyboardInterrupt), run_lock(tmp_path):
        raise KeyboardInterrupt
    assert not (tmp_path / LOCK).exists()


def test_a_second_trainer_in_the_same_process_is_refused(tmp_path):
    (tmp_path / "alias").symlink_to(tmp_path / "run")
    with run_lock(tmp_path / "run") as first:
        for name in ("run", "alias"):
            with pytest.raises(UserError, match=f"in use by process {os.getpid()} on "):
                take(tmp_path / name)
        first.check()
        assert (tmp_path / "run" / LOCK).exists()


def test_a_holder_on_this_machine_is_refused_even_if_suspended(tmp_path, holder, short_lease):
    process = holder()
    process.send_signal(signal.SIGSTOP)
    named = re.escape(f"process {process.pid} on {socket.gethostname()}. ")
    with pytest.raises(UserError, match=named):
        take(tmp_path)


def test_a_killed_holder_on_this_machine_is_replaced_without_waiting(tmp_path, holder, messages):
    process = holder()
    process.kill()
    process.wait()
    assert take(tmp_path) == [LOCK]
    assert "Waiting" not in messages.text


def test_a_live_holder_on_another_machine_is_refused(tmp_path, holder, monkeypatch):
    process = holder("node-7")
    monkeypatch.setattr(RunLock, "_is_held_on_this_machine", lambda self: False)
    with pytest.raises(UserError, match=f"process {process.pid} on node-7. "):
        take(tmp_path)


def test_a_dead_holder_on_another_machine_is_outwaited(tmp_path, holder, short_lease, messages):
    process = holder("node-7")
    process.kill()
    process.wait()
    assert take(tmp_path) == [LOCK]
    assert "on node-7. Waiting" in messages.text


def test_a_copy_of_a_running_run_is_taken_over(tmp_path, short_lease):
    with run_lock(tmp_path / "run"):
        shutil.copytree(tmp_path / "run", tmp_path / "copy")
        assert take(tmp_path / "copy") == [LOCK]


@pytest.mark.parametrize("content", [b"", b"\0\0\0\0"])
def test_a_lock_file_that_a_crash_left_unwritten_is_taken_over(tmp_path, short_lease, content):
    (tmp_path / LOCK).write_bytes(content)
    assert take(tmp_path) == [LOCK]


def test_a_holder_that_was_replaced_finds_out_and_leaves_the_new_lock(tmp_path, holder):
    with run_lock(tmp_path) as lock:
        (tmp_path / LOCK).unlink()
        lock.check()
        process = holder("node-7")
        with pytest.raises(TrainingError, match=f"taken over by process {process.pid} on node-7"):
            lock.check()
    assert (tmp_path / LOCK).exists()


def test_it_needs_neither_links_nor_flock(tmp_path, monkeypatch, short_lease):
    def unsupported(*arguments, **options):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    for name in ("os.link", "os.symlink", "fcntl.flock", "fcntl.lockf"):
        monkeypatch.setattr(name, unsupported)
    with run_lock(tmp_path), pytest.raises(UserError, match="in use"):
        take(tmp_path)


def test_a_folder_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=r"Cannot write to .*file.*--checkpoint-dir"):
        take(tmp_path / "file/run")


@pytest.mark.skipif(os.geteuid() == 0, reason="root writes everywhere")
def test_a_read_only_folder_is_explained(tmp_path):
    tmp_path.chmod(0o555)
    with pytest.raises(UserError, match=r"Cannot write to .*Permission denied"):
        take(tmp_path)
