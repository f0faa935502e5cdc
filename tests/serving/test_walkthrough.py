"""docs/localising.md, followed as written, with a small local model in place of the hub's."""

import json
import re
import shlex
from pathlib import Path

import polib
import pytest

from kerasmt.config.serving import ServerConfig
from kerasmt.data.parallel.demo import demo_pairs
from tests.commands import run
from tests.serving.servers import Server

PAGE = (Path(__file__).parents[2] / "docs" / "localising.md").read_text()
NEW = ["Delete the layer", "The dog sees %s."]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE.replace("\\\n", ""), re.DOTALL)


def write_catalogue(file, pairs):
    catalogue = polib.POFile()
    catalogue.metadata = {"Language": "de", "Content-Type": "text/plain; charset=UTF-8"}
    catalogue.extend(polib.POEntry(msgid=source, msgstr=target) for source, target in pairs.items())
    catalogue.extend(polib.POEntry(msgid=source, flags=["c-format"]) for source in NEW)
    catalogue.save(file)


def test_the_weblate_setting_is_the_default_address():
    default = ServerConfig()
    assert f"| API URL | `http://{default.host}:{default.port}/` |" in PAGE


@pytest.mark.slow
def test_three_commands_fill_a_catalogue_and_answer_weblate(tmp_path):
    from tests.models.published import build

    pairs = dict(demo_pairs(300))
    write_catalogue(tmp_path / "de.po", pairs)
    (tmp_path / "terms.tsv").write_text(blocks("tsv")[0])
    model = build("marian", tmp_path / "published", ([*pairs, *NEW], [*pairs.values()]))
    train, translate, serve, curl = (
        [str(model) if word.startswith("hf://") else word for word in shlex.split(block)[1:]]
        for block in blocks("sh")
    )

    for arguments in ([*train, "--max-steps", "2"], translate):
        result = run(*arguments, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
    filled = polib.pofile(tmp_path / "de.po.new")
    assert {entry.msgid: entry.msgstr for entry in filled.translated_entries()} == pairs
    with_term, with_placeholder = (entry.msgstr for entry in filled.fuzzy_entries())
    assert "Ebene" in with_term
    assert with_placeholder.count("%") == with_placeholder.count("%s") == 1

    assert serve[0] == "serve"
    with Server(*serve[1:], cwd=tmp_path) as server:
        assert [one["code"] for one in server.client.get("languages").json()] == ["en", "de"]
        answer = server.client.post("translate", json=json.loads(curl[-1])).json()
        assert answer["translatedText"] == [with_term]
        source, target = next(iter(pairs.items()))
        assert server.translate(source)["translatedText"] == target
