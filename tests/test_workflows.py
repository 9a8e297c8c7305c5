"""The five studies from end to end, on small tables, and the reports that they write."""

import re
import zipfile
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_validate

from gpusvm import load, read_table, studies
from gpusvm.report.document import Figure
from gpusvm.studies.baselines import leaderboard
from gpusvm.studies.kernels import study as kernels_study
from gpusvm.studies.kernels.search import Budget
from gpusvm.studies.spectra import search as spectra_search

from .cases import clouds
from .protocol import field_trial, trial_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"max_evals": 6, "folds": 3, "repeats": 0, "verbose": False}
NESTED = QUICK | {"repeats": 1}
X, y = clouds(100, 4, k=3, spread=2)
HOSTILE = ["<script>alert(1)</script>", "=1+1", "{=1+1}", r"$\frac{$"]
TRAITS = pd.DataFrame(X, columns=HOSTILE).assign(id=[f"@L{n}" for n in range(100)])
LABELLED = TRAITS.assign(y=np.array(["<b>oat", "=rye", "_$e^$"])[y])


@pytest.fixture(autouse=True)
def small_pictures(monkeypatch):
    monkeypatch.setattr("gpusvm.report.page.DPI", 30)
    monkeypatch.setattr("gpusvm.studies.protocol.shuffles.N_SHUFFLES", 19)


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names, self.targets, self.text = set(), [], ""
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.names.add(tag)
        self.targets += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def check(report, folder, table, *titles):
    """Every report has the answer first, opens offline, keeps text as text, and has a model."""
    figures = [figure.title for figure in report.items(Figure)]
    shown = "\n".join([*figures, *report.tables])
    for title in *titles, "Held-out scores", "landscape", "Convergence", "Most useful features":
        assert title in shown
    assert not [message for message in report.warnings if "cannot" in message]
    page = Tags((folder / "report.html").read_text("utf-8"))
    assert not page.names & {"script", "link", "iframe"}
    assert all(target.startswith(("#", "data:")) for target in page.targets)
    assert (
        page.text.index("95% interval") < page.text.index("Figure 1") < page.text.index("Seed: 0")
    )
    assert (
        len(list(folder.glob("figures/*.pdf")))
        == len(list(folder.glob("figures/*.png")))
        == len(figures)
    )
    with zipfile.ZipFile(folder / "tables.xlsx") as book:
        assert not any(re.search(rb"<f[ >]", book.read(name)) for name in book.namelist())
    scores = read_table(folder / "tables.xlsx", sheet="1 Held-out scores")
    assert scores.iloc[0, 1] == pytest.approx(report.summary["test_score"])
    assert len(pd.read_csv(folder / "results.csv")) == report.summary["n_evals"]
    assert report.summary["shuffled_p"] <= 0.05
    np.testing.assert_array_equal(
        load(folder / "model.gpusvm").predict(table), report.model.predict(table)
    )
    return page


def test_kernels(tmp_path, monkeypatch):
    monkeypatch.setattr(kernels_study, "BUDGETS", {np.inf: Budget(9, 2, 1)})
    table = TRAITS.assign(y=X[:, 0] + X[:, 1] + np.random.default_rng(0).normal(size=100))
    report = studies.kernels(
        table, "y", out=tmp_path, as_published=True, **NESTED | {"max_evals": 9}
    )
    wanted = (
        "Correlations",
        "its classes",
        "Traits by class",
        "Decision regions",
        "Misclassified",
        "ANOVA",
        "Tukey",
        "As published",
    )
    page = check(report, tmp_path, table, *wanted)
    assert all(name in page.text for name in HOSTILE)
    assert report.tables["Tuners"]["candidates"].tolist() == [9] * 5
    assert report.tables["Kernels"]["weight"].sum() == pytest.approx(1)
    missed = report.tables["Misclassified rows"]
    assert len(missed) == round(100 * (1 - report.summary["test_score"]))
    assert missed["id"].tolist() == table["id"][missed.index].tolist()


def test_the_published_protocol_ranks_by_decision_values(monkeypatch):
    monkeypatch.setattr(kernels_study, "BUDGETS", {np.inf: Budget(4, 1, 1)})
    table = TRAITS.assign(y=np.where(X[:, 0] > 0, "tall", "dwarf"))
    report = studies.kernels(table, "y", metric="roc_auc", as_published=True, **QUICK)
    published = report.tables["As published"]["AUC"]
    assert published["as published: linear SVM"] > 0.95
    assert published["as published: weighted ensemble"] > 0.9


def test_baselines(tmp_path):
    report = studies.baselines(LABELLED, "y", out=tmp_path, as_published=True, **NESTED)
    page = check(
        report,
        tmp_path,
        LABELLED,
        "Scatter matrix",
        "Andrews",
        "Variance of",
        "ROC curves",
        "Confusion",
    )
    assert "<b>oat" in page.text
    assert len(report.tables["Leaderboard"]) == 18 - 2 * any(
        "[boost]" in one for one in report.warnings
    )


