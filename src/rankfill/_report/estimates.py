"""The figures of a pooled regression, for the terminal and for the page."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from rankfill._files.grid import number_text
from rankfill._files.names import listed
from rankfill._report.wording import Fact, short, to_within


class FamilyWords(NamedTuple):
    """What a family's regression is called, and the exponential of its coefficients."""

    title: str
    ratio: str | None


FAMILIES = {
    "gaussian": FamilyWords("Linear regression", None),
    "binomial": FamilyWords("Logistic regression", "odds ratio"),
    "poisson": FamilyWords("Poisson regression", "rate ratio"),
    "cox": FamilyWords("Cox regression", "hazard ratio"),
}
INTERCEPT = "Intercept"
_LEAST_P = 1e-4


def shift_label(shift: Mapping[str, float]) -> str:
    """A scenario, as --shift takes it."""
    return ", ".join(f"{name}={number_text(value)}" for name, value in shift.items()) or "none"


def p_text(p: float) -> str:
    """Smaller values rest on the far tail of an approximation."""
    return "" if np.isnan(p) else f"<{_LEAST_P:g}" if p < _LEAST_P else f"{p:.2g}"


def with_interval(row: Any, *, as_ratio: bool = False) -> str:
    """A row of a pooled table as "estimate (lower to upper)", with the digits that tell."""
    if np.isnan(row.estimate) or (as_ratio and row.Index == INTERCEPT):
        return ""
    values, error = np.array([row.estimate, row.lower, row.upper]), row.se
    if as_ratio:
        with np.errstate(over="ignore"):
            values = np.exp(values)
        error *= values[0]
    return "{} ({} to {})".format(*(to_within(value, error) for value in values))


def joint_tests(result: Any) -> dict[str, Any]:
    """The Wald test of each term with several rows."""
    tests: dict[str, Any] = {}
    for term, rows in result.terms.items():
        # A few groups cannot test many coefficients, and the rest of the result still holds.
        with suppress(ValueError):
            tests |= {term: result.test(term)} if len(rows) > 1 else {}
    return tests


def setting_facts(result: Any) -> Iterator[Fact]:
    """What was fitted, and to what."""
    fields = {"formula": result.formula, "family": result.family, "level": result.level}
    yield Fact("Model", f"{FAMILIES[result.family].title}: {result.formula}", fields)
    for key in ("event", "weights", "groups"):
        yield Fact(key.capitalize(), getattr(result, key) or "", {key: getattr(result, key)})
    text = f"{result.n_rows:,}, of which {result.n_complete:,} are complete"
    yield Fact("Rows", text, {"rows": result.n_rows, "complete_rows": result.n_complete})
    is_imputed = result.n_complete < result.n_rows
    text = f"{result.n_draws:,}" if is_imputed else "not needed"
    yield Fact("Draws", text, {"draws": result.n_draws})
    text = listed(result.auxiliary) if is_imputed else ""
    yield Fact("Auxiliary", text, {"auxiliary": result.auxiliary})
    yield Fact("Shift", shift_label(result.shift) if result.shift else "", {"shift": result.shift})


def regression_facts(results: Sequence[Any]) -> Iterator[Fact]:
    """The summary of a result, and of any other scenarios after it."""
    result, *others = results
    yield from setting_facts(result)
    fields = {"table": _records(result.table), "complete_cases": _records(result.complete_cases)}
    yield Fact("Estimates", _as_text(result), fields | {"methods": result.methods})
    tests = joint_tests(result)
    lines = [
        f"{term}: {test.numerator_dof} coefficients, F {short(test.statistic)}, p {p_text(test.p)}"
        for term, test in tests.items()
    ]
    yield Fact("Joint tests", "\n".join(lines), {"tests": {t: tests[t]._asdict() for t in tests}})
    scenarios = [{"shift": each.shift, "table": _records(each.table)} for each in results]
    for other in others:
        text = f"{shift_label(other.shift)}\n{_as_text(other)}"
        yield Fact("With shift", text, {"scenarios": scenarios})


def _records(table: Any) -> Any:
    return table.rename_axis("term").reset_index().to_dict("records")


def _as_text(result: Any) -> str:
    ratio, interval = FAMILIES[result.family].ratio, f"({100 * result.level:g}% interval)"
    lines = [["term", f"estimate {interval}", "se", "p", "missing info", ratio or ""]]
    for row in result.table.itertuples():
        figures = short(row.se), p_text(row.p), f"{row.missing_information:.0%}"
        as_ratio = with_interval(row, as_ratio=True) if ratio else ""
        lines.append([" ".join(row.Index.split()), with_interval(row), *figures, as_ratio])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)) for line in lines)
