"""How an option is declared, and the groups of options that several commands share.

An option is a field of a dataclass. A field whose type is another dataclass stands for its options.
"""

# The defaults are made by `field`.
# ruff: noqa: RUF009

from collections.abc import Iterator
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from inspect import Parameter
from typing import Annotated, Any, ClassVar, get_args, get_origin

from typer import Argument, Option

from rankfill._files.options import ReadOptions


def option(
    metavar: str | None, text: str, default: Any = None, *, flags: str = "", **more: Any
) -> Any:
    """Declare an option. Without `flags`, it is called as the field is."""
    is_shown = default is not MISSING and bool(default)
    settings = {"metavar": metavar, "help": text, "show_default": is_shown, **more}
    return field(default=default, metadata={"flags": flags.split(), "settings": settings})


def required(metavar: str, text: str, flags: str) -> Any:
    """Declare an option that must be given."""
    return option(metavar, text, MISSING, flags=flags)


def repeated(metavar: str, text: str) -> Any:
    """Declare an option that may be given any number of times."""
    return option(metavar, text, ())


def switch(text: str, flags: str = "") -> Any:
    """Declare an option without a value. With a pair of `flags`, the default is neither."""
    return option("", text, None if flags else False, flags=flags)


def argument(metavar: str, text: str) -> Any:
    """Declare a positional argument."""
    return field(metadata={"settings": {"metavar": metavar, "help": text, "show_default": False}})


def _declaring(group: Any) -> Any:
    return _Reading if group is ReadOptions else group


def parameters(group: Any) -> Iterator[Parameter]:
    """A dataclass's options, as Typer reads them from the signature of a function."""
    group = _declaring(group)
    for item in fields(group):
        kind: Any = item.type
        if is_dataclass(kind):
            yield from parameters(kind)
            continue
        default = Parameter.empty if item.default is MISSING else item.default
        if get_origin(kind) is tuple:
            kind, default = list[get_args(kind)[0]] | None, None  # type: ignore[misc]
        settings = item.metadata["settings"]
        if "flags" in item.metadata:
            flags = item.metadata["flags"] or [f"--{item.name.replace('_', '-')}"]
            info = Option(*flags, rich_help_panel=getattr(group, "panel", None), **settings)
        else:
            info = Argument(**settings)
        annotation = Annotated[kind, info]
        yield Parameter(item.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def built(group: Any, given: dict[str, Any]) -> Any:
    """Make the dataclass from the values that Typer has parsed."""
    values = {}
    for item in fields(_declaring(group)):
        if is_dataclass(item.type):
            values[item.name] = built(item.type, given)
        elif (value := given[item.name]) is not None:
            values[item.name] = tuple(value) if get_origin(item.type) is tuple else value
    return group(**values)


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """Parameters of an estimator. None leaves the estimator's default."""

    panel: ClassVar = "Model"
    n_components: int | None = option(
        "N", "How many. Default: from the data.", flags="--components -k", min=1
    )
    method: str | None = option(
        "NAME",
        "auto, sdp, hsvt, soft_impute or factorized; with --nonzero auto, pairwise or debiased.",
    )
    noise: float | None = option("SD", "The noise's s.d., if known.", min=0)
    robust: bool | None = switch(
        "Set aside cells that contradict their row. Default: impute does, fit where that predicts "
        "better, and pca does not.",
        "--robust/--no-robust",
    )
    holes: str | None = option("CAUSE", "random, or low if low values go missing more often.")
    center: bool | None = switch("Subtract column means. Default: yes.", "--center/--no-center")
    scale: bool | None = switch(
        "Give all columns the same variance. Default: yes, but no for pca.", "--scale/--no-scale"
    )
    tol: float | None = option("GAP", "Where the solver stops.")
    max_iter: int | None = option("N", "The most steps.", min=1)
    random_state: int | None = option("N", "Default: 0.", flags="--seed", min=0)
    n_jobs: int | None = option("N", "Default: one for each core.", flags="--threads", min=1)

    def given(self) -> dict[str, Any]:
        """The parameters that the user set."""
        return {name: value for name, value in vars(self).items() if value is not None}


Texts = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class _Reading:
    """The help for `ReadOptions`, which belongs to the readers."""

    panel: ClassVar = "Reading"
    id: Texts = repeated("COLUMN", "Names the rows, and is kept as typed.")
    group: str | None = option(
        "COLUMN",
        "Rows with one label belong together, as a subject's visits or replicates do. They are "
        "held out together, impute borrows from the group's other rows, and regress clusters its "
        "errors.",
    )
    time: str | None = option(
        "COLUMN",
        "The rows are in time order, by these dates or numbers; by several columns, as in "
        "YEAR,MONTH,DAY,HOUR; or by rows. With --group, each group is a series.",
    )
    columns: Texts = repeated("PATTERN", "Model only these, as in 'LFQ *'. Repeat, or a,b.")
    drop: Texts = repeated("PATTERN", "Keep out of the model. Repeat, or a,b.")
    numeric: Texts = repeated("COLUMN", "Read as numbers, even 007.")
    categories: bool = switch(
        "Model text columns as categories, and columns of a few whole values as ordinal."
    )
    kind: Texts = repeated(
        "PATTERN=KIND",
        "real, positive, log, count, ordinal, category, angle, date, or a range such as 0..100.",
    )
    censored_below: Texts = repeated(
        "[PATTERN=]VALUE", "A detection limit: numbers up to it, and ND, mean at most that."
    )
    censored_above: Texts = repeated("[PATTERN=]VALUE", "The same for an upper limit.")
    empty_is_censored: bool = switch("Empty cells are below their column's limit.")
    na: Texts = repeated("[PATTERN=]TEXT", "Another spelling of a missing value, as -999 or bmi=0.")
    sheet: str | None = option("NAME", "A sheet's name, or its number from 1.")
    transpose: bool = switch("The samples are in columns.")
    long: str | None = option("ROW,COLUMN,VALUE", "The file has one cell a line.")
    header: int | None = option("LINE", "Its line; 0 for none.", min=0)
    skip: tuple[int, ...] = repeated("LINE", "Leave out, as units or totals.")
    separator: str | None = option("CHAR", "Between cells; or tab, space.")
    decimal: str | None = option("MARK", "point or comma.")
    encoding: str | None = option("NAME", "Such as cp1250 or shift_jis.")


@dataclass(frozen=True, kw_only=True)
class ClusterOptions:
    """Where to work on a folder of Parquet files."""

    panel: ClassVar = "A folder of Parquet files as TABLE"
    scheduler: str | None = option("ADDRESS", "Work on this Dask cluster.")
    workers: int | None = option("N", "Start N local workers.", min=1)

    def __bool__(self) -> bool:
        return bool(self.scheduler or self.workers)
