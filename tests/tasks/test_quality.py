import os
import pty
import subprocess

import numpy as np
import pytest
from sklearn.metrics import matthews_corrcoef

import kerasmt
from kerasmt import QualityEstimator, Trainer, UserError
from kerasmt.models.folder import ModelFolder
from kerasmt.runs.folder import RunFolder
from tests.commands import command, run
from tests.tasks import samples
from tests.training.toys import assert_same_weights

pytestmark = pytest.mark.slow
UNSEEN = {suffix: lines[600:] for suffix, lines in samples.judged(700).items()}
SMALL = {"task": "quality", "preset": "micro", "model": {"width": 16, "feed_forward": 16}}


@pytest.fixture(scope="module")
def loaded(estimator):
    return QualityEstimator.load(estimator)


@pytest.fixture(scope="module")
def figures(estimator, tmp_path_factory):
    stem = samples.write_judged(tmp_path_factory.mktemp("unseen") / "test", UNSEEN)
    return kerasmt.evaluate_model(estimator, [f"{stem}.src", f"{stem}.mt"])


def corpus(folder, *suffixes):
    files = samples.judged(40)
    chosen = {name: files[name] for name in ("src", "mt", *suffixes)} if suffixes else files
    return samples.write_judged(folder / "train", chosen)


def test_learns_the_score_and_each_kind_of_tag(figures):
    for name in ("pearson", "spearman", "mcc", "f1_product", "gap_mcc", "source_mcc"):
        assert figures[name] > 0.8, name
    assert figures["rmse"] < 0.1


def test_predictions_give_the_figures_of_evaluate_at_validations_thresholds(
    estimator, loaded, figures
):
    folder = RunFolder(estimator)
    validation = folder.read_state(folder.choose("best")[0])["validations"][-1]
    for name in ("threshold", "gap_threshold", "source_threshold"):
        assert figures[name] == validation[name]
    estimates = loaded.predict(UNSEEN["src"], UNSEEN["mt"])
    scores = np.array([one.score for one in estimates]), np.array(UNSEEN["hter"], float)
    assert figures["pearson"] == pytest.approx(np.corrcoef(*scores)[0, 1], abs=1e-5)
    assert figures["rmse"] == pytest.approx(np.sqrt(np.mean(np.subtract(*scores) ** 2)), abs=1e-5)
    for name, field, lines, part in [
        ("mcc", "target_tags", UNSEEN["tags"], slice(1, None, 2)),
        ("gap_mcc", "gap_tags", UNSEEN["tags"], slice(0, None, 2)),
        ("source_mcc", "source_tags", UNSEEN["source_tags"], slice(None)),
    ]:
        true = [tag for line in lines for tag in line.split()[part]]
        predicted = [tag for one in estimates for tag in getattr(one, field)]
        assert figures[name] == pytest.approx(matthews_corrcoef(true, predicted))


def test_every_word_gets_a_tag_whatever_the_padding_or_length(loaded):
    sources = [UNSEEN["src"][0], "", "dog", "dog " * 300]
    translations = [UNSEEN["mt"][0], "Hund \u200b", "", "Hund " * 400]
    estimates = loaded.predict(sources, translations)
    assert [one.cut for one in estimates] == [False, False, False, True]
    for source, translation, one in zip(sources, translations, estimates, strict=True):
        assert len(one.source_tags) == len(source.split())
        assert len(one.target_tags) == len(one.gap_tags) - 1 == len(translation.split())
        (alone,) = loaded.predict([source], [translation])
        assert (alone.score, alone.target_tags) == (
            pytest.approx(one.score, abs=1e-5),
            one.target_tags,
        )


def test_resumes_exactly(tmp_path):
    given = SMALL | {"train": corpus(tmp_path), "batch_tokens": 1024, "max_length": 12}
    samples.assert_resumes_exactly(tmp_path, 3, max_steps=5, **given)


def test_slices_make_the_same_update_though_each_term_has_its_own_count(tmp_path):
    def trained(name, **settings):
        given = SMALL | {"train": corpus(tmp_path), "max_steps": 1}
        given |= {
            "model": SMALL["model"] | {"dropout": 0},
            "optimizer": {"name": "sgd", "learning_rate": 1},
        }
        trainer = Trainer.from_config(**samples.small(tmp_path / name, **given, **settings))
        return trainer.model, trainer.train().validations[-1]

    (whole, figures), (sliced, sliced_figures) = trained("a"), trained("b", micro_batch_tokens=100)
    assert_same_weights(whole, sliced, 1e-5)
    assert sliced_figures == pytest.approx(figures, abs=1e-4)


def test_a_figure_that_the_data_lacks_is_refused_before_training(tmp_path):
    given = samples.small(tmp_path, train=corpus(tmp_path, "tags"), best_metric="pearson", **SMALL)
    with pytest.raises(UserError, match="gives only loss, mean_correlation, mcc"):
        Trainer.from_config(**given)


def test_a_translation_model_finds_the_junk_from_tags_alone(trained_run, tmp_path):
    files = samples.judged(200)
    stem = samples.write_judged(tmp_path / "train", {n: files[n] for n in ("src", "mt", "tags")})
    given = {"task": "quality", "train": stem, "init_from": trained_run, "freeze": "body"}
    given |= {"max_steps": 60, "valid_every": 60, "optimizer": {"learning_rate": 0.005}}
    best = Trainer.from_config(**samples.small(tmp_path, **given)).train().best
    assert best["mcc"] > 0.7
    assert not {"pearson", "source_mcc"} & set(best)
    before = ModelFolder.open(trained_run).read_weights()
    after = ModelFolder.open(tmp_path / "run", 60).read_weights()
    for name, array in before.items():
        np.testing.assert_array_equal(
            after[name.replace("transformer", "estimator-reader-body")], array
        )
    (estimate,) = QualityEstimator.load(tmp_path / "run").predict(["A dog."], ["Ein Hund."])
    assert (estimate.score, estimate.source_tags, len(estimate.gap_tags)) == (None, None, 3)


def test_predict_writes_the_layout_that_it_learned_from(estimator, loaded):
    source, translation = UNSEEN["src"][0], UNSEEN["mt"][0]
    result = run("predict", estimator, stdin=f"{source}\t{translation}\n\nno tab\n")
    first, blank = result.stdout.splitlines()
    score, tags, source_tags = first.split("\t")
    (wanted,) = loaded.predict([source], [translation])
    assert (float(score), blank) == (pytest.approx(wanted.score, abs=1e-4), "")
    assert (tags.split()[1::2], tags.split()[::2]) == (wanted.target_tags, wanted.gap_tags)
    assert source_tags.split() == wanted.source_tags
    assert result.returncode == 2
    assert "stdin, line 3: there are 0 tabs" in result.stderr


def test_a_terminal_gets_the_doubtful_words_in_colour(estimator, tmp_path):
    number = next(n for n, line in enumerate(UNSEEN["mt"]) if "Quatsch" in line)
    stem = samples.write_judged(tmp_path / "one", {n: [UNSEEN[n][number]] for n in ("src", "mt")})
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    arguments = command("predict", estimator, "--input", f"{stem}.src", f"{stem}.mt")
    subprocess.run(arguments, stdout=terminal, env=environment, check=True, timeout=600)
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert "\x1b[31m\x1b[1mQuatsch\x1b[0m" in shown
    assert "BAD" not in shown
