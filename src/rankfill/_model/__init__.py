"""The frozen model that every method ends in. It describes any row from that row's cells alone."""

from rankfill._model.calibration import Calibration, ErrorLaw, RatioLaw, TargetErrors
from rankfill._model.factor import NOISE_FLOOR, FactorModel
from rankfill._model.inference import infer
from rankfill._model.low_rank import LowRankModel
from rankfill._model.predictive import PredictiveLaw, ask
from rankfill._model.units import Units
from rankfill._model.weights import DiagonalCovariances, FullCovariances

__all__ = [
    "NOISE_FLOOR",
    "Calibration",
    "DiagonalCovariances",
    "ErrorLaw",
    "FactorModel",
    "FullCovariances",
    "LowRankModel",
    "PredictiveLaw",
    "RatioLaw",
    "TargetErrors",
    "Units",
    "ask",
    "infer",
]
