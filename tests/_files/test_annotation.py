"""Numbers and marks in a file that are no measurements."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

RUNS = [f"run{i}.d" for i in range(6)]


@pytest.fixture
def matrix():
    rng = np.random.default_rng(0)
    levels = rng.lognormal(9, 1.5, (60, 1)) * rng.lognormal(0, 0.3, (60, 6))
    return pd.DataFrame(levels.round(2), pd.Index([f"P{i}" for i in range(60)], name="id"), RUNS)


def samples(read, table, **options):
    found = read(table.to_csv(sep="\t"), transpose=True, **options)
    return found.carried["id"].tolist(), " ".join(found.notes)


@pytest.mark.parametrize("scale", [np.asarray, np.log2])
def test_counts_beside_measurements_are_no_samples(read, matrix, scale):
    counts = np.random.default_rng(0).geometric(0.25, 60)
    matrix[:] = scale(matrix)
    matrix.insert(0, "N.Sequences", counts)
    matrix.insert(1, "N.Proteotypic.Sequences", counts - 1)
    matrix.insert(0, "Genes", "G" + matrix.index)
    matrix["Charge"] = 2
    names, notes = samples(read, matrix)
    assert names == RUNS
    assert "not samples: 'N.Sequences', 'N.Proteotypic.Sequences', 'Charge'" in notes
    assert samples(read, matrix, columns=("Charge,run*",))[0] == [*RUNS, "Charge"]


def test_among_counts_an_odd_column_is_only_named(read, matrix):
    counts = matrix.round().astype(int)
    assert samples(read, counts) == (RUNS, "")
    counts.insert(0, "n exons", np.resize([1, 4, 9], 60))
    names, notes = samples(read, counts)
    assert names == ["n exons", *RUNS]
    assert "give --drop 'n exons'" in notes


@pytest.mark.parametrize("change", [np.round, lambda x: x / 1000, lambda x: 0 * x])
def test_a_rounded_diluted_or_blank_sample_is_a_sample(read, matrix, change):
    assert samples(read, matrix.assign(**{RUNS[0]: change(matrix[RUNS[0]])})) == (RUNS, "")


@pytest.mark.parametrize("transpose", [False, True])
def test_numeric_probes_of_a_geo_matrix_are_names(read, matrix, transpose):
    probes = np.random.default_rng(0).permutation(60) * 7 + 7892501
    body = matrix.set_axis(pd.Index(probes, name="ID_REF")).to_csv(sep="\t", quoting=2)
    text = f'!Series_title\t"x"\n\n!series_matrix_table_begin\n{body}!series_matrix_table_end\n'
    table = read(text, transpose=transpose)
    assert table.ids == ["ID_REF"]
    assert_array_equal(table.values, matrix.T if transpose else matrix)


@pytest.mark.parametrize("corner", ["geo\\TIME_PERIOD", "country"])
def test_eurostats_flags_of_confidentiality(read, corner):
    text = f"{corner}\ty1 \ty2 \nAT\t: @N\t2.5 p\nBE\t3 \t: b@C\nCZ\t4 e@P\t6 \n"
    assert_array_equal(read(text).values, [[np.nan, 2.5], [3, np.nan], [4, 6]])
