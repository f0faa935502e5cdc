"""Plain text whose name ends in a language's code."""

import pytest

from tests.commands import run


@pytest.mark.parametrize(("content", "is_text"), [("مرحبا\n", True), ('{"a": "b"}', False)])
def test_a_suffix_that_is_also_a_language_is_told_by_the_content(content, is_text, tmp_path):
    (tmp_path / "devtest.arb").write_text(content, "utf-8")
    result = run("translate", tmp_path / "no-model", "--input", tmp_path / "devtest.arb")
    assert ("no-model" if is_text else "cannot be translated") in result.stderr
