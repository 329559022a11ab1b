"""Multiple imputation by chained equations: each incomplete column is regressed on the others."""
