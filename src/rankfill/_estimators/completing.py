"""What the imputer, PCA and PCR share: the options of the completion, and its model."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from rankfill._base.options import (
    choice,
    is_auto,
    number,
    per_column,
    rank_within,
    share,
    whole_number,
)
from rankfill._base.progress import expect
from rankfill._base.types import Floats
from rankfill._base.warn import warn
from rankfill._estimators.base import TableEstimator
from rankfill._estimators.diagnostics import Diagnostics, diagnose
from rankfill._estimators.options import CompletionOptions
from rankfill._estimators.outliers import warn_of_outliers
from rankfill._factor.fit.priors import REFUTING_RATIO
from rankfill._factor.fit.settings import METHODS, Settings
from rankfill._factor.model import NOISE_FLOOR
from rankfill._pipeline import MODELLING, run
from rankfill._table import Observed
from rankfill._table.columns import listed_columns
from rankfill._table.groups import GroupCounts
from rankfill._table.kinds.describe import Described
from rankfill._validation.fit import Fit

_SHARED_PARAMETERS = """kinds : str, (low, high) or mapping
        What the columns hold: "auto", "real", "positive", a range, "log", "count", "ordinal",
        "category", or "angle" for degrees from 0 to 360. Give one kind for all numeric columns, or
        a mapping from a frame's column names, or an array's positions, to kinds. Under "auto", text
        is a category, and numbers keep their sign or their few whole values. The regressor and the
        classifier also take a frame's dates, of any type or as text, as the kind "date", and
        they take a category of over 64 repeating labels by its labels' effects on the target.
    {cells}
    method : {"auto", "sdp", "hsvt", "soft_impute", "factorized"}
        How the table is completed. "auto" starts from the convex program and then makes a
        Bayesian refit. "sdp" is the certified convex program; the rest are the paper's baselines.
    noise : float or array of shape (d,), optional
        The noise's standard deviation, in the table's units. If given, it is held fixed,
        except with a warning in columns whose residuals are far larger.
    penalty : float or "auto"
        λ of "soft_impute" and "factorized", in the units of the table after `scale`. "auto" takes
        it from `noise`, or else from held-out cells.
    max_rank : int, optional
        The highest rank that the search for the completion's rank may reach.
    center : bool
        Give each column a mean.
    tol : float
        Where the solver stops: the relative gap of a convex program, or the mean squared
        change of an imputed value in one sweep of the refit, in units of the noise.
    max_iter : int
        The most outer steps or sweeps.
    random_state : int, numpy.random.Generator or None
        Seeds the held-out cells, the folds and the start.
    n_jobs : int
        The number of threads; -1 means all cores. The result does not depend on it.
    verbose : bool
        Print progress to standard error.
    absent : {"missing", "zero"}
        What an absent entry of a sparse matrix means."""

_SHARED_ATTRIBUTES = """kinds_ : dict
        What each column was taken for, by its name or its position.
    categories_ : dict
        The labels of each category.
    robust_, robust_columns_ : bool, list
        Whether outliers are set aside, and in which columns.
    steps_ : DataFrame
        Each automatic `step` that was tried, its held-out `gain`, and whether it was `kept`.
    rank_ : int
        The rank of the completion.
    mean_ : ndarray of shape (d,)
        The column means, corrected for uneven missingness; zeros without `center`. In a model with
        components, this and `scale_` have an entry for each of `coef_names_`.
    scale_ : ndarray of shape (d,)
        What each column is divided by; ones without `scale`.
    noise_ : ndarray of shape (d,)
        The noise's standard deviation, in the table's units; NaN for a category, angle or date.
    heldout_rmse_, heldout_baseline_rmse_ : float
        The error of held-out numbers that are hidden like the missing ones, in column standard
        deviations, of the model and of the column means. Cells that are set aside count too. NaN if
        the table is too small to tell, or if its missingness cannot be imitated, as between columns
        that are never observed together.
    unusual_rows_ : ndarray of int
        The positions of the training rows that are unlike the others, as judged by a fit that did
        not see them.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        Only after a fit on a frame whose column names are text."""


class CompletingEstimator(CompletionOptions, TableEstimator):
    """An estimator that ends in a `LowRankModel`."""

    _shared_docs: ClassVar = {"parameters": _SHARED_PARAMETERS, "attributes": _SHARED_ATTRIBUTES}

    def diagnose(self, X: Any, level: float = 0.99) -> Diagnostics:
        """Measure how unlike the training data each row is.

        Parameters
        ----------
        X : table of shape (n, d)
        level : float
            The share of ordinary rows that stays within each limit.

        Returns
        -------
        Diagnostics
            Arrays of shape (n,): `t2`, `t2_limit`, `residual`, `residual_limit`, `unusual` and
            `share_observed`. Of shape (n, d): `wrong_cells`, `set_aside`, `expected`,
            `t2_contributions` and `residual_contributions`.
        """
        with self._reading(X, judging=True) as observed:
            return diagnose(observed, self._model, share("level", level))

    @property
    def _guesses_kinds(self) -> bool:
        return self.method == "auto"

    def _describe_for(self, observed: Observed) -> tuple[Described, int | None]:
        """Return the table's kinds, and the number of components that is asked for."""
        choice("method", self.method, METHODS)
        if self.method != "auto":
            observed.require_here(f"method={self.method!r}")
        described = self._describe(observed)
        if self.method not in ("auto", "sdp") and described.summary.bounded.any():
            raise ValueError(
                f"method={self.method!r} has no place for cells that are beyond a limit. Use "
                '"auto" or "sdp".'
            )
        if is_auto(self.n_components):
            return described, None
        shape = observed.n_rows, described.coding.sources.size
        return described, rank_within("n_components", self.n_components, shape, ', or "auto"')

    def _corrects_fills(self, nonlinear: bool | str) -> bool | None:
        """Return None where the data are to decide. A model that is asked for is kept to."""
        choice("nonlinear", nonlinear, ("auto", True, False))
        if not is_auto(nonlinear):
            return bool(nonlinear)
        is_free = is_auto(self.method) and is_auto(self.n_components) and self.center
        return None if is_free and self.noise is None and self.max_rank is None else False

    def _complete(self, observed: Observed, described: Described, settings: Settings) -> Fit:
        """Run the pipeline, and keep the attributes that describe its model."""
        expect(1)
        fit = run(self._begin(observed, described, settings), MODELLING)
        self._keep_fit(fit)
        warn_of_outliers(fit.n_outliers, observed.names)
        return fit

    def _keep_fit(self, fit: Fit) -> None:
        self._model, self.rank_, self._steps = fit.model, fit.learned.rank, list(fit.steps)
        self.mean_, self.scale_ = self._means_and_scales(fit)
        self.noise_ = _reported_noise(fit)
        self.heldout_rmse_ = fit.fill_error.rmse
        self.heldout_baseline_rmse_ = fit.fill_error.baseline_rmse
        self._unknown_share = fit.fill_error.unknown_share
        if (without := fit.fill_error.without_outliers) is not None:
            self._rmse_without_outliers = without
        self._groups = GroupCounts.of(fit.settings.groups)
        self._unusual_rows, self.unusual_rows_ = fit.unusual, fit.unusual.rows
        self.n_iter_, self.converged_ = max(fit.learned.n_iter, 1), fit.learned.converged

    def _means_and_scales(self, fit: Fit) -> tuple[Floats, Floats]:
        coding = fit.model.coding
        slopes = coding.transforms.slopes(coding.numbers(fit.model.working_mean))
        return fit.model.mean, coding.numbers(fit.divisors) * (slopes if self.scale else 1)

    def _settings(
        self,
        observed: Observed,
        described: Described,
        rank: int | None,
        groups: Any,
        *,
        transform: bool,
    ) -> Settings:
        """With `transform`, skewed columns may get a working scale."""
        settings = self._shared_settings(observed.n_rows, groups)
        if settings.is_mnar and self.method != "auto":
            raise ValueError(f'holes="low" needs method="auto", not {self.method!r}. Change one.')
        if self.time is not None and (self.method != "auto" or settings.is_mnar):
            other = 'holes="low"' if self.method == "auto" else f"method={self.method!r}"
            raise ValueError(f"Time order cannot be combined with {other}. Leave one out.")
        penalty, noise, max_rank = None, None, None
        if not is_auto(self.penalty):
            if self.method not in ("soft_impute", "factorized"):
                raise ValueError(
                    f"penalty={self.penalty!r} has no meaning for method={self.method!r}. Leave it "
                    'at "auto", or use method="soft_impute" or "factorized".'
                )
            zero = self.method == "factorized"
            penalty = number("penalty", self.penalty, zero=zero, otherwise=', or "auto"')
        if self.noise is not None:
            noise = per_column("noise", _by_name(self.noise, observed), observed.n_columns)
        if self.max_rank is not None:
            max_rank = whole_number("max_rank", self.max_rank, otherwise=", or None")
        if noise is not None and described.coding.are_coded.any():
            sort = "A date" if described.coding.dates else "An angle"
            sort = "A category" if "category" in described.coding.kinds else sort
            raise ValueError(f"{sort} has no noise that could be given. Leave the noise out.")
        if described.coding.transforms.used.any() and not settings.center:
            warn_of_uncentred_logarithms()
        settings = replace(
            settings, method=self.method, rank=rank, max_rank=max_rank, noise=noise, penalty=penalty
        )
        return replace(settings, transform=settings.may_transform and transform)


