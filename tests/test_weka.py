"""ARFF as Weka writes it, and as people type it."""

import pytest

from gpusvm import read_table

HEAD = r"""% A trial
@relation 'plots-weka.filters.Remove-R1'

@attribute 'protein \%' numeric
@ATTRIBUTE	count	INTEGER
@attribute 'leaf damage' {low,mid, 'very high','farmers\' own',grün} % as scored
@attribute sown date 'yyyy-MM-dd HH:mm'
@attribute remark string

@data
"""


@pytest.fixture
def read(tmp_path):
    def run(text):
        (tmp_path / "t.arff").write_text(text, "utf-8")
        return read_table(tmp_path / "t.arff")

    return run


def test_every_kind_of_attribute_and_row(read):
    rows = r"""12.5,3,low,'2026-04-01 08:00',fine
1e1, 4.5 , 'very high',?,'wet, 5\% lodged' % checked
% a comment
?	5	'farmers\' own'	?	"a b"
{0 7,3 ?,4 x}
1,2,grün,?,?
"""
    found = read(HEAD + rows)
    assert list(found) == ["protein %", "count", "leaf damage", "sown", "remark"]
    assert found.astype(object).where(found.notna(), None).to_numpy().tolist() == [
        [12.5, 3, "low", "2026-04-01 08:00", "fine"],
        [10, 4.5, "very high", None, "wet, 5% lodged"],
        [None, 5, "farmers' own", None, "a b"],
        [7, 0, "low", None, "x"],
        [1, 2, "grün", None, None],
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,2,huge,?,?", "huge not found .* line 11"),
        ("1,2,low", "line 11"),
        ("x,2,low,?,?", "numerical value, at line 11"),
        ("1,2,low,?,?,{3}", "Line 11 .* weight"),
        ("", "no rows"),
    ],
)
def test_refusals(read, row, cause):
    with pytest.raises(ValueError, match=cause):
        read(HEAD + row)
