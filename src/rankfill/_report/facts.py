"""The figures that describe a fitted model, for the terminal and for the page."""

import shlex
from typing import Any, NamedTuple

import numpy as np

from rankfill._base.types import Floats
from rankfill._estimators.summary import FitSummary, summary_of
from rankfill._files.names import counted, listed, quoted
from rankfill._report.kinds import kind_counts
from rankfill._report.survey import percent

# An error below this share of the first one is worth a second figure.
_MUCH_LESS = 0.9


class Fact(NamedTuple):
    """A labelled line, and the same in fields for programs."""

    label: str
    text: str
    fields: dict[str, Any]


def short(value: float) -> str:
    """A number to three digits, without an exponent unless it is very large or small."""
    return f"{float(f'{value:.3g}'):,.0f}" if 999 < abs(value) < 1e9 else f"{value:.3g}"


def to_within(value: float, error: float) -> str:
    """A number with the digits that it takes to show the first two of its `error`."""
    if not (np.isfinite([value, error]).all() and value and error):
        return short(value)
    digits = int(np.clip(np.floor(np.log10(abs(value))) - np.floor(np.log10(error)) + 2, 3, 17))
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(digits - 1 - int(np.floor(np.log10(abs(value)))), 0)}f}"


def table_facts(n_rows: int, n_columns: int, share_missing: float) -> list[Fact]:
    """The shape of what was modelled, and its share of holes."""
    shape = f"{counted(n_rows, 'row')} x {counted(n_columns, 'column')}"
    return [
        Fact("Table", shape, {"rows": n_rows, "columns": n_columns}),
        Fact("Missing", percent(share_missing), {"share_missing": share_missing}),
    ]


def model_facts(model: Any, has_holes: bool = True) -> list[Fact]:
    """Whatever applies to this kind of model. A fact without text is only for programs."""
    fit = summary_of(model)
    facts = [_kinds(model, fit)]
    if hasattr(model, "rank_"):
        meaning = ": the patterns that fill holes and tell signal from noise"
        text = f"{model.rank_}{meaning * hasattr(model, 'components_')}"
        facts.append(Fact("Rank", text, {"rank": model.rank_}))
    if hasattr(model, "noise_"):
        facts.append(_noise(model))
    if model.time is not None:
        rows = "earlier rows" if fit.is_causal else "earlier and later rows"
        facts.append(
            Fact("Time", f"by {quoted(model.time)}; fills also use {rows}", {"time": model.time})
        )
    if hasattr(model, "heldout_rmse_"):
        error = _fill_error(model)
        facts += [_held_out(model), error if has_holes else error._replace(text="")]
    if np.isfinite(fit.label_error):
        facts.append(_label_error(fit))
    if hasattr(model, "nonlinear_"):
        facts.append(_shape(model))
    if hasattr(model, "components_"):
        facts += _components(model)
    if hasattr(model, "cv_r2_"):
        facts += _accuracy(model)
    elif fit.classes:
        facts += _classes(model, fit.classes.shares)
    elif hasattr(model, "explained_variance_ratio_"):
        facts += _variance(model)
    if model.converged_:
        facts[-1].fields["converged"] = True
    else:
        facts.append(Fact("Converged", "no", {"converged": False}))
    return facts


def _kinds(model: Any, fit: FitSummary) -> Fact:
    kinds = model.kinds_
    rescaled = [name for name, is_so in zip(kinds, fit.are_transformed, strict=True) if is_so]
    text = kind_counts(kinds.values())
    if rescaled:
        text += f"; skewed, so modelled on a working scale: {listed(rescaled, 4)}"
    return Fact("Kinds", text, {"kinds": kinds, "rescaled": rescaled})


