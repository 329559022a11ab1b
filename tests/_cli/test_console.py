import logging
import warnings

import pytest

from rankfill import PCR, LowRankImputer, LowRankRegressor
from rankfill._base import progress
from rankfill._cli import console


def test_compiling_is_explained_once_and_progress_only_on_long_work(capsys, monkeypatch):
    logger = logging.getLogger("rankfill")
    with console.working():
        logger.info("Sweep 1")
        for _ in range(2):
            logger.info("Compiling", extra={"compiling": True})
        monkeypatch.setattr(console, "_SECONDS_BETWEEN_LINES", -1)
        logger.info("Sweep 2")
    logger.info("Sweep 3")
    assert capsys.readouterr() == ("", "Compiling ...\n... Sweep 2\n")


def test_the_time_left_follows_the_pace_so_far(capsys, monkeypatch):
    clock = [0.0]
    for module in (progress, console.time):
        monkeypatch.setattr(module, "monotonic", lambda: clock[0])
    with console.working(), progress.printing(False):
        progress.expect(10)
        # The seconds that pass, and the work that is done and added in them.
        for seconds, done, added in [(5, 1, 0), (5, 1, 0), (20, 0, 0), (30, 0, 0), (20, 2, 20)]:
            clock[0] += seconds
            progress.advance(done)
            progress.expect(added)
            progress.report("Sweep")
    assert capsys.readouterr().err.splitlines() == [
        "... Sweep",
        "... Sweep (roughly 40 s left in this fit)",
        "... Sweep (roughly 20 s left in this fit)",
        "... Sweep (taking longer than estimated)",
        "... Sweep",
    ]


@pytest.mark.parametrize("estimator", [LowRankImputer, PCR, LowRankRegressor])
def test_a_fit_tells_when_it_may_end(estimator, holed_problem, caplog):
    problem = holed_problem()
    with caplog.at_level(logging.INFO, "rankfill"):
        estimator().fit(problem.X, problem.y)
    assert any(getattr(record, "end", None) for record in caplog.records)


def test_warnings_are_shown_once_in_the_words_of_the_options(capsys):
    with console.working() as seen:
        for _ in range(2):
            warnings.warn("Try n_components=3.", stacklevel=1)
    assert seen == ["Try --components 3."]
    assert capsys.readouterr().err == "Warning: Try --components 3.\n"


def test_other_libraries_notices_to_programmers_are_not_shown():
    class VisibleDeprecationWarning(UserWarning):
        pass

    with console.working() as seen:
        warnings.simplefilter("always")
        for category in (DeprecationWarning, FutureWarning, VisibleDeprecationWarning):
            warnings.warn("This will change.", category, stacklevel=1)
    assert seen == []


def test_parameters_of_regress_become_options_but_a_formula_stays():
    text = "For I(event==1) ~ x:groups=2 and event == 1: weights= a column, or groups='g'."
    expected = "For I(event==1) ~ x:groups=2 and event == 1: --weights a column, or --group 'g'."
    assert console.in_options(text) == expected
