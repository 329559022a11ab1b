"""The layers of a block's evidence from its neighbours in time."""

# The blend's mean and calibrated spread, the weight in it of the row alone, and 1 where a cell
# contradicts its neighbours. Standard normal paths for draws follow, if any were asked for.
MEAN, SPREAD, ROW_WEIGHT, IS_SPIKE, PATHS = range(5)
