"""The commands and their options. The module of a command's name has a `run` that takes them."""

# The defaults are made by `field`, or are frozen.
# ruff: noqa: RUF009

from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path

from rankfill._cli.options import (
    ClusterOptions,
    ModelOptions,
    argument,
    option,
    repeated,
    required,
    switch,
)
from rankfill._files.options import ReadOptions

Format = StrEnum("Format", ["csv", "xlsx", "parquet"])
Family = StrEnum("Family", ["gaussian", "binomial", "poisson", "cox"])
Objective = StrEnum("Objective", ["trace", "adjusted"])

_table = partial(
    argument,
    "TABLE",
    "CSV, TSV, xlsx, Parquet, Feather, SPSS, Stata, SAS or .npy; - for standard input.",
)
_output = partial(required, flags="--output -o")
_OUTPUT_TABLE = (
    "A .csv, .tsv, .xlsx, .parquet, .sav or .dta file to write; - for standard output. With "
    "--workers or --scheduler, a folder."
)
_report = partial(option, "PAGE.html", "Also write a report that opens offline.")
_period = partial(
    repeated,
    "N",
    "With --time: a season's length, in steps or as 1D, 1W or 1Y; or none. Repeat for several. "
    "Default: from the data.",
)
_weights = partial(
    option, "COLUMN", "Sampling weights, for the fit and its scores. The column is not modelled."
)
_level = partial(option, "SHARE", "How often the interval should hold the true value.")


@dataclass(frozen=True, kw_only=True)
class Demo:
    """Hide cells of a real table unevenly, fit it, and write a report."""

    report: Path = option("PAGE.html", "Where to write the report.", Path("rankfill-demo.html"))


@dataclass(frozen=True, kw_only=True)
class Inspect:
    """Show how a file is read, where values are missing, and what is too thin to trust."""

    table: str = _table()
    reading: ReadOptions = ReadOptions()


@dataclass(frozen=True, kw_only=True)
class Fit:
    """Predict a column of numbers or of classes from the others, which may be incomplete."""

    table: str = _table()
    target: list[str] = required("COLUMN", "What to predict. Repeat for several.", "--target -t")
    output: Path = _output("MODEL", "The model file to write.")
    flexible: bool = switch(
        "Allow curves, interactions and dates, in place of a formula with coefficients."
    )
    weights: str | None = _weights()
    period: tuple[str, ...] = _period()
    coefficients: Path | None = option(
        "FILE", "Also write the coefficients and their standard errors."
    )
    cv_predictions: Path | None = option(
        "FILE", "Also write each row's prediction by a fit without it."
    )
    report: Path | None = _report()
    options: ModelOptions = ModelOptions()
    reading: ReadOptions = ReadOptions()
    cluster: ClusterOptions = ClusterOptions()


@dataclass(frozen=True, kw_only=True)
class Predict:
    """Predict each row of a table, with its uncertainty and a flag on unusual rows."""

    model: Path = argument("MODEL", "A file written by fit, pca or impute --save.")
    table: str = _table()
    output: Path = _output("OUT", _OUTPUT_TABLE)
    level: float = _level(0.9)
    allow_absent: bool = switch("Treat the model's columns that TABLE lacks as missing.")
    explain: Path | None = option("FILE", "Also write each column's part in each prediction.")
    report: Path | None = _report()
    reading: ReadOptions = ReadOptions()
    cluster: ClusterOptions = ClusterOptions()


@dataclass(frozen=True, kw_only=True)
class Impute:
    """Impute the missing values of a table, and keep everything else as it is."""

    table: str = _table()
    output: Path = _output("OUT", _OUTPUT_TABLE)
    cells: str | None = option(
        "FILE", "With --long: write only the cells that FILE lists under ROW and COLUMN."
    )
    draws: int | None = option(
        "M",
        "Multiple imputation: write M tables of random imputations, one below the other, numbered "
        "in a column named draw.",
        min=1,
    )
    intervals: Path | None = option(
        "FILE", "Also write a line for each filled number, with its interval."
    )
    level: float = _level(0.9)
    save: Path | None = option(
        "MODEL", "Also write the model, with which predict imputes new rows."
    )
    not_applicable: tuple[str, ...] = repeated(
        "COLUMN:OTHER=VALUE", "Keep COLUMN empty where OTHER is VALUE, as for a skipped question."
    )
    weights: str | None = _weights()
    period: tuple[str, ...] = _period()
    add_rows: bool = switch("With --time: also impute the rows that a regular grid lacks.")
    max_gap: int | None = option("N", "With --time: leave gaps of more rows empty.", min=1)
    repair: bool = switch("Also replace the cells that contradict their row.")
    linear: bool = switch("Do not correct the imputed values for clusters and curves.")
    report: Path | None = _report()
    options: ModelOptions = ModelOptions()
    reading: ReadOptions = ReadOptions()
    cluster: ClusterOptions = ClusterOptions()


@dataclass(frozen=True, kw_only=True)
class Regress:
    """Estimate effects from a formula, with intervals that allow for the missing values."""

    table: str = _table()
    formula: str = argument("FORMULA", "Such as 'y ~ x * z + log(w) + ward'.")
    family: Family = option(
        "F", "gaussian (linear), binomial (logistic), poisson or cox.", Family.gaussian
    )
    event: str | None = option(
        "COLUMN", "For cox: 1 where the time ends in an event; or a comparison, as 'status == 2'."
    )
    weights: str | None = option("COLUMN", "Sampling weights.")
    shift: tuple[str, ...] = repeated(
        "COLUMN=NUMBER",
        "Sensitivity analysis: add NUMBER to the column's imputed values. Repeat a column to "
        "compare scenarios.",
    )
    draws: int | None = option(
        "M", "How many tables to impute. Default: by the missing information.", min=2
    )
    level: float = _level(0.95)
    seed: int = option("N", "Default: 0.", 0, min=0)
    output: Path | None = option(
        "TABLE",
        "Also write the estimates, as .csv, .tsv, .xlsx or .parquet; - for standard output.",
        flags="--output -o",
    )
    report: Path | None = _report()
    reading: ReadOptions = ReadOptions()


@dataclass(frozen=True, kw_only=True)
class Pca:
    """Find the principal components of a table with missing values."""

    table: str = _table()
    output: Path = _output("DIR", "A folder for scores, loadings and variance.")
    nonzero: str | None = option(
        "S",
        "Sparse PCA, with S columns in each component: a number, one for each component (10,5), "
        "or auto.",
    )
    objective: Objective | None = option(
        None,
        "With --nonzero: the most variance in all (trace, the default), or in each component the "
        "most that is new (adjusted).",
    )
    label: str | None = option("COLUMN", "Colour the report's scores by it; it is not modelled.")
    weights: str | None = _weights()
    format: Format = option(None, "The format of the tables.", Format.csv)
    report: Path | None = _report()
    options: ModelOptions = ModelOptions()
    reading: ReadOptions = ReadOptions()
    cluster: ClusterOptions = ClusterOptions()


COMMANDS = (Demo, Inspect, Fit, Predict, Impute, Regress, Pca)
