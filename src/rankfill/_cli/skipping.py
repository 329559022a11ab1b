"""Make a completed table agree with the rules of `--not-applicable`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._cli.skip_rules import answered, holds
from rankfill._files.table import Cells, Table, are_known
from rankfill._model_file.habits import SkipRule


@dataclass(frozen=True)
class Skipping:
    """Applies rules to the fills of one table."""

    table: Table
    rules: Sequence[SkipRule]
    chances: Callable[[str], tuple[Cells, Floats]]
    """Gives a modelled category's labels, and their (n, labels) probabilities under the model."""

    def agreeing(self, name: str, cells: Cells, rng: np.random.Generator | None) -> Cells:
        """A completed column, with labels that allow for the columns which depend on it.

        The model does not know that an answer rules a label out, nor that a blank speaks for it.
        Bayes' rule adds both. The likeliest label is taken or, with `rng`, a random one.
        """
        if name not in {rule.other for rule in self.rules}:
            return cells
        if not (rows := np.flatnonzero(~are_known(self.table.column(name)))).size:
            return cells
        labels, prior = self.chances(name)
        likelihood = self._likelihood(name, labels[None, :])[rows]
        # If every label is ruled out, the row contradicts the rules and keeps the model's.
        is_kept = ~likelihood.any(axis=1)
        with np.errstate(divide="ignore"):
            scores = np.log(prior[rows].clip(min=1e-12) * likelihood)
        if rng is not None:
            # Rejection sampling keeps most draws, and with them their ties to the row's other
            # draws. The Gumbel-max trick draws the rest.
            drawn = self._likelihood(name, cells[:, None])[rows, 0]
            is_kept |= rng.random(rows.size) * likelihood.max(axis=1) < drawn
            scores += rng.gumbel(size=scores.shape)
        cells = cells.copy()
        cells[rows[~is_kept]] = labels[scores[~is_kept].argmax(axis=1)]
        return cells

    def _likelihood(self, name: str, labels: Cells) -> Floats:
        """The (n, k) chance of each row's answers and blanks, given (1 or n, k) labels."""
        likelihood = np.ones((self.table.n_rows, labels.shape[1]))
        for rule in (rule for rule in self.rules if rule.other == name):
            has = answered(self.table, rule)[:, None]
            otherwise = np.where(has, 1, rule.nonresponse)
            likelihood *= np.where(holds(labels, rule.value), ~has, otherwise)
        return likelihood


def skipped_rows(rules: Sequence[SkipRule], column: Callable[[str], Cells]) -> dict[str, Bools]:
    """By column, the rows to which it does not apply, in a table that has these columns."""
    rows: dict[str, Bools] = {}
    for rule in rules:
        is_skipped = holds(column(rule.other), rule.value)
        rows |= {name: is_skipped | rows.get(name, False) for name in rule.columns}
    return rows
