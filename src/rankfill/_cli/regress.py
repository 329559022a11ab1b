"""`rankfill regress`."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rankfill
from rankfill._base.options import share
from rankfill._cli.commands import Regress
from rankfill._cli.console import note
from rankfill._cli.job import Job, check_outputs, read, wrote
from rankfill._cli.kinds import kinds_of, limits_of
from rankfill._cli.shifts import scenarios
from rankfill._files.names import NameIndex, listed, quoted
from rankfill._files.output import Output
from rankfill._files.table import Table, text_array
from rankfill._inference.formula import named_columns
from rankfill._report.estimates import regression_facts, shift_label
from rankfill._report.skips import skipped_questions
from rankfill._report.wording import Fact


def run(request: Regress) -> list[Fact]:
    """Fit a formula to imputed tables, and give the pooled estimates."""
    share("level", request.level)
    _refuse_other_layouts(request)
    check_outputs([request.report], [request.table], [request.output])
    with Job() as job:
        reading = replace(request.reading, categories=True)
        table = read(request.table, reading, variables=partial(_variables, request))
        table = replace(table, ordinals=request.reading.categories)
        variables, shifts = _variables(request, table.names), scenarios(request.shift, table.names)
        for text in (notes := list(_notes(table, variables, request))):
            note(f"Note: {text}")
        outcome = request.formula.partition("~")[0].strip().strip("`")
        if request.family == "binomial" and len(labels := table.labels.get(outcome, [])) == 2:
            note(f"Note: The odds are those that {quoted(outcome)} is {quoted(labels[1])}.")
        result = rankfill.regress(
            request.formula,
            _frame(table, variables),
            family=request.family.value,
            **_roles(request, table.names),
            # A column that cannot be shifted is then refused before the long work.
            shift={name: 0.0 for shift in shifts for name in shift},
            n_draws=request.draws or "auto",
            level=request.level,
            random_state=request.seed,
            kinds=kinds_of(table),
            **limits_of(table),
        )
        results = [result.shifted(shift) for shift in shifts]
        facts = list(regression_facts(results))
        if request.report:
            from rankfill._report.regression import render

            job.write_page(request.report, render(results, table, [*job.warnings, *notes]))
        if request.output:
            job.write_table(request.output, _estimates(results))
    return facts + wrote(request.output, request.report)


def _refuse_other_layouts(request: Regress) -> None:
    if request.reading.long:
        raise ValueError(
            "regress needs a column for each variable of the formula. Spread the --long file out "
            "first."
        )
    if request.reading.time is not None:
        raise ValueError(
            "regress does not model time order. Leave --time out; the time can be a term of the "
            "formula, and --group can name the subjects or series."
        )
    if Path(request.table).is_dir():
        raise ValueError(
            f"{request.table} is a folder, and regress needs the whole table in one process. Join "
            "its files into one, or name one of them."
        )


def _roles(request: Regress, names: list[str]) -> dict[str, Any]:
    """The event, the weights and the groups, as the file spells their columns."""
    index, event = NameIndex(names), request.event
    if event is not None and (position := index.get(event)) is not None:
        event = names[position]
    weights, groups = (
        None if name is None else names[index.find(name, option)]
        for name, option in ((request.weights, "--weights"), (request.reading.group, "--group"))
    )
    return {"event": event, "weights": weights, "groups": groups}


def _variables(request: Regress, names: list[str]) -> list[str]:
    """The columns that are read whatever the options leave out."""
    roles, variables = _roles(request, names), named_columns(request.formula, names)
    if roles["event"] is not None:
        try:
            variables += named_columns(roles["event"], names)
        except ValueError as error:
            raise ValueError(str(error).replace("The formula", "--event", 1)) from None
    return [*variables, *filter(None, [roles["weights"]])]


def _frame(table: Table, variables: list[str]) -> pd.DataFrame:
    """The modelled columns and the groups. Terms get the names that `pandas.read_csv` leads to."""
    frame = table.matrix()
    for name in set(variables):
        cells, labels = frame[name], sorted(map(str.upper, table.labels.get(name, [])))
        if labels == ["FALSE", "TRUE"]:
            frame[name] = (cells.str.upper() == "TRUE").astype("boolean").mask(cells.isna())
        elif cells.dtype.kind == "f" and ((cells % 1 == 0) & (cells.abs() < 2**53)).all():
            frame[name] = cells.astype(np.int64)
    if table.group is not None:
        frame[table.group] = table.groups
    return frame


def _notes(table: Table, variables: list[str], request: Regress) -> Iterator[str]:
    """What the options of `regress` can do about skipped questions and repeated ids."""
    for skipped in skipped_questions(table):
        if needed := [name for name in skipped.columns if name in variables]:
            yield (
                f"{skipped} The regression imputes {listed(needed)} there. If such a value cannot "
                "exist, as with a skipped question, keep only the rows to which it applies, or "
                "write what the blank stands for, such as 0. Only impute can keep those cells "
                f"empty, with {skipped.options}."
            )
        else:
            drops = " ".join(f"--drop {shlex.quote(name)}" for name in skipped.columns[:10])
            yield (
                f"{skipped} If such a value cannot exist, as with a skipped question, it should "
                f"not help to impute. Give {drops}{' and so on' * (len(skipped.columns) > 10)}."
            )
    if len(table.ids) == 1 and request.reading.group is None:
        [name] = table.ids
        if len(set(ids := [text for text in table.carried[name] if text])) < len(ids):
            yield (
                f"Some ids in {quoted(name)} repeat, and the rows are taken as independent. If "
                f"such rows belong together, give --group {shlex.quote(name)}."
            )


def _estimates(results: list[Any]) -> Output:
    """The pooled tables, one below the other."""
    rows = pd.concat([result.table for result in results])
    columns = {"term": text_array(rows.index)} | {name: rows[name].to_numpy() for name in rows}
    if len(results) == 1:
        return Output.of(columns)
    shifts = [shift_label(result.shift) for result in results for _ in result.table.index]
    return Output.of({"shift": text_array(shifts)} | columns)
