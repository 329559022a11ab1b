"""`rankfill fit`."""

from contextlib import ExitStack
from pathlib import Path

import pandas as pd

import rankfill
from rankfill._cli import files
from rankfill._cli.console import Summary, note, working
from rankfill._cli.fitting import fit_table, summarise, write_report
from rankfill._cli.options import ClusterOptions, ModelOptions
from rankfill._io.atomic import replacing
from rankfill._io.names import NameIndex, counted, quoted
from rankfill._io.options import ReadOptions
from rankfill._io.table import Table


def run(
    source: str,
    typed_targets: list[str],
    output: Path,
    report: Path | None,
    options: ModelOptions,
    reading: ReadOptions,
    cluster: ClusterOptions,
) -> Summary:
    """Fit a regression, and write the model and its report."""
    files.check_outputs([output, report], [source])
    model = rankfill.PCR(**options.given())
    with working() as warnings, ExitStack() as outputs:
        if cluster:
            from rankfill._cli.cluster import open_folder

            with open_folder(source, reading, cluster, report=report) as folder:
                summary = folder.fit(model, typed_targets)
        else:
            table = files.read(source, reading, targets=typed_targets)
            positions = NameIndex(table.numeric).find_all(typed_targets, "--target")
            targets = [table.numeric[j] for j in positions]
            table = table.carrying(targets)
            found = fit_table(model, table, _target_values(table, targets))
            summary = summarise(model, table.n_rows, found.share_missing, table.row_labels)
            write_report(report, outputs, model, found, warnings)
        rankfill.save(model, outputs.enter_context(replacing(output)))
    summary.wrote(output, report)
    return summary


def _target_values(table: Table, targets: list[str]) -> pd.Series | pd.DataFrame:
    y = pd.DataFrame({name: table.column(name) for name in targets})
    for name in targets:
        if y[name].nunique() < 2:
            raise ValueError(
                f"{table.source}: the target {quoted(name)} has fewer than two different values, "
                "so there is nothing to learn. Choose another --target."
            )
        if lacking := y[name].isna().sum():
            note(
                f"Note: {quoted(name)} is missing in {counted(lacking, 'row')}, which help to "
                "fill holes but not to fit the regression."
            )
    return y[targets[0]] if len(targets) == 1 else y
