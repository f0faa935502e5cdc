import json
import shutil

import filelock
import pytest

from kerasmt import Translator
from kerasmt.data.parallel.demo import demo_pairs
from tests.commands import run
from tests.serving.servers import Server


@pytest.fixture(scope="session")
def export(trained_run, suite_folder):
    """The demo's model for CTranslate2, which a server loads without TensorFlow."""
    folder = suite_folder / "served-export"
    with filelock.FileLock(suite_folder / "served-export.lock"):
        if not folder.exists():
            result = run("export", trained_run, "--format", "ctranslate2", "--output", folder)
            assert result.returncode == 0, result.stderr
    return folder


@pytest.fixture(scope="session")
def relabelled(export, tmp_path_factory):
    """Makes a copy of the export that claims other languages."""

    def copy(*languages):
        folder = shutil.copytree(export, tmp_path_factory.mktemp("model") / "export")
        file = folder / "tokenizer" / "vocabulary.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | {"languages": languages}))
        return folder

    return copy


@pytest.fixture(scope="session")
def translator(export):
    return Translator.load(export)


@pytest.fixture(scope="session")
def sources():
    return list(dict.fromkeys(source for source, _ in demo_pairs(100)))


@pytest.fixture(scope="module")
def server(export):
    with Server(export) as running:
        yield running
