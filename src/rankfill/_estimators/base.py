"""What every estimator does with its input."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from rankfill._estimators.labels import as_text, check_labels
from rankfill._kernels import threads
from rankfill._observed import Observed, observe
from rankfill._observed.numbers import is_frame, is_lazy
from rankfill._progress import printing


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator of tables with holes."""

    # Without a request, scikit-learn would refuse to route groups to a splitter past us.
    __metadata_request__fit: ClassVar = {"groups": True}

    absent: str
    n_jobs: int | None
    verbose: bool
    n_features_in_: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_components_")

    @contextmanager
    def _reading(
        self, X: Any, *, fitting: bool = False, numbered: bool = False
    ) -> Iterator[Observed]:
        """Check `X` and yield it as blocks, with threads and progress notes set up.

        A lazy table's rows are counted only for a fit, or if they must be `numbered`.
        """
        if not (fitting or self.__sklearn_is_fitted__()):
            check_is_fitted(self)
        earlier = dict(vars(self))
        try:
            if fitting:
                for name in earlier:
                    if name.endswith("_") or name == "_column_labels":
                        delattr(self, name)
            with threads(self.n_jobs), printing(self.verbose):
                yield self._observe(X, fitting, fitting or numbered)
        except BaseException:
            if fitting:
                # A fit that fails must not leave a mixture of two models behind.
                self.__dict__ = earlier
            raise

    def _keep_lazy(self, X: Any) -> None:
        """Refuse a `transform` whose lazy result scikit-learn would turn into one frame."""
        own = getattr(self, "_sklearn_output_config", {}).get("transform")
        if is_lazy(X) and (own or get_config()["transform_output"]) != "default":
            raise ValueError(
                "set_output would collect the whole result in one process. Use "
                'set_output(transform="default") for a Dask table, or call .compute() on X first.'
            )

    def _observe(self, X: Any, fitting: bool, numbered: bool) -> Observed:
        observed: Observed
        if is_lazy(X):
            from rankfill._distributed import header_of, observe_collection

            observed = observe_collection(X, count_rows=numbered, absent=self.absent)
            X = header_of(X)
        else:
            observed = observe(X, absent=self.absent)
        # This settles the names and the number of columns, which is slow enough to skip.
        unnamed = not (is_frame(X) or hasattr(self, "feature_names_in_"))
        if fitting or not unnamed or observed.n_columns != self.n_features_in_:
            validate_data(self, X, reset=fitting, skip_check_array=True)
            self.n_features_in_ = observed.n_columns
        self._check_labels(observed, fitting)
        return observed

    def _check_labels(self, observed: Observed, fitting: bool) -> None:
        names = observed.names
        if names is None or hasattr(self, "feature_names_in_"):
            return
        if fitting:
            self._column_labels = as_text(names)
        elif hasattr(self, "_column_labels"):
            check_labels(self._column_labels, as_text(names))
