"""Everything that can be called from Python, beside its usual alternative."""

import pytest

from .calls import CALLS
from .peers import record

QUICK = "fit 300 x 20", "predict 1 row", "predict 10,000 rows", "read CSV, 200 x 12"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CALLS)
def test_call(benchmark, pytestconfig, name):
    if pytestconfig.option.quick and name not in QUICK:
        pytest.skip("not in the quick form")
    runs, target, gap = CALLS[name]()
    record(benchmark, pytestconfig, name, target, runs.pop("gpusvm"), runs, gap, "calls")
