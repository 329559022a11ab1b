"""The commands on a folder of Parquet files, which only Dask's workers ever load."""

import copy
import logging
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rankfill._base.warn import outliers_unnamed
from rankfill._cli.console import Summary, note
from rankfill._cli.fitting import summarise
from rankfill._cli.options import ClusterOptions
from rankfill._cli.results import free_names, match_columns, outliers_of, result_names, row_results
from rankfill._estimators.inspection import fit_and_seek_curves
from rankfill._estimators.summary import summary_of
from rankfill._files import parts
from rankfill._files.folders import part_path
from rankfill._files.names import NameIndex, counted, listed
from rankfill._files.options import ReadOptions
from rankfill._files.parquet import write_parquet
from rankfill._files.stored import Kept, Stored
from rankfill._model_file.habits import FileHabits
from rankfill._report.cells import by_number, wrong_facts
from rankfill._report.facts import curve_facts

Columns = dict[str, Stored]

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
            yield Folder(source, table, reading)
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
    reading: ReadOptions

    def fit(self, model: Any, typed_targets: list[str] | None = None) -> tuple[Summary, FileHabits]:
        """Fit `model` to the numeric columns."""
        numeric = self.table.numeric
        texts = NameIndex(self.table.not_numeric)
        if classes := [name for name in typed_targets or [] if texts.get(name) is not None]:
            raise ValueError(
                f"The target {listed(classes)} is text, and on a folder only numbers are "
                "predicted. Fit one of the files, or give LowRankClassifier a Dask table in Python."
            )
        typed = self.table.typed
        targets = [typed[j] for j in NameIndex(typed).find_all(typed_targets or [], "--target")]
        if self.table.not_numeric:
            note(f"Note: Not numbers, so left out of the model: {listed(self.table.not_numeric)}.")
        names = [name for name in numeric if name not in targets]
        if not names:
            raise ValueError(f"{self.source}: no numeric column is left to build a model on.")
        groups, notes = self.table.groups()
        for text in notes:
            note(f"Note: {text}")
        frame = self.table.frame(names + targets)
        X = frame[names]
        y = frame[targets if len(targets) > 1 else targets[0]] if targets else None
        facts = curve_facts(fit_and_seek_curves(model, X, y, groups))
        n_rows, counts = sum(len(part.rows) for part in self.table.parts), X.count().compute()
        if empty := counts.index[counts == 0].tolist():
            note(f"Warning: No values, so nothing can be filled, in {listed(empty)}.")
        habits = FileHabits(self.reading.na, False, empty)
        facts += wrong_facts(model, outliers_of(model, X), by_number)
        return summarise(model, n_rows, 1 - counts.sum() / (n_rows * len(names)), facts), habits

    def write_filled(
        self,
        model: Any,
        folder: Path,
        habits: FileHabits,
        *,
        repair: bool = False,
        allow_absent: bool = False,
    ) -> int:
        """Write the table with its holes filled, and count its rows."""
        inputs, table = self._inputs(model, allow_absent), self.table
        # A column has one type in all parts, so integers stay such only if none gets a fill.
        whole = [] if repair else [name for name in inputs if name in table.integers]
        lacking = table.frame(whole).isna().any().compute() if whole else {}
        unchanged = {name for name in whole if not lacking[name]}
        empty = habits.empty_columns
        unchanged |= {
            own for name, own in zip(model.kinds_, inputs, strict=True) if own and name in empty
        }
        filled = partial(_filled, inputs=inputs, unchanged=unchanged, repair=repair)
        return self._write(partial(filled, model=_serial(model), sentinels=table.sentinels), folder)

    def write_results(
        self, model: Any, folder: Path, *, level: float = 0.9, allow_absent: bool = False
    ) -> int:
        """Write predictions or scores beside the columns that are not modelled, and count rows."""
        inputs = self._inputs(model, allow_absent)
        others = [name for name in self.table.names if name not in inputs]
        renamed = dict(zip(others, free_names(others, result_names(model)), strict=True))
        results = partial(_results, inputs=inputs, renamed=renamed, level=level)
        sentinels = self.table.sentinels
        return self._write(partial(results, model=_serial(model), sentinels=sentinels), folder)

    def _inputs(self, model: Any, allow_absent: bool) -> list[str | None]:
        """The folder's name for each of the model's columns, or None."""
        if summary_of(model).texts:
            raise ValueError(
                "The model has text columns, and on a folder only numbers are read. Predict file "
                "by file, or give the model a Dask frame in Python."
            )
        numeric = self.table.numeric
        positions = match_columns(model, numeric, self.source, allow_absent)
        return [numeric[j] if j >= 0 else None for j in positions]

    def _write(self, function: Callable[[Columns], Mapping[str, Kept]], folder: Path) -> int:
        import dask

        logging.getLogger("rankfill").info("Writing the parts")
        # A node of its own, so that the model is not sent along with every task.
        shared = dask.delayed([function], traverse=False)
        tasks = [
            dask.delayed(partial(_write_part, part, part_path(folder, number)))(shared[0])
            for number, part in enumerate(self.table.parts)
        ]
        return int(sum(dask.compute(*tasks)))


def _serial(model: Any) -> Any:
    """The workers are the parallelism."""
    return copy.copy(model).set_params(n_jobs=1)


def _write_part(
    part: parts.Part, path: Path, function: Callable[[Columns], Mapping[str, Kept]]
) -> int:
    columns = function(part.read())
    write_parquet(list(columns), list(columns.values()), path)
    return len(part.rows)


def _matrix(columns: Columns, model: Any, inputs: list[str | None], sentinels: list[float]) -> Any:
    X = np.full((len(next(iter(columns.values()))), len(inputs)), np.nan)
    for j, name in enumerate(inputs):
        if name is not None:
            X[:, j] = parts.as_floats(columns[name], sentinels)
    if hasattr(model, "feature_names_in_"):
        return pd.DataFrame(X, columns=model.feature_names_in_, copy=False)
    return X


def _filled(
    columns: Columns,
    model: Any,
    inputs: list[str | None],
    sentinels: list[float],
    unchanged: set[str],
    repair: bool,
) -> Columns:
    values = np.asarray(model.transform(X := _matrix(columns, model, inputs, sentinels)))
    if repair:
        found = model.diagnose(X)
        values = np.where(found.wrong_cells, found.expected, values)
    return columns | {
        name: columns[name].holding(own, may_be_whole=False)
        for name, own in zip(inputs, values.T, strict=True)
        if name is not None and name not in unchanged
    }


def _results(
    columns: Columns,
    model: Any,
    inputs: list[str | None],
    sentinels: list[float],
    renamed: dict[str, str],
    level: float,
) -> Mapping[str, Kept]:
    others = {renamed.get(name, name): own for name, own in columns.items() if name not in inputs}
    with outliers_unnamed():
        return {**others, **row_results(model, _matrix(columns, model, inputs, sentinels), level)}
