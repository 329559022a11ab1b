"""The report says what is so, and opens offline in a real browser."""

import html
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

from rankfill import load
from rankfill._cli.app import app
from rankfill.datasets import low_rank, uneven_mask

MARKUP = '<img src="x.png" onerror="console.error(1)"> $a_{$'
EVERYWHERE = ["Unusual rows", "Map of missing values"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A table with a wrong cell, a thin column, and markup wherever a user's text can be."""
    complete = pd.DataFrame(
        low_rank((100, 10), 2, noise=0.1)[0], columns=[*"abcdefgh", "y", "thin"]
    )
    table = complete.where(uneven_mask(complete.shape, rate=0.7)).assign(y=complete.y)
    table.loc[41, list("abcdefgh")] = complete.loc[41] + np.eye(10)[3] * 3
    table.loc[8:, "thin"] = np.nan
    table["noise"] = np.random.default_rng(0).normal(size=100)
    table["kind"] = np.resize([MARKUP, "plain"], 100)
    table.index = [f"<b>{i}</b>" for i in range(100)]
    folder = tmp_path_factory.mktemp("report")
    table.rename(columns={"y": MARKUP}).to_csv(folder / "table.csv")
    return folder


def write(folder, command, *words):
    page = folder / "page.html"
    line = [command, folder / "table.csv", *words, "--report", page]
    result = CliRunner().invoke(app, list(map(str, line)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return page.read_text(encoding="utf-8")


def section(page, name):
    return html.unescape(re.search(f'<section id="{name}">(.*?)</section>', page, re.DOTALL)[1])


def titles(page):
    return re.findall('<img alt="(.*?)"', page)


@pytest.fixture(scope="module")
def regression(folder):
    return write(folder, "fit", "-t", MARKUP, "--drop", "noise", "-o", folder / "model")


def test_begins_with_how_good_and_what_to_distrust(regression, folder):
    assert regression.index('id="distrust"') < regression.index("<figure>")
    quality, doubts = section(regression, "quality"), section(regression, "distrust")
    assert f"R² {load(folder / 'model').cv_r2_:.3f}" in quality
    assert "Mean imputation followed by ridge regression does worse" in quality
    assert re.search("1 row unlike the others: '<b>41</b>': .* its limit, most in 'd'", doubts)
    assert "'thin'" in doubts
    assert "is not predicted" not in doubts
    assert "Not in the model: 'noise'." in html.unescape(regression)


def test_says_when_a_model_is_no_good(folder):
    page = write(folder, "fit", "-t", "noise", "-o", folder / "useless")
    assert "Most of the variation in 'noise' is not predicted" in section(page, "distrust")


@pytest.mark.parametrize(
    ("words", "figures", "sentence"),
    [
        ("impute -o -", ["Observed and imputed values"], "mean imputation gives"),
        ("pca -k 2", ["Scores", "Explained variance", "Loadings"], "2 components explain"),
        ("pca --nonzero 3", ["Scores", "Loadings"], "ordinary PCA on all"),
    ],
)
def test_has_the_plots_that_apply(folder, words, figures, sentence):
    command, *options = words.split()
    page = write(folder, command, "-o", folder / "out", *options)
    assert titles(page) == figures + EVERYWHERE + ["Map of outliers"] * (command == "impute")
    assert sentence in section(page, "quality")


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_opens_in_chromium_without_errors_or_requests(regression, tmp_path):
    (path := tmp_path / "page.html").write_text(regression, encoding="utf-8")
    requests, complaints = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(offline=True).new_page()
        page.on("request", lambda request: requests.append(request.url))
        # A load that the page's own policy blocks shows here, and not as a request.
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.goto(path.as_uri())
        drawn = page.eval_on_selector_all("img", "all => all.map(i => [i.alt, i.naturalWidth])")
        heading = page.inner_text("h1")
        browser.close()
    own = ["Predicted against observed", "Coefficients", "Cross-validation curve", "Loadings"]
    assert [title for title, _ in drawn] == [*own, *EVERYWHERE, "Map of outliers"]
    assert all(width > 0 for _, width in drawn)
    assert MARKUP in heading
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
