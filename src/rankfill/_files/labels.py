"""Text columns as categories."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from rankfill._base.types import Floats
from rankfill._files.table import Cells
from rankfill._table.kinds.category import are_ids
from rankfill._table.labels import date_among
from rankfill._table.parser import HOLES, Holes

# Among labels, the letter case matters: Na is sodium. And None is an answer, as under "fence".
_NO_LABEL = {*HOLES, "nan", "n/a", "NULL"} - {"None"}
_MINUS = {"-", "–", "—"}


@dataclass(frozen=True)
class LabelColumn:
    """A text column, with each cell as its position among the sorted labels."""

    codes: Floats
    labels: list[str]
    holes: list[str]
    """The words in it that were taken for holes."""

    @classmethod
    def of(cls, cells: Cells, holes: Holes) -> Self:
        """Read a column as typed."""
        places, words = pd.factorize(cells, sort=True)
        # Beside a plus, a minus is a result.
        usual = _NO_LABEL - _MINUS if "+" in words else _NO_LABEL
        is_hole = np.array(
            [word in usual or word.casefold() in holes.given for word in words], bool
        )
        codes = np.where(is_hole, np.nan, np.cumsum(~is_hole) - 1)[places]
        return cls(codes, words[~is_hole].tolist(), [word for word in words[is_hole] if word])

    @property
    def is_category(self) -> bool:
        """Whether it has several labels, and is neither ids, dates nor free text."""
        counts = np.bincount(self.codes[~np.isnan(self.codes)].astype(np.intp))
        repeats = counts.size > 1 and counts.max() > 1 and not are_ids(counts.astype(np.float64))
        return bool(repeats) and not date_among(self.labels)
