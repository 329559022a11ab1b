"""The factor-model stage: from a standardised table to a `FactorModel`, by any method."""
