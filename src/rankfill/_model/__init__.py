"""The frozen model that every method ends in. It describes any row from that row's cells alone."""

from rankfill._model.calibration import Calibration, ErrorLaw, RatioLaw
from rankfill._model.factor import NOISE_FLOOR, FactorModel, Posterior
from rankfill._model.low_rank import LowRankModel, Units

__all__ = [
    "NOISE_FLOOR",
    "Calibration",
    "ErrorLaw",
    "FactorModel",
    "LowRankModel",
    "Posterior",
    "RatioLaw",
    "Units",
]
