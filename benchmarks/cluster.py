"""PCR on Parquet files larger than a local cluster's memory, and with a worker lost in mid-fit.

python -m benchmarks.cluster [memory] [loss] [--folder DIR]
"""

import argparse
import logging
import os
import pickle
import tempfile
import threading
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from benchmarks.measure import best_of, machine, peak_mib
from benchmarks.output import print_table
from rankfill import PCR
from rankfill._factor.fit.full import statistics
from rankfill._table import observe

COLUMNS, RANK, ROWS_PER_FILE = 100, 10, 25_000
WORKER_MIB = 768


def part(index):
    shared, rng = np.random.default_rng(0), np.random.default_rng([1, index])
    scores = rng.standard_normal((ROWS_PER_FILE, RANK)) / np.sqrt(RANK)
    X = scores @ shared.standard_normal((RANK, COLUMNS))
    X += 0.2 * rng.standard_normal(X.shape)
    X[rng.random(X.shape) < shared.uniform(0, 0.6, COLUMNS)] = np.nan
    y = scores @ shared.standard_normal(RANK) + 0.2 * rng.standard_normal(len(X))
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def write_parts(folder, least_mib):
    count, size = 0, 0
    while size < least_mib:
        path = folder / f"{count:04}.parquet"
        part(count + 1).to_parquet(path, use_dictionary=False)
        count, size = count + 1, size + path.stat().st_size / 2**20
    return count * ROWS_PER_FILE, size


def fit(folder):
    frame = dd.read_parquet(folder)
    return PCR().fit(frame.drop(columns="y"), frame["y"])


def local_cluster():
    limits = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": WORKER_MIB * 2**20}
    return LocalCluster(host="127.0.0.1", dashboard_address=None, **limits)


def memory(folder):
    n_rows, size = write_parts(folder, 2 * 2 * WORKER_MIB)
    with local_cluster() as cluster, Client(cluster) as client:
        workers = client.run(os.getpid)
        model, seconds = best_of(1, fit, folder)
        peak, restarted = max(client.run(peak_mib).values()), client.run(os.getpid) != workers
    new = part(0)
    X, factors = new.drop(columns="y"), model._model.factors
    figures = {
        "rows": n_rows,
        "MiB of Parquet": round(size),
        "MiB allowed to the workers in all": 2 * WORKER_MIB,
        "peak MiB of a worker": round(peak),
        "peak MiB of the client and scheduler": round(peak_mib()),
        "a worker was restarted": restarted,
        "seconds": seconds,
        "sweeps, with those over the sample": model.n_iter_,
        "rank": model.rank_,
        "cross-validated R²": model.cv_r2_,
        "R² on new rows": model.score(X, new["y"]),
        "bytes of model sent to a worker per sweep": len(pickle.dumps(factors)),
        "bytes of sums from a part": len(pickle.dumps(observe(X).sum(statistics, factors))),
    }
    print_table("PCR beyond the workers' memory", ["figure", "value"], figures.items())


class Saboteur(logging.Handler):
    """Ends one of the cluster's own workers, just after a sweep has begun."""

    def __init__(self, cluster):
        super().__init__()
        self.process = next(iter(cluster.workers.values())).process.process
        self.timer = threading.Timer(0.2, self.process._process.kill)

    def emit(self, record):
        if record.getMessage().startswith("Factor model") and self.timer.ident is None:
            self.timer.start()


def loss(folder):
    write_parts(folder, 150)
    logger = logging.getLogger("rankfill")
    logger.setLevel(logging.INFO)
    with local_cluster() as cluster, Client(cluster):
        expected, calm = best_of(1, fit, folder)
        saboteur = Saboteur(cluster)
        logger.addHandler(saboteur)
        model, troubled = best_of(1, fit, folder)
        logger.removeHandler(saboteur)
        row = [
            calm,
            troubled,
            saboteur.process.exitcode,
            np.abs(model.coef_ - expected.coef_).max(),
        ]
    header = [
        "seconds",
        "with the loss",
        "the worker's exit code",
        "largest change of a coefficient",
    ]
    print_table("A worker lost in mid-fit", header, [row])


if __name__ == "__main__":
    parts = {"memory": memory, "loss": loss}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--folder", help="where to write 3 GiB of files for the time of the run")
    options = parser.parse_args()
    print(machine())
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            parts[name](Path(folder))
