"""Matrix completion, as the maths states it: no centring and no scaling.

The program numbers are those of Bhaskara, Ruwanpathirana and Wijewardena, "Principal Component
Regression with Semirandom Observations via Matrix Completion", AISTATS 2021.
"""

from rankfill._numerics.solvers.factorized import factorized
from rankfill._numerics.solvers.hsvt import hsvt
from rankfill._numerics.solvers.result import Completion
from rankfill._numerics.solvers.sdp import sdp
from rankfill._numerics.solvers.soft_impute import soft_impute

__all__ = ["Completion", "factorized", "hsvt", "sdp", "soft_impute"]
