"""The metrics, against scikit-learn's and SciPy's."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from kerasmt.metrics import classification_metrics


@pytest.mark.parametrize("seed", range(5))
def test_figures_equal_the_usual_libraries(seed):
    random = np.random.default_rng(seed)
    true, predicted = random.integers(0, 3, 40), random.integers(0, 4, 40)
    confusion = metrics.confusion_matrix(true, predicted, labels=range(5))
    assert classification_metrics.macro_f1(confusion) == pytest.approx(
        metrics.f1_score(true, predicted, average="macro")
    )
    assert classification_metrics.pearson(true, predicted) == pytest.approx(
        stats.pearsonr(true, predicted)[0]
    )
    assert classification_metrics.spearman(true, predicted) == pytest.approx(
        stats.spearmanr(true, predicted)[0]
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_best_cut_has_the_highest_correlation(seed):
    random = np.random.default_rng(seed)
    bad = random.integers(0, 2, 80)
    bins = random.integers(0, 7, 80) + 3 * bad
    histogram = np.stack([np.bincount(bins[bad == kind], minlength=10) for kind in (0, 1)])
    cut = classification_metrics.best_cut(histogram)
    confusion = classification_metrics.confusion_at(histogram, cut)
    best = max(metrics.matthews_corrcoef(bad, bins >= other) for other in range(1, 10))
    assert classification_metrics.matthews(confusion) == pytest.approx(best)
    f1_scores = metrics.f1_score(bad, bins >= cut, average=None)
    assert classification_metrics.f1_product(confusion) == pytest.approx(f1_scores.prod())


def test_many_labels_give_a_list_of_mistakes():
    confusion = np.eye(20) * 9
    confusion[3, 4], confusion[7, 1] = 2, 5
    lines = classification_metrics.confusion_table(
        confusion, [f"n{n}" for n in range(20)]
    ).splitlines()
    assert [line.split() for line in lines[1:]] == [["n7", "n1", "5"], ["n3", "n4", "2"]]
