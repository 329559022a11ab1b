"""R's missForest at its defaults."""

from benchmarks.peers.rscript import evaluated


def filled(frame):
    """Return a frame with its holes filled, and the seconds that took. Text columns are factors."""
    result, seconds = evaluated("missForest", "missForest(x)$ximp", frame)
    return result.set_axis(frame.columns, axis=1).set_axis(frame.index), seconds
