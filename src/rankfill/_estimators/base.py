"""What every estimator does with its input."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from rankfill._base.options import choice, is_auto, number, seed_from, whole_number
from rankfill._base.periods import PERIODS_PARAMETER, asked_periods
from rankfill._base.progress import printing
from rankfill._base.warn import outliers_unnamed, warn
from rankfill._distribution.model import LowRankModel
from rankfill._estimators.cell_options import (
    CELL_PARAMETERS,
    asked_limits,
    of_numbers,
)
from rankfill._estimators.frames import dates_to_fit, labels_to_fit
from rankfill._estimators.labels import as_labels, as_text, check_labels
from rankfill._estimators.options import TableOptions
from rankfill._estimators.outliers import (
    active_columns,
    sets_outliers_aside,
    with_outliers_named,
)
from rankfill._estimators.times import TIME_PARAMETER, time_keys, timeline_of, without_times
from rankfill._estimators.weighting import keep_weighting, weighted_sample
from rankfill._factor.fit.settings import Goal, Settings
from rankfill._kernels import threads
from rankfill._pipeline import CLEANING, run
from rankfill._stages.groups.stage import STEP as GROUPS_STEP
from rankfill._stages.time.dynamics import Dynamics
from rankfill._stages.time.seasons import Seasons
from rankfill._table import Observed, observe
from rankfill._table.groups import Groups, given_groups, numbered_groups, of_several_rows
from rankfill._table.kinds.angles import PARTS
from rankfill._table.kinds.asked import Asked, asked_kinds
from rankfill._table.kinds.describe import Described, KeptLabels, describe, with_identifiers
from rankfill._table.kinds.new_rows import checked
from rankfill._table.labels import Labels, numeric_categoricals, with_categoricals
from rankfill._table.limits import Limits
from rankfill._table.numbers import has_columns, is_frame, is_lazy
from rankfill._table.weights import checked_weights, kept_rows, row_count
from rankfill._validation.comparison import Step
from rankfill._validation.fit import Fit

_OPTIONAL_STATE = (
    "_column_labels",
    "_date_formats",
    "_limits",
    "_file",
    "_rmse_without_outliers",
    "_samplers",
    "_weighting",
)


class TableEstimator(TableOptions, BaseEstimator):  # type: ignore[misc]
    """An estimator of tables with holes."""

    # Without a request, scikit-learn would refuse to route groups to a splitter past us.
    __metadata_request__fit: ClassVar = {"groups": True}
    _shared_docs: ClassVar[dict[str, str]] = {}
    _goal: ClassVar[Goal] = "components"
    # A model without a formula can take dates and identifiers, by columns that it derives.
    _derives_columns: ClassVar = False

    time: Any = None
    periods: Any = "auto"
    _steps: list[Step]
    n_features_in_: int
    _limits: Limits | None = None
    _date_formats: dict[int, Any] | None = None
    _model: LowRankModel

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__doc__:
            # From Python 3.13 on, docstrings lose their indentation when they are compiled.
            newline = "\n    " if "\n    Parameters" in cls.__doc__ else "\n"
            for name, text in (
                cls._shared_docs
                | {"cells": CELL_PARAMETERS, "time": TIME_PARAMETER, "periods": PERIODS_PARAMETER}
            ).items():
                cls.__doc__ = cls.__doc__.replace(f"{{{name}}}", text.replace("\n    ", newline))

    @property
    def robust_(self) -> bool:
        """Whether outliers are set aside."""
        return sets_outliers_aside(self._model)

    @property
    def robust_columns_(self) -> list[Any]:
        """The names or the positions of the columns in which they are."""
        keys = self._keys()
        return [keys[j] for j in np.flatnonzero(active_columns(self._model))]

    @property
    def periods_(self) -> list[float]:
        """The lengths of the seasons that are modelled, in steps. A whole one is an int."""
        seasons = self._model.part(Seasons)
        return (
            [period if period % 1 else int(period) for period in seasons.periods] if seasons else []
        )

    @property
    def steps_(self) -> Any:
        """A frame of the automatic steps: each `step`, its held-out `gain`, and if it is `kept`."""
        from pandas import DataFrame

        rows = [(step.name, step.gain, step.kept) for step in self._steps]
        frame = DataFrame(rows, columns=["step", "gain", "kept"])
        return frame.astype({"step": str, "gain": float, "kept": bool})

    @property
    def kinds_(self) -> dict[Any, str | tuple[float, float]]:
        """What each column was taken for, by its name or its position."""
        kinds = dict(zip(self._keys(), self._model.coding.as_asked(), strict=True))
        return kinds | dict.fromkeys(self._time_keys, "time")

    @property
    def categories_(self) -> dict[Any, list[Any]]:
        """The labels of each category, and of each ordinal column of text."""
        coding, keys = self._model.coding, self._keys()
        columns = [j for j, k in enumerate(coding.kinds) if k == "category" or j in coding.labels]
        return {keys[j]: coding.labels_with_pool(j) for j in columns}

    def _keys(self) -> list[Any]:
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        return as_labels(getattr(self, "_column_labels", as_text(range(self.n_features_in_))))

    @property
    def _time_keys(self) -> list[Any]:
        """The columns of the fit's table that held the time."""
        return [] if self.time is None else time_keys(self.time, self._keys())

    @property
    def _time_step(self) -> float | None:
        dynamics = self._model.part(Dynamics)
        return dynamics.step if dynamics else None

    def _expanded_names(self) -> list[str]:
        """Name the numbers, each class as "column=label", and an angle's parts as "cos(column)"."""
        coding, is_named = self._model.coding, hasattr(self, "feature_names_in_")
        unnamed = not is_named and self._keys() == list(range(self.n_features_in_))
        names = [[f"x{key}" if unnamed else str(key)] for key in self._keys()]
        for category in coding.categories:
            labels = category.class_names(as_text(coding.labels_with_pool(category.column)))
            names[category.column] = [f"{names[category.column][0]}={label}" for label in labels]
        for j in coding.angles:
            names[j] = [f"{part}({names[j][0]})" for part in PARTS]
        for date in coding.dates:
            names[date.column] = date.names(names[date.column][0])
        for each in coding.identifiers:
            names[each.column] = [f"effect({names[each.column][0]})"] * each.effects.shape[1]
        return [name for of_column in names for name in of_column]

    @property
    def _guesses_kinds(self) -> bool:
        return True

    @property
    def _is_causal(self) -> bool:
        """In time order, a prediction may use only what a running plant would know."""
        return self._goal == "prediction"

    def _describe(self, observed: Observed, kept: KeptLabels | None = None) -> Described:
        return describe(observed, self._asked(observed), guess=self._guesses_kinds, kept=kept)

    def _asked(self, observed: Observed) -> Asked:
        asked = asked_kinds(self.kinds, observed.names, observed.n_columns)
        return asked.with_dates(self._date_formats or ())

    def _begin(
        self,
        observed: Observed,
        described: Described,
        settings: Settings,
        kept: KeptLabels | None = None,
    ) -> Fit:
        """Return the fit after the stages that settle which cells count."""
        fit = Fit.of(observed, described, partial(self._describe, kept=kept), settings)
        return run(fit, CLEANING)

    def _shared_settings(self, n_rows: int, groups: Any, *, exact: bool = False) -> Settings:
        """Check the options that every estimator has. A `tol` of 0 may be allowed as `exact`."""
        choice("robust", self.robust, ("auto", True, False))
        choice("holes", self.holes, ("random", "low"))
        choice("center", self.center, (True, False))
        choice("scale", self.scale, (True, False))
        return Settings(
            goal=self._goal,
            robust=None if is_auto(self.robust) else bool(self.robust),
            center=bool(self.center),
            scale=bool(self.scale),
            is_mnar=self.holes == "low",
            periods=asked_periods(self.periods, self.time),
            counts_rows=self.time == "rows",
            tol=number("tol", self.tol, zero=exact),
            max_iter=whole_number("max_iter", self.max_iter),
            seed=seed_from(self.random_state),
            groups=Groups(given_groups(groups, n_rows)),
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_components_")

    @contextmanager
    def _fitting(
        self, X: Any, y: Any, groups: Any, sample_weight: Any
    ) -> Iterator[tuple[Observed, Any, Any]]:
        """Yield the table, the targets and the groups of a fit, without the rows of weight 0."""
        if sample_weight is None:
            with self._reading(X, fitting=True) as observed:
                yield observed, y, groups
            return
        weights = checked_weights(sample_weight, row_count(X))
        given = {"X": X, "y": y, "groups": groups}
        X, y, groups = (kept_rows(given[name], weights > 0, name, self.absent) for name in given)
        with self._reading(X, fitting=True) as observed:
            counts_rows = self.time == "rows" and not self._time_keys
            yield weighted_sample(observed, weights, counts_rows), y, groups
        keep_weighting(self.__dict__, weights)

    @contextmanager
    def _reading(
        self,
        X: Any,
        *,
        fitting: bool = False,
        numbered: bool = False,
        judging: bool = False,
        draws: range = range(0),
        seed: int = 0,
        groups: Any = None,
    ) -> Iterator[Observed]:
        """Check `X` and yield it as blocks, with threads and progress notes set up.

        A lazy table's rows are counted only for a fit, or if they must be `numbered`. In time
        order, the rows get their neighbours' evidence, also for some `draws` with this `seed`.
        With `groups`, they get that of their group's other rows. For `judging` rows, no cell is
        reported as set aside, and a predicting model leaves their holes open.
        """
        if not (fitting or self.__sklearn_is_fitted__()):
            check_is_fitted(self)
        earlier = dict(vars(self))
        try:
            if fitting:
                for name in earlier:
                    if name.endswith("_") or name in _OPTIONAL_STATE:
                        delattr(self, name)
                self._steps = []
            with threads(self.n_jobs), printing(self.verbose):
                observed = self._observe_in_order(X, fitting, numbered or groups is not None)
                if groups is not None:
                    observed = self._in_groups(observed, groups)
                if not (fitting or (judging and self._is_causal)):
                    observed = self._model.with_context(observed, draws, seed)
                yield observed if fitting or judging else with_outliers_named(observed, self._model)
            if fitting:
                self._model = replace(self._model, coding=self._model.coding.anonymized())
        except BaseException:
            if fitting:
                # A fit that fails must not leave a mixture of two models behind.
                self.__dict__ = earlier
            raise

    def _observe_in_order(self, X: Any, fitting: bool, numbered: bool) -> Observed:
        if self.time is None:
            return self._observe(X, fitting, fitting or numbered)
        cells = without_times(self.time, X, is_a_feature=fitting or bool(self._time_keys))
        observed = self._observe(cells, fitting, True)
        step = None if fitting else self._time_step
        return replace(observed, timeline=timeline_of(self.time, X, observed.n_rows, step))

    @property
    def _has_tried_groups(self) -> bool:
        return any(step.name == GROUPS_STEP for step in self._steps)

    def _in_groups(self, observed: Observed, groups: Any) -> Observed:
        numbers = of_several_rows(numbered_groups(groups, observed.n_rows))
        if numbers.max() < 0 or self.time is not None:
            return observed
        if not self._has_tried_groups:
            warn(
                "The model has learned no group effects, so groups is ignored and each row is "
                "filled alone. Pass groups to fit too, with at least two groups and some of "
                "several rows."
            )
        return replace(observed, groups=numbers)

    @property
    def _output_container(self) -> str:
        """What `set_output` or scikit-learn's configuration asks for."""
        chosen = getattr(self, "_sklearn_output_config", {}).get("transform")
        return str(chosen or get_config()["transform_output"])

    def _keep_lazy(self, X: Any) -> None:
        """Refuse a lazy result that `set_output` would turn into one frame."""
        if is_lazy(X) and self._output_container != "default":
            raise ValueError(
                "set_output would collect the whole result in one process. Use "
                'set_output(transform="default") for a Dask table, or call .compute() on X first.'
            )

    def _observe(self, X: Any, fitting: bool, numbered: bool) -> Observed:
        observed: Observed
        if fitting and self._derives_columns and (formats := dates_to_fit(X, self.kinds)):
            self._date_formats = formats
        if self._date_formats:
            from rankfill._table.calendars.columns import with_seconds

            if not fitting:
                self._check_frame(X, "dates")
            X = with_seconds(X, self._date_formats)
        limits = self._limits
        if fitting:
            names = list(X.columns) if hasattr(X, "columns") else None
            # Only a frame has text, which may need the limits before it can be read.
            limits = self._asked_limits(names, len(names)) if names else None
        labels = self._labels_of(X, fitting, limits)
        if is_lazy(X):
            from rankfill._table.distributed import header_of, observe_collection

            observed = observe_collection(
                X, count_rows=numbered, absent=self.absent, labels=labels, limits=limits
            )
            X = header_of(X)
        else:
            observed = observe(X, absent=self.absent, labels=labels, limits=limits)
        # This settles the names and the number of columns, which is slow enough to skip.
        unnamed = not (is_frame(X) or hasattr(self, "feature_names_in_"))
        if fitting or not unnamed or observed.n_columns != self.n_features_in_:
            validate_data(self, X, reset=fitting, skip_check_array=True)
            self.n_features_in_ = observed.n_columns
        self._check_labels(observed, fitting)
        if fitting:
            observed = replace(
                observed, categoricals=numeric_categoricals(with_categoricals(X), labels)
            )
        if fitting and self._derives_columns:
            observed = with_identifiers(observed, self._asked(observed))
        if fitting and (limits := self._asked_limits(observed.names, observed.n_columns)):
            texts = [*labels, *observed.categoricals]
            self._limits = of_numbers(limits, texts, self._asked(observed))
        if self._limits is not None:
            observed = observed.apply(self._limits.applied)
        return observed if fitting else checked(observed, self._model.coding)

    def _asked_limits(self, names: Sequence[Any] | None, d: int) -> Limits | None:
        return asked_limits(self.censored_below, self.censored_above, names, d)

    def _labels_of(self, X: Any, fitting: bool, limits: Limits | None) -> Labels:
        if fitting:
            if not has_columns(X):
                return {}
            asked = asked_kinds(self.kinds, list(X.columns), len(X.columns))
            return labels_to_fit(X, asked, limits)
        if labels := self._model.coding.labels_to_read:
            self._check_frame(X, "text columns")
        return labels

    def _check_frame(self, X: Any, reason: str) -> None:
        if not has_columns(X):
            raise ValueError(f"The model has {reason}, so X must be a frame, as in the fit.")
        # Columns in another order would otherwise be refused as text among numbers.
        validate_data(self, getattr(X, "_meta", X), reset=False, skip_check_array=True)

    def _check_labels(self, observed: Observed, fitting: bool) -> None:
        names = observed.names
        if names is None or hasattr(self, "feature_names_in_"):
            return
        if fitting:
            self._column_labels = as_text(names)
        elif hasattr(self, "_column_labels"):
            check_labels(self._column_labels, as_text(names))


class Transformer(TransformerMixin):  # type: ignore[misc]
    """An estimator whose `fit_transform` names the outliers once."""

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Call `fit` and then `transform`; see those."""
        with outliers_unnamed():
            self.fit(X, **fit_params)
        return self.transform(X)
