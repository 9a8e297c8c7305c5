"""scikit-learn's own tests of its SVMs and searches, run on our classes.

docs/differences.md explains each group of failures.
"""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpusvm import (
    LSSVC,
    LSSVR,
    SVC,
    SVR,
    AccuracyWeightedEnsemble,
    GridSearchCV,
    NeuroFuzzyClassifier,
    RandomizedSearchCV,
    SearchCV,
    features,
)

FILES = "sklearn.svm.tests.test_svm", "sklearn.model_selection.tests.test_search"
# scikit-learn's own SVC and SVR are exempt from these.
EXEMPT = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
PRIVATE = {
    "test_custom_run_search", "test_gamma_scale", "test_svc_raises_error_internal_representation",
    "test_tweak_params",
}  # fmt: skip
SPACE = {"C": [0.1, 1.0]}


def test_nine_tenths_of_them_pass(tmp_path):
    (tmp_path / "pytest.ini").touch()
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.swap", "-p", "no:cacheprovider"]
    command += ["-c", tmp_path / "pytest.ini", "--junitxml", tmp_path / "run.xml", "--pyargs"]
    subprocess.run([*command, *FILES], cwd=Path(__file__).parents[1], capture_output=True)
    cases = ElementTree.parse(tmp_path / "run.xml").findall(".//testcase")
    ran = [
        case for case in cases if case.find("skipped") is None and case.get("name") not in PRIVATE
    ]
    failed = [
        c.get("name") for c in ran if c.find("failure") is not None or c.find("error") is not None
    ]
    assert len(ran) > 200
    assert len(failed) <= 0.1 * len(ran), failed


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@parametrize_with_checks(
    [
        SVC(),
        SVC(probability=True),
        SVC(kernel="precomputed"),
        SVR(),
        SVC(kernel="hybrid"),
        LSSVC(),
        LSSVR(),
        AccuracyWeightedEnsemble(),
        NeuroFuzzyClassifier(),
        *(getattr(features, name)() for name in features.__all__),
        GridSearchCV(SVC(), SPACE, cv=2, error_score="raise"),
        GridSearchCV(SVR(), SPACE, cv=2, error_score="raise"),
        RandomizedSearchCV(SVC(), SPACE, n_iter=2, cv=2, error_score="raise", random_state=0),
        SearchCV(SVC(), SPACE, max_evals=4, cv=2, error_score="raise", random_state=0),
    ],
    expected_failed_checks=lambda _: dict.fromkeys(EXEMPT, "a weight multiplies C, as in LIBSVM"),
)
def test_estimator_checks(estimator, check):
    check(estimator)
