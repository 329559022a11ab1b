"""The commands on a folder of Parquet files, which only Dask's workers ever load."""

import copy
import logging
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rankfill._base.warn import outliers_unnamed
from rankfill._cli.commands import Fit, Impute, Pca, Predict
from rankfill._cli.console import note
from rankfill._cli.matching import match_columns
from rankfill._cli.options import ClusterOptions
from rankfill._cli.results import free_names, result_names, row_results
from rankfill._estimators.inspection import fit_and_seek_curves, outliers_of
from rankfill._estimators.summary import summary_of
from rankfill._files import parts
from rankfill._files.atomic import part_path
from rankfill._files.codes import Codes
from rankfill._files.grid import cell_text
from rankfill._files.names import NameIndex, counted, listed
from rankfill._files.options import Code, ReadOptions
from rankfill._files.parquet import write_parquet
from rankfill._files.stored import Kept, Stored
from rankfill._model_file.habits import FileHabits
from rankfill._report.facts import curve_fact, model_facts, step_fact, table_facts
from rankfill._report.outliers import cell_facts, unusual_facts
from rankfill._report.wording import Fact
from rankfill._table.parser import Holes
from rankfill._table.weights import checked_weights

Columns = dict[str, Stored]
Convert = Callable[[Any, Any, Columns], Mapping[str, Kept]]
"""From the model, a part as the model takes it, and the part's columns, to those of the output."""

# A scheduler that runs answers at once, but a worker may have to be started first.
_SECONDS_TO_CONNECT, _SECONDS_FOR_A_WORKER = 10, 120
_LEAVE_OUT_WORKERS = (
    "Leave out --workers and --scheduler, or call LowRankImputer.{} on a Dask table in Python."
)
# The options that need the whole table in one process, and what to do instead.
_NOT_FOR_FOLDERS = {
    "cv_predictions": "Leave it out, or fit one of the files without --workers or --scheduler.",
    "draws": _LEAVE_OUT_WORKERS.format("sample"),
    "intervals": _LEAVE_OUT_WORKERS.format("interval"),
    "not_applicable": "Leave it out and empty those cells afterwards, or impute one of the files, "
    "without --workers or --scheduler.",
    "report": "Leave it out, or make the report from one of the files, without --workers or "
    "--scheduler.",
}


