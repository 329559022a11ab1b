"""What every estimator does with its input."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from rankfill._estimators.frames import labels_to_fit
from rankfill._estimators.labels import as_labels, as_text, check_labels
from rankfill._kernels import threads
from rankfill._kinds.asked import asked_kinds
from rankfill._kinds.describe import Described, describe
from rankfill._kinds.new_rows import checked
from rankfill._model import LowRankModel
from rankfill._observed import Observed, observe
from rankfill._observed.labels import Labels
from rankfill._observed.numbers import is_frame, is_lazy
from rankfill._progress import printing


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator of tables with holes."""

    # Without a request, scikit-learn would refuse to route groups to a splitter past us.
    __metadata_request__fit: ClassVar = {"groups": True}

    absent: str
    n_jobs: int | None
    verbose: bool
    kinds: Any
    n_features_in_: int
    _model: LowRankModel

    @property
    def kinds_(self) -> dict[Any, str | tuple[float, float]]:
        """What each column was taken for, by its name or its position."""
        return dict(zip(self._keys(), self._model.coding.as_asked(), strict=True))

    @property
    def categories_(self) -> dict[Any, list[Any]]:
        """The labels of each category, and of each ordinal column of text."""
        coding, keys = self._model.coding, self._keys()
        columns = sorted({*coding.labels, *(category.column for category in coding.categories)})
        return {keys[j]: list(coding.labels_of(j)) for j in columns}

    def _keys(self) -> list[Any]:
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        return as_labels(getattr(self, "_column_labels", as_text(range(self.n_features_in_))))

    def _expanded_names(self) -> list[str]:
        """Name the numbers, and each class of a category as "column=label"."""
        coding, is_named = self._model.coding, hasattr(self, "feature_names_in_")
        unnamed = not is_named and self._keys() == list(range(self.n_features_in_))
        names = [[f"x{key}" if unnamed else str(key)] for key in self._keys()]
        for category in coding.categories:
            labels = category.class_names(as_text(coding.labels_of(category.column)))
            names[category.column] = [f"{names[category.column][0]}={label}" for label in labels]
        return [name for own in names for name in own]

    def _describe(self, observed: Observed, *, guess: bool) -> Described:
        asked = asked_kinds(self.kinds, observed.names, observed.n_columns)
        return describe(observed, asked, guess=guess)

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
        labels = self._labels_of(X, fitting)
        if is_lazy(X):
            from rankfill._distributed import header_of, observe_collection

            observed = observe_collection(X, count_rows=numbered, absent=self.absent, labels=labels)
            X = header_of(X)
        else:
            observed = observe(X, absent=self.absent, labels=labels)
        # This settles the names and the number of columns, which is slow enough to skip.
        unnamed = not (is_frame(X) or hasattr(self, "feature_names_in_"))
        if fitting or not unnamed or observed.n_columns != self.n_features_in_:
            validate_data(self, X, reset=fitting, skip_check_array=True)
            self.n_features_in_ = observed.n_columns
        self._check_labels(observed, fitting)
        return observed if fitting else checked(observed, self._model.coding)

    def _labels_of(self, X: Any, fitting: bool) -> Labels:
        has_columns = is_frame(X) or (is_lazy(X) and hasattr(X, "columns"))
        if fitting:
            if not has_columns:
                return {}
            return labels_to_fit(X, asked_kinds(self.kinds, list(X.columns), len(X.columns)))
        if labels := self._model.coding.labels:
            if not has_columns:
                raise ValueError("The model has text columns, so X must be a frame, as in the fit.")
            # Columns in another order would otherwise be refused as text among numbers.
            validate_data(self, getattr(X, "_meta", X), reset=False, skip_check_array=True)
        return labels

    def _check_labels(self, observed: Observed, fitting: bool) -> None:
        names = observed.names
        if names is None or hasattr(self, "feature_names_in_"):
            return
        if fitting:
            self._column_labels = as_text(names)
        elif hasattr(self, "_column_labels"):
            check_labels(self._column_labels, as_text(names))
