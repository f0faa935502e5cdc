import json
import shutil

import pytest

from kerasmt.models.folder import ModelFolder
from kerasmt.runs.folder import RunFolder
from tests.commands import run

OPTIONS = """
    --name run --preset micro --optimizer.name sgd --no-jit-compile --report.no-projector
    --save-every 2 --log-every 2 --valid-every 100 --keep-last 2
"""


@pytest.mark.slow
def test_a_new_machine_goes_on_from_the_mirror_alone(bucket, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("KERASMT_CACHE", str(tmp_path / "machine/cache"))
    machine = bucket.machine("machine")
    corpus = tmp_path / "pairs.tsv"
    corpus.write_text("".join(f"number {count}\tZahl {count}\n" for count in range(60)))

    def train(steps):
        arguments = ["--train", corpus, "--mirror", f"s3://{s3.bucket}/runs", "--max-steps", steps]
        result = run("train", *OPTIONS.split(), *arguments, cwd=tmp_path / "machine")
        assert result.returncode == 0, result.stderr
        return result

    def new_machine():
        shutil.rmtree(tmp_path / "machine", ignore_errors=True)
        (tmp_path / "machine").mkdir()

    new_machine()
    train(4)
    assert bucket.contents() == machine.contents()
    run_id = machine.folder.read_state(4)["run_id"]

    new_machine()
    assert "Resuming at step 4" in train(8).stderr
    assert machine.folder.read_state(8)["run_id"] == run_id
    assert 2 not in machine.folder.steps()
    mirrored = bucket.contents()
    assert mirrored == machine.contents()
    assert json.loads(mirrored["status.json"])["status"] == "finished"
    reports = map(json.loads, mirrored["logs/metrics.jsonl"].splitlines())
    assert [report["step"] for report in reports if report["split"] == "train"] == [2, 4, 6, 8]

    best = machine.folder.choose("best")
    new_machine()
    fetched = ModelFolder.open(bucket.url)
    assert fetched.read_weights()
    assert fetched.steps == RunFolder(fetched.path).steps() == best
