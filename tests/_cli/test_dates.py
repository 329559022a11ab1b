"""Dates as predictors, in the command."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def sales(tmp_path):
    rng = np.random.default_rng(0)
    days = pd.date_range("2021-01-01", periods=240, freq="3D")
    table = pd.DataFrame({"day": days, "price": rng.normal(size=days.size)})
    table["sold"] = 3 * np.sin(2 * np.pi * days.day_of_year / 365) + table.price
    table["sold"] += rng.normal(0, 0.3, days.size)
    table.loc[5, "day"] = None
    table.to_csv(tmp_path / "sales.csv", index=False, date_format="%d/%m/%Y")
    return table


def test_fit_and_predict(run, sales, tmp_path):
    fit = run("fit sales.csv -t sold --flexible -o m --report r.html --json")
    assert fit["dates"] == {"day": ["year"]}
    assert fit["kinds"]["day"] == "date"
    assert fit["cv_r2"] > 0.95
    assert "a trend, and the cycle of the year" in (tmp_path / "r.html").read_text("utf-8")
    # With the month first, these would be in January and October.
    (tmp_path / "new.csv").write_text("day,price\n01/04/2023,0\n10/01/2023,0\n")
    run("predict m new.csv -o out.csv --report new.html")
    out = pd.read_csv(tmp_path / "out.csv")
    assert out.day.tolist() == ["01/04/2023", "10/01/2023"]
    np.testing.assert_allclose(out.prediction, [3, 0.5], atol=0.4)


def test_classes_from_a_typed_file(run, sales, tmp_path):
    sales["day"] = sales.day.dt.tz_localize("Asia/Tokyo")
    sales.assign(sold=np.where(sales.sold > 0, "many", "few")).to_parquet(tmp_path / "s.parquet")
    assert run("fit s.parquet -t sold -o m --report r.html --json")["cv_accuracy"] > 0.9
    run("predict m s.parquet -o out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").day.equals(sales.day)


def test_other_fits_pass_dates_through(run, sales, tmp_path):
    assert "--flexible would use the dates in 'day'" in run("fit sales.csv -t sold -o m").stderr
    assert "--flexible" in run("fit sales.csv -t sold --kind day=date -o m", status=2).stderr
    assert "dates" not in run("fit sales.csv -t sold --flexible --id day -o m --json")
    path = tmp_path / "sales.csv"
    path.write_text(path.read_text().replace("04/01/2021", "soon"))
    assert "'soon', cannot be read" in run("fit sales.csv -t sold --flexible -o m").stderr
