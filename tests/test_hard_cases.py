"""The shared collection of inputs on which other SVMs have failed, where it is present."""

import importlib.util
import warnings

import numpy as np
import pytest
import sklearn.svm

import gpusvm

from .cases import DATA

PATH = DATA.parent / "hard_cases.py"
if not PATH.is_file():
    pytest.skip("../shared/hard_cases.py is absent", allow_module_level=True)
spec = importlib.util.spec_from_file_location("hard_cases", PATH)
hard = importlib.util.module_from_spec(spec)
spec.loader.exec_module(hard)


def run(library, name, case):
    model = getattr(library, "SVR" if name.startswith("svr_") else "SVC")(**case.get("params", {}))
    if "grid" not in case:
        return model.fit(case["X"], case["y"], **case.get("fit", {}))
    kind = gpusvm.GridSearchCV if library is gpusvm else sklearn.model_selection.GridSearchCV
    return kind(model, case["grid"], cv=case["cv"], scoring=case.get("scoring")).fit(
        case["X"], case["y"]
    )


@pytest.mark.parametrize("name", hard.CASES)
def test_case(name):
    case = hard.CASES[name]()
    if case["expect"] == hard.ERROR:
        with pytest.raises(ValueError, match="overflows|NaN"):
            run(gpusvm, name, case)
        return
    with warnings.catch_warnings(record=True, action="always") as caught:
        ours = run(gpusvm, name, case)
    found = ours.predict(case.get("X_test", case["X"]))
    if case["expect"] == hard.WARN:
        assert caught
        return
    reference = case | case.get("reference", {})
    with warnings.catch_warnings(action="ignore"):
        theirs = run(sklearn.svm, name, reference)
    rows = reference.get("X_test", reference["X"])
    if name.startswith("svr_"):
        np.testing.assert_allclose(found, theirs.predict(rows), atol=0.01)
        return
    assert np.mean(found == theirs.predict(rows)) >= 0.99
    values = ours.decision_function(case.get("X_test", case["X"]))
    np.testing.assert_allclose(values, theirs.decision_function(rows), atol=0.02)
    if "grid" in case:
        assert ours.best_params_ == theirs.best_params_
        np.testing.assert_allclose(
            *(s.cv_results_["mean_test_score"] for s in (ours, theirs)), atol=0.02
        )