def _components(model: Any) -> list[Fact]:
    count, meaning = model.n_components_, ""
    if hasattr(model, "rank_"):
        use = "the regression uses" if hasattr(model, "alpha_") else "are reported"
        meaning = f": the directions of the filled table that {use}"
    facts = [Fact("Components", f"{count}{meaning}", {"components": count})]
    if hasattr(model, "alpha_"):
        alphas = np.atleast_1d(model.alpha_)
        text = f"alpha {', '.join(map(short, alphas))}, which shrinks the weaker components"
        facts.append(Fact("Ridge", text if alphas.any() else "none", {"alpha": model.alpha_}))
    return facts


def _shape(model: Any) -> Fact:
    text = "with curves and interactions"
    if not hasattr(model, "predict"):
        text = "corrected for clusters and curves"
    text = f"{text}, which held-out data support" if model.nonlinear_ else "linear"
    return Fact("Model", text, {"nonlinear": model.nonlinear_})


def curve_facts(curved_targets: list[str]) -> list[Fact]:
    """The advice for targets that a linear regression serves badly."""
    if not curved_targets:
        return []
    text = f"--flexible would predict {listed(curved_targets)} clearly better on held-out rows"
    return [Fact("Curves", text, {"curved_targets": curved_targets})]


def _label_error(fit: FitSummary) -> Fact:
    ours, theirs = fit.label_error, fit.baseline_label_error
    return Fact(
        "Label error",
        f"{percent(ours)} wrong on held-out labels (the commonest label: {percent(theirs)})",
        {"heldout_wrong_labels": ours, "heldout_baseline_wrong_labels": theirs},
    )


def _classes(model: Any, shares: Floats) -> list[Fact]:
    classes = model.classes_.tolist()
    scores = {"cv_accuracy": model.cv_accuracy_, "cv_log_loss": model.cv_log_loss_}
    return [
        Fact("Classes", listed(classes, 10), {"classes": classes}),
        Fact(
            "Target",
            f"{model.target_names_[0]}: cross-validated accuracy {model.cv_accuracy_:.1%} (the "
            f"commonest class: {shares.max():.1%}), log loss {model.cv_log_loss_:.3f}",
            {"targets": model.target_names_} | scores,
        ),
    ]


def _held_out(model: Any) -> Fact:
    fit = summary_of(model)
    text = f"{counted(fit.n_groups, 'group')} of rows" if fit.n_groups else "single rows"
    if model.time is not None:
        text = "stretches of time" if fit.is_causal else "gaps as long as the real ones"
    if fit.n_replicates:
        text += f"; {fit.n_replicates:,} rows are equal or nearly equal to another (replicates)"
    return Fact("Held out", text, {"groups": fit.n_groups or None, "replicates": fit.n_replicates})


def _fill_error(model: Any) -> Fact:
    error, baseline = model.heldout_rmse_, model.heldout_baseline_rmse_
    text = f"unknown: {why_unknown(model)}"
    if np.isfinite(error):
        text = f"{short(error)} column s.d. on held-out cells (mean filling: {baseline:.2f})"
    fields = {"heldout_rmse": error, "heldout_baseline_rmse": baseline}
    if summary_of(model).errors_without_outliers is not None:
        error, baseline = fill_errors_without_outliers(model)
        text += f"; {short(error)} and {baseline:.2f} without the cells that are set aside"
        fields["heldout_rmse_without_outliers"] = error
    return Fact("Fill error", text, fields)


def fill_errors_without_outliers(model: Any) -> tuple[float, float]:
    """A model's held-out error and mean filling's, over the cells that are not set aside."""
    usual = getattr(model, "heldout_rmse_", np.nan), getattr(model, "heldout_baseline_rmse_", 1)
    without = summary_of(model).errors_without_outliers
    error, baseline = usual if without is None else without
    return error, baseline


def why_unknown(model: Any) -> str:
    """The reason why a model has no fill error."""
    fit = summary_of(model)
    if fit.are_categories.all():
        return "it is measured on numbers, and all columns are categories"
    if fit.missingness is not None:
        return "the holes hide low values, and no cell that could be hidden as a test is as low"
    if not fit.unknown_share:
        return "the table has too few cells to hide some as a test"
    return (
        f"{percent(round(fit.unknown_share, 9))} of the holes cannot be imitated in a test, "
        "since too few rows have both such a cell and the others of its row"
    )


