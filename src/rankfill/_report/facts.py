"""The figures that describe a fitted model, for the terminal and for the page."""

import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from rankfill._base.types import Floats
from rankfill._estimators.summary import FitSummary, are_unreliable
from rankfill._files.names import counted, listed, quoted
from rankfill._report.wording import Fact, percent, short
from rankfill._table.calendars.fields import DAY

# An error below this share of the first one is worth a second figure.
_MUCH_LESS = 0.9
# Twelve months of 31 days pass for a year.
_ABOUT = 0.02


def table_facts(n_rows: int, n_columns: int, share_missing: float) -> Iterator[Fact]:
    """The shape of what was modelled, and its share of holes."""
    shape = f"{counted(n_rows, 'row')} x {counted(n_columns, 'column')}"
    yield Fact("Table", shape, {"rows": n_rows, "columns": n_columns})
    yield Fact("Missing", percent(share_missing), {"share_missing": share_missing})


def model_facts(model: Any, fit: FitSummary, needs_fills: bool) -> Iterator[Fact]:
    """Whatever applies to this kind of model."""
    if model.holes == "low":
        yield _missingness(fit)
    yield _kinds(model, fit)
    if fit.dates:
        yield _dates(list(model.kinds_), fit)
    if weights := fit.weighting:
        text = f"in the fit and its scores; effective sample size {weights.n_effective:,.0f}"
        text += f"; {counted(weights.n_zeros, 'row')} of weight 0 left out" * bool(weights.n_zeros)
        fields = {"effective_rows": weights.n_effective, "zero_weight_rows": weights.n_zeros}
        yield Fact("Weights", text, fields)
    if fit.identifiers:
        yield _identifiers(list(model.kinds_), fit)
    if hasattr(model, "rank_"):
        yield from _completion(model, fit, needs_fills)
    if np.isfinite(fit.label_error):
        ours, theirs = fit.label_error, fit.baseline_label_error
        text = f"{percent(ours)} wrong on held-out labels (the commonest label: {percent(theirs)})"
        fields = {"heldout_wrong_labels": ours, "heldout_baseline_wrong_labels": theirs}
        yield Fact("Label error", text, fields)
    if fit.angle_errors:
        ours, theirs = fit.angle_errors
        text = f"{short(ours)} degrees on held-out cells (the mean direction: {short(theirs)})"
        fields = {"heldout_angle_rmse": ours, "heldout_baseline_angle_rmse": theirs}
        yield Fact("Angle error", text if needs_fills else "", fields)
    if hasattr(model, "nonlinear_"):
        text = "corrected for clusters and curves"
        if hasattr(model, "predict"):
            text = "with curves and interactions"
        text = f"{text}, which held-out data support" if model.nonlinear_ else "linear"
        yield Fact("Model", text, {"nonlinear": model.nonlinear_})
    if columns := getattr(model, "informative_missingness_", []):
        text = (
            f"that a value is missing is itself a predictor, in {listed(columns, 20)}. "
            "Fit again if the way that they are recorded changes"
        )
        yield Fact("Missingness", text, {"informative_missingness": columns})
    if hasattr(model, "components_"):
        yield from _components(model)
    if hasattr(model, "cv_r2_"):
        yield from _regression(model, fit)
    elif fit.classes:
        yield from _classification(model, fit.classes.shares)
    elif hasattr(model, "explained_variance_ratio_"):
        yield from _variance(model)
    yield Fact("Converged", "" if model.converged_ else "no", {"converged": model.converged_})


def step_fact(model: Any) -> Fact:
    """The automatic steps that were kept, and on a second line those that were not."""
    lines = []
    for kept, steps in model.steps_.groupby("kept"):
        doubts = np.where(are_unreliable(steps), ", but not reliably", "")
        gains = [
            "" if np.isnan(gain) else f" (gain {gain:.1%}{doubt})"
            for gain, doubt in zip(steps.gain, doubts, strict=True)
        ]
        lines.append(f"{'kept' if kept else 'not kept'}: {', '.join(steps.step + gains)}")
    return Fact("Steps", "\n".join(reversed(lines)), {"steps": model.steps_.to_dict("records")})


def curve_fact(curved_targets: list[str]) -> Fact:
    """The advice for any targets that a linear regression serves badly."""
    text = f"--flexible would predict {listed(curved_targets)} clearly better on held-out rows"
    return Fact("Curves", text if curved_targets else "", {"curved_targets": curved_targets})


def _missingness(fit: FitSummary) -> Fact:
    text = "no sign that they hide low values"
    if fit.missingness:
        floor = percent(fit.missingness.floor)
        text = f"more likely the lower the value; {floor} of high values are lost too"
    return Fact("Missingness", text, {"holes_are_low": fit.missingness is not None})


