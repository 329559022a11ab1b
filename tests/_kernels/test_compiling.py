"""Each test has a process of its own, since Numba reads its settings and its cache once."""

import os
import subprocess
import sys

PRODUCT = """
import numpy as np
from rankfill._kernels import packed
assert packed.packed_times(np.array([[1.0, 2, 3]]), np.arange(1), np.ones((1, 2))).sum() == 8
print(sum(packed.packed_times.stats.cache_hits.values()))
"""


def run(code, **settings):
    command, env = [sys.executable, "-c", code], os.environ | settings
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_damaged_cache_is_replaced_and_an_unwritable_one_is_passed_over(tmp_path):
    def hits():
        return int(run(PRODUCT, NUMBA_CACHE_DIR=str(tmp_path)))

    assert hits() == 0
    for pattern in ("*.nbc", "*.nbi"):
        [file] = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:40])
        assert hits() == 0
    assert hits() == 1
    # A folder in the index's place stops even the superuser.
    file.unlink()
    file.mkdir()
    assert hits() == 0


def test_other_peoples_classes_still_compile():
    code = """
from numba import float64
from numba.experimental import jitclass
from rankfill import PCA

@jitclass([("size", float64)])
class Box:
    def __init__(self, size):
        self.size = size

print(Box(2.0).size)
"""
    assert run(code) == "2.0"


def test_a_fit_runs_without_the_compiler():
    code = """
import numpy as np
from rankfill import LowRankImputer, datasets
X = np.where(datasets.rate_mask((16, 6), 0.8), datasets.low_rank((16, 6), 1)[1], np.nan)
print(abs(LowRankImputer().fit_transform(X) - datasets.low_rank((16, 6), 1)[1]).max())
"""
    assert float(run(code, NUMBA_DISABLE_JIT="1")) < 1e-3