@contextmanager
def open_folder(request: Fit | Impute | Pca | Predict, reading: ReadOptions) -> Iterator["Folder"]:
    """Check the folder, and then connect to a cluster or start one."""
    source, cluster = request.table, request.cluster
    if cluster.scheduler and cluster.workers:
        raise ValueError("--scheduler uses a running cluster and --workers starts one. Give one.")
    for name, cure in _NOT_FOR_FOLDERS.items():
        if getattr(request, name, None):
            flag = f"--{name.replace('_', '-')}"
            raise ValueError(f"{flag} needs the whole table in one process. {cure}")
    try:
        import distributed
    except ImportError:
        raise ValueError(
            '--workers and --scheduler need Dask. Run: pip install "dask[complete]"'
        ) from None
    table = parts.read_parts(source, reading)
    note(f"Read {source}: {counted(table.n_files, 'Parquet file')}.")
    codes = Codes(reading.na, table.names)
    with _client(cluster):
        try:
            yield Folder(source, table, codes, getattr(request, "allow_absent", False))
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
                # A task's error reaches the user as one message. The workers would log it too,
                # and any heartbeat that the shutdown cuts short.
                silence_logs=logging.CRITICAL,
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
    codes: Codes
    allow_absent: bool

    @property
    def n_rows(self) -> int:
        """The number of rows in all parts."""
        return sum(len(part.rows) for part in self.table.parts)

    def fit(self, model: Any, typed_targets: Sequence[str] = ()) -> tuple[list[Fact], FileHabits]:
        """Fit `model` to the numeric columns."""
        texts = NameIndex(self.table.not_numeric)
        if classes := [name for name in typed_targets if texts.get(name) is not None]:
            raise ValueError(
                f"The target {listed(classes)} is text, and on a folder only numbers are "
                "predicted. Fit one of the files, or give LowRankClassifier a Dask table in Python."
            )
        typed = self.table.typed
        targets = [typed[j] for j in NameIndex(typed).find_all(typed_targets, "--target")]
        if self.table.not_numeric:
            note(f"Note: Not numbers, so left out of the model: {listed(self.table.not_numeric)}.")
        names = [name for name in self.table.numeric if name not in targets]
        if not names:
            raise ValueError(f"{self.source}: no numeric column is left to build a model on.")
        groups, notes = self.table.groups()
        for text in notes:
            note(f"Note: {text}")
        self.check_codes(names + targets)
        frame = self._frame(names + targets)
        X = frame[names]
        y = frame[targets if len(targets) > 1 else targets[0]] if targets else None
        curved = fit_and_seek_curves(model, X, y, groups, self._weights(targets))
        counts = X.count().compute()
        if empty := counts.index[counts == 0].tolist():
            note(f"Warning: No values, so nothing can be filled, in {listed(empty)}.")
        fit, share_missing = summary_of(model), 1 - counts.sum() / (self.n_rows * len(names))
        facts = [
            *table_facts(self.n_rows, len(names), share_missing),
            *model_facts(model, fit, bool(share_missing)),
            step_fact(model),
            curve_fact(curved),
            *cell_facts(model, outliers_of(model, X), None),
            *unusual_facts(model, fit, None),
        ]
        return facts, FileHabits(list(self.codes.picks), False, empty, group=self.table.group)

    def _weights(self, targets: list[str]) -> Any:
        if (name := self.table.weights) is None:
            return None
        if name in targets or name not in self.table.typed:
            raise ValueError(
                f"{listed([name])} is a target, or holds no numbers. Give --weights another column."
            )
        column, label = self._frame([name]), f"The --weights column {listed([name])}"
        return checked_weights(column, self.n_rows, label, lambda row: f"row {row + 1}")

    def _frame(self, names: list[str]) -> Any:
        """Numeric columns as a lazy frame, with NaN for the codes too."""
        frame, numbers = self.table.frame(names), self._coded_numbers(names)
        return frame.map_partitions(partial(_without, numbers), meta=frame) if numbers else frame

    def _coded_numbers(self, names: list[str]) -> dict[str, list[float]]:
        return {name: numbers for name in names if (numbers := self.codes.holes(name).values("."))}

    def check_codes(self, names: list[str] | None = None) -> None:
        """Note the typed codes that change nothing, and refuse one that ruins a column to fit."""
        import dask

        if not self.codes.typed:
            return
        raw, rest = self.table.frame(self.table.typed), self._frame(names or self.table.typed[:1])
        holding = {c.text: raw.isin(Holes([c.text]).values(".")).sum() for c in self.codes.typed}
        found, low, high, sizes = dask.compute(holding, rest.min(), rest.max(), rest.count())

        def count(code: Code, name: str) -> int:
            # The labels of groups are not searched.
            return int(found[code.text].get(name, name == self.table.group))

        for text in self.codes.notes(count):
            note(f"Note: {text}")
        lone = {
            name: (float(low[name]), sizes[name]) for name in names or () if low[name] == high[name]
        }
        self.codes.refuse_lone_values(lone, count)

    def write_filled(
        self, model: Any, folder: Path, habits: FileHabits, *, repair: bool = False
    ) -> None:
        """Write the table with its holes filled."""
        inputs = self._inputs(model)
        # A column has one type in all parts, so integers stay such only if none gets a fill.
        whole = [] if repair else [name for name in inputs if name in self.table.integers]
        lacking = self._frame(whole).isna().any().compute() if whole else {}
        changed = {
            j: name
            for j, (key, name) in enumerate(zip(model.kinds_, inputs, strict=True))
            if name is not None and key not in habits.empty_columns and lacking.get(name, True)
        }

        group = self.table.group
        if group is None and habits.group in self.table.names:
            group = habits.group
        holes = self.codes.holes(group or "")

        def filled(model: Any, X: Any, columns: Columns) -> Columns:
            texts = () if group is None else map(cell_text, columns[group].tolist())
            groups = [None if text in holes else text for text in texts] or None
            values = np.asarray(model.transform(X, groups=groups))
            if repair:
                diagnostics = model.diagnose(X)
                values = np.where(diagnostics.wrong_cells, diagnostics.expected, values)
            return columns | {
                name: columns[name].holding(values[:, j], may_be_whole=False)
                for j, name in changed.items()
            }

        self._write(model, inputs, filled, folder)

    def write_results(self, model: Any, folder: Path, level: float = 0.9) -> None:
        """Write predictions or scores beside the columns that are not modelled."""
        inputs = self._inputs(model)
        others = [name for name in self.table.names if name not in inputs]
        renamed = dict(zip(others, free_names(others, result_names(model)), strict=True))

        def results(model: Any, X: Any, columns: Columns) -> Mapping[str, Kept]:
            kept = {
                renamed.get(name, name): columns[name] for name in columns if name not in inputs
            }
            with outliers_unnamed():
                outliers = outliers_of(model, X) if model.robust_ else None
                return {**kept, **row_results(model, X, outliers, level)}

        self._write(model, inputs, results, folder)

    def _inputs(self, model: Any) -> list[str | None]:
        """The folder's name for each of the model's columns, or None."""
        if (fit := summary_of(model)).texts or fit.dates:
            raise ValueError(
                f"The model has {'text columns' if fit.texts else 'dates'}, and on a folder only "
                "numbers are read. Predict file by file, or give the model a Dask frame in Python."
            )
        numeric = self.table.numeric
        positions = match_columns(model, numeric, self.source, self.allow_absent)
        return [numeric[j] if j >= 0 else None for j in positions]

    def _write(self, model: Any, inputs: list[str | None], convert: Convert, folder: Path) -> None:
        import dask

        # The workers are the parallelism.
        model = copy.copy(model).set_params(n_jobs=1)
        numbers = self._coded_numbers(list(filter(None, inputs)))

        def converted(columns: Columns) -> Mapping[str, Kept]:
            X = np.full((len(next(iter(columns.values()))), len(inputs)), np.nan)
            for j, name in enumerate(inputs):
                if name is not None:
                    X[:, j] = parts.as_floats(columns[name])
                    X[np.isin(X[:, j], numbers.get(name, [])), j] = np.nan
            if hasattr(model, "feature_names_in_"):
                X = pd.DataFrame(X, columns=model.feature_names_in_, copy=False)
            return convert(model, X, columns)

        logging.getLogger("rankfill").info("Writing the parts")
        # A node of its own, so that the model is not sent along with every task.
        shared = dask.delayed([converted], traverse=False)
        tasks = [
            dask.delayed(partial(_write_part, part, part_path(folder, number)))(shared[0])
            for number, part in enumerate(self.table.parts)
        ]
        dask.compute(*tasks)


def _without(numbers: dict[str, list[float]], part: Any) -> Any:
    return part.mask(part.isin(numbers))


def _write_part(part: parts.Part, path: Path, converted: Callable[[Columns], Any]) -> None:
    columns = converted(part.read())
    write_parquet(list(columns), list(columns.values()), path)
