"""The sentences that open a report: how good the model is, and what to distrust."""

from typing import Any

import numpy as np

from rankfill._estimators.inspection import as_modelled
from rankfill._estimators.summary import summary_of
from rankfill._files.grid import cell_text
from rankfill._files.names import counted, listed, quoted
from rankfill._files.table import Table
from rankfill._report.baseline import mean_filling_r2
from rankfill._report.cells import fate_of
from rankfill._report.facts import curve_facts, fill_errors_without_outliers, short, why_unknown
from rankfill._report.survey import Survey, percent, suspicions
from rankfill._report.unusual import unusual_facts
from rankfill._table.folds import FOLDS

_WEAK_R2 = 0.5
_WEAK_FILL = 0.8
_WEAK_LOG_LOSS = 0.9
_FEW_ROWS, _FEW_IN_CLASS = 50, 10
_DOMINANT_LOADING = 0.8
_MOSTLY_CENSORED = 0.5
_STRONG_CORRELATION, _ROWS_CORRELATED = 0.7, 5000


def quality(model: Any, filler: Any, found: Survey) -> list[str]:
    """How good `model` is. `filler` is the model that knows how well holes are filled."""
    table = found.table
    holes = f"{percent(found.share_missing)} of its cells are holes"
    sentences = [
        f"The table has {counted(table.n_rows, 'row')} and "
        f"{counted(len(table.numeric), 'modelled column')}, and "
        f"{holes if found.share_missing else 'no holes'}."
    ]
    if hasattr(model, "cv_r2_"):
        sentences += _regression(model, table, has_holes=bool(found.share_missing))
    elif classes := summary_of(model).classes:
        sentences.append(_classes(model, classes.shares))
    elif hasattr(model, "explained_variance_ratio_"):
        sentences += _components(model, filler)
    error = getattr(filler, "heldout_rmse_", np.nan)
    if np.isfinite(error) and (found.share_missing or table.limited):
        sentences.append(
            f"Cells that were hidden as a test are filled with a typical error of {percent(error)} "
            f"of their column's standard deviation; mean filling gives "
            f"{filler.heldout_baseline_rmse_:.0%}."
        )
        if (usual := fill_errors_without_outliers(filler))[0] != error:
            sentences.append(
                "That counts the wrong cells too. Without them, the errors are "
                f"{percent(usual[0])} and {usual[1]:.0%}."
            )
    elif found.share_missing:
        sentences.append(f"The error of the fills is unknown: {why_unknown(filler)}.")
    if np.isfinite((fit := summary_of(filler)).label_error):
        sentences.append(
            f"Of the labels that were hidden as a test, {percent(fit.label_error)} are filled "
            f"wrongly; the commonest label gives {percent(fit.baseline_label_error)}."
        )
    return sentences


def _classes(model: Any, shares: Any) -> str:
    return (
        f"On rows left out in cross-validation, {quoted(model.target_names_[0])} is predicted "
        f"with an accuracy of {model.cv_accuracy_:.1%} and a log loss of {model.cv_log_loss_:.3f}; "
        f"the classes' shares alone would give {shares.max():.1%} and {_entropy(shares):.3f}."
    )


def _entropy(shares: Any) -> float:
    return float(-shares @ np.log(shares))


def _regression(model: Any, table: Table, *, has_holes: bool) -> list[str]:
    sentences, fit = [], summary_of(model)
    given = table.groups if table.order is None else table.order.timeline.stretches(FOLDS)
    values, groups = as_modelled(model, table.matrix(), given)
    for name, r2, rmse in _targets(model):
        target = table.column(name)
        sentences.append(
            f"On rows left out in cross-validation, {quoted(name)} is predicted with R² {r2:.3f} "
            f"and a typical error (RMSE) of {short(rmse)}; always guessing its mean would give "
            f"{short(float(np.nanstd(target)))}."
        )
        baseline, n_used = mean_filling_r2(values, target, groups, fit.predicts_logs)
        if np.isfinite(baseline):
            verdict = "worse" if baseline < r2 else "better"
            rival = "Mean filling followed by ridge regression" if has_holes else "Ridge regression"
            is_sample = n_used < np.isfinite(target).sum()
            sample = f" on a sample of {n_used:,} rows" if is_sample else ""
            sentences.append(
                f"{rival} does {'about as well' if abs(baseline - r2) < 0.02 else verdict}: "
                f"R² {baseline:.3f}{sample}."
            )
    return sentences


def _targets(model: Any) -> list[tuple[str, float, float]]:
    scores = np.atleast_1d(model.cv_r2_), np.atleast_1d(model.cv_rmse_)
    return list(zip(map(str, model.target_names_), *scores, strict=True))


def _components(model: Any, ordinary: Any) -> list[str]:
    shares = model.explained_variance_ratio_
    total = percent(min(shares.sum(), 1))
    if model is ordinary:
        if len(shares) == 1:
            return [f"One component explains {total} of the variance."]
        return [
            f"{len(shares)} components explain {total} of the variance, "
            f"the first alone {percent(shares[0])}."
        ]
    used = len({name for names in model.selected_features_ for name in names})
    return [
        f"With {counted(len(shares), 'sparse component')} on {counted(used, 'column')} the model "
        f"explains {total} of the variance; ordinary PCA on all columns explains "
        f"{percent(min(ordinary.explained_variance_ratio_.sum(), 1))} with as many.",
        f"The first component is made of {listed(model.selected_features_[0], 10)}.",
    ]


