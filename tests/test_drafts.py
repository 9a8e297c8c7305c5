"""What a killed write leaves behind goes with the next write to that folder."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

from gpusvm.report.document import Report
from gpusvm.report.folder import write_report
from gpusvm.storage.drafts import draft_folder, replacing

KILLED = """
import os, pathlib, sys
from gpusvm.storage.drafts import replacing
with replacing(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    os._exit(9)
"""


def write(path):
    with replacing(path) as draft:
        draft.write_text("whole")


def hidden(folder):
    return {path.name for path in folder.glob(".*")}


def test_a_killed_write_is_cleared_by_the_next(tmp_path):
    write(tmp_path / "a")
    subprocess.run([sys.executable, "-c", KILLED, tmp_path / "a"], cwd=Path(__file__).parents[1])
    assert (len(hidden(tmp_path)), (tmp_path / "a").read_text()) == (1, "whole")
    write(tmp_path / "b")
    assert hidden(tmp_path) == set()


def test_a_draft_in_use_is_kept(tmp_path):
    abroad = tmp_path / ".draft-00000000-999999999-00000000"
    abroad.mkdir()
    with draft_folder(tmp_path) as ours:
        write(tmp_path / "a")
        assert hidden(tmp_path) == {ours.name, abroad.name}
    os.utime(abroad, (0, 0))
    write(tmp_path / "a")
    assert hidden(tmp_path) == set()


def test_a_report_clears_drafts_but_not_the_users_folders(tmp_path):
    for folder, name in {".draft-x1y2z3_4": "results.csv", ".draft-chapter1": "text.md"}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / name).touch()
    write_report(Report("Trial", [], [], {}, pd.DataFrame({"a": [1]}), []), tmp_path)
    assert hidden(tmp_path) == {".draft-chapter1"}
