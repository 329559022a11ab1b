"""`rankfill demo`: `fit` and `predict` on a real table with holes punched in it."""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rankfill
from rankfill._cli import files, fit, predict
from rankfill._cli.console import Summary, working
from rankfill._cli.options import ClusterOptions, ModelOptions
from rankfill._io.options import ReadOptions
from rankfill._io.reader import read_table
from rankfill._io.writer import Output, write_table
from rankfill.datasets import uneven_mask

_TARGET = "worst concave points"


def run(report: Path) -> Summary:
    """Print our errors on new rows beside those of HSVT and of mean filling."""
    complete = load_breast_cancer(as_frame=True).data
    y = complete.pop(_TARGET)
    X = complete.where(uneven_mask(complete.shape))
    is_new = np.arange(len(X)) % 4 == 0
    train, new = X[~is_new], X[is_new]

    files.check_outputs([report], [])
    page = report.resolve()
    with TemporaryDirectory() as folder, chdir(folder):
        ours = _fit_and_predict(X.assign(**{_TARGET: y}), is_new, page)
    with working():
        ridge = make_pipeline(SimpleImputer(), StandardScaler(), RidgeCV(np.logspace(-3, 4, 15)))
        hsvt = rankfill.PCR(method="hsvt")
        contenders = {
            "rankfill": (rankfill.LowRankImputer(), ours),
            "HSVT": (
                rankfill.LowRankImputer(method="hsvt"),
                hsvt.fit(train, y[~is_new]).predict(new),
            ),
            "mean filling": (SimpleImputer(), ridge.fit(train, y[~is_new]).predict(new)),
        }
        fills = {name: model.fit(train).transform(new) for name, (model, _) in contenders.items()}

    summary = Summary()
    summary.add("Table", f"scikit-learn's breast cancer table, {len(X)} x {X.shape[1]}")
    summary.add("Holes", f"{X.isna().mean(axis=None):.0%} of the cells, punched unevenly")
    summary.add("Task", f"fit on {len(train)} rows; predict {_TARGET!r} for {len(new)} new ones")
    summary.add("", "")
    summary.add("", "     R²     RMSE   error in the holes (column s.d.)")
    for name, (_, guesses) in contenders.items():
        rmse = np.sqrt(np.mean((guesses - y[is_new]) ** 2))
        r2 = 1 - rmse**2 / np.var(y[is_new])
        misses = ((fills[name] - complete[is_new]) / complete.std()).to_numpy()[new.isna()]
        fill_rmse = np.sqrt(np.mean(misses**2))
        summary.add(name, f"{r2:7.3f}  {rmse:7.4f}   {fill_rmse:.3f}")
        summary.fields[name] = {"r2": r2, "rmse": rmse, "fill_rmse": fill_rmse}
    summary.add("", "")
    summary.wrote(report)
    return summary


def _fit_and_predict(table: Any, is_new: Any, report: Path) -> Any:
    """Go through files and the two commands, as a user would."""
    train, new, model, out = "breast-cancer.csv", "new-rows.csv", Path("model"), Path("out.csv")
    for name, rows in ((train, table[~is_new]), (new, table[is_new])):
        write_table(name, Output.of({column: rows[column].to_numpy() for column in rows}))
    fit.run(train, [_TARGET], model, report, ModelOptions(), ReadOptions(), ClusterOptions())
    predict.run(model, new, out, ReadOptions(), ClusterOptions(), level=0.9, allow_absent=False)
    return read_table(out).column("prediction")
