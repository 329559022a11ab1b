"""`rankfill impute`."""

from dataclasses import replace

import numpy as np

import rankfill
from rankfill._base.options import share
from rankfill._cli.cluster import open_folder
from rankfill._cli.commands import Impute
from rankfill._cli.completing import Completed, Completer
from rankfill._cli.console import note
from rankfill._cli.filled import Filling, chosen_cells, filled_facts, stacked
from rankfill._cli.fitting import fit_facts, fit_table
from rankfill._cli.job import Job, check_outputs, read, wrote
from rankfill._cli.periods import typed_periods
from rankfill._cli.skip_rules import typed_rules, with_categories
from rankfill._cli.skipping import skipped_rows
from rankfill._files.added_rows import with_absent_rows
from rankfill._files.names import counted
from rankfill._files.table import Table
from rankfill._report.skips import skip_notes
from rankfill._report.wording import Fact


def run(request: Impute) -> list[Fact]:
    """Write the table with its holes filled, or several draws of it."""
    share("level", request.level)
    if request.cells and not request.reading.long:
        raise ValueError("--cells chooses cells of a long file. Give --long too, or leave it out.")
    if request.not_applicable and request.reading.long:
        raise ValueError(
            "--not-applicable needs a table with a column for each variable. Spread the --long "
            "file out first, or list only the cells that apply in a file for --cells."
        )
    if request.repair and request.options.robust is False:
        raise ValueError("--repair needs the search that --no-robust turns off. Leave one out.")
    for flag, is_given in (("--add-rows", request.add_rows), ("--max-gap", request.max_gap)):
        if is_given and request.reading.time is None:
            raise ValueError(f"{flag} needs the rows' order. Give --time too, or leave it out.")
    options = request.options.given()
    options["max_gap"] = request.max_gap
    options["periods"] = typed_periods(request.period, request.reading)
    if request.repair:
        options["robust"] = True
    model = rankfill.LowRankImputer(nonlinear=False if request.linear else "auto", **options)
    reading = replace(request.reading, weights=request.weights)
    with Job() as job:
        if request.cluster:
            parts = job.new_folder(request.output, request.table)
            check_outputs([request.save], [request.table, request.output])
            with open_folder(request, reading) as folder:
                facts, habits = folder.fit(model)
                folder.write_filled(model, parts, habits, repair=request.repair)
        else:
            tables = [request.output, request.intervals]
            check_outputs([request.report, request.save], [request.table, request.cells], tables)
            table = read(request.table, reading)
            table = with_absent_rows(table) if request.add_rows else _noting_absent_rows(table)
            chosen = chosen_cells(table, request.cells, request.reading)
            rules = typed_rules(request.not_applicable, table)
            table = with_categories(table, rules)
            for text in (notes := skip_notes(table, skipped_rows(rules, table.column))):
                note(f"Note: {text}")
            findings, habits = fit_table(model, table, request.reading)
            habits = replace(habits, skip_rules=rules)
            facts = _write(request, job, Filling(findings, chosen, habits, request.repair), notes)
        if request.save:
            job.write_model(request.save, model, habits)
    return facts + wrote(request.output, request.intervals, request.save, request.report)


def _noting_absent_rows(table: Table) -> Table:
    absent = table.order.absent if table.order and not table.transposed else None
    if absent is not None and absent.times.size:
        note(
            f"Note: The times lie on a regular grid, which has {counted(absent.times.size, 'row')} "
            "more. Absent rows are not missing values, unless --add-rows adds them to be imputed."
        )
    return table


def _write(request: Impute, job: Job, filling: Filling, notes: list[str]) -> list[Fact]:
    completer = filling.completer
    if request.draws:
        tables, draws = filling.draws(request.draws)
    else:
        tables, draws = [filling.best()], []
    completed = draws or ([completer.best] if completer.rules else [])
    if completed:
        filling.findings.n_not_applicable = int(completed[0].is_skipped.sum())
    fate = " and replaced" if request.repair else "; --repair would replace them"
    facts = [*fit_facts(filling.findings, fate), *filled_facts(tables, completed)]
    facts += completer.gap_facts()
    if count := request.draws:
        facts.append(Fact("Draws", f"{count:,}, one below the other", {"draws": count}))
    if request.report:
        job.write_page(request.report, _report(completer, draws, job.warnings, notes))
    if request.intervals:
        job.write_table(request.intervals, filling.intervals(request.level))
    job.write_table(request.output, stacked(tables) if request.draws else tables[0])
    return facts


def _report(
    completer: Completer, draws: list[Completed], warnings: list[str], notes: list[str]
) -> str:
    """It shows a draw, since the best fills are narrower than the values that they stand for."""
    from rankfill._report.distributions import distribution_pictures
    from rankfill._report.page import render

    findings, table, pictures = completer.findings, completer.table, []
    if findings.needs_fills:
        rows = completer.parts(np.arange(table.n_rows))[0] if table.long else None
        draw = (draws or completer.draws(1, rows))[0]
        source = "one random draw, since the best guesses vary less than true values do"
        if (count := len(draw.is_filled)) < table.n_rows:
            source += f"; it is of {count:,} of the {table.n_rows:,} rows"
        columns = dict(zip(table.numeric, draw.columns, strict=True))
        pictures = distribution_pictures([columns], draw.is_filled, source)
    gaps = [f"{fact.label}: {fact.text}." for fact in completer.gap_facts() if fact.text]
    return render(findings, [*warnings, *notes, *gaps], first=pictures)
