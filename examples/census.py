"""Fill a census table, and carry the doubt about the fills into a statistic."""

from tables import census

from rankfill import LowRankImputer, pool

towns = census()
imputer = LowRankImputer().fit(towns)
print(
    f"Error on held-out cells: {imputer.heldout_rmse_:.2f} column s.d. "
    f"(mean imputation: {imputer.heldout_baseline_rmse_:.2f})"
)

# Only large towns report their officers, so the mean of the reports is too high for all towns.
officers = towns.columns.get_loc("officers per 100k")
draws = imputer.sample(towns, 50)[:, :, officers]
mean = pool(draws.mean(axis=1), draws.var(axis=1, ddof=1) / len(towns), dof=len(towns) - 1)
print(f"Officers per 100k, mean of the reports: {towns.iloc[:, officers].mean():.0f}")
print(
    f"Mean of all towns: {mean.estimate:.0f}, from {mean.lower:.0f} to {mean.upper:.0f} "
    "(simulated with 210)"
)
