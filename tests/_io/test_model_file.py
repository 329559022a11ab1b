import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import rankfill
from rankfill import PCA, PCR, LowRankImputer, load, save

SAVED = Path(__file__).parent / "saved_models"


def answers(model, X):
    """Everything that a fitted estimator says about a table."""
    names = ["predict", "predict_interval", "transform", "interval", "denoise"]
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


@pytest.mark.parametrize(
    "model",
    [
        LowRankImputer(noise=np.full(5, 0.1)),
        LowRankImputer(np.int64(2), method="sdp", noise=(0.1,) * 5),
        PCA(2, scale=True).set_output(transform="pandas"),
        PCR(),
        PCR(method="factorized", penalty=0.5, center=False),
    ],
    ids=str,
)
def test_round_trip_is_exact(model, frame, tmp_path):
    save(model.fit(frame, frame[["a", "é"]]), tmp_path / "model")
    again = load(tmp_path / "model")
    assert type(again) is type(model)
    assert vars(again).keys() == vars(model).keys()
    public = [name for name in vars(model) if name not in ("_model", "_errors")]
    assert_equal(*([getattr(either, name) for name in public] for either in (again, model)))
    assert_equal(answers(again, frame), answers(model, frame))


@pytest.mark.parametrize("kind", ["LowRankImputer", "PCA", "PCR", "SparsePCA"])
def test_files_of_format_1_give_the_answers_they_gave(kind):
    recorded = dict(np.load(SAVED / f"{kind}-1-answers.npz"))
    model = load(SAVED / f"{kind}-1.model")
    assert type(model) is getattr(rankfill, kind)
    said = answers(model, pd.DataFrame(recorded.pop("X"), columns=model.feature_names_in_))
    for name, expected in recorded.items():
        assert_allclose(said[name], expected, rtol=1e-7, atol=1e-9)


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


@pytest.mark.parametrize("change", [{"version": 2}, {"estimator": "KernelPCR"}])
def test_a_newer_file_asks_for_an_upgrade(saved, change):
    edit_header(saved, lambda header: header.update(change))
    with pytest.raises(ValueError, match=r"newer rankfill.*Upgrade"):
        load(saved)


def test_a_file_that_lacks_a_feature_still_predicts(saved, frame):
    expected = load(saved).predict(frame)
    edit_header(saved, lambda header: header["state"].pop("_errors"))
    assert_equal(load(saved).predict(frame), expected)
    with pytest.raises(ValueError, match=r"predict_interval needs\. Fit it again"):
        load(saved).predict_interval(frame)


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
