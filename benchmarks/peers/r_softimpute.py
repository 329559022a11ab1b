"""Program (9) in R's softImpute. Rscript must be on the PATH."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import AbsentError

SCRIPT = """
if (!suppressMessages(require(softImpute))) quit(status = 3)
a <- as.numeric(commandArgs(TRUE))
cells <- matrix(readBin("cells", "double", 3 * a[1]), ncol = 3)
x <- Incomplete(cells[, 1] + 1, cells[, 2] + 1, cells[, 3])
set.seed(1)
time <- system.time(
  fit <- softImpute(x, rank.max = a[2], lambda = a[3], thresh = a[4], maxit = 5000, type = "als")
)
misses <- cells[, 3] - impute(fit, cells[, 1] + 1, cells[, 2] + 1)
peak <- gsub("[^0-9]", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))
cat(format(c(sum(misses^2) / 2 + a[3] * sum(fit$d), time[["elapsed"]]), digits = 15), peak)
"""


def solve(cells, penalty, max_rank, threshold):
    """Return the objective, the seconds inside softImpute alone, and R's peak memory in MiB."""
    if shutil.which("Rscript") is None:
        raise AbsentError
    cells = cells.tocoo()
    with tempfile.TemporaryDirectory() as folder:
        np.array([cells.row, cells.col, cells.data], dtype=float).tofile(Path(folder, "cells"))
        Path(folder, "run.R").write_text(SCRIPT)
        numbers = map(str, (cells.nnz, max_rank, float(penalty), threshold))
        run = subprocess.run(
            ["Rscript", "run.R", *numbers], cwd=folder, capture_output=True, text=True
        )
    if run.returncode == 3:
        raise AbsentError
    run.check_returncode()
    objective, seconds, peak = map(float, run.stdout.split())
    return objective, seconds, peak / 1024
