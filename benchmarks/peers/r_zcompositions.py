"""Two of R's zCompositions methods for values below a limit."""

import numpy as np
import pandas as pd

from benchmarks.peers.rscript import evaluated

# lrEM needs a complete column to divide by. With one of ones, it models the plain logarithms.
CALLS = {
    "lrEM": 'lrEM(cbind(one = 1, x), 0, c(0, limits), ini.cov = "multRepl", max.iter = 200, '
    "z.delete = FALSE)[, -1]",
    "multLN": "multLN(x, label = 0, dl = limits, z.delete = FALSE)",
}


def filled(method, X, limits):
    """Fill the cells at or below their column's limit, in a complete and positive table."""
    table = pd.DataFrame(np.vstack([limits, np.where(limits >= X, 0, X)]))
    code = f"limits <- unlist(x[1, ]); x <- x[-1, ]; {CALLS[method]}"
    return evaluated("zCompositions", code, table)[0].to_numpy(float)
