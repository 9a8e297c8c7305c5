"""What importing the package does, and the script for a machine with a card."""

import json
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
    out, steps = tmp_path / "gpu.json", ["wheat_pso", "gram", "one_fit", "c_path", "memcheck"]
    command = [sys.executable, "-m", "benchmarks.gpu", "--rehearse", "--out", out, "--only", *steps]
    subprocess.run(command, cwd=ROOT, check=True)
    results = json.loads(out.read_text())
    assert [results[step]["outcome"] for step in steps] == ["passed"] * len(steps)
    assert results["wheat_pso"]["figures"] == {"data": "generated", "scikit-learn_gap": 0}
