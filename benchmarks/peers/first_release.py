"""The imputer of commit 2438f20, which had no automatic stages. It is taken from git."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scipy import sparse

from benchmarks.measure import AbsentError

TIMED = """
from timeit import repeat
from scipy import sparse
from rankfill import LowRankImputer
cells = sparse.load_npz("cells.npz")
print(min(repeat(lambda: LowRankImputer().fit(cells), number=1, repeat=3)))
"""


def fit(cells):
    """Return nothing, and the best of three times for a sparse table."""
    command = ["git", "-C", Path(__file__).parents[2], "archive", "2438f20", "src"]
    if not shutil.which("git") or (tar := subprocess.run(command, capture_output=True)).returncode:
        raise AbsentError
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x"], input=tar.stdout, cwd=folder, check=True)
        sparse.save_npz(Path(folder, "cells.npz"), cells)
        environment = os.environ | {"PYTHONPATH": "src"}
        printed = subprocess.check_output(
            [sys.executable, "-c", TIMED], cwd=folder, env=environment
        )
    return None, float(printed)
