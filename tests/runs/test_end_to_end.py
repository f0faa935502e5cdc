import json
import shutil

import pytest

from tests.commands import run


@pytest.mark.slow
def test_a_new_machine_goes_on_from_the_mirror_alone(bucket, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("KERASMT_CACHE", str(tmp_path / "machine/cache"))
    machine = bucket.machine("machine")
    options = "--name run --preset micro --save-every 2 --log-every 2 --keep-last 2 --keep-best 1"

    def command(verb, *arguments, stdin=""):
        result = run(verb, *arguments, stdin=stdin, cwd=tmp_path / "machine")
        assert result.returncode == 0, result.stderr
        return result

    def train(steps):
        mirror = f"s3://{s3.bucket}/runs"
        return command("train", *options.split(), "--max-steps", steps, "--mirror", mirror)

    def new_machine():
        shutil.rmtree(tmp_path / "machine", ignore_errors=True)
        (tmp_path / "machine").mkdir()

    new_machine()
    train(4)
    assert bucket.contents() == machine.contents()
    run_id = machine.folder.read_state(4)["run_id"]

    new_machine()
    assert "at step 4" in train(8).stderr
    assert machine.folder.read_state(8)["run_id"] == run_id
    assert 2 not in machine.folder.steps()
    mirrored = bucket.contents()
    assert mirrored == machine.contents()
    assert json.loads(mirrored["status.json"])["status"] == "finished"
    reports = map(json.loads, mirrored["logs/metrics.jsonl"].splitlines())
    assert [report["step"] for report in reports if report["split"] == "train"] == [2, 4, 6, 8]

    new_machine()
    translated = command("translate", bucket.url, "--beam", 1, stdin="the dog\nthe cat\n")
    assert translated.stdout.count("\n") == 2
    assert len(list((tmp_path / "machine/cache").rglob("ckpt-*.index"))) == 1
