"""With metadata routing on, weights go where scikit-learn sends them."""

import numpy as np
import pytest
import sklearn
from sklearn import model_selection, svm
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import gpusvm

from .cases import both_searches, clouds, split_scores

pytestmark = pytest.mark.skipif(
    "enable_metadata_auto_requests" not in sklearn.get_config(), reason="needs scikit-learn 1.10"
)
X, y = clouds(120, 5, spread=0.5)
WEIGHTS = np.where(y, 3, 0.4) * np.linspace(0.5, 1.5, 120)


@pytest.fixture(autouse=True)
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def compare(model, grid, path, fit=None, **options):
    fit = fit or {"sample_weight": WEIGHTS}
    ours, theirs = both_searches(model, grid, X, y, fit, refit=False, cv=3, **options)
    np.testing.assert_allclose(split_scores(ours), split_scores(theirs), atol=1e-3)
    assert ours.path_ == path
    return ours


def scaled(last):
    return Pipeline([("scale", StandardScaler()), ("svm", last)])


@pytest.mark.parametrize("name", ["SVC", "SVR"])
@pytest.mark.parametrize("wrap", [scaled, lambda last: last])
@pytest.mark.parametrize("searches", [gpusvm, model_selection])
def test_weights_need_no_request(name, wrap, searches):
    found, expected = (
        home.cross_val_score(
            wrap(getattr(models, name)(tol=1e-6)), X, y, params={"sample_weight": WEIGHTS}
        )
        for home, models in ((searches, gpusvm), (model_selection, svm))
    )
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("name", ["LSSVC", "AccuracyWeightedEnsemble", "NeuroFuzzyClassifier"])
def test_other_models_take_weights_for_their_scores(name):
    model, train, test = getattr(gpusvm, name)(), np.arange(80), np.arange(80, 120)
    model.set_params(**{"random_state": 0} if "random_state" in model.get_params() else {})
    options = {"cv": [(train, test)], "params": {"sample_weight": WEIGHTS}}
    right = model.fit(X[train], y[train]).predict(X[test]) == y[test]
    expected = np.average(right, weights=WEIGHTS[test])
    assert gpusvm.cross_val_score(model, X, y, **options) == pytest.approx([expected])


def test_swapped_transformers_get_what_they_ask_for():
    declines = StandardScaler().set_fit_request(sample_weight=False)
    steps = [StandardScaler(), declines, MinMaxScaler(), "passthrough"]
    for first in steps[0], steps[2]:
        compare(scaled(svm.SVC(tol=1e-6)).set_params(scale=first), {"scale": steps}, "batched")


@pytest.mark.parametrize("method", ["set_fit_request", "set_score_request"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_swapped_svm_declines_weights(method):
    declines = getattr(svm.SVC(tol=1e-6), method)(sample_weight=False)
    compare(scaled(svm.SVC()), {"svm": [svm.SVC(tol=1e-6), declines]}, "mixed")


def test_a_swapped_svm_asks_for_weights():
    declines = svm.SVC(tol=1e-6).set_fit_request(sample_weight=False)
    search = compare(scaled(declines), {"svm": [svm.SVC(tol=1e-6), declines]}, "mixed")
    assert np.ptp(search.cv_results_["mean_test_score"]) > 0.01


def test_weights_under_other_names():
    last = svm.SVC(tol=1e-6).set_fit_request(sample_weight="a").set_score_request(sample_weight="b")
    fit = {"a": WEIGHTS, "b": WEIGHTS[::-1]}
    compare(last, {"C": [1, 10]}, "batched", fit)
    compare(scaled(last), {"svm__C": [1, 10]}, "joblib", fit)
