"""The paragraph of methods of a pooled regression."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rankfill import __version__

if TYPE_CHECKING:
    from rankfill._inference.result import Regression

_MOST_NAMED = 12


def methods_paragraph(result: "Regression", model: str, counts: Any, outcome: Any) -> str:
    """Describe a result. `counts` are the holes by column, and `outcome` any label that is 1."""
    return " ".join(_sentences(result, model, counts, outcome))


def _sentences(result: "Regression", model: str, counts: Any, outcome: Any) -> Iterator[str]:
    n, event = result.n_rows, f", with the event {result.event}" * (result.event is not None)
    yield f"We fitted a {model}, {result.formula}{event}, to {n:,} rows."
    if outcome is not None:
        yield f"The outcome that is modelled is the label {outcome}."
    if result.weights is not None:
        yield f"Rows had the sampling weights in {result.weights}."
    if result.weights is not None or result.groups is not None:
        clusters = f", clustered by {result.groups}" * (result.groups is not None)
        yield f"Standard errors are sandwich estimates{clusters}."
    if not len(counts):
        yield "No value of the model's variables was missing."
    else:
        holes = _listed([f"{name} ({count / n:.1%})" for name, count in counts.items()])
        yield f"Values were missing or censored in {holes}; {result.n_complete:,} rows had none."
        yield (
            f"Assuming that they are missing at random, we imputed {result.n_draws} tables by "
            f"chained equations, after a burn-in of {result.burn_in} sweeps."
        )
        yield (
            "Each column was drawn from a normal, multinomial or exponentially tilted regression, "
            "and the model's variables were resampled to be compatible with the analysis model "
            "(after Bartlett et al. 2015)."
        )
        if result.auxiliary:
            yield f"The auxiliary variables were {_listed(list(map(str, result.auxiliary)))}."
        if result.weights is not None:
            yield "The imputation used the weights too."
        if result.groups is not None:
            yield f"The imputation had random intercepts for {result.groups}."
        for name, amount in result.shift.items():
            yield f"As a sensitivity analysis, {amount:g} was added to imputed values of {name}."
        yield "Estimates were pooled by Rubin's rules, with Barnard and Rubin's degrees of freedom."
    yield f"We used rankfill {__version__}."


def _listed(names: list[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
