"""`rankfill impute`."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import rankfill
from rankfill._base.options import share
from rankfill._cli import files
from rankfill._cli.console import Summary, working
from rankfill._cli.filled import Filling, chosen_cells, count_filled, stacked
from rankfill._cli.fitting import fit_table, habits_in, summarise_table, write_model, write_report
from rankfill._cli.options import ClusterOptions, ModelOptions
from rankfill._files.folders import check_replaceable, replacing_folder
from rankfill._files.names import counted
from rankfill._files.options import ReadOptions
from rankfill._files.writer import write_tables
from rankfill._model_file.habits import FileHabits


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options that only `impute` has."""

    output: Path
    cells: str | None
    report: Path | None
    intervals: Path | None
    save: Path | None
    level: float
    draws: int | None
    repair: bool
    linear: bool


def run(
    source: str,
    request: Request,
    options: ModelOptions,
    reading: ReadOptions,
    cluster: ClusterOptions,
) -> Summary:
    """Write the table with its holes filled, or several draws of it."""
    _check(request, options, reading, cluster)
    model = rankfill.LowRankImputer(
        nonlinear=False if request.linear else "auto", **options.given()
    )
    if request.repair:
        model.set_params(robust=True)
    with working() as warnings, ExitStack() as outputs:
        if cluster:
            from rankfill._cli.cluster import open_folder

            check_replaceable(request.output, source)
            files.check_outputs([request.save], [source, request.output])
            new = outputs.enter_context(replacing_folder(request.output))
            with open_folder(source, reading, cluster, report=request.report) as folder:
                summary, habits = folder.fit(model)
                folder.write_filled(model, new, habits, repair=request.repair)
        else:
            summary, habits = _fill_file(model, source, request, reading, outputs, warnings)
        write_model(request.save, outputs, model, habits)
    summary.wrote(request.output, request.intervals, request.save, request.report)
    return summary


def _check(
    request: Request, options: ModelOptions, reading: ReadOptions, cluster: ClusterOptions
) -> None:
    share("level", request.level)
    if cluster and (request.draws or request.intervals):
        option, method = ("--draws", "sample") if request.draws else ("--intervals", "interval")
        raise ValueError(
            f"{option} needs the whole table in one process. Leave out --workers and --scheduler, "
            f"or call LowRankImputer.{method} on a Dask table in Python."
        )
    if request.cells and not reading.long:
        raise ValueError("--cells chooses cells of a long file. Give --long too, or leave it out.")
    if request.repair and options.robust is False:
        raise ValueError("--repair needs the search that --no-robust turns off. Leave one out.")


def _fill_file(
    model: Any,
    source: str,
    request: Request,
    reading: ReadOptions,
    outputs: ExitStack,
    warnings: list[str],
) -> tuple[Summary, FileHabits]:
    files.check_outputs(
        [request.report, request.save], [source, request.cells], [request.output, request.intervals]
    )
    table = files.read(source, reading)
    chosen = chosen_cells(table, request.cells, reading) if table.long else None
    found = fit_table(model, table, reading)
    habits = habits_in(found, reading)
    filling = Filling(model, table, found.wrong, chosen, request.repair, habits.empty_columns)
    seed = model.random_state or 0
    tables = filling.draws(request.draws, seed) if request.draws else [filling.best()]
    fate = " and replaced" if request.repair else "; --repair would replace them"
    summary = summarise_table(model, found, fate)
    n_filled = count_filled(tables[0])
    summary.add("Filled", counted(n_filled, "cell"), filled=n_filled)
    if request.draws:
        summary.add("Draws", f"{request.draws:,}, one below the other", draws=request.draws)
    write_report(request.report, outputs, model, found, warnings)
    if request.intervals:
        write_tables({request.intervals: filling.intervals(request.level)}, outputs)
    write_tables({request.output: stacked(tables) if request.draws else tables[0]}, outputs)
    return summary, habits
