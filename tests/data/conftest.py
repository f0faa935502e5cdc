import json

import pytest

from kerasmt import corpus


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERASMT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file in the test's folder, and return its path."""

    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return write


@pytest.fixture
def dump(capsysbinary):
    """The pairs that `kerasmt corpus --dump` keeps."""

    def dump(*arguments):
        corpus.main([*map(str, arguments), "--dump"])
        rows = map(json.loads, capsysbinary.readouterr().out.decode().splitlines())
        return [(row["source"], row["target"]) for row in rows]

    return dump
