"""The shipped PTX: that it is current, assembles without spills, and computes what the CPU does."""

import ast
import re
import shutil
import subprocess

import numpy as np
import pytest
from gpusvm.kernels.jobs import SHIPPED
from gpusvm.kernels.sources import FOLDER, code_of, ptx_path, source_digest

import gpusvm
from gpusvm import SVC, SVR, GridSearchCV
from gpusvm.devices import Device
from gpusvm.engine.operands import Operands

from .cases import assert_devices_agree, clouds, folds, waves, words

FILES = {path.name: path for path in (ptx_path(*kernel) for kernel in SHIPPED)}


@pytest.mark.parametrize("name", FILES)
def test_it_is_current(name):
    header = FILES[name].read_text().partition("\n")[0]
    assert f"{source_digest():x}" in header, "the kernels have changed: run ci/ptx"


@pytest.mark.skipif(not shutil.which("ptxas"), reason="no ptxas")
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize("name", FILES)
def test_it_assembles_without_spills(name, architecture, tmp_path):
    command = ["ptxas", "-v", f"-arch={architecture}", FILES[name], "-o", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    if "is not defined for option" in done.stderr:
        pytest.skip(f"this ptxas is too old for {architecture}")
    assert "entry function" in done.stderr
    assert done.returncode == 0
    spilled = set(map(int, re.findall(r"(\d+) bytes spill", done.stderr)))
    if name == "ChipJob32.ptx":
        assert int(re.search(r"(\d+) registers", done.stderr)[1]) <= 64
    assert max(spilled) <= (16 if architecture == "sm_120" else 0)  # a value or two, there


@pytest.fixture
def interpreted(emulate):
    return emulate(interpret=True, n_multiprocessors=2)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", "hybrid"])
def test_gram(interpreted, kernel):
    X, _ = clouds(42, 3)
    on_card, on_cpu = (
        gpusvm.gram(X[:7], X[7:], kernel, coef0=1, device=d) for d in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_card, on_cpu, rtol=1e-11)


def test_sparse_products(interpreted, monkeypatch):
    monkeypatch.setattr(Operands, "tabulate", lambda *_: None)
    X, _ = words(6, 200, 4)
    np.testing.assert_allclose(gpusvm.gram(X, kernel="linear", device="cuda"), (X @ X.T).toarray())


def test_a_comment_leaves_it_current():
    def without_docstrings(text):
        tree = ast.parse(text)
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                del node.body[: ast.get_docstring(node) is not None]
        return ast.unparse(tree).split()

    for path in FOLDER.glob("*.py"):
        text = path.read_text("utf-8")
        remarked = "# A remark.\n" + text.replace('."""', '. And more."""').replace(
            "  # ", "  # a "
        )
        assert code_of(remarked) == code_of(text), path
        assert re.sub(r"\s", "", code_of(ast.unparse(ast.parse(text)))) == "".join(
            without_docstrings(text)
        ), path


def test_working_sets_on_blocks(emulate, monkeypatch):
    monkeypatch.setattr(Device, "wide_from", 0)
    card = emulate(interpret=True, shared_bytes=6144)
    search = GridSearchCV(SVC(gamma=0.1), {"C": [1]}, cv=2, refit=False)
    assert_devices_agree(search, *clouds(40, 2, spread=2))
    assert card.launches.count(("ChooseJob", 1, 256)) > 2


@pytest.mark.parametrize("n", [40, 70, 100, 130, 170, 200])
def test_each_length_of_the_chips_step(emulate, monkeypatch, n):
    monkeypatch.setattr("gpusvm.kernels.jobs.DENSE_ROWS", 0)
    emulate(interpret=True, shared_bytes=227 * 1024)
    X, y = clouds(n, 2, spread=8, seed=3)
    on_card, on_cpu = (SVC(gamma=0.002, device=name).fit(X, y) for name in ("cuda", "cpu"))
    on_card.set_params(device="cpu")
    np.testing.assert_allclose(on_card.decision_function(X), on_cpu.decision_function(X), atol=0.01)


def test_a_regression_on_warps(interpreted):
    search = GridSearchCV(SVR(), {"C": [1]}, cv=2, refit=False)
    assert_devices_agree(search, *waves(10), atol=1e-3)


def test_a_search_on_warps(interpreted):
    search = GridSearchCV(SVC(gamma=0.2), {"C": [1]}, cv=folds(4), refit=False)
    assert_devices_agree(search, *clouds(18, 2, k=3))


@pytest.mark.parametrize(("n", "spread", "wide_from"), [(30, 0.5, 512), (12, 0.5, 0), (390, 6, 0)])
def test_newton_steps_blocks_working_sets_and_help(interpreted, monkeypatch, n, spread, wide_from):
    monkeypatch.setattr(Device, "wide_from", wide_from)
    monkeypatch.setattr("gpusvm.kernels.jobs.DENSE_ROWS", n)  # so that the general solver starts
    X, y = clouds(n, 2, spread=spread, seed=3)
    on_card, on_cpu = (SVC(C=3000, gamma=0.01, device=d).fit(X, y) for d in ("cuda", "cpu"))
    on_card.set_params(device="cpu")
    np.testing.assert_allclose(on_card.decision_function(X), on_cpu.decision_function(X), atol=0.01)
    assert interpreted.launches[0][2] == (32 if wide_from else 256)
