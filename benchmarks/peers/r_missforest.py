"""R's missForest at its defaults. Rscript must be on the PATH."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measure import AbsentError

SCRIPT = """
if (!suppressMessages(require(missForest))) quit(status = 3)
x <- read.csv("holed.csv", na.strings = "", stringsAsFactors = TRUE)
set.seed(1)
seconds <- system.time(filled <- missForest(x)$ximp)[["elapsed"]]
write.csv(filled, "filled.csv", row.names = FALSE)
cat(seconds, file = "seconds")
"""


def filled(frame):
    """Return a frame with its holes filled, and the seconds that took. Text columns are factors."""
    if shutil.which("Rscript") is None:
        raise AbsentError
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "holed.csv"), index=False)
        Path(folder, "run.R").write_text(SCRIPT)
        run = subprocess.run(["Rscript", "run.R"], cwd=folder, capture_output=True)
        if run.returncode == 3:
            raise AbsentError
        run.check_returncode()
        result = pd.read_csv(Path(folder, "filled.csv"), keep_default_na=False)
        seconds = float(Path(folder, "seconds").read_text())
    return result.set_axis(frame.columns, axis=1).set_axis(frame.index), seconds
