import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from scipy.stats import loguniform
from sklearn import decomposition, feature_selection, manifold, preprocessing
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline

import gpusvm
from gpusvm import SVC, features, load, save
from gpusvm.features.encoder import SpreadScaler, TableEncoder
from gpusvm.optimizers import DE
from gpusvm.storage import files
from gpusvm.tables.model import Schema, TableModel

from .cases import clouds, with_int32_indices, words

X, y = clouds(45, 4, k=3, spread=2)
NUMBERS = pd.DataFrame(X, columns=list("abcd"))
MIXED = NUMBERS.assign(a=NUMBERS.a.mask(y == 1), soil=np.array(["clay", "sand"])[np.arange(45) % 2])
KEPT = Path(__file__).parent / "kept"


def behind(*steps):
    return make_pipeline(*steps, SVC()), NUMBERS, y


def routed(encoder, **options):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    router = make_column_transformer((numbers, ["a", "b"]), (encoder, ["soil"]), **options)
    return make_pipeline(router, SVC()), MIXED, y


MODELS = {
    "svc": (SVC(probability=True, random_state=0), X, np.array(["oat", "rye", "blé"])[y]),
    "svr": (gpusvm.SVR(kernel="hybrid"), X, X[:, 0]),
    "sparse": (SVC(kernel="linear"), *words(20, 300)),
    "precomputed": (SVC(kernel="precomputed"), X @ X.T, y),
    "lssvc": (gpusvm.LSSVC(), X, y),
    "lssvr": (gpusvm.LSSVR(), X, X[:, 0]),
    "ensemble": (gpusvm.AccuracyWeightedEnsemble(), X, y),
    "fuzzy": (gpusvm.NeuroFuzzyClassifier(max_iter=3), X, y),
    "their svc": (sklearn.svm.SVC(kernel="poly", class_weight={0: 2}), NUMBERS, y),
    "their binary svc": (sklearn.svm.SVC(), X, y > 0),
    "their sparse svc": (sklearn.svm.SVC(), with_int32_indices(words(20, 300)[0]), words(20)[1]),
    "their svr": (sklearn.svm.SVR(), X, X[:, 0]),
    "grid": (
        gpusvm.GridSearchCV(
            sklearn.svm.SVC(),
            [{"C": np.logspace(0, 1, 2)}, {"kernel": ["linear"]}],
            cv=RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
            scoring="f1_macro",
        ),
        X,
        y,
    ),
    "swarm": (
        gpusvm.SearchCV(
            SVC(), {"C": loguniform(1, 9)}, optimizer=DE(4), max_evals=8, random_state=0
        ),
        X,
        y,
    ),
    "scalers": behind(
        preprocessing.StandardScaler().set_output(transform="pandas"),
        preprocessing.RobustScaler(),
        preprocessing.MinMaxScaler(),
        preprocessing.MaxAbsScaler(),
        preprocessing.QuantileTransformer(n_quantiles=9),
        preprocessing.Normalizer(),
    ),
    "projections": behind(
        feature_selection.VarianceThreshold(),
        feature_selection.SelectKBest(feature_selection.f_regression, k=3),
        decomposition.PCA(3, whiten=True),
        decomposition.TruncatedSVD(2, random_state=0),
    ),
    "isomap": behind(manifold.Isomap(n_neighbors=20)),
    "ltsa": behind(manifold.LocallyLinearEmbedding(n_neighbors=20, method="ltsa")),
    "embeddings": behind(features.DOSC(1), features.ClassicalMDS(3), features.LaplacianEigenmaps()),
    "selectors": behind(
        TableEncoder(selector=features.MRMR(4)),
        SpreadScaler(),
        features.ReliefF(4),
        features.MRMR(4),
        features.BinnedTest(3),
        features.CuckooSelector(2, n_iter=3, random_state=0),
        features.JenksBinner(),
    ),
    "one hot": routed(preprocessing.OneHotEncoder(drop="first"), remainder="passthrough"),
    "ordinal": routed(preprocessing.OrdinalEncoder(), remainder=preprocessing.MinMaxScaler()),
    "text imputer": routed(
        make_pipeline(SimpleImputer(strategy="most_frequent"), preprocessing.OneHotEncoder())
    ),
}


