"""`rankfill demo`: `fit` and `predict` on a real table with holes punched in it."""

import io
from contextlib import chdir, nullcontext, redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rankfill
from rankfill._base.types import Floats
from rankfill._cli import files, fit, predict
from rankfill._cli.console import Summary, working
from rankfill._cli.options import ClusterOptions, ModelOptions
from rankfill._files.options import ReadOptions
from rankfill._files.output import Output
from rankfill._files.reader import read_table
from rankfill._files.writer import write_table
from rankfill.datasets import uneven_mask

_TARGET = "worst concave points"
_FOLDS = 4


def run(report: Path) -> Summary:
    """Print our errors on new rows beside those of HSVT and of mean filling."""
    files.check_outputs([report], [])
    complete = load_breast_cancer(as_frame=True).data
    y = complete.pop(_TARGET)
    X = complete.where(uneven_mask(complete.shape))
    folds = PredefinedSplit(np.arange(len(X)) % _FOLDS)

    ours = _through_the_commands(X.assign(**{_TARGET: y}), folds, report.resolve())
    with working():
        ridge = make_pipeline(SimpleImputer(), StandardScaler(), RidgeCV(np.logspace(-3, 4, 15)))
        hsvt = cross_val_predict(rankfill.PCR(method="hsvt"), X, y, cv=folds)
        contenders = {
            "rankfill": (ours, _fills(rankfill.LowRankImputer(), X, folds)),
            "HSVT": (hsvt, _fills(rankfill.LowRankImputer(method="hsvt"), X, folds)),
            "mean filling": (
                cross_val_predict(ridge, X, y, cv=folds),
                _fills(SimpleImputer(), X, folds),
            ),
        }

    summary = Summary()
    summary.add("Table", f"scikit-learn's breast cancer table, {len(X)} x {X.shape[1]}")
    summary.add("Holes", f"{X.isna().mean(axis=None):.0%} of the cells, punched unevenly")
    summary.add("Task", f"predict {_TARGET!r}, each quarter of the rows from the rest")
    summary.add("", "")
    summary.add("", "     R²     RMSE   error in the holes (column s.d.)")
    for name, (guesses, fills) in contenders.items():
        rmse = np.sqrt(np.mean((guesses - y) ** 2))
        r2 = 1 - rmse**2 / np.var(y)
        misses = ((fills - complete) / complete.std()).to_numpy()[X.isna()]
        fill_rmse = np.sqrt(np.mean(misses**2))
        summary.add(name, f"{r2:7.3f}  {rmse:7.4f}   {fill_rmse:.3f}")
        summary.fields[name] = {"r2": r2, "rmse": rmse, "fill_rmse": fill_rmse}
    summary.add("", "")
    summary.wrote(report)
    return summary


def _through_the_commands(table: Any, folds: Any, report: Path) -> Floats:
    """Predict each fold as a user would, through files. Only the first has notes and a report."""
    train, new, model, out = "breast-cancer.csv", "new-rows.csv", Path("model"), Path("out.csv")
    plain = ReadOptions(), ClusterOptions()
    guesses = np.empty(len(table))
    with TemporaryDirectory() as folder, chdir(folder):
        for number, split in enumerate(folds.split()):
            for name, rows in zip((train, new), split, strict=True):
                write_table(name, Output.of({c: table[c].to_numpy()[rows] for c in table}))
            with redirect_stderr(io.StringIO()) if number else nullcontext():
                fit.run(train, [_TARGET], model, None if number else report, ModelOptions(), *plain)
                predict.run(model, new, out, *plain, level=0.9, allow_absent=False)
            guesses[split[1]] = read_table(out).column("prediction")
    return guesses


def _fills(imputer: Any, X: Any, folds: Any) -> Floats:
    fills = np.empty(X.shape)
    for train, new in folds.split():
        fills[new] = imputer.fit(X.iloc[train]).transform(X.iloc[new])
    return fills