def _noise(model: Any) -> Fact:
    noise = model.noise_
    known = noise[np.isfinite(noise)]
    if not known.size:
        return Fact("Noise", "none, since all columns are categories", {"noise": noise})
    known = known[known > 0] if (known > 0).any() else known
    low, middle, high = (short(value) for value in np.quantile(known, [0, 0.5, 1]))
    text = f"s.d. {middle} in the table's units"
    if low != high:
        text = f"s.d. {low} to {high} by column, median {middle}, in the table's units"
    return Fact("Noise", text, {"noise": noise})


def _accuracy(model: Any) -> list[Fact]:
    names = [str(name) for name in model.target_names_]
    scores = zip(names, np.atleast_1d(model.cv_r2_), np.atleast_1d(model.cv_rmse_), strict=True)
    fields = {"targets": names, "cv_r2": model.cv_r2_, "cv_rmse": model.cv_rmse_}
    how = " (modelled as logarithms)" * summary_of(model).predicts_logs
    facts = []
    for target, (name, r2, rmse) in enumerate(scores):
        text = f"{name}: cross-validated R² {r2:.3f}, RMSE {short(rmse)}{how}"
        facts.append(Fact("Target", text + _without_unusual(model, target), fields))
        facts += _negative_amounts(model, target)
    return facts


def _held_out_pairs(model: Any, target: int) -> tuple[Floats, Floats]:
    n = len(model.cv_observed_)
    observed, predicted = model.cv_observed_.reshape(n, -1), model.cv_predicted_.reshape(n, -1)
    return observed[:, target], predicted[:, target]


def _without_unusual(model: Any, target: int) -> str:
    """A second pair of figures, if the targets that are named make much of the error."""
    fit = summary_of(model)
    if not (far := fit.unusual_targets) or fit.cv_rows is None:
        return ""
    observed, predicted = _held_out_pairs(model, target)
    named = far.rows[far.targets == target]
    rest = ~np.isin(fit.cv_rows, named) & np.isfinite(observed - predicted)
    if not (named.size and rest.any() and np.ptp(observed[rest])):
        return ""
    unit = np.abs(observed[rest]).max()
    rmse = np.sqrt(np.mean(((observed - predicted)[rest] / unit) ** 2))
    if rmse * unit > _MUCH_LESS * np.atleast_1d(model.cv_rmse_)[target]:
        return ""
    r2 = 1 - rmse**2 / np.var(observed[rest] / unit)
    rows = counted(named.size, "unusual row")
    return f"; without the {rows} named, R² {r2:.3f}, RMSE {short(rmse * unit)}"


def _negative_amounts(model: Any, target: int) -> list[Fact]:
    observed, predicted = _held_out_pairs(model, target)
    name, least = model.target_names_[target], summary_of(model).least_targets[target]
    if least is None or not (count := int(np.sum(predicted[np.isfinite(observed)] < 0))):
        return []
    logs = f"--kind {shlex.quote(f'{name}=log')} or " * bool(least)
    text = f"{counted(count, 'held-out prediction')}, although {quoted(name)} never is"
    return [Fact("Negative", f"{text}; {logs}--flexible gives none", {})]


def _variance(model: Any) -> list[Fact]:
    shares = model.explained_variance_ratio_
    text = f"{percent(min(shares.sum(), 1))} explained"
    if len(shares) > 1:
        text += f" ({', '.join(map(percent, shares[:5]))}{', ...' * (len(shares) > 5)})"
    facts = [Fact("Variance", text, {"explained_variance_ratio": shares})]
    if hasattr(model, "n_nonzero"):
        chosen = model.selected_features_
        facts += [
            Fact(f"PC{number}", listed(names, 10), {"selected": chosen})
            for number, names in enumerate(chosen, 1)
        ]
    return facts
