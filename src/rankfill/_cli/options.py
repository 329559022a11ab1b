"""Groups of options that several commands share.

A command takes a group as one parameter. `expand_groups` shows Typer the group's options instead.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from rankfill._files.options import ReadOptions


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """Parameters of an estimator. None leaves the estimator's default."""

    n_components: int | None = None
    method: str | None = None
    noise: float | None = None
    robust: bool | None = None
    holes: str | None = None
    center: bool | None = None
    scale: bool | None = None
    tol: float | None = None
    max_iter: int | None = None
    random_state: int | None = None
    n_jobs: int | None = None

    def given(self) -> dict[str, Any]:
        """The parameters that the user set."""
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class ClusterOptions:
    """Where to work on a folder of Parquet files."""

    scheduler: str | None = None
    workers: int | None = None

    def __bool__(self) -> bool:
        return bool(self.scheduler or self.workers)


def _option(kind: Any, flags: str, metavar: str | None, text: str, **more: Any) -> Any:
    return (
        kind,
        flags.split(),
        {"metavar": metavar or "", "help": text, "show_default": False, **more},
    )


_NAMES, _TEXT = list[str] | None, str | None
_GROUPS: dict[type, tuple[str, dict[str, Any]]] = {
    ModelOptions: (
        "Model",
        {
            "n_components": _option(
                int | None, "--components -k", "N", "How many. Default: from the data.", min=1
            ),
            "method": _option(
                _TEXT,
                "--method",
                "NAME",
                "auto, sdp, hsvt, soft_impute or factorized; with --nonzero auto, pairwise or "
                "debiased.",
            ),
            "noise": _option(float | None, "--noise", "SD", "The noise's s.d., if known.", min=0),
            "robust": _option(
                bool | None,
                "--robust/--no-robust",
                None,
                "Set aside cells that contradict their row. Default: impute does, fit where that "
                "predicts better, and pca does not.",
            ),
            "holes": _option(
                _TEXT, "--holes", "CAUSE", "random, or low if low values go missing more often."
            ),
            "center": _option(
                bool | None, "--center/--no-center", None, "Subtract column means. Default: yes."
            ),
            "scale": _option(
                bool | None,
                "--scale/--no-scale",
                None,
                "Give all columns the same variance. Default: yes, but no for pca.",
            ),
            "tol": _option(float | None, "--tol", "GAP", "Where the solver stops."),
            "max_iter": _option(int | None, "--max-iter", "N", "The most steps.", min=1),
            "random_state": _option(int | None, "--seed", "N", "Default: 0.", min=0),
            "n_jobs": _option(int | None, "--threads", "N", "Default: one for each core.", min=1),
        },
    ),
    ReadOptions: (
        "Reading",
        {
            "id": _option(_NAMES, "--id", "COLUMN", "Names the rows, and is kept as typed."),
            "group": _option(
                _TEXT,
                "--group",
                "COLUMN",
                "Rows with one label, as replicates, are held out together.",
            ),
            "time": _option(
                _TEXT,
                "--time",
                "COLUMN",
                "The rows are in time order, by these dates or numbers; or by rows. With --group, "
                "each group is a series.",
            ),
            "columns": _option(
                _NAMES, "--columns", "PATTERN", "Model only these, as in 'LFQ *'. Repeat, or a,b."
            ),
            "drop": _option(_NAMES, "--drop", "PATTERN", "Keep out of the model. Repeat, or a,b."),
            "numeric": _option(_NAMES, "--numeric", "COLUMN", "Read as numbers, even 007."),
            "categories": _option(
                bool,
                "--categories",
                None,
                "Model text columns as categories, and columns of a few whole values as ordinal.",
            ),
            "kind": _option(
                _NAMES,
                "--kind",
                "PATTERN=KIND",
                "real, positive, log, count, ordinal, category, or a range such as 0..100.",
            ),
            "censored_below": _option(
                _NAMES,
                "--censored-below",
                "[PATTERN=]VALUE",
                "A detection limit: numbers up to it, and ND, mean at most that.",
            ),
            "censored_above": _option(
                _NAMES, "--censored-above", "[PATTERN=]VALUE", "The same for an upper limit."
            ),
            "empty_is_censored": _option(
                bool, "--empty-is-censored", None, "Empty cells are below their column's limit."
            ),
            "na": _option(_NAMES, "--na", "TEXT", "Another spelling of a hole, such as -999."),
            "sheet": _option(_TEXT, "--sheet", "NAME", "A sheet's name, or its number from 1."),
            "transpose": _option(bool, "--transpose", None, "The samples are in columns."),
            "long": _option(_TEXT, "--long", "ROW,COLUMN,VALUE", "The file has one cell a line."),
            "header": _option(int | None, "--header", "LINE", "Its line; 0 for none.", min=0),
            "skip": _option(list[int] | None, "--skip", "LINE", "Leave out, as units or totals."),
            "separator": _option(_TEXT, "--separator", "CHAR", "Between cells; or tab, space."),
            "decimal": _option(_TEXT, "--decimal", "MARK", "point or comma."),
            "encoding": _option(_TEXT, "--encoding", "NAME", "Such as cp1250 or shift_jis."),
        },
    ),
    ClusterOptions: (
        "A folder of Parquet files as TABLE",
        {
            "scheduler": _option(_TEXT, "--scheduler", "ADDRESS", "Work on this Dask cluster."),
            "workers": _option(int | None, "--workers", "N", "Start N local workers.", min=1),
        },
    ),
}


def expand_groups(function: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter whose type is a group with that group's options."""
    parameters = inspect.signature(function).parameters.values()
    groups = {p.name: p.annotation for p in parameters if p.annotation in list(_GROUPS)}
    expanded = [p for p in parameters if p.name not in groups]
    for group in groups.values():
        panel, options = _GROUPS[group]
        expanded += [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=False if kind is bool else None,
                annotation=Annotated[kind, Option(*flags, rich_help_panel=panel, **more)],
            )
            for name, (kind, flags, more) in options.items()
        ]

    @functools.wraps(function)
    def with_groups(**given: Any) -> None:
        for parameter, group in groups.items():
            values = {name: given.pop(name) for name in _GROUPS[group][1]}
            given[parameter] = group(
                **{
                    k: tuple(v) if type(v) is list else v
                    for k, v in values.items()
                    if v is not None
                }
            )
        function(**given)

    with_groups.__signature__ = inspect.Signature(expanded)  # type: ignore[attr-defined]
    with_groups.__annotations__ = {p.name: p.annotation for p in expanded}
    return with_groups
