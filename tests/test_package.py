"""The package's shape: its public names, its layers, and what starts without TensorFlow."""

import ast
import os
from pathlib import Path

import pytest

import kerasmt
from kerasmt.__main__ import VERBS
from tests.commands import run

PACKAGE = Path(kerasmt.__file__).parent
LAYERS = "cli api tasks reporting training decoding models data runs config errors".split()  # noqa: SIM905


def test_every_public_name_exists_and_is_documented():
    manual = (PACKAGE.parent / "docs" / "python.md").read_text()
    for name in kerasmt.__all__:
        assert getattr(kerasmt, name).__doc__
        assert f"`{name}" in manual


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_point_down(layer):
    forbidden = {f"kerasmt.{name}" for name in LAYERS[: LAYERS.index(layer)]}
    if layer in ("data", "runs", "config"):
        forbidden |= {"tensorflow", "keras"}
    for file in (PACKAGE / layer).rglob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        modules += [
            one.name for node in nodes if isinstance(node, ast.Import) for one in node.names
        ]
        assert not {".".join(module.split(".")[:2]) for module in modules} & forbidden, file


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize(("option", "status"), [("--help", 0), ("--no-such-option", 2)])
def test_help_and_wrong_options_need_no_tensorflow(verb, option, status):
    result = run(verb, option, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == status
    assert f"kerasmt {verb}" in result.stdout + result.stderr
    assert "pydantic" in result.stderr
    assert "tensorflow" not in result.stderr
    assert "Traceback" not in result.stderr