def test_the_leaderboard_equals_cross_validate(monkeypatch):
    model, trial = (
        LinearDiscriminantAnalysis(),
        trial_of(LABELLED.assign(y=np.roll(y, 1) * (X[:, 0] > 0))),
    )
    monkeypatch.setattr(leaderboard, "fourteen", lambda _: {"LDA": model, "twin": model})
    found = leaderboard.leaderboard(trial, [])[0].frame.loc["LDA"]
    names = {
        "accuracy": "accuracy",
        "AUC": "roc_auc_ovr_weighted",
        "F1": "f1_weighted",
        "MCC": "matthews_corrcoef",
    }
    expected = cross_validate(
        model, trial.X[trial.train], trial.y[trial.train], cv=trial.cv, scoring=names
    )
    assert found[list(names)].tolist() == pytest.approx(
        [expected[f"test_{n}"].mean() for n in names]
    )


@pytest.mark.parametrize("study", [studies.fuzzy, studies.markers])
def test_a_study_of_a_trial_chooses_again_for_each_site(study):
    table = field_trial(np.random.default_rng(1), n_sites=3, n_lines=10)
    report = study(table, "y", max_evals=2, folds=2, verbose=False)
    assert report.answer[0].startswith("For new environments")
    assert report.tables["Scores by where"]["rows"].tolist() == [20] * 3
    assert (report.summary["n_outer_folds"], len(report.tables["Predictions"])) == (3, 60)


def spectra(target):
    rng = np.random.default_rng(0)
    values = X[:60] @ rng.normal(size=(4, 80)) + 0.3 * rng.normal(size=(60, 80))
    return pd.DataFrame(values, columns=[f"{400 + 2 * n} nm" for n in range(80)]).assign(y=target)


def test_spectra(tmp_path, monkeypatch):
    monkeypatch.setattr(spectra_search, "DIMENSIONS", (2, 4))
    table = spectra(y[:60]).assign(moisture=X[:60, 0])
    report = studies.spectra(
        table, "y", out=tmp_path, as_published=True, **QUICK | {"max_evals": 12}
    )
    check(
        report,
        tmp_path,
        table,
        "Raw and corrected",
        "curvature",
        "over k and dimension",
        "Embeddings",
        "recall",
    )
    assert len(report.tables["Chosen settings"]) == 6
    assert "left out: 'moisture'" in report.warnings[0]
    assert report.tables["As published"].iloc[1, 0] > 0.8  # shuffled labels, which DOSC leaks


def test_spectra_of_a_number_that_they_do_not_tell(monkeypatch):
    monkeypatch.setattr(spectra_search, "DIMENSIONS", (3,))
    summary = studies.spectra(
        spectra(np.sin(np.arange(60) ** 2)), "y", **QUICK | {"max_evals": 12}
    ).summary
    assert (summary["task"], summary["test_score"] < 0.2) == ("regression", True)


def test_fuzzy(tmp_path, capfd):
    table = LABELLED.assign(
        **{"y-spots": np.where(np.arange(100) % 9, y > 0, np.nan), "date": np.arange(100) % 4}
    )
    report = studies.fuzzy(table, "y", out=tmp_path, as_published=True, **QUICK)
    check(
        report,
        tmp_path,
        table,
        "Feature ranking",
        "Selection frequency",
        "Membership",
        "sample size",
        "Selection time",
    )
    assert "lbfgs" not in capfd.readouterr().err + "".join(report.warnings)
    assert report.summary["columns"]["date"] == "category"
    assert any("'y-spots' are named after the target" in one for one in report.warnings)
    assert set(report.tables["Rules"]["then"]) == set(table.y)


def lines(n_lines, n_rows):
    rng = np.random.default_rng(0)
    markers = pd.DataFrame(rng.integers(1, 3, (n_lines, 24))).add_prefix("m").rename_axis("line")
    line = np.arange(n_rows) % n_lines
    signal = 3 * markers.m5.to_numpy()[line] + 0.3 * rng.normal(size=n_rows)
    return pd.DataFrame({"line": line, "height": rng.normal(size=n_rows), "y": signal}), markers


def test_markers(tmp_path):
    traits, markers = lines(50, 100)
    options = {
        "markers": markers[1:],
        "group": "line",
        "as_published": True,
        **QUICK,
        "max_evals": 4,
    }
    report = studies.markers(traits, "y", out=tmp_path, **options)
    check(report, tmp_path, traits.join(markers, "line"), "by selector", "Tuned settings")
    assert "have no markers, and are left out: '0'" in report.warnings[0]
    assert len(report.tables["Inputs x selectors x models"]) == 45
    assert report.tables["Ranked markers"].index[0] == "m5"
    assert len(report.tables["Predictions for each line"]) == 49
    assert report.summary["markers_only_score"] < 0.5


def test_markers_of_replicated_lines_by_site(tmp_path):
    traits, markers = lines(60, 360)
    table = (
        markers.loc[traits.line]
        .reset_index(drop=True)
        .assign(y=traits.line % 2, site=["../wet"] * 180 + ["dry"] * 180)
    )
    report = studies.markers(
        table, "y", by="site", as_published=True, out=tmp_path, **QUICK | {"max_evals": 4}
    )
    assert sorted(path.name for path in tmp_path.glob("parts/*")) == ["01-wet", "02-dry"]
    for part in report.parts.values():
        assert part.summary["n_units"] == 60
        assert len(part.tables["Inputs x selectors x models"]) == 21
        assert part.summary["cv_score"] < 0.8 < part.tables["As published"].iloc[0, 0]
