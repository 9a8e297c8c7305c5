"""The examples in the README and the docs run, and the docs name everything that is public."""

import inspect
import os
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import typer.main

from gpusvm.cli.app import app
from gpusvm.studies.suite.plan import Plan

ROOT = Path(__file__).parents[1]
PAGES = {
    page: page.read_text("utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def examples(language):
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page, text in PAGES.items()
        for number, code in enumerate(re.findall(rf"```{language}\n(.*?)```", text, re.S))
    ]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", examples("python"))
def test_python(code, capsys):
    if "distributed" in code:
        pytest.importorskip("distributed")
    exec(code, {"__name__": "__main__"})
    assert capsys.readouterr().out


@pytest.mark.parametrize("code", examples("console"))
def test_commands(code):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    for line in code.splitlines():
        program, *arguments = shlex.split(line, comments=True)
        command = [sys.executable, *["-m", program] * (program == "gpusvm"), *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("code", examples("toml"))
def test_suites(code):
    Path("suite.toml").write_text(code)
    assert Plan.read(Path("suite.toml")).datasets


@pytest.mark.parametrize("module", ["", ".features", ".optimizers", ".stats", ".studies"])
def test_the_reference_has_every_name_and_no_stale_parameter(module):
    package = import_module(f"gpusvm{module}")
    for name in package.__all__:
        found = re.search(rf"`{name}(?:\((.*?)\))?`", PAGES[ROOT / "docs/api.md"])
        assert found, name
        for parameter in re.findall(r"\w+", found[1] or ""):
            assert parameter in inspect.signature(getattr(package, name)).parameters


def test_every_option_is_explained():
    commands = typer.main.get_command(app).commands.values()
    options = {flag for command in commands for one in command.params for flag in one.opts}
    mentioned = set(re.findall(r"--[\w-]+", "".join(PAGES.values())))
    assert {flag for flag in options if flag.startswith("--")} <= mentioned


def test_links():
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
            slugs = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
            assert not anchor or anchor in slugs, (page, path, anchor)
