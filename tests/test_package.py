"""The shipped PTX, and what importing the package does."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from gpusvm.kernels.jobs import SHIPPED
from gpusvm.kernels.sources import ptx_path, source_digest

ROOT = Path(__file__).parents[1]
FILES = {path.name: path for path in (ptx_path(*kernel) for kernel in SHIPPED)}


@pytest.mark.parametrize("name", FILES)
def test_the_ptx_is_current(name):
    header = FILES[name].read_text().partition("\n")[0]
    assert f"{source_digest():x}" in header, "the kernels have changed: run ci/ptx"


@pytest.mark.skipif(not shutil.which("ptxas"), reason="no ptxas")
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize("name", FILES)
def test_the_ptx_assembles(name, architecture, tmp_path):
    command = [
        "ptxas",
        "-v",
        f"-arch={architecture}",
        FILES[name],
        "-o",
        tmp_path / "out",
    ]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "entry function" in log
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}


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
