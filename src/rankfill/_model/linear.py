"""A linear prediction from the filled rows, and its interval."""

from dataclasses import dataclass

import numpy as np

from rankfill._model.calibration import ErrorLaw
from rankfill._model.low_rank import LowRankModel
from rankfill._observed import Block
from rankfill._types import Floats


@dataclass(frozen=True, eq=False)
class TargetErrors:
    """A prediction's error has the variance `unit`²·(`base` + `slope`·q), and follows `law`.

    Here q is the variance that the row's holes give to the prediction, over `unit`².
    """

    unit: float
    base: float
    slope: float
    law: ErrorLaw


def projected(block: Block, model: LowRankModel, right: Floats) -> Floats:
    """Multiply the filled, standardised rows, less their mean, by (modelled columns, m)."""
    return model.infer(block).centred_times(right)


def predictions(block: Block, model: LowRankModel, slopes: Floats, at_mean: Floats) -> Floats:
    """Return (n, t) predictions, from `slopes` per standardised column."""
    return projected(block, model, slopes) + at_mean


def prediction_bounds(
    block: Block,
    model: LowRankModel,
    slopes: Floats,
    at_mean: Floats,
    errors: list[TargetErrors],
    level: float,
) -> Floats:
    """Return the lower and upper ends of each prediction's interval, (n, 2, t)."""
    posterior = model.infer(block)
    middle = posterior.centred_times(slopes) + at_mean
    reach = np.empty_like(middle)
    for target, known in enumerate(errors):
        from_holes = posterior.hole_variances(slopes[:, target] / known.unit)
        spread = known.unit * np.sqrt(known.base + known.slope * from_holes)
        reach[:, target] = spread * known.law.half_width(level)
    return np.stack([middle - reach, middle + reach], axis=1)
