"""The training rows and targets that stand out, in the same words for the summary and the page."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rankfill._estimators.summary import summary_of
from rankfill._files.names import counted, listed, quoted
from rankfill._report.facts import Fact, short, to_within

_MOST_NAMED = 10

Labels = Callable[[Any], Sequence[str]]


def numbers(rows: Any) -> list[str]:
    """Call rows by their number, from 1."""
    return [f"row {row + 1}" for row in rows]


def unusual_facts(model: Any, labels: Labels = numbers) -> list[Fact]:
    """One fact for the rows and one for the targets, where the model has judged them."""
    facts, fit = [], summary_of(model)
    if found := fit.unusual_rows:
        worst = np.argsort(-found.excess.max(axis=1), kind="stable")[:_MOST_NAMED]
        details = [
            f"{quoted(label)}: {_how_far(found.excess[i])}, most in "
            f"{listed(model.feature_names_in_[j] for j in found.columns[i] if j >= 0)}"
            for i, label in zip(worst, labels(found.rows[worst]), strict=True)
        ]
        text = _text(found.rows.size, "row", "unlike the others", details)
        facts.append(Fact("Unusual rows", text, {"unusual_rows": found.rows + 1}))
    if far := fit.unusual_targets:
        errors = np.abs(far.observed - far.predicted) / far.distances
        worst = np.argsort(-far.distances, kind="stable")[:_MOST_NAMED]
        details = [
            f"{quoted(label)}: {quoted(model.target_names_[far.targets[i]])} is "
            f"{far.observed[i]:.12g} and was predicted as "
            f"{to_within(far.predicted[i], errors[i])}, {short(far.distances[i])} times the "
            "usual error away"
            for i, label in zip(worst, labels(far.rows[worst]), strict=True)
        ]
        text = _text(far.rows.size, "value", "far from what the other rows predict", details)
        facts.append(Fact("Unusual targets", text, {"unusual_targets": model.unusual_targets_ + 1}))
    return facts


def _how_far(excess: Any) -> str:
    t2, residual = excess
    what = "extreme, with T²" if t2 > residual else "off the pattern, with a residual"
    return f"{what} {short(max(t2, residual))} times its limit"


def _text(count: int, noun: str, what: str, details: list[str]) -> str:
    if not count:
        return "none"
    rest = [f"and {count - len(details):,} more"] if count > len(details) else []
    return "\n".join([f"{counted(count, noun)} {what}:", *details, *rest])
