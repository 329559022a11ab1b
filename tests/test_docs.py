"""The code in the README and the docs runs, each page from top to bottom."""

import re
import runpy
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import matplotlib
import pytest
import typer.main
from matplotlib import pyplot
from typer.testing import CliRunner

import rankfill
from rankfill._cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name(page):
    return page.relative_to(ROOT).as_posix()


def steps(page):
    """Python blocks as text, and commands as lists of words."""
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            yield code
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith(("rankfill ", "python examples/")):
                yield shlex.split(line, comments=True)


@pytest.fixture(scope="module")
def example_tables(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("tables")):
        runpy.run_path(ROOT / "examples" / "tables.py", run_name="__main__")
    return folder


@pytest.fixture
def scratch(example_tables, tmp_path, monkeypatch):
    """Work in a folder that holds the examples' tables."""
    shutil.copytree(example_tables, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", [p for p in PAGES if any(steps(p))], ids=name)
@pytest.mark.usefixtures("scratch")
def test_code_runs(page):
    names = {"__name__": "__main__"}
    for step in steps(page):
        if isinstance(step, str):
            exec(compile(step, name(page), "exec"), names)
        elif step[0] == "python":
            runpy.run_path(ROOT / step[1], run_name="__main__")
        else:
            result = CliRunner().invoke(app, step[1:], catch_exceptions=False)
            assert result.exit_code == 0, f"{shlex.join(step)}\n{result.output}"


@pytest.mark.parametrize(
    ("script", "finding"),
    [
        ("spectra", r"Most unusual: sample 158, above all at 9[45]\d nm"),
        ("census", r"reports: 24\d\nMean of all towns: 2[01]\d"),
        ("genes", "Chosen: " + " ".join(f"G{j:03}" for j in range(1, 11))),
    ],
    ids=lambda value: value[:7],
)
@pytest.mark.usefixtures("scratch")
def test_examples_find_what_was_simulated(script, finding, capsys):
    runpy.run_path(ROOT / "examples" / f"{script}.py")
    assert re.search(finding, capsys.readouterr().out)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.M)


def leads_somewhere(link, folder):
    """The file exists and has the anchor, which is a heading as GitHub spells it."""
    path, _, anchor = link.partition("#")
    if not (anchor and (folder / path).is_file()):
        return (folder / path).is_file()
    headings = re.findall(r"^#+ (.*)", prose(folder / path), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!\w+:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    links = [page.name + link if link.startswith("#") else link for link in links]
    assert [link for link in links if not leads_somewhere(link, page.parent)] == []


def test_a_missing_page_or_anchor_is_noticed():
    links = ["README.md#limits", "README.md#no-such-heading", "no-such-page.md#limits"]
    assert [leads_somewhere(link, ROOT) for link in links] == [True, False, False]


def test_the_pages_that_the_source_names_exist():
    texts = [path.read_text(encoding="utf-8") for path in ROOT.glob("src/**/*.py")]
    links = re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", "\n".join(texts))
    assert [link for link in links if not leads_somewhere(link, ROOT)] == []


def test_the_api_page_has_every_public_name():
    text = (ROOT / "docs" / "reference" / "api.rst").read_text(encoding="utf-8")
    documented = set(re.findall(r"^\.\. auto\w+:: (?:rankfill\.)?(\w+)$", text, re.MULTILINE))
    assert documented == set(dir(rankfill)) - {"__version__"}


def test_reference_names_every_option():
    text = (ROOT / "docs" / "reference" / "command-line.md").read_text(encoding="utf-8")
    commands = typer.main.get_command(app).commands.values()
    options = {flag for c in commands for p in c.params for flag in p.opts + p.secondary_opts}
    documented = set(re.findall(r"--[a-z-]+", text))
    assert {flag for flag in options if flag.startswith("--")} - documented == set()
