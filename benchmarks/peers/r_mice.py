"""Multiple imputation by R's mice. Rscript must be on the PATH."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import AbsentError

SCRIPT = """
if (!suppressMessages(require(mice))) quit(status = 3)
a <- commandArgs(TRUE)
size <- as.numeric(a[1:4])
tables <- array(readBin("tables", "double", prod(size[1:3])), size[3:1])
out <- file("draws", "wb")
for (i in seq_len(size[1])) {
  x <- as.data.frame(t(tables[, , i]))
  x[is.na(x)] <- NA
  fit <- mice(x, m = size[4], method = a[5], printFlag = FALSE, seed = i)
  for (draw in seq_len(size[4])) writeBin(as.vector(t(complete(fit, draw))), out)
}
close(out)
"""


def draws(tables, count, method):
    """Return (tables, count, n, d) completed tables, from (tables, n, d) with holes."""
    if shutil.which("Rscript") is None:
        raise AbsentError
    with tempfile.TemporaryDirectory() as folder:
        np.asarray(tables, dtype=float).tofile(Path(folder, "tables"))
        Path(folder, "run.R").write_text(SCRIPT)
        words = [*map(str, (*tables.shape, count)), method]
        run = subprocess.run(["Rscript", "run.R", *words], cwd=folder, capture_output=True)
        if run.returncode == 3:
            raise AbsentError
        run.check_returncode()
        return np.fromfile(Path(folder, "draws")).reshape(len(tables), count, *tables.shape[1:])
