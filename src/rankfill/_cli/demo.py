"""`rankfill demo`: `fit` and `predict` on a real table with some values hidden."""

import io
import warnings
from contextlib import chdir, nullcontext, redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import rankfill
from rankfill._base.types import Floats
from rankfill._cli import fit, predict
from rankfill._cli.commands import Demo, Fit, Predict
from rankfill._cli.console import working
from rankfill._cli.job import check_outputs, wrote
from rankfill._files.output import Output
from rankfill._files.reader import read_table
from rankfill._files.writer import write_table
from rankfill._report.baseline import mean_imputation_ridge
from rankfill._report.wording import Fact
from rankfill.datasets import uneven_mask

_TARGET = "worst concave points"


def run(request: Demo) -> list[Fact]:
    """Print our errors on new rows beside those of HSVT and of mean imputation."""
    check_outputs([request.report], [])
    complete = load_breast_cancer(as_frame=True).data
    y = complete.pop(_TARGET)
    X = complete.where(uneven_mask(complete.shape))
    folds = PredefinedSplit(np.arange(len(X)) % 4)

    ours = _through_the_commands(X.assign(**{_TARGET: y}), folds, request.report.resolve())
    with working():
        # The user cannot act on advice about a peer's predictions.
        with warnings.catch_warnings(action="ignore"):
            hsvt = cross_val_predict(rankfill.PCR(method="hsvt"), X, y, cv=folds)
        ridge = cross_val_predict(mean_imputation_ridge(), X, y, cv=folds)
        contenders = {
            "rankfill": (ours, _fills(rankfill.LowRankImputer(), X, folds)),
            "HSVT": (hsvt, _fills(rankfill.LowRankImputer(method="hsvt"), X, folds)),
            "mean imputation": (ridge, _fills(SimpleImputer(), X, folds)),
        }

    facts = [
        Fact("Table", f"scikit-learn's breast cancer table, {len(X)} x {X.shape[1]}"),
        Fact("Missing", f"{X.isna().mean(axis=None):.0%} of the cells, hidden unevenly"),
        Fact("Task", f"predict {_TARGET!r}, each quarter of the rows from the rest"),
        Fact("", "\n     R²     RMSE   imputation error (column s.d.)"),
    ]
    for name, (guesses, fills) in contenders.items():
        rmse = np.sqrt(np.mean((guesses - y) ** 2))
        r2 = 1 - rmse**2 / np.var(y)
        misses = ((fills - complete) / complete.std()).to_numpy()[X.isna()]
        fill_rmse = np.sqrt(np.mean(misses**2))
        scores = {"r2": r2, "rmse": rmse, "fill_rmse": fill_rmse}
        facts.append(Fact(name, f"{r2:7.3f}  {rmse:7.4f}   {fill_rmse:.3f}", {name: scores}))
    return [*facts, Fact("", " "), *wrote(request.report)]


def _through_the_commands(table: Any, folds: Any, report: Path) -> Floats:
    """Predict each fold as a user would, through files. Only the first has notes and a report."""
    train, new, model, out = "breast-cancer.csv", "new-rows.csv", Path("model"), Path("out.csv")
    guesses = np.empty(len(table))
    with TemporaryDirectory() as folder, chdir(folder):
        for number, split in enumerate(folds.split()):
            for name, rows in zip((train, new), split, strict=True):
                write_table(name, Output.of({c: table[c].to_numpy()[rows] for c in table}))
            with redirect_stderr(io.StringIO()) if number else nullcontext():
                page = None if number else report
                fit.run(Fit(table=train, target=[_TARGET], output=model, report=page))
                predict.run(Predict(model=model, table=new, output=out))
            guesses[split[1]] = read_table(out).column("prediction")
    return guesses


def _fills(imputer: Any, X: Any, folds: Any) -> Floats:
    fills = np.empty(X.shape)
    for train, new in folds.split():
        fills[new] = imputer.fit(X.iloc[train]).transform(X.iloc[new])
    return fills
