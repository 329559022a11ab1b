from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def bowl(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-2, 2, (400, 3)), columns=["a", "b", "c"])
    frame["y"] = frame["a"] ** 2 + frame["b"] + 0.2 * rng.standard_normal(400)
    frame.to_csv(tmp_path / "bowl.csv", index=False)
    return frame


def test_fit_points_to_the_flexible_model_which_predicts_better(run, bowl):
    plain = run("fit bowl.csv -t y -o plain --report plain.html --json")
    flexible = run("fit bowl.csv -t y -o curved --flexible --report curved.html --json")
    assert (plain["curved_targets"], flexible["nonlinear"]) == (["y"], True)
    assert plain["cv_r2"] < 0.6 < 0.95 < flexible["cv_r2"]
    assert "--flexible would predict" in Path("plain.html").read_text()
    page = Path("curved.html").read_text()
    assert page.index("Columns that matter") < page.index("Effect of a") < page.index("Effect of b")
    assert run("predict curved bowl.csv -o out.csv --json")["measured"]["y"]["r2"] > 0.95


def test_fit_gives_no_such_advice_for_a_linear_target(run, table):
    assert run("fit table.csv -t y -o model --json")["curved_targets"] == []


def test_impute_corrects_its_fills_unless_told_not_to(run, bowl):
    bowl.assign(y=bowl["y"].where(bowl.index % 5 > 0)).to_csv("holed.csv", index=False)
    errors = {}
    for option in ("", "--linear"):
        is_curved = run(f"impute holed.csv -o out.csv {option} --json")["nonlinear"]
        errors[is_curved] = (pd.read_csv("out.csv")["y"] - bowl["y"]).std()
    assert errors[True] < 0.6 * errors[False]