def doubts(model: Any, filler: Any, found: Survey) -> list[str]:
    """What to distrust."""
    table, fit = found.table, summary_of(model)
    sentences = suspicions(table)
    for name, r2, _ in _targets(model) if hasattr(model, "cv_r2_") else ():
        known = int(np.isfinite(table.column(name)).sum())
        if not r2 >= _WEAK_R2:
            sentences.append(f"Most of the variation in {quoted(name)} is not predicted.")
        if known < table.n_rows:
            sentences.append(
                f"{quoted(name)} is missing in {counted(table.n_rows - known, 'row')}, "
                "which help to fill holes but not to fit the regression."
            )
        if known < _FEW_ROWS:
            sentences.append(f"With {known} values of {quoted(name)}, R² is itself uncertain.")
    sentences += [f"{fact.text}." for fact in curve_facts(found.curved_targets)]
    if fit.classes:
        sentences += _class_doubts(model, fit.classes.shares, table)
    error, baseline = fill_errors_without_outliers(filler)
    if found.share_missing and error > _WEAK_FILL * baseline:
        sentences.append("The columns say little about each other: fills are close to guesses.")
    sentences += dominance(model) + correlated_scores(model, table) + _cell_doubts(model, found)
    sentences += [
        # The page folds away the lines of a longer list.
        fact.text
        if fact.text.count("\n") > 2
        else fact.text.replace("\n", " ", 1).replace("\n", "; ") + "."
        for fact in unusual_facts(filler, table.row_labels)
        if "\n" in fact.text
    ]
    sentences += found.cautions()
    if hasattr(model, "target_names_") and model.time is None:
        units = "groups" if fit.n_groups else "rows"
        sentences.append(
            f"Cross-validation takes the {units} as independent samples. If some are neighbours in "
            "time, or of one batch, errors on new samples will be larger; --group names batches, "
            "and --time the order."
        )
    if fit.missingness is not None:
        sentences.append(
            "The holes are taken to hide low values. How low follows from the shape of the values "
            "that are seen, and no test can check it."
        )
    elif found.share_missing:
        sentences += found.low_values_go_missing() * (model.holes != "low") or [
            "The model cannot tell why a cell is missing. If values are missing because they lie "
            "below a detection limit, their fills are too high; --empty-is-censored is for that."
        ]
    return sentences


def _cell_doubts(model: Any, found: Survey) -> list[str]:
    table, sentences = found.table, []
    if found.wrong and (count := found.wrong.rows.size):
        names = listed(table.numeric[j] for j in np.unique(found.wrong.columns))
        sentences.append(
            f"Wrong cells: {count:,}, in {names}. They are {fate_of(model, found.wrong)}."
        )
    if unseen := [n for n in table.limited if np.mean(table.sides(n) != 0) > _MOSTLY_CENSORED]:
        sentences.append(
            f"Most cells are beyond a limit in {listed(unseen)}, so the fills there rest on the "
            "assumed shape of the values."
        )
    return sentences


def _class_doubts(model: Any, shares: Any, table: Table) -> list[str]:
    name = model.target_names_[0]
    known = sum(bool(cell_text(cell)) for cell in table.column(name).tolist())
    sentences = []
    if model.cv_log_loss_ > _WEAK_LOG_LOSS * _entropy(shares):
        sentences.append(f"The columns say little about {quoted(name)}.")
    if known < table.n_rows:
        sentences.append(
            f"{quoted(name)} is missing in {counted(table.n_rows - known, 'row')}, which help to "
            "fill holes but not to fit the classes."
        )
    if known < _FEW_ROWS:
        sentences.append(f"With {known} values of {quoted(name)}, the scores are uncertain.")
    if (rare := model.classes_[shares * known < _FEW_IN_CLASS]).size:
        sentences.append(f"Classes with under {_FEW_IN_CLASS} rows: {listed(rare.tolist())}.")
    return sentences


def correlated_scores(model: Any, table: Table) -> list[str]:
    """Sparse components may tell one story twice."""
    if not hasattr(model, "n_nonzero") or model.n_components_ < 2:
        return []
    rows = slice(None, None, table.n_rows // _ROWS_CORRELATED + 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        pairs = np.nan_to_num(np.corrcoef(np.asarray(model.transform(table.matrix(rows))).T))
    i, j = np.unravel_index(np.abs(np.triu(pairs, 1)).argmax(), pairs.shape)
    if i == j or abs(pairs[i, j]) < _STRONG_CORRELATION:
        return []
    cure = " --objective adjusted seeks components that add something new."
    return [
        f"The scores of PC{i + 1} and PC{j + 1} have a correlation of {pairs[i, j]:.2f}, so they "
        f"say much the same.{cure * (model.objective == 'trace')}"
    ]


def dominance(model: Any) -> list[str]:
    """Without scaling, the column in the smallest unit can be a component all by itself."""
    if model.scale or not hasattr(model, "components_") or model.n_features_in_ < 3:
        return []
    squares = model.components_[0] ** 2
    if squares.max() < _DOMINANT_LOADING or np.count_nonzero(squares) < 3:
        return []
    return [
        f"The first component is little more than {quoted(model.coef_names_[squares.argmax()])}, "
        "the column that varies most. If the columns are in different units, use --scale."
    ]
