"""Warnings of fills that rest on less than a user would think."""

from collections.abc import Sequence

import numpy as np

from rankfill._base.warn import warn
from rankfill._factor.fit.settings import Learned
from rankfill._table import Observed
from rankfill._table.columns import listed_columns
from rankfill._validation.columns import Standardized

_FEW_ROWS = 50
# Fills are means if no two columns owe more than this share of their variance to the components.
_NOTHING = 0.05


def warn_of_weak_fills(observed: Observed, columns: Standardized, learned: Learned) -> None:
    """Name the columns that are apart or rare, and say if all fills are column means."""
    places, k, model = np.flatnonzero(columns.units.modelled), learned.rank, learned.factors

    def name(chosen: Sequence[int]) -> str:
        return listed_columns(observed, np.isin(np.arange(observed.n_columns), places[chosen]), 3)

    # `summarize` has warned of groups that nothing links.
    is_linked = np.unique(columns.summary.group[places]).size == 1
    # With more shared columns than this, each component is fixed twice over.
    if learned.links is not None and is_linked and learned.links.n_shared() <= 2 * k:
        warn(f"{learned.links.described(name)} Add rows that are measured in more than one group.")
    if learned.rare is not None:
        rare = np.flatnonzero(learned.rare & (columns.counts < _FEW_ROWS))
        if rare.size > 1:
            warn(
                f"Columns {name(rare.tolist())} are observed together with the others in at most "
                f"{columns.counts[rare].max():.0f} rows. Their fills and intervals rest on those "
                "alone. Measure them in more rows."
            )
    explained = (model.loadings**2).sum(axis=1) / model.marginal_variance
    if columns.has_holes and places.size > 1 and np.sort(explained)[-2] < _NOTHING:
        warn(
            "The rows show no clear relation between the columns, so holes are filled with little "
            "more than column means. If there is one, it takes more rows to show it."
        )