def answers(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


def fitted(name):
    if name == "table":
        schema = Schema.of(MIXED)
        pipeline = make_pipeline(TableEncoder([4]), gpusvm.SVR())
        return TableModel(pipeline.fit(schema.encode(MIXED), X[:, 1]), schema, "b"), MIXED
    model, rows, target = MODELS[name]
    return clone(model).fit(rows, target), rows


def write_kept():
    """Make the file that a new format version must go on opening."""
    models = {name: fitted(name) for name in [*MODELS, "table"]}
    stored = {name: (model, answers(model, rows)[:5]) for name, (model, rows) in models.items()}
    save(stored, KEPT / f"models-{files.VERSION}.gpusvm")


@pytest.mark.parametrize("name", [*MODELS, "table"])
def test_a_model_comes_back_as_it_was(name, tmp_path):
    model, rows = fitted(name)
    save(model, tmp_path / "m")
    again = load(tmp_path / "m")
    assert (again.predict(rows) == pytest.approx(model.predict(rows))) is True
    np.testing.assert_allclose(answers(again, rows), answers(model, rows), atol=1e-6)
    if name != "table":
        refitted = clone(again).fit(rows, MODELS[name][2])
        assert refitted.score(rows, MODELS[name][2]) == pytest.approx(
            model.score(rows, MODELS[name][2]), abs=0.01
        )


def test_a_search_keeps_its_results(tmp_path):
    search, _ = fitted("grid")
    save(search, tmp_path / "m")
    again = load(tmp_path / "m")
    pd.testing.assert_frame_equal(pd.DataFrame(again.cv_results_), pd.DataFrame(search.cv_results_))
    assert (again.best_params_, again.score(X, y)) == (search.best_params_, search.score(X, y))


@pytest.mark.filterwarnings("ignore:The `probability` parameter")
def test_probabilities_of_scikit_learns_svc(tmp_path):
    theirs = sklearn.svm.SVC(probability=True, random_state=0).fit(X, y)
    save(theirs, tmp_path / "m")
    np.testing.assert_allclose(
        load(tmp_path / "m").predict_proba(X), theirs.predict_proba(X), atol=0.01
    )


def test_the_kept_file_opens():
    """It was written with scikit-learn 1.6.1."""
    stored = load(KEPT / "models-1.gpusvm")
    assert len(stored) == 24
    for name, (model, expected) in stored.items():
        rows = MIXED if name == "table" else MODELS[name][1]
        np.testing.assert_allclose(answers(model, rows)[:5], expected, atol=1e-5, err_msg=name)


@pytest.fixture
def path(tmp_path):
    save(SVC().fit(X, y), tmp_path / "m.gpusvm")
    return tmp_path / "m.gpusvm"


def rewrite(path, change):
    arrays = dict(np.load(path))
    text = change(arrays["manifest"].tobytes().decode())
    with path.open("wb") as file:
        np.savez(file, **arrays | {"manifest": np.frombuffer(text.encode(), np.uint8)})


def test_any_damage_is_refused_or_harmless(path):
    whole, expected, n_refused = path.read_bytes(), load(path).decision_function(X), 0
    for place in range(0, len(whole), 37):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(load(path).decision_function(X), expected)
            except ValueError as error:
                n_refused += "is damaged" in str(error) or pytest.fail(str(error))
    assert n_refused > 1.5 * len(whole) / 37


def test_a_newer_file(path):
    rewrite(path, lambda text: json.dumps(json.loads(text) | {"version": 2}))
    with pytest.raises(ValueError, match="newer gpusvm, in format version 2"):
        load(path)


@pytest.mark.parametrize(
    ("old", "new"), [("gpusvm.SVC", "pathlib.Path"), ('"n_classes", 3', '"n_classes", 9')]
)
def test_a_file_cannot_name_other_classes_or_sizes(path, old, new):
    rewrite(path, lambda text: text.replace(old, new))
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_pickles_are_never_opened(path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (path.with_name("ran"),)

    with zipfile.ZipFile(path, "a") as archive, archive.open("extra.npy", "w") as file:
        np.save(file, np.array([Touch()]))
    for content in path.read_bytes(), pickle.dumps(Touch()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            load(path)
    assert not path.with_name("ran").exists()


def test_a_failed_save_keeps_the_earlier_file(path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(ValueError, match="<lambda> cannot be saved"):
        save(SVC(kernel=lambda a, b: a @ b.T).fit(X, y), path)
    with pytest.raises(ValueError, match="make_column_selector cannot be saved"):
        save(make_column_transformer(("drop", make_column_selector("a"))).fit(MIXED), path)
    with pytest.raises(NotFittedError):
        save(SVC(), path)
    monkeypatch.setattr("os.fsync", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        save(SVC(C=9).fit(X, y), path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])
