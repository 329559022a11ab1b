import json
import pickle
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import rankfill
from rankfill import (
    PCA,
    PCR,
    LowRankClassifier,
    LowRankImputer,
    LowRankRegressor,
    SparsePCA,
    load,
    save,
)
from rankfill._estimators.samplers import DeferredSamplers, Samplers

SAVED = Path(__file__).parent / "saved_models"


def answers(model, X):
    """Everything that a fitted estimator says about a table."""
    names = ["predict", "predict_interval", "transform", "interval", "denoise", "sample"]
    names.append("predict_proba")
    said = {name: np.array(getattr(model, name)(X)) for name in names if hasattr(model, name)}
    if hasattr(model, "diagnose"):
        found = model.diagnose(X)
        said["diagnose"] = np.array([found.t2, found.t2_limit, found.residual_limit])
    return said


@pytest.fixture
def frame(holed_problem):
    return pd.DataFrame(holed_problem(40, 5).X, columns=["a", "é", "°C", "=1", "x y"])


@pytest.fixture
def saved(frame, tmp_path):
    save(PCR().fit(frame, frame["a"]), tmp_path / "model")
    return tmp_path / "model"


def edit_header(path, change):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    change(header)
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, **arrays)


def header_of(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(np.load(path)["header"].tobytes(), parse_constant=refuse)


def everything(value):
    """Take fitted state apart, down to its numbers, with no help from the schema."""
    if isinstance(value, DeferredSamplers):
        value = Samplers(value.plain, value.grouped)
    if is_dataclass(value):
        return type(value), {f.name: everything(getattr(value, f.name)) for f in fields(value)}
    if isinstance(value, dict):
        return {name: everything(item) for name, item in value.items()}
    return [everything(item) for item in value] if isinstance(value, list) else value


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [
        LowRankImputer(noise=np.full(5, 0.1)),
        LowRankImputer(np.int64(2), method="sdp", noise=(0.1,) * 5),
        PCA(2, scale=True).set_output(transform="pandas"),
        PCR(),
        PCR(method="factorized", penalty=0.5, center=False),
        SparsePCA(2, n_nonzero=[3, 2]),
        SparsePCA(penalty="auto", method="debiased"),
    ],
    ids=str,
)
@pytest.mark.parametrize("labels", [list("abcde"), [900, 902, 904, 906, 908], None])
def test_all_fitted_state_is_saved_as_strict_json(model, labels, frame, tmp_path):
    X = frame.to_numpy() if labels is None else frame.set_axis(labels, axis=1)
    save(model.fit(X, frame[["a", "é"]] if labels else frame["a"]), tmp_path / "model")
    again = load(tmp_path / "model")
    assert header_of(tmp_path / "model")["version"] == 3
    assert type(again) is type(model)
    assert_equal(everything(vars(again)), everything(vars(model)))
    assert_equal(answers(again, X), answers(model, X))


