"""What importing the package does, and the script for a machine with a card."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_a_cpu_search_imports_nothing_of_cuda():
    script = (
        "import sys, gpusvm\n"
        "assert 'sklearn' not in sys.modules\n"
        "gpusvm.GridSearchCV(gpusvm.SVC(), {}, cv=2).fit([[0], [1], [2], [3]], [0, 1, 0, 1])\n"
        "print(sorted({'cupy', 'cuml', 'numba.cuda', 'kernels'} & set(sys.modules)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "[]"


def test_the_gpu_script_rehearses(tmp_path):
    pytest.importorskip("greenlet")
    out, steps = tmp_path, ["wheat_pso", "gram", "one_fit", "c_path", "memcheck"]
    command = [sys.executable, "-m", "benchmarks.gpu", "--rehearse", "--out", out, "--only", *steps]
    subprocess.run(command, cwd=ROOT, check=True)
    results = json.loads((out / "results.json").read_text())
    assert [results[step]["outcome"] for step in steps] == ["passed"] * len(steps)
    figures = results["wheat_pso"]["figures"]
    assert (figures["data"], figures["scikit-learn_gap"]) == ("generated", 0)
    assert figures["profile"]["launches of ChipJob"] > 0
    assert "seconds" not in json.dumps(figures)
    assert not list(out.glob("*.npz"))  # only a step that fails leaves its input


LAYERS = [
    "cli", "studies", "report", "storage", "tables", "models stats", "search",
    "svm features sweeps", "optimizers", "engine", "devices", "kernels parameters sharing",
]  # fmt: skip


def test_imports_run_one_way():
    depth = {name: place for place, layer in enumerate(LAYERS) for name in layer.split()}
    for path in [*ROOT.glob("gpusvm/*/**/*.py"), *ROOT.glob("kernels/*.py")]:
        own = path.relative_to(ROOT).as_posix().removeprefix("gpusvm/").partition("/")[0]
        for other in re.findall(
            r"^\s*(?:from|import) gpusvm\.(\w+)", path.read_text("utf-8"), re.M
        ):
            assert other == own or depth[other] > depth[own], (path, other)


def test_it_compiles_where_nothing_can_be_written(monkeypatch):
    from gpusvm.kernels.caching import cached

    monkeypatch.setattr(
        "numba.core.caching._CacheLocator.ensure_cache_path", lambda _: os.mkdir(ROOT)
    )
    compiled = cached()(lambda x: x + 1)
    assert (compiled(1), compiled.stats.cache_path) == (2, None)
