"""Categories of very many labels, in the command."""

import numpy as np
import pandas as pd


def test_postcodes_with_leading_zeros(run, tmp_path):
    rng = np.random.default_rng(0)
    labels, effects = rng.integers(400, size=1200), rng.normal(size=400)
    table = pd.DataFrame({"zip": [f"{25 * k:05}" for k in labels], "area": rng.normal(size=1200)})
    table["clerk"] = [f"c{k}" for k in rng.integers(200, size=1200)]
    table["price"] = effects[labels] + table.area + rng.normal(0, 0.2, 1200)
    table.to_csv(tmp_path / "t.csv", index=False)
    fit = run("fit t.csv -t price --flexible --categories -o m --report r.html --json")
    assert fit["identifiers"] == {"zip": np.sum(np.bincount(labels) > 1), "clerk": 0}
    assert fit["cv_r2"] > 0.75
    assert "no clear effect, so not used" in (tmp_path / "r.html").read_text("utf-8")
    commonest = np.bincount(labels).argmax()
    new = f"zip,area,clerk\n{25 * commonest:05},0,c1\n99999,0,x\n,0,\n"
    (tmp_path / "new.csv").write_text(new)
    run("predict m new.csv -o out.csv --report new.html")
    predicted = pd.read_csv(tmp_path / "out.csv").prediction
    np.testing.assert_allclose(predicted, [effects[commonest], 0, 0], atol=0.25)
    assert "'zip'" in run("fit t.csv -t price --categories -o m").stderr
