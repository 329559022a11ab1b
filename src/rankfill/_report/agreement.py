"""How well the predictions for new rows agree with a target that was measured."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rankfill._base.types import Floats, Ints
from rankfill._files.grid import cell_text
from rankfill._files.labels import LabelColumn
from rankfill._files.names import counted
from rankfill._files.table import Cells, text_array
from rankfill._report.wording import short
from rankfill._table.parser import Holes


@dataclass(frozen=True)
class Agreement:
    """Of numbers, in the `rows` where the target is known."""

    target: str
    rows: Ints
    measured: Floats
    predicted: Floats
    is_inside: Cells

    @classmethod
    def of(cls, target: str, cells: Cells, columns: list[Cells]) -> Self | None:
        """From the predictions and the ends of their intervals; None without two values."""
        measured = np.asarray(pd.to_numeric(cells, errors="coerce"), dtype=np.float64)
        rows = np.flatnonzero(np.isfinite(measured))
        if rows.size < 2 or not measured[rows].var():
            return None
        y, (guess, lower, upper) = measured[rows], (column[rows] for column in columns)
        return cls(target, rows, y, guess, (lower <= y) & (y <= upper))

    @property
    def residuals(self) -> Floats:
        """Measured minus predicted."""
        return self.measured - self.predicted

    @cached_property
    def scores(self) -> dict[str, float]:
        """The bias is the mean of predicted minus measured, and the slope is of those two."""
        rmse, centred = np.sqrt(np.mean(self.residuals**2)), self.measured - self.measured.mean()
        return {
            "r2": 1 - rmse**2 / self.measured.var(),
            "rmse": rmse,
            "bias": -self.residuals.mean(),
            "slope": centred @ self.predicted / (centred @ centred),
            "inside_interval": self.is_inside.mean(),
            "rows": self.rows.size,
        }

    def __str__(self) -> str:
        scores, rows = self.scores, counted(self.rows.size, "row")
        return (
            f"{self.target}: R² {scores['r2']:.3f}, RMSEP {short(scores['rmse'])}, bias "
            f"{short(scores['bias'])}, slope {scores['slope']:.3f}, "
            f"{scores['inside_interval']:.0%} inside the interval ({rows})"
        )


@dataclass(frozen=True)
class ClassAgreement:
    """Of classes, in the rows where one is given. One that the model lacks is -1."""

    target: str
    truth: Ints
    chances: Floats

    @classmethod
    def of(cls, target: str, cells: Cells, classes: list[str], chances: list[Cells]) -> Self | None:
        """From each class's probabilities; None if no class is given."""
        labels = LabelColumn.of(text_array([cell_text(cell) for cell in cells.tolist()]), Holes())
        if not (known := ~np.isnan(labels.codes)).any():
            return None
        # A class 1 may be written as 1.0 in another file.
        spelled = [name if name in classes else name.removesuffix(".0") for name in labels.labels]
        truth = pd.Index(classes).get_indexer(spelled)[labels.codes[known].astype(np.intp)]
        return cls(target, truth, np.column_stack(chances)[known])

    @cached_property
    def scores(self) -> dict[str, float]:
        """A class that the model lacks counts as wrong, and has no log loss."""
        of_truth = self.chances[np.flatnonzero(self.truth >= 0), self.truth[self.truth >= 0]]
        loss = -np.log(of_truth.clip(min=1e-15)).mean() if of_truth.size else np.nan
        accuracy = np.mean(self.chances.argmax(axis=1) == self.truth)
        return {"accuracy": accuracy, "log_loss": loss, "rows": self.truth.size}

    def __str__(self) -> str:
        rows, n_new = counted(self.truth.size, "row"), int(np.sum(self.truth < 0))
        rows += f", {n_new:,} of a class that the model lacks" * bool(n_new)
        loss = f", log loss {self.scores['log_loss']:.3f}" * (n_new < self.truth.size)
        return f"{self.target}: accuracy {self.scores['accuracy']:.1%}{loss} ({rows})"
