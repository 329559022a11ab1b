"""The commands and their options.

Each command imports its work only when it runs, so that `--help` loads no numerical library.
"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rankfill import __version__
from rankfill._cli.console import command
from rankfill._cli.options import ClusterOptions, ModelOptions
from rankfill._files.options import ReadOptions

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Format(StrEnum):
    """The formats of the tables that `pca` writes."""

    csv = "csv"
    xlsx = "xlsx"
    parquet = "parquet"


class Objective(StrEnum):
    """What several sparse components maximise."""

    trace = "trace"
    adjusted = "adjusted"


TableName = Annotated[
    str,
    Argument(
        metavar="TABLE",
        help="CSV or TSV (gzipped too), xlsx, Parquet or .npy; - for standard input.",
        show_default=False,
    ),
]
OutputTable = Annotated[
    Path,
    Option(
        "--output",
        "-o",
        metavar="OUT",
        help="A .csv, .tsv, .xlsx or .parquet file to write; - for standard output. With --workers "
        "or --scheduler, a folder.",
    ),
]
Report = Annotated[
    Path | None, Option(metavar="PAGE.html", help="Also write a report that opens offline.")
]
Level = Annotated[
    float, Option(metavar="SHARE", help="How often the interval should hold the true value.")
]
AsJson = Annotated[bool, Option("--json", metavar="", help="Print the summary as JSON.")]


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"rankfill {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool,
        Option(
            "--version",
            metavar="",
            callback=_print_version,
            is_eager=True,
            help="Print the version.",
        ),
    ] = False,
) -> None:
    """Regression, PCA and filling of tables with holes. Rows are samples."""


@app.command()
@command
def demo(
    report: Annotated[Path, Option(metavar="PAGE.html", help="Where to write the report.")] = Path(
        "rankfill-demo.html"
    ),
    as_json: AsJson = False,
) -> None:
    """Punch uneven holes in a real table, fit it, and write a report."""
    from rankfill._cli.demo import run

    run(report).print(as_json)


@app.command()
@command
def inspect(table: TableName, reading: ReadOptions, as_json: AsJson = False) -> None:
    """Show how a file is read, where its holes are, and what is too thin to trust."""
    from rankfill._cli.inspect import run

    run(table, reading).print(as_json)


@app.command()
@command
def fit(
    table: TableName,
    target: Annotated[
        list[str],
        Option("--target", "-t", metavar="COLUMN", help="What to predict. Repeat for several."),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    model: ModelOptions,
    reading: ReadOptions,
    cluster: ClusterOptions,
    flexible: Annotated[
        bool,
        Option(
            "--flexible",
            metavar="",
            help="Allow curves and interactions, in place of a formula with coefficients.",
        ),
    ] = False,
    coefficients: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write the coefficients and their standard errors."),
    ] = None,
    cv_predictions: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write each row's prediction by a fit without it."),
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Predict a column of numbers or of classes from the others, holes and all."""
    from rankfill._cli.fit import run

    summary = run(
        table,
        target,
        output,
        report,
        model,
        reading,
        cluster,
        flexible=flexible,
        coefficients=coefficients,
        cv_predictions=cv_predictions,
    )
    summary.print(as_json, coefficients, cv_predictions)


@app.command()
@command
def predict(
    model: Annotated[
        Path, Argument(metavar="MODEL", help="A file written by fit, pca or impute --save.")
    ],
    table: TableName,
    output: OutputTable,
    reading: ReadOptions,
    cluster: ClusterOptions,
    level: Level = 0.9,
    allow_absent: Annotated[
        bool,
        Option(
            "--allow-absent",
            metavar="",
            help="Treat the model's columns that TABLE lacks as holes.",
        ),
    ] = False,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Predict each row of a table, with its uncertainty and a flag on unusual rows."""
    from rankfill._cli.predict import run

    summary = run(
        model,
        table,
        output,
        reading,
        cluster,
        level=level,
        allow_absent=allow_absent,
        report=report,
    )
    summary.print(as_json, output)


@app.command()
@command
def impute(
    table: TableName,
    output: OutputTable,
    model: ModelOptions,
    reading: ReadOptions,
    cluster: ClusterOptions,
    cells: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="With --long: write only the cells that FILE lists under ROW and COLUMN.",
        ),
    ] = None,
    draws: Annotated[
        int | None,
        Option(
            metavar="M",
            min=1,
            help="Multiple imputation: write M tables of random fills, one below the other, "
            "numbered in a column named draw.",
        ),
    ] = None,
    intervals: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write a line for each filled number, with its interval."),
    ] = None,
    level: Level = 0.9,
    save: Annotated[
        Path | None,
        Option(metavar="MODEL", help="Also write the model, with which predict fills new rows."),
    ] = None,
    repair: Annotated[
        bool,
        Option("--repair", metavar="", help="Also replace the cells that contradict their row."),
    ] = False,
    linear: Annotated[
        bool,
        Option("--linear", metavar="", help="Do not correct the fills for clusters and curves."),
    ] = False,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Fill the holes of a table, and keep everything else as it is."""
    from rankfill._cli.impute import Request, run

    request = Request(
        output=output,
        cells=cells,
        report=report,
        intervals=intervals,
        save=save,
        level=level,
        draws=draws,
        repair=repair,
        linear=linear,
    )
    run(table, request, model, reading, cluster).print(as_json, output, intervals)


@app.command()
@command
def pca(
    table: TableName,
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="DIR", help="A folder for scores, loadings and variance."),
    ],
    model: ModelOptions,
    reading: ReadOptions,
    cluster: ClusterOptions,
    nonzero: Annotated[
        str | None,
        Option(
            metavar="S",
            help="Sparse PCA, with S columns in each component: a number, one for each "
            "component (10,5), or auto.",
        ),
    ] = None,
    objective: Annotated[
        Objective | None,
        Option(
            help="With --nonzero: the most variance in all (trace, the default), or in each "
            "component the most that is new (adjusted)."
        ),
    ] = None,
    label: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Colour the report's scores by it; it is not modelled."),
    ] = None,
    format: Annotated[Format, Option(help="The format of the tables.")] = Format.csv,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Find the principal components of a table with holes."""
    from rankfill._cli.pca import Request, run

    request = Request(output, str(format), report, nonzero, label, objective and str(objective))
    run(table, request, model, reading, cluster).print(as_json)
