"""From a table to a model: the refit, the paper's methods, calibration, axes and regression."""
