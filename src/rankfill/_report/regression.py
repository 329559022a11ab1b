"""The report on a pooled regression."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rankfill._files.names import counted, listed
from rankfill._files.table import Table
from rankfill._report import regression_figures as figures
from rankfill._report.distributions import distribution_pictures
from rankfill._report.estimates import (
    FAMILIES,
    joint_tests,
    p_text,
    setting_facts,
    shift_label,
    with_interval,
)
from rankfill._report.figures import Picture
from rankfill._report.page import laid_out, reading_of
from rankfill._report.survey import Survey, limit_facts
from rankfill._report.suspicions import suspicions
from rankfill._report.tables import Grid
from rankfill._report.wording import percent, short

# Above this share, an estimate rests more on the imputation's model than on observed values.
_MOSTLY_MISSING = 0.5
# More draws do not make a histogram smoother.
_DRAWS_SHOWN = 10


def render(results: Sequence[Any], table: Table, warnings: list[str]) -> str:
    """The page on the first result. Any others are scenarios with shifts."""
    logging.getLogger("rankfill").info("Writing the report")
    result = results[0]
    return laid_out(
        f"{FAMILIES[result.family].title}: {result.formula}",
        table,
        question="What was estimated",
        quality=list(_quality(result)),
        caveats=[*warnings, *suspicions(table, check_time=False), *_caveats(results)],
        estimates=[_estimates(result), *_tests(result), *_scenarios(results)],
        pictures=_pictures(results),
        methods=result.methods,
        facts=[*setting_facts(result), *limit_facts(table)],
        reading=reading_of(Survey(table)),
        settings="regress",
    )


def _quality(result: Any) -> Iterator[str]:
    rows = counted(result.n_rows, "row")
    if result.n_complete == result.n_rows:
        yield f"All {rows} have the formula's columns, so this is the ordinary fit."
        return
    yield (
        f"Of {rows}, {result.n_complete:,} have all the formula's columns. The estimates use every "
        f"row, and are pooled over {result.n_draws:,} imputed tables."
    )
    lost = result.table.missing_information
    yield (
        f"The missing values cost up to {percent(lost.max())} of the information, for "
        f"{listed([lost.idxmax()])}. The intervals allow for that."
    )
    if result.complete_cases.estimate.isna().all():
        yield "The complete rows alone cannot give these estimates."
    if result.shift:
        yield f"These shifts were added to the imputed values: {shift_label(result.shift)}."


def _caveats(results: Sequence[Any]) -> Iterator[str]:
    result, table = results[0], results[0].table
    if (weak := table.index[table.missing_information > _MOSTLY_MISSING]).size:
        yield (
            f"Most of the information on {listed(weak)} is missing, so the result there depends "
            "much on the model of the imputation."
        )
    # The sign of an interval that excludes zero, and else 0.
    signs = [(each.table.lower > 0) * 1 - (each.table.upper < 0) for each in results]
    if (moved := table.index[(np.array(signs) != np.array(signs[0])).any(axis=0)]).size:
        yield f"The shifts move an end of the interval across zero, for {listed(moved)}."
    if result.n_complete < result.n_rows:
        cure = "" if results[-1].shift else " --shift shows what would follow if it is wrong."
        yield (
            "The imputation takes values to be missing at random, given the other columns. No "
            f"test can check that.{cure}"
        )
    yield "The estimates hold if the formula is right. A coefficient is no proof of cause."


def _estimates(result: Any) -> Grid:
    ratio, interval = FAMILIES[result.family].ratio, f"({100 * result.level:g}% interval)"
    header = [f"estimate {interval}", *filter(None, [ratio]), "p"]

    def cells(row: Any) -> list[str]:
        as_ratio = [_in_two_lines(row, as_ratio=True)] if ratio else []
        return [_in_two_lines(row), *as_ratio, p_text(row.p)]

    pairs = zip(result.table.itertuples(), result.complete_cases.itertuples(), strict=True)
    rows = [
        [pooled.Index, *cells(pooled), f"{pooled.missing_information:.0%}", *cells(complete)]
        for pooled, complete in pairs
    ]
    spans = [
        ("", 1),
        (f"Pooled, {counted(result.n_rows, 'row')}", len(header) + 1),
        (f"Complete cases, {counted(result.n_complete, 'row')}", len(header)),
    ]
    caption = (
        "The complete cases are the rows that have all the formula's columns. Their estimates can "
        "be biased where the missing values depend on the outcome. The missing information is the "
        "share of a pooled estimate's variance that is due to the missing values."
    )
    header = ["term", *header, "missing information", *header]
    return Grid("Estimates", caption, header, rows, spans, is_wide=True)


def _in_two_lines(row: Any, *, as_ratio: bool = False) -> str:
    """With the interval below the estimate, the complete cases fit beside the pooled ones."""
    return with_interval(row, as_ratio=as_ratio).replace(" (", "\n(")


def _tests(result: Any) -> list[Grid]:
    rows = [
        [term, str(test.numerator_dof), short(test.statistic), p_text(test.p)]
        for term, test in joint_tests(result).items()
    ]
    caption = "The pooled Wald test (D1) that all coefficients of a term are zero."
    return [Grid("Joint tests", caption, ["term", "coefficients", "F", "p"], rows)] if rows else []


def _scenarios(results: Sequence[Any]) -> list[Grid]:
    if len(results) == 1:
        return []
    header = [f"{number}: {shift_label(each.shift)}" for number, each in enumerate(results, 1)]
    columns = [map(_in_two_lines, each.table.itertuples()) for each in results]
    rows = [list(row) for row in zip(results[0].table.index, *columns, strict=True)]
    caption = "Each scenario adds its shifts to the imputed values of the same draws."
    return [Grid("Estimates under each shift", caption, ["term", *header], rows, is_wide=True)]


def _pictures(results: Sequence[Any]) -> Iterator[Picture]:
    result, imputed = results[0], results[0].imputed
    yield from figures.forest(result)
    yield from figures.sensitivity(results)
    if not imputed.to_numpy().any():
        return
    draws = result.tables[:_DRAWS_SHOWN]
    source = f"those of {counted(len(draws), 'draw')}"
    # On a wide table, auxiliary columns must not crowd out those of the formula.
    variables = [name for name in imputed if name not in result.auxiliary]
    for names, title in (variables, ""), (result.auxiliary, "Auxiliary columns"):
        some = [draw[names] for draw in draws]
        yield from distribution_pictures(some, imputed[names].to_numpy(), source, title)
    yield from figures.traces(result, variables)
