"""The validation stage: one set of folds, one held-out score, and the calibration."""
