"""Runs whose files have the real names and made-up content, so that no TensorFlow is needed."""

import threading
import time

from kerasmt.runs.folder import RunFolder
from kerasmt.runs.remote.mirror import Mirror

PATIENCE = 60


def data_name(step):
    return f"ckpt-{step}.data-00000-of-00001"


def save(folder, step, ranking=(), run_id="first", branch="a"):
    folder.path.mkdir(parents=True, exist_ok=True)
    folder.write_state(step, {"run_id": run_id, "step": step, "ranking": list(ranking)})
    (folder.path / data_name(step)).write_text(f"{branch} {step};" * 100)
    (folder.path / f"ckpt-{step}.index").write_text(f"{branch} {step};")
    folder.keep_only(folder.steps())


def is_intact(folder, step):
    data = (folder.path / data_name(step)).read_text()
    index = (folder.path / f"ckpt-{step}.index").read_text()
    return data == index * 100 and folder.read_state(step)["step"] == step


def contents(path):
    files = (file for file in path.rglob("*") if file.is_file())
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in files}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


class Machine:
    """One machine's folders of a run."""

    def __init__(self, path, url, run_id="first"):
        self.url, self.run_id = url, run_id
        self.folder, self.logs = RunFolder(path / "checkpoints/run"), path / "logs/run"

    def save(self, step, ranking=(), branch="a"):
        for folder in (self.folder.path / "tokenizer", self.logs / "train"):
            folder.mkdir(parents=True, exist_ok=True)
        for name in ("config.yaml", "tokenizer/joint.model", "seen-sources.npy"):
            if not (self.folder.path / name).exists():
                (self.folder.path / name).write_text(f"{name} of {self.run_id}")
        for name in ("metrics.jsonl", "train/events.1"):
            with (self.logs / name).open("a") as log:
                log.write(f"{step}\n")
        save(self.folder, step, ranking, self.run_id, branch)
        self.folder.write_status("running", step=step)

    def start(self):
        mirror = Mirror(self.url, self.folder.path, self.logs)
        mirror.check()
        mirror.restore()
        return mirror

    def upload(self):
        finish(self.start())

    def contents(self):
        """What a mirror that is up to date holds."""
        run = contents(self.folder.path)
        logs = {f"logs/{name}": content for name, content in contents(self.logs).items()}
        return {name: run[name] for name in run if not name.startswith("set-aside/")} | logs


def finish(mirror):
    mirror.sync()
    assert mirror.close(PATIENCE)


class Gate:
    """Holds up the first request for a path with this ending, until it is opened."""

    def __init__(self, method, ending):
        self.request = method, ending
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self, method, path):
        if method == self.request[0] and path.endswith(self.request[1]):
            self.reached.set()
            self.opened.wait(PATIENCE)
