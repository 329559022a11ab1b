"""The automatic steps, in the summary and in the report."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rankfill import LowRankImputer

STEPS = pd.DataFrame(
    {
        "step": ["first", "second", "third"],
        "gain": [0.125, -0.004, np.nan],
        "kept": [True, False, True],
    }
)


def step_table():
    page = Path("page.html").read_text("utf-8")
    table = re.search("<h2>Automatic steps</h2>(.*?)</table>", page, re.DOTALL)
    rows = re.findall("<tr>(.*?)</tr>", table[1]) if table else []
    return [re.findall("<t[hd].*?>(.*?)</t[hd]>", row) for row in rows]


@pytest.mark.usefixtures("table")
def test_kept_steps_come_first_and_an_unknown_gain_is_left_out(run, monkeypatch):
    monkeypatch.setattr(LowRankImputer, "steps_", STEPS)
    text = run("impute table.csv -o out.csv --report page.html").stdout
    assert re.search(
        r"Steps +kept: first \(gain 12.5%\), third\n +not kept: second \(gain -0.4%\)\n", text
    )
    assert step_table() == [
        ["step", "gain", "kept"],
        ["first", "12.5%", "yes"],
        ["second", "-0.4%", "no"],
        ["third", "", "yes"],
    ]
    steps = run("impute table.csv -o out.csv --json")["steps"]
    assert steps[1:] == [
        {"step": "second", "gain": -0.004, "kept": False},
        {"step": "third", "gain": None, "kept": True},
    ]


@pytest.mark.usefixtures("table")
def test_without_steps_nothing_is_said(run, monkeypatch):
    monkeypatch.setattr(LowRankImputer, "steps_", STEPS[:0])
    assert "Steps" not in run("impute table.csv -o out.csv --report page.html").stdout
    assert step_table() == []
