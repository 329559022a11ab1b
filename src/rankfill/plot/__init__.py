"""Plots of tables with missing values and of fitted models.

Each function draws on the Matplotlib axes `ax`, or on a new figure, and returns the axes.
"""

from rankfill.plot._cells import hole_curve, holes, wrong_cells
from rankfill.plot._columns import coefficients, loadings
from rankfill.plot._contributions import contributions
from rankfill.plot._effects import effects
from rankfill.plot._rows import diagnostics, predicted, scores
from rankfill.plot._sizes import cv_curve, scree

__all__ = [
    "coefficients",
    "contributions",
    "cv_curve",
    "diagnostics",
    "effects",
    "hole_curve",
    "holes",
    "loadings",
    "predicted",
    "scores",
    "scree",
    "wrong_cells",
]
