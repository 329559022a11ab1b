"""Each plot draws the model's own numbers."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from rankfill import PCA, PCR, SparsePCA, plot
from rankfill.datasets import low_rank, uneven_mask

TABLE = pd.DataFrame(low_rank((80, 10), 2, noise=0.1)[0], columns=[*"abcdefg", "$x^{$", "y", "z"])
X = TABLE.iloc[:, :8].where(uneven_mask((80, 8), rate=0.7))


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def pca():
    return PCA(2).fit(X)


@pytest.fixture(scope="module")
def pcr():
    return PCR().fit(X, TABLE[["y", "z"]])


def texts(artists):
    return [artist.get_text() for artist in artists]


def bars_by_name(ax, container):
    names = texts(ax.get_yticklabels())
    return {names[round(bar.get_center()[1])]: bar.get_width() for bar in container}


def test_holes_of_a_frame_and_of_a_sparse_matrix(ax):
    assert plot.holes(X, ax=ax) is ax
    assert_array_equal(ax.images[0].get_array(), X.isna())
    assert texts(ax.get_xticklabels())[:2] == ["a", "b"]
    stored_zero = sparse.csr_array(([0.0, 2.0], ([0, 1], [1, 0])))
    assert_array_equal(plot.holes(stored_zero, ax=ax).images[1].get_array(), np.eye(2))


def test_large_table_is_drawn_in_tiles(ax):
    seen = uneven_mask((2000, 5))
    drawn = plot.holes(np.where(seen, 1, np.nan), ax=ax).images[0].get_array()
    assert_allclose(drawn, 1 - seen.reshape(400, 5, 5).mean(axis=1))


def test_scree(pca, ax):
    plot.scree(pca, ax=ax)
    assert_allclose([bar.get_height() for bar in ax.patches], pca.explained_variance_ratio_)
    assert_allclose(ax.lines[0].get_ydata(), pca.explained_variance_ratio_.cumsum())


def test_scores_by_group(pca, ax):
    labels = pd.Series(np.resize(["_b", "a", None], 80), name="kind")
    plot.scores(pca, X, labels=labels, components=(1, 0), ax=ax)
    assert texts(ax.get_legend().get_texts()) == ["(no label)", "_b", "a"]
    assert_allclose(ax.collections[2].get_offsets(), pca.transform(X)[1::3, ::-1])
    assert ax.get_xlabel().startswith("PC2")


def test_scores_by_number_and_along_one_component(ax):
    model = PCA(1).fit(X)
    cloud = plot.scores(model, X, labels=TABLE.y, ax=ax).collections[-1]
    assert_allclose(cloud.get_array(), TABLE.y)
    assert_allclose(cloud.get_offsets()[:, 1], model.transform(X)[:, 0])


def test_loadings_of_a_spectrum_are_a_line_over_its_wavelengths(ax):
    nm = np.arange(1100, 900, -4)
    bands = np.exp(-(((nm - np.c_[[950, 1040]]) / 30) ** 2))
    spectra = pd.DataFrame(TABLE.iloc[:, :2].to_numpy() @ bands, columns=[f"nm{n}" for n in nm])
    model = PCA(2).fit(spectra)
    line = plot.loadings(model, ax=ax).lines[-1]
    assert_allclose(line.get_data(), [nm, model.components_[1]])
    assert ax.get_xlabel() == "nm"


def test_sparse_loadings_are_named_bars(ax):
    model = SparsePCA(n_nonzero=3).fit(X.iloc[:, :7])
    drawn = bars_by_name(plot.loadings(model, ax=ax), ax.containers[0])
    assert list(drawn) == model.selected_features_[0]
    assert drawn == {name: model.components_[0, X.columns.get_loc(name)] for name in drawn}


def test_cv_curve(pcr, ax):
    curve, _, used = plot.cv_curve(pcr, ax=ax).lines
    assert_allclose(curve.get_ydata(), pcr.cv_curve_)
    assert used.get_xdata()[0] == pcr.n_components_


def test_predicted_against_observed(pcr, ax):
    points = plot.predicted(pcr, target="z", ax=ax).collections[0].get_offsets()
    assert_allclose(np.sort(points[:, 0]), np.sort(TABLE.z))
    assert_allclose(points[:, 1], pcr.cv_predicted_[:, 1])


def test_coefficients_with_two_standard_errors(pcr, ax):
    line = plot.coefficients(pcr, target=1, kind="line", ax=ax).lines[-1]
    assert_allclose(line.get_ydata(), pcr.coef_[1])
    ax.clear()
    errors, bars = plot.coefficients(pcr, target=1, ax=ax).containers
    assert bars_by_name(ax, bars)["c"] == pytest.approx(pcr.coef_[1, 2] * pcr.scale_[2])
    spans = [np.ptp(segment[:, 0]) for segment in errors.lines[2][0].get_segments()]
    assert_allclose(np.sort(spans), np.sort(4 * pcr.coef_se_[1] * pcr.scale_))
    # A name with dollar signs would fail here if it were taken for mathematics.
    ax.figure.savefig(io.BytesIO(), format="svg")


def test_diagnostics_name_the_unusual_row(pca, ax):
    rows = TABLE.iloc[:20, :8].copy()
    rows.loc[7, "c"] += 5
    plot.diagnostics(pca, rows, names=[f"s{i}" for i in range(20)], ax=ax)
    found = pca.diagnose(rows)
    typical, unusual = (cloud.get_offsets() for cloud in ax.collections)
    assert typical.max() <= 1
    assert unusual[:, 1].max() == pytest.approx(found.residual[7] / found.residual_limit[7])
    assert texts(ax.texts)[0] == "s7"


def test_new_figure_without_axes(pca):
    matplotlib.use("agg")
    figure = plot.scree(pca).figure
    assert pyplot.gcf() is figure
    pyplot.close(figure)


def test_errors_name_the_cause(pca, pcr, ax):
    for draw, message in [
        (lambda: plot.cv_curve(pca, ax=ax), "needs a fitted PCR"),
        (lambda: plot.scree(PCA(), ax=ax), "Fit it first"),
        (lambda: plot.loadings(pca, components=[2], ax=ax), "The model has 2"),
        (lambda: plot.loadings(pca, kind="pie", ax=ax), "kind='pie'"),
        (lambda: plot.predicted(pcr, target="w", ax=ax), r"\['y', 'z'\]"),
        (lambda: plot.scores(pca, X, labels=[1, 2], ax=ax), "each of the 80 rows"),
        (lambda: plot.holes(X, names=["a"], ax=ax), "1 names for 8 columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            draw()
