"""Multiple imputation by R's mice. Rscript must be on the PATH."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import AbsentError

PREAMBLE = """
if (!suppressMessages(require(mice))) quit(status = 3)
a <- commandArgs(TRUE)
"""
# Columns of up to four values are factors. With one incomplete column, one sweep is exact.
DRAWS = """
d <- as.numeric(a[1]); m <- as.numeric(a[2])
source <- file("tables", "rb"); out <- file("draws", "wb")
for (n in as.numeric(a[-(1:3)])) {
  x <- as.data.frame(matrix(readBin(source, "double", n * d), n, byrow = TRUE))
  x[is.na(x)] <- NA
  few <- sapply(x, function(v) anyNA(v) && length(unique(na.omit(v))) <= 4)
  x[few] <- lapply(x[few], factor)
  sweeps <- if (sum(sapply(x, anyNA)) == 1) 1 else 5
  fit <- suppressWarnings(mice(x, m = m, maxit = sweeps, printFlag = FALSE,
    defaultMethod = c(a[3], "logreg", "polyreg", "polr"), seed = seek(out) %% 1e6))
  for (draw in seq_len(m)) {
    y <- complete(fit, draw)
    y[few] <- lapply(y[few], function(v) as.numeric(as.character(v)))
    writeBin(as.vector(t(y)), out)
  }
}
close(out)
"""
COX = """
library(survival)
x <- read.csv("table.csv", stringsAsFactors = TRUE)
cat(system.time({
  x$hazard <- nelsonaalen(x, futime, death)
  fit <- mice(x, m = as.numeric(a[1]), printFlag = FALSE, seed = 0)
  summary(pool(with(fit, coxph(as.formula(a[2])))))
})[["elapsed"]])
"""


def _run(script, folder, *words):
    if shutil.which("Rscript") is None:
        raise AbsentError
    Path(folder, "run.R").write_text(PREAMBLE + script)
    run = subprocess.run(["Rscript", "run.R", *map(str, words)], cwd=folder, capture_output=True)
    if run.returncode == 3:
        raise AbsentError
    run.check_returncode()
    return run.stdout


def draws(tables, count, method):
    """Return (count, n, d) completed tables for each of some (n, d) tables with holes."""
    sizes, d = [len(table) for table in tables], tables[0].shape[1]
    with tempfile.TemporaryDirectory() as folder:
        np.vstack(tables).astype(float).tofile(Path(folder, "tables"))
        _run(DRAWS, folder, d, count, method, *sizes)
        cells = np.fromfile(Path(folder, "draws"))
    return [
        part.reshape(count, -1, d) for part in np.split(cells, np.cumsum(sizes[:-1]) * count * d)
    ]


def seconds_for_cox(frame, terms, count):
    """Time the imputation, the fits and the pooling for flchain, once R and mice are loaded."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "table.csv"), index=False)
        return float(_run(COX, folder, count, f"Surv(futime, death) ~ {terms}"))
