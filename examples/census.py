"""Fill a census table, and carry the doubt about the fills into a statistic."""

import numpy as np
from tables import census

from rankfill import LowRankImputer

towns = census()
imputer = LowRankImputer().fit(towns)
print(
    f"Error on held-out cells: {imputer.heldout_rmse_:.2f} column s.d. "
    f"(mean filling: {imputer.heldout_baseline_rmse_:.2f})"
)

# Only large towns report their officers, so the mean of the reports is too high for all towns.
officers = towns.columns.get_loc("officers per 100k")
means = imputer.sample(towns, 50)[:, :, officers].mean(axis=1)
print(f"Officers per 100k, mean of the reports: {towns.iloc[:, officers].mean():.0f}")
print(f"Mean of all towns: {means.mean():.0f} ± {2 * np.std(means):.0f} (simulated with 210)")
