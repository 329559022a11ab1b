"""Take the model of the time order from version 2 to version 3."""

from typing import Any

from rankfill._model_file.types import Store


def rewritten_dynamics(old: dict[str, Any], store: Store) -> dict[str, Any]:
    """Version 2 has no seasons, horizon or panel, and has the series' parameters in arrays."""
    state_space = old.pop("motions")
    for key, was in (("univariate", "own"), ("residual", "residual")):
        state_space[key] = [
            {"parameters": parameters, "harmonics": None, "is_diffuse": False}
            for parameters in store.get(state_space.pop(was)).tolist()
        ]
    state_space["slope_variances"] = state_space.pop("doubts")
    factors = {"column_factors": old.pop("by_column"), "gap_factors": old.pop("by_gap")}
    factors["growth"] = store.put(0 * store.get(factors["column_factors"]))
    return old | factors | {"state_space": state_space, "horizon": None, "panel": None}
