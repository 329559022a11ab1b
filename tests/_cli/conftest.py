import json
import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from rankfill._cli.app import app
from rankfill.datasets import low_rank, uneven_mask


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in a scratch folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, *, status=0, stdin=None):
        result = CliRunner().invoke(app, shlex.split(line), input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in line and not status else result

    return run


@pytest.fixture
def complete():
    """Eight columns of rank 2, in different units, and a target."""
    values = low_rank((120, 9), 2, noise=0.05)[0] * np.geomspace(1, 100, 9) + 10
    return pd.DataFrame(values, columns=[*"abcdefgh", "y"])


@pytest.fixture
def table(complete, tmp_path):
    """That with holes, an id and a label; saved whole, and split into train.csv and new.csv."""
    seen = uneven_mask(complete.shape, rate=0.7)
    seen[:, -1] = True
    table = complete.where(seen)
    table.insert(0, "id", [f"{i:03}" for i in range(len(table))])
    table.insert(3, "site", np.resize(["Orléans", "=Köln", "NA"], len(table)))
    for name, rows in {"table": table, "train": table[:90], "new": table[90:]}.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    return table


@pytest.fixture
def X(table):
    return table[list("abcdefgh")]
