"""Array types, named once."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Indices = NDArray[np.int32]
Bools = NDArray[np.bool_]
