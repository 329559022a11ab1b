"""The numbers that people and instruments write for a missing value."""

import re

import numpy as np

from rankfill._base.types import Bools, Floats

NINES = r"-?99+(?:\.9+|\.25)?"
_CODE = re.compile(
    rf"{NINES}|-?(?:9\.99+|77+|88+|9+[78])"  # As in surveys and well logs.
    r"|-[1789]|-[1-9]00+"
    r"|-?3276[78]|65535|-?214748364[78]|4294967295"  # The ends of the integer types.
    r"|-?[\d.]+e\+(?:[2-9]\d|\d{3})"  # Fill values of floats, such as 1e20 and 9.97e36.
)


def look_like_codes(values: Floats) -> Bools:
    """Tell which of some values are such numbers."""
    distinct, places = np.unique(values, return_inverse=True)
    # A value may have been stored in single precision.
    texts = (f"{value:.12g}" if value % 1 == 0 else f"{value:.7g}" for value in distinct.tolist())
    return np.array([bool(_CODE.fullmatch(text)) for text in texts], bool)[places]