def _kinds(model: Any, fit: FitSummary) -> Fact:
    kinds = model.kinds_
    counts = Counter(kind if isinstance(kind, str) else "within a range" for kind in kinds.values())
    text = ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common())
    if transformed := list(compress(kinds, fit.are_transformed)):
        text += f"; skewed, so modelled on a working scale: {listed(transformed, 4)}"
    return Fact("Kinds", text, {"kinds": kinds, "rescaled": transformed})


def _dates(names: list[Any], fit: FitSummary) -> Fact:
    lines = []
    for date in fit.dates:
        trend = (
            "a trend" if date.since is None else f"the time since {quoted(str(names[date.since]))}"
        )
        trend += " that goes on" * date.goes_on
        cycles = f", and the cycle of the {' and the '.join(date.cycles)}" * bool(date.cycles)
        lines.append(f"{quoted(str(names[date.column]))}: {trend}{cycles}")
    return Fact(
        "Dates", "\n".join(lines), {"dates": {names[d.column]: d.cycles for d in fit.dates}}
    )


def _identifiers(names: list[Any], fit: FitSummary) -> Fact:
    counts, lines = {names[j]: count for j, count in fit.identifiers.items()}, []
    for name, count in counts.items():
        use = f"an effect for each of {count:,} labels" if count else "no clear effect, so not used"
        lines.append(f"{quoted(str(name))}: {use}")
    return Fact("Identifiers", "\n".join(lines), {"identifiers": counts})


def _completion(model: Any, fit: FitSummary, needs_fills: bool) -> Iterator[Fact]:
    meaning = ": the patterns that impute and tell signal from noise"
    text = f"{model.rank_}{meaning * hasattr(model, 'components_')}"
    yield Fact("Rank", text, {"rank": model.rank_})
    yield Fact("Noise", _noise(model.noise_), {"noise": model.noise_})

    held_out = f"{counted(fit.n_groups, 'group')} of rows" if fit.n_groups else "single rows"
    if model.time is not None:
        rows = "earlier rows" if fit.is_causal else "earlier and later rows"
        yield Fact(
            "Time", f"by {quoted(fit.time)}; imputed values also use {rows}", {"time": model.time}
        )
        yield _seasons(model, fit)
        held_out = "stretches of time" if fit.is_causal else "gaps as long as the real ones"
    if count := fit.n_replicates:
        held_out += f"; {count:,} rows are equal or nearly equal to another (replicates)"
    yield Fact("Held out", held_out, {"groups": fit.n_groups or None, "replicates": count})

    error, baseline = model.heldout_rmse_, model.heldout_baseline_rmse_
    fields = {"heldout_rmse": error, "heldout_baseline_rmse": baseline}
    text = f"unknown: {why_unknown(fit)}"
    if np.isfinite(error):
        text = f"{short(error)} column s.d. on held-out cells (mean imputation: {baseline:.2f})"
    if fit.errors_without_outliers is not None:
        error, baseline = fit.errors_without_outliers
        text += f"; {short(error)} and {baseline:.2f} without the cells that are set aside"
        fields["heldout_rmse_without_outliers"] = error
    if fit.has_group_effects and np.isfinite(error):
        text += "; that is for rows filled alone, without their group's other rows"
    yield Fact("Imputation error", text if needs_fills else "", fields)


def _seasons(model: Any, fit: FitSummary) -> Fact:
    text = "none" if model.periods is None else "none found"
    if periods := model.periods_:
        text = ", ".join(f"{period:.5g} steps{_as_time(period, fit)}" for period in periods)
    return Fact("Seasons", text, {"periods": periods})


def _as_time(period: float, fit: FitSummary) -> str:
    for name, days in (("day", 1), ("week", 7), ("year", 365.25)):
        if abs(period * (fit.time_step or 0) / (days * DAY) - 1) < _ABOUT:
            return f" (a {name})"
    return ""


def why_unknown(fit: FitSummary) -> str:
    """The reason why a model has no fill error."""
    if not fit.has_numbers:
        return "it is measured on numbers, and all columns are categories, angles or dates"
    if fit.missingness:
        return "the missing values are low, and no cell that could be hidden as a test is as low"
    if fit.angle_errors and not fit.unknown_share:
        return (
            "it leaves angles out, and too few other numbers are missing to imitate their pattern"
        )
    if not fit.unknown_share:
        return "the table has too few cells to hide some as a test"
    return (
        f"{percent(round(fit.unknown_share, 9))} of the missing values cannot be imitated in a "
        "test, since too few rows have both such a cell and the others of its row"
    )


