"""Run some R on tables. Rscript must be on the PATH."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measure import AbsentError

FRAME = """
if (!suppressMessages(require({package}))) quit(status = 3)
x <- read.csv("x.csv", na.strings = "", stringsAsFactors = TRUE)
set.seed(1)
seconds <- system.time(result <- {{ {code} }})[["elapsed"]]
write.csv(result, "result.csv", row.names = FALSE)
cat(seconds, file = "seconds")
"""


def evaluated(package, code, x):
    """Return the table that `code` makes of the frame `x`, and the seconds that took."""
    if shutil.which("Rscript") is None:
        raise AbsentError
    with tempfile.TemporaryDirectory() as folder:
        x.to_csv(Path(folder, "x.csv"), index=False)
        Path(folder, "run.R").write_text(FRAME.format(package=package, code=code))
        run = subprocess.run(["Rscript", "run.R"], cwd=folder, capture_output=True)
        if run.returncode == 3:
            raise AbsentError
        run.check_returncode()
        result = pd.read_csv(Path(folder, "result.csv"), keep_default_na=False, na_values="NA")
        return result, float(Path(folder, "seconds").read_text())
