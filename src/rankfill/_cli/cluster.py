"""The commands on a folder of Parquet files, which only Dask's workers ever load."""

import copy
import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rankfill._cli.console import Summary, note
from rankfill._cli.fitting import fit_and_seek_curves, summarise
from rankfill._cli.options import ClusterOptions
from rankfill._cli.results import free_names, match_columns, result_names, row_results
from rankfill._io import parts
from rankfill._io.names import NameIndex, counted, listed
from rankfill._io.options import ReadOptions
from rankfill._report.cells import by_number, wrong_facts
from rankfill._report.facts import curve_facts

_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 120


@contextmanager
def open_folder(
    source: str, reading: ReadOptions, cluster: ClusterOptions, *, report: Path | None = None
) -> Iterator["Folder"]:
    """Check the folder, and then connect to a cluster or start one."""
    if cluster.scheduler and cluster.workers:
        raise ValueError("--scheduler uses a running cluster and --workers starts one. Give one.")
    if report:
        raise ValueError(
            "--report needs the whole table in one process. Leave it out, or make the report from "
            "one of the files, without --workers or --scheduler."
        )
    try:
        import distributed
    except ImportError:
        raise ValueError(
            '--workers and --scheduler need Dask. Run: pip install "dask[complete]"'
        ) from None
    table = parts.read_parts(source, reading)
    note(f"Read {source}: {counted(table.n_files, 'Parquet file')}.")
    with _client(cluster):
        try:
            yield Folder(source, table)
        except distributed.KilledWorker:
            raise ValueError(
                "The workers died on one part again and again, most likely for lack of memory. "
                "Write the table in smaller files, or use fewer workers on each machine."
            ) from None


@contextmanager
def _client(options: ClusterOptions) -> Iterator[None]:
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        address = options.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=options.workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.ERROR,
            )
        )
        try:
            client = stack.enter_context(Client(address, timeout=_SECONDS_TO_CONNECT))
            logging.getLogger("rankfill").info("Waiting for a worker")
            client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except (OSError, ValueError) as error:
            raise ValueError(
                f"Cannot work on the cluster at {address} ({error}). Check that `dask scheduler` "
                "runs there, and that a `dask worker` has joined it."
            ) from None
        if options.workers:
            client.run(_ignore_ctrl_c)
        try:
            yield
        except KeyboardInterrupt:
            # The client would log a traceback for each result that it was waiting for.
            logging.getLogger("asyncio").setLevel(logging.CRITICAL)
            raise


def _ignore_ctrl_c() -> None:
    """The terminal sends it to the workers too. This process stops them, without tracebacks."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@dataclass(frozen=True)
class Folder:
    """A table on a cluster."""

    source: str
    table: parts.Parts

    def fit(self, model: Any, typed_targets: list[str] | None = None) -> Summary:
        """Fit `model` to the numeric columns."""
        frame, numeric = self.table.frame, self.table.numeric
        texts = NameIndex(self.table.not_numeric)
        if classes := [name for name in typed_targets or [] if texts.get(name) is not None]:
            raise ValueError(
                f"The target {listed(classes)} is text, and on a folder only numbers are "
                "predicted. Fit one of the files, or give LowRankClassifier a Dask table in Python."
            )
        targets = [numeric[j] for j in NameIndex(numeric).find_all(typed_targets or [], "--target")]
        if self.table.not_numeric:
            note(f"Note: Not numbers, so left out of the model: {listed(self.table.not_numeric)}.")
        X = frame[[name for name in numeric if name not in targets]]
        if not len(X.columns):
            raise ValueError(f"{self.source}: no numeric column is left to build a model on.")
        groups, notes = self.table.groups()
        for text in notes:
            note(f"Note: {text}")
        y = frame[targets if len(targets) > 1 else targets[0]] if targets else None
        facts = curve_facts(fit_and_seek_curves(model, X, y, groups))
        n_rows, n_values = X.map_partitions(_counts, meta=np.zeros((0, 2))).compute().sum(axis=0)
        facts += wrong_facts(model, model._wrong_cells(X), by_number)
        return summarise(model, int(n_rows), 1 - n_values / (n_rows * len(X.columns)), facts)

    def write_filled(self, model: Any, folder: Path, *, repair: bool) -> int:
        """Write the table with its holes filled, and count its rows."""
        return self._write(partial(_filled, model=_serial(model), repair=repair), folder)

    def write_results(
        self, model: Any, folder: Path, *, level: float = 0.9, allow_absent: bool = False
    ) -> int:
        """Write predictions or scores beside the columns that are not modelled, and count rows."""
        if model._model.coding.labels:
            raise ValueError(
                "The model has text columns, and on a folder only numbers are read. Predict file "
                "by file, or give the model a Dask frame in Python."
            )
        numeric = self.table.numeric
        positions = match_columns(model, numeric, self.source, allow_absent)
        inputs = [numeric[j] if j >= 0 else None for j in positions]
        others = [name for name in self.table.frame.columns if name not in inputs]
        carried = dict(zip(others, free_names(others, result_names(model)), strict=True))
        results = partial(_results, inputs=inputs, carried=carried, level=level)
        return self._write(partial(results, model=_serial(model)), folder)

    def _write(self, function: Callable[[Any], Any], folder: Path) -> int:
        import dask

        logging.getLogger("rankfill").info("Writing the parts")
        # A node of its own, so that the model is not sent along with every task.
        shared = dask.delayed([function], traverse=False)
        tasks = [
            dask.delayed(_write_part)(shared[0], part, parts.part_path(folder, number))
            for number, part in enumerate(self.table.frame.to_delayed())
        ]
        return int(sum(dask.compute(*tasks)))


def _counts(part: Any) -> Any:
    return np.array([[len(part), part.count().sum()]], dtype=np.float64)


def _serial(model: Any) -> Any:
    """The workers are the parallelism."""
    return copy.copy(model).set_params(n_jobs=1)


def _write_part(function: Callable[[Any], Any], part: Any, path: Path) -> int:
    if len(part):
        function(part).to_parquet(path, index=False)
    return len(part)


def _filled(part: Any, model: Any, repair: bool) -> Any:
    names = list(model.feature_names_in_)
    filled = pd.DataFrame(values := model.transform(part[names]), part.index, names)
    if repair:
        found = model.diagnose(part[names])
        filled[:] = np.where(found.wrong_cells, found.expected, values)
    return pd.concat([part.drop(columns=names), filled], axis=1)[part.columns]


def _results(
    part: Any, model: Any, inputs: list[str | None], carried: dict[str, str], level: float
) -> Any:
    X = part.reindex(columns=inputs).to_numpy(np.float64)
    if hasattr(model, "feature_names_in_"):
        X = pd.DataFrame(X, columns=model.feature_names_in_, copy=False)
    return part[list(carried)].rename(columns=carried).assign(**row_results(model, X, level))
