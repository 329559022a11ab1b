"""Matrix completion, as the maths states it: no centring and no scaling.

The program numbers are those of Bhaskara, Ruwanpathirana and Wijewardena, "Principal Component
Regression with Semirandom Observations via Matrix Completion", AISTATS 2021.
"""

from rankfill.completion._factorized import factorized
from rankfill.completion._hsvt import hsvt
from rankfill.completion._result import Completion
from rankfill.completion._sdp import sdp
from rankfill.completion._soft_impute import soft_impute

__all__ = ["Completion", "factorized", "hsvt", "sdp", "soft_impute"]
