"""The shipped PTX, and what importing the package does."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from gpusvm.kernels.sources import PTX_FOLDER, source_digest

ROOT = Path(__file__).parents[1]
JOBS = ["GramJob", "SolveJob", "DecideJob"]


@pytest.mark.parametrize("job", JOBS)
def test_the_ptx_is_current(job):
    header = (PTX_FOLDER / f"{job}.ptx").read_text().partition("\n")[0]
    assert f"{source_digest():x}" in header, "the kernels have changed: run ci/ptx"


@pytest.mark.skipif(not shutil.which("ptxas"), reason="no ptxas")
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("job", JOBS)
def test_the_ptx_assembles(job, architecture, tmp_path):
    command = [
        "ptxas",
        "-v",
        f"-arch={architecture}",
        PTX_FOLDER / f"{job}.ptx",
        "-o",
        tmp_path / "out",
    ]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert f"entry function '{job}'" in log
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
