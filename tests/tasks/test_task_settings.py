import pytest

from kerasmt import TrainConfig, UserError
from kerasmt.config.tasks import TASKS
from kerasmt.runs.folder import RunFolder
from kerasmt.runs.record import RunRecord
from kerasmt.tasks.settings import resolve_config
from kerasmt.training.state import higher_is_better


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"task": "lm", "train": []}, "has no demo"),
        ({"task": "lm", "decoding": {"beam": 2}}, r"--decoding\.\* means nothing for --task lm"),
        ({"task": "lm", "model": {"encoder_layers": 2}}, "--model.decoder-layers"),
        ({"lm": {"block_size": 8}}, "means nothing for --task translation"),
        ({"task": "classification", "best_metric": "bleu"}, "gives loss, accuracy, macro_f1"),
        ({"task": "quality", "init_from": "bert-base"}, "hf://OWNER/MODEL"),
        ({"optimizer": {"bias_correction": False}}, "needs --optimizer.name adamw"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(settings, words):
    with pytest.raises(UserError, match=words):
        resolve_config(None, {"train": "a.txt"} | settings)


@pytest.mark.parametrize("preset", ["micro", "tiny", "small", "base", "big"])
@pytest.mark.parametrize("task", TASKS)
def test_settings_survive_a_dump_and_a_runs_file(task, preset, tmp_path):
    config = TrainConfig(task=task, preset=preset, train="a.txt")
    assert TrainConfig(**config.model_dump()).model_dump() == config.model_dump()
    RunRecord(config, {}).write(RunFolder(tmp_path))
    assert RunRecord.read(RunFolder(tmp_path)).config.model_dump() == config.model_dump()


@pytest.mark.parametrize("task", TASKS)
def test_each_figure_has_its_direction(task):
    for name in TASKS[task].figures:
        config = TrainConfig(task=task, train="a.txt", best_metric=name)
        is_a_cost = name in ("loss", "perplexity", "bits_per_character", "rmse")
        assert higher_is_better(config) != is_a_cost