class LinearEstimator(CompletingEstimator):
    """One whose results are linear in the expanded columns: the numbers, and each label."""

    @property
    def coef_names_(self) -> list[str]:
        """The names of the numbers, and "column=label" for each label."""
        return self._expanded_names()

    def _means_and_scales(self, fit: Fit) -> tuple[Floats, Floats]:
        return fit.model.expanded_mean, fit.model.coding.expanded_sizes(fit.divisors)


def warn_of_uncentred_logarithms() -> None:
    """A change of units adds a constant to logarithms, and only a mean can take that up."""
    warn(
        "Without centring, a model of logarithms depends on the units and can be far off. Leave "
        "the centring on, unless the value 1 is a true origin, as for ratios."
    )


def _reported_noise(fit: Fit) -> Floats:
    """Return the model's noise, as it was given where it is held, and name the other columns."""
    given, learned = fit.settings.noise, fit.model.noise
    if given is None:
        return learned
    units = fit.model.units
    least = fit.model.coding.transforms.table_noise(units.scale * NOISE_FLOOR**0.5, units.shift)
    refuted = learned > REFUTING_RATIO * np.maximum(given, least)
    if refuted.any():
        warn(
            f"The noise given is far too small for column(s) {listed_columns(fit.raw, refuted)}, "
            "so theirs is learned from the residuals, as noise_ shows. Leave the noise out, or "
            "give a larger one."
        )
    elif fit.fill_error.rmse > 2 * fit.fill_error.baseline_rmse:
        warn(
            "With the noise given, held-out cells are filled far worse than by their column means. "
            "Leave the noise out, or check its size and its units."
        )
    return np.where(refuted, learned, given)


def _by_name(values: Any, observed: Observed) -> Any:
    """Put a series that is labelled by the table's column names in their order."""
    names = observed.names
    is_labelled = names and hasattr(values, "reindex") and set(values.index) == set(names)
    return values.reindex(names) if is_labelled else values