@pytest.mark.parametrize(
    "model",
    [
        LowRankImputer(kinds={"a": (-50, None), "n": "count"}),
        LowRankClassifier(nonlinear=True),
        LowRankRegressor(nonlinear=True),
        PCA(2, kinds={"n": "category"}),
        PCR(kinds={"skewed": "log"}, target_kind="log"),
        SparsePCA(n_nonzero=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_kinds_labels_and_classes_are_saved(model, holed_problem, tmp_path):
    problem = holed_problem(120, 4)
    X = pd.DataFrame(problem.X, columns=["a", "skewed", "n", "label"])
    X["skewed"], X["n"] = np.exp(2 * X["skewed"]), X["n"].abs().round()
    X["label"] = pd.cut(X["label"], 3, labels=["é", "=1", "z"])
    y = np.where(problem.y > 7, "high", "low") if hasattr(model, "predict_proba") else problem.y
    save(model.fit(X, y), tmp_path / "model")
    again = load(tmp_path / "model")
    assert header_of(tmp_path / "model")["parameters"].keys() == model.get_params().keys()
    assert (again.kinds, again.kinds_, again.categories_) == (
        model.kinds,
        model.kinds_,
        model.categories_,
    )
    assert_equal(everything(vars(again)), everything(vars(model)))
    assert_equal(answers(again, X), answers(model, X))


@pytest.mark.parametrize("kind", ["LowRankImputer", "PCA", "PCR", "SparsePCA"])
def test_every_option_is_saved(kind, frame, tmp_path):
    save(model := getattr(rankfill, kind)().fit(frame, frame["a"]), tmp_path / "model")
    assert header_of(tmp_path / "model")["parameters"].keys() == model.get_params().keys()


def test_state_that_the_format_lacks_is_not_dropped_silently(saved):
    model = load(saved)
    model._curve = np.ones(3)
    with pytest.warns(UserWarning, match="no place for _curve"):
        save(model, saved)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.model")), ids=lambda path: path.stem)
def test_released_files_give_the_answers_they_gave(path, tmp_path):
    recorded = dict(np.load(SAVED / f"{path.stem}-answers.npz"))
    model = load(path)
    assert type(model) is getattr(rankfill, path.stem.split("-")[0])
    save(model, tmp_path / "again")
    X = pd.DataFrame(recorded.pop("X"), columns=model.feature_names_in_)
    for said in (answers(model, X), answers(load(tmp_path / "again"), X)):
        for name, expected in recorded.items():
            # A saturated normal model has a noise of 1e-10, and its draws lose as many digits.
            # The release that wrote a file differs from itself by 2e-6 on another processor.
            atol = 1e-5 if name == "sample" and not path.stem.endswith("-1") else 1e-9
            assert_allclose(said[name], expected, rtol=1e-7, atol=atol)
    state = json.loads(np.load(path)["header"].tobytes())["state"]
    assert all(hasattr(model, name) for name in state if name.endswith("_"))


def test_foreign_and_damaged_files_are_refused(saved, tmp_path):
    whole = saved.read_bytes()
    np.savez(tmp_path / "arrays.npz", a=np.ones(3))
    np.save(tmp_path / "array.npy", np.ones(3))
    foreign = [(tmp_path / name).read_bytes() for name in ("arrays.npz", "array.npy")]
    for content in [b"", b"a,b\n1,2\n", pickle.dumps(Ridge()), whole[: len(whole) // 2], *foreign]:
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="not a rankfill model file, or it is damaged"):
            load(saved)


def test_a_changed_byte_never_gives_another_model(saved, frame):
    whole, expected, refused = saved.read_bytes(), load(saved).predict(frame), 0
    for place in np.random.default_rng(0).choice(len(whole), 150, replace=False):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            model = load(saved)
        except ValueError:
            refused += 1
        else:
            assert_equal(model.predict(frame), expected)
    assert refused > 50


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda header: header.update(version=4), "file format 4"),
        (lambda header: header.update(estimator="KernelPCR"), "KernelPCR"),
        (lambda header: header.update(stages=[]), "stages"),
        (lambda header: header["parameters"].update(kernel="rbf"), "kernel"),
        (lambda header: header["state"].update(curve_=1), "curve_"),
        (lambda header: header["state"]["model"]["units"].update(power=2), "power"),
    ],
)
def test_unknown_state_asks_for_an_upgrade(saved, change, named):
    edit_header(saved, change)
    with pytest.raises(ValueError, match=rf"newer rankfill.*{named}.*Upgrade"):
        load(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda header: header["parameters"].pop("alpha"),
        lambda header: header["state"].pop("predictor"),
        lambda header: header["state"].update(rank_="3"),
        lambda header: header["state"].update(n_features_in_=4),
        lambda header: header["state"].update(mean_=header["state"]["cv_observed_"]),
    ],
)
def test_missing_or_misshapen_state_gets_no_default(saved, change):
    edit_header(saved, change)
    with pytest.raises(ValueError, match="damaged"):
        load(saved)


def test_a_failed_save_leaves_the_earlier_file(saved, monkeypatch):
    whole, model = saved.read_bytes(), load(saved)

    def fail_midway(file, **arrays):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez_compressed", fail_midway)
    for error, estimator in [
        (NotFittedError, PCR()),
        (ValueError, Ridge()),
        (KeyboardInterrupt, model),
    ]:
        with pytest.raises(error):
            save(estimator, saved)
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_bytes() == whole
