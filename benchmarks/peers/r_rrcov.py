"""ROBPCA, from R's rrcov, told the number of components."""

import pandas as pd

from benchmarks.peers.rscript import evaluated


def components(X, k):
    """Return (k, d) the components of a complete table."""
    code = f"getLoadings(PcaHubert(as.matrix(x), k = {k}))"
    return evaluated("rrcov", code, pd.DataFrame(X))[0].to_numpy().T