def _noise(noise: Floats) -> str:
    known = noise[np.isfinite(noise)]
    if not known.size:
        return "none, since all columns are categories, angles or dates"
    known = known[known > 0] if (known > 0).any() else known
    low, middle, high = (short(value) for value in np.quantile(known, [0, 0.5, 1]))
    if low == high:
        return f"s.d. {middle} in the table's units"
    return f"s.d. {low} to {high} by column, median {middle}, in the table's units"


def _components(model: Any) -> Iterator[Fact]:
    use = "the regression uses" if hasattr(model, "alpha_") else "are reported"
    meaning = f": the directions of the filled table that {use}" * hasattr(model, "rank_")
    yield Fact("Components", f"{model.n_components_}{meaning}", {"components": model.n_components_})
    if hasattr(model, "alpha_"):
        alphas = np.atleast_1d(model.alpha_)
        text = f"alpha {', '.join(map(short, alphas))}, which shrinks the weaker components"
        yield Fact("Ridge", text if alphas.any() else "none", {"alpha": model.alpha_})


def _variance(model: Any) -> Iterator[Fact]:
    shares = model.explained_variance_ratio_
    text = f"{percent(min(shares.sum(), 1))} explained"
    if len(shares) > 1:
        text += f" ({', '.join(map(percent, shares[:5]))}{', ...' * (len(shares) > 5)})"
    yield Fact("Variance", text, {"explained_variance_ratio": shares})
    for number, names in enumerate(getattr(model, "selected_features_", []), 1):
        yield Fact(f"PC{number}", listed(names, 10), {"selected": model.selected_features_})


def _classification(model: Any, shares: Floats) -> Iterator[Fact]:
    yield Fact("Classes", listed(model.classes_.tolist(), 10), {"classes": model.classes_})
    text = (
        f"{model.target_names_[0]}: cross-validated accuracy {model.cv_accuracy_:.1%} (the "
        f"commonest class: {shares.max():.1%}), log loss {model.cv_log_loss_:.3f}"
    )
    scores = {"cv_accuracy": model.cv_accuracy_, "cv_log_loss": model.cv_log_loss_}
    yield Fact("Target", text, {"targets": model.target_names_} | scores)


def target_scores(model: Any) -> list[tuple[str, float, float]]:
    """Each of a regression's targets, with its cross-validated R² and RMSE."""
    scores = np.atleast_1d(model.cv_r2_), np.atleast_1d(model.cv_rmse_)
    return list(zip(model.target_names_, *scores, strict=True))


def _regression(model: Any, fit: FitSummary) -> Iterator[Fact]:
    fields = {"targets": model.target_names_, "cv_r2": model.cv_r2_, "cv_rmse": model.cv_rmse_}
    for target, (name, r2, rmse) in enumerate(target_scores(model)):
        observed = np.c_[model.cv_observed_][:, target]
        predicted = np.c_[model.cv_predicted_][:, target]
        text = f"{name}: cross-validated R² {r2:.3f}, RMSE {short(rmse)}"
        text += " (modelled as logarithms)" * fit.predicts_logs
        if (far := fit.unusual_targets) and (named := far.rows[far.targets == target]).size:
            rest = np.isfinite(observed - predicted) & ~np.isin(np.asarray(fit.cv_rows), named)
            text += _without_unusual(
                observed[rest], predicted[rest], fit.cv_weights[rest], rmse, named.size
            )
        yield Fact("Target", text, fields)

        least, count = fit.least_targets[target], int(np.sum(predicted[np.isfinite(observed)] < 0))
        if count and least is not None:
            logs = f"--kind {shlex.quote(f'{name}=log')} or " * bool(least)
            text = f"{counted(count, 'held-out prediction')}, although {quoted(name)} never is"
            yield Fact("Negative", f"{text}; {logs}--flexible gives none")


def _without_unusual(
    observed: Floats, predicted: Floats, weights: Floats, rmse_of_all: float, n_named: int
) -> str:
    """The figures of the other rows, if the targets that are named make much of the error."""
    if not (observed.size and np.ptp(observed)):
        return ""
    unit = np.abs(observed).max()
    rmse = np.sqrt(np.average(((observed - predicted) / unit) ** 2, weights=weights))
    if rmse * unit > _MUCH_LESS * rmse_of_all:
        return ""
    r2 = 1 - rmse**2 / np.cov(observed / unit, aweights=weights, ddof=0)
    rows = counted(n_named, "unusual row")
    return f"; without the {rows} named, R² {r2:.3f}, RMSE {short(rmse * unit)}"
