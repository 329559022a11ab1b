"""The sentences that open a report: how good the model is, and what to distrust."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import entropy

from rankfill._estimators.summary import summary_of
from rankfill._files.names import counted, listed, quoted
from rankfill._files.table import Table, are_known
from rankfill._report.baseline import mean_imputation_scores
from rankfill._report.facts import curve_fact, target_scores, why_unknown
from rankfill._report.findings import Findings
from rankfill._report.outliers import fate_of, unusual_facts
from rankfill._report.suspicions import suspicions
from rankfill._report.wording import Fact, percent, short

# Errors above these shares of the column means', and of the classes' shares' log loss, are poor.
_WEAK_FILL, _WEAK_LOG_LOSS = 0.8, 0.9
# With fewer labelled rows, in all and in a class, a few rows decide the scores.
_FEW_ROWS, _FEW_IN_CLASS = 50, 10
# With this squared loading, one column stands for the whole component.
_DOMINANT_LOADING = 0.8
# Scores then share half their variance. So many rows measure that to about 0.01.
_STRONG_CORRELATION, _ROWS_CORRELATED = 0.7, 5000


def quality(findings: Findings) -> Iterator[str]:
    """How good the model is."""
    model, table, missing = findings.model, findings.table, findings.share_missing
    holes = f"{percent(missing)} of its cells are missing" if missing else "no missing values"
    columns = counted(len(table.numeric), "modelled column")
    yield f"The table has {counted(table.n_rows, 'row')} and {columns}, and {holes}."
    if weights := findings.fit.weighting:
        yield (
            f"The rows are weighted by {quoted(table.weighted_by)}, which makes them worth "
            f"{weights.n_effective:,.0f} unweighted ones. The model and its scores describe the "
            "weighted population, while counts of rows and missing values describe the file."
        )
    if hasattr(model, "cv_r2_"):
        yield from _regression(findings)
    elif classes := findings.fit.classes:
        yield (
            f"On rows left out in cross-validation, {quoted(model.target_names_[0])} is predicted "
            f"with an accuracy of {model.cv_accuracy_:.1%} and a log loss of "
            f"{model.cv_log_loss_:.3f}; the classes' shares alone would give "
            f"{classes.shares.max():.1%} and {entropy(classes.shares):.3f}."
        )
    elif hasattr(model, "explained_variance_ratio_"):
        yield from _components(model, findings.dense_model)
    dense, fit = findings.dense_model, summary_of(findings.dense_model)
    if np.isfinite(error := dense.heldout_rmse_) and findings.needs_fills:
        yield (
            f"Cells that were hidden as a test are filled with a typical error of {percent(error)} "
            f"of their column's standard deviation; mean imputation gives "
            f"{dense.heldout_baseline_rmse_:.0%}."
        )
        if fit.has_group_effects:
            yield "That is for rows filled alone, without their group's other rows."
        if (usual := fit.errors_without_outliers) is not None and usual[0] != error:
            errors = f"{percent(usual[0])} and {usual[1]:.0%}"
            yield f"That counts the outliers too. Without them, the errors are {errors}."
    elif missing:
        yield f"The imputation error is unknown: {why_unknown(fit)}."
    if fit.angle_errors and findings.needs_fills:
        ours, theirs = map(short, fit.angle_errors)
        yield (
            f"Angles that were hidden as a test are filled with a typical error of {ours}°; their "
            f"mean direction gives {theirs}°."
        )
    if np.isfinite(fit.label_error):
        yield (
            f"Of the labels that were hidden as a test, {percent(fit.label_error)} are filled "
            f"wrongly; the commonest label gives {percent(fit.baseline_label_error)}."
        )


def _regression(findings: Findings) -> Iterator[str]:
    rival = "Ridge regression"
    if findings.survey.share_missing:
        rival = "Mean imputation followed by ridge regression"
    pairs = zip(target_scores(findings.model), mean_imputation_scores(findings), strict=True)
    for (name, r2, rmse), (baseline, n_used) in pairs:
        target, weights = findings.table.column(name), findings.table.weights
        known = np.isfinite(target) & (weights is None or weights > 0)
        variance = np.cov(
            target[known], aweights=weights if weights is None else weights[known], ddof=0
        )
        yield (
            f"On rows left out in cross-validation, {quoted(name)} is predicted with R² {r2:.3f} "
            f"and a typical error (RMSE) of {short(rmse)}; always guessing its mean would give "
            f"{short(float(variance**0.5))}."
        )
        if np.isfinite(baseline):
            verdict = "worse" if baseline < r2 else "better"
            verdict = "about as well" if abs(baseline - r2) < 0.02 else verdict
            sample = f" on a sample of {n_used:,} rows" if n_used < known.sum() else ""
            yield f"{rival} does {verdict}: R² {baseline:.3f}{sample}."


def _components(model: Any, ordinary: Any) -> Iterator[str]:
    shares = model.explained_variance_ratio_
    total = f"{percent(min(shares.sum(), 1))} of the variance"
    if model is not ordinary:
        used = len({name for names in model.selected_features_ for name in names})
        yield (
            f"With {counted(len(shares), 'sparse component')} on {counted(used, 'column')} the "
            f"model explains {total}; ordinary PCA on all columns explains "
            f"{percent(min(ordinary.explained_variance_ratio_.sum(), 1))} with as many."
        )
        yield f"The first component is made of {listed(model.selected_features_[0], 10)}."
    elif len(shares) == 1:
        yield f"One component explains {total}."
    else:
        yield f"{len(shares)} components explain {total}, the first alone {percent(shares[0])}."


def caveats(findings: Findings) -> Iterator[str | Fact]:
    """What to distrust. The page folds away the items of a fact."""
    model, table, survey = findings.model, findings.table, findings.survey
    yield from suspicions(table)
    yield from _target_caveats(findings)
    dense, fit = findings.dense_model, summary_of(findings.dense_model)
    error, baseline = dense.heldout_rmse_, dense.heldout_baseline_rmse_
    if fit.errors_without_outliers is not None:
        error, baseline = fit.errors_without_outliers
    if survey.share_missing and error > _WEAK_FILL * baseline:
        yield "The columns say little about each other: imputed values are close to guesses."
    yield from component_caveats(model, table)
    if cells := findings.outliers:
        names = listed(table.numeric[j] for j in np.unique(cells.columns))
        yield f"Outliers: {len(cells):,}, in {names}. They are {fate_of(model, cells)}."
    if unseen := [name for name in table.limited if np.mean(table.sides(name) != 0) > 0.5]:
        yield (
            f"Most cells are beyond a limit in {listed(unseen)}, so the imputed values there rest "
            "on the assumed shape of the values."
        )
    for fact in unusual_facts(dense, fit, table):
        if fact.items:
            yield fact if len(fact.items) > 2 else f"{fact.text} {'; '.join(fact.items)}."
    yield from survey.cautions()
    if hasattr(model, "target_names_") and model.time is None:
        yield (
            f"Cross-validation takes the {'groups' if fit.n_groups else 'rows'} as independent "
            "samples. If some are neighbours in time, or of one batch, errors on new samples will "
            "be larger; --group names batches, and --time the order."
        )
    if findings.fit.missingness:
        yield (
            "The missing values are taken to be low. How low follows from the shape of the values "
            "that are seen, and no test can check it."
        )
    elif survey.share_missing:
        yield from survey.low_values_go_missing() * (model.holes != "low") or [
            "The model cannot tell why a cell is missing. If values are missing because they lie "
            "below a detection limit, their imputed values are too high; --empty-is-censored is "
            "for that."
        ]


def _target_caveats(findings: Findings) -> Iterator[str]:
    model, table, classes = findings.model, findings.table, findings.fit.classes
    for target, name in enumerate(getattr(model, "target_names_", [])):
        if classes and model.cv_log_loss_ > _WEAK_LOG_LOSS * entropy(classes.shares):
            yield f"The columns say little about {quoted(name)}."
        if not classes and not np.atleast_1d(model.cv_r2_)[target] >= 0.5:
            yield f"Most of the variation in {quoted(name)} is not predicted."
        known = int(are_known(table.column(name)).sum())
        if known < table.n_rows:
            yield unlabelled(name, table.n_rows - known, bool(classes))
        if known < _FEW_ROWS:
            scores = "the scores are" if classes else "R² is itself"
            yield f"With {known} values of {quoted(name)}, {scores} uncertain."
        if not classes:
            continue
        shares = classes.shares
        if findings.fit.weighting:
            shares = np.bincount(classes.truth, minlength=shares.size) / classes.truth.size
        if (rare := model.classes_[shares * known < _FEW_IN_CLASS]).size:
            yield f"Classes with under {_FEW_IN_CLASS} rows: {listed(rare.tolist())}."
    if findings.curved_targets:
        yield f"{curve_fact(findings.curved_targets).text}."


def unlabelled(target: str, n_rows: int, are_classes: bool) -> str:
    """What becomes of the rows without a target."""
    return (
        f"{quoted(target)} is missing in {counted(n_rows, 'row')}, which help to impute but "
        f"not to fit the {'classes' if are_classes else 'regression'}."
    )


def component_caveats(model: Any, table: Table) -> Iterator[str]:
    """A column in a small unit can be a component by itself, and sparse ones can be redundant."""
    if hasattr(model, "components_") and not model.scale and model.n_features_in_ >= 3:
        squares = model.components_[0] ** 2
        if squares.max() >= _DOMINANT_LOADING and np.count_nonzero(squares) >= 3:
            name = quoted(model.coef_names_[squares.argmax()])
            yield (
                f"The first component is little more than {name}, the column that varies most. If "
                "the columns are in different units, use --scale."
            )
    if hasattr(model, "n_nonzero") and model.n_components_ > 1:
        rows = slice(None, None, table.n_rows // _ROWS_CORRELATED + 1)
        with np.errstate(invalid="ignore", divide="ignore"):
            pairs = np.nan_to_num(np.corrcoef(np.asarray(model.transform(table.matrix(rows))).T))
        i, j = np.unravel_index(np.abs(np.triu(pairs, 1)).argmax(), pairs.shape)
        if i != j and abs(pairs[i, j]) >= _STRONG_CORRELATION:
            cure = " --objective adjusted seeks components that add something new."
            yield (
                f"The scores of PC{i + 1} and PC{j + 1} have a correlation of {pairs[i, j]:.2f}, "
                f"so they say much the same.{cure * (model.objective == 'trace')}"
            )
