"""The order of the stages."""

from rankfill._base.progress import advance
from rankfill._stages.angles import measure_angles
from rankfill._stages.factors import fit_factors
from rankfill._stages.groups.stage import model_groups
from rankfill._stages.missingness import model_missingness
from rankfill._stages.mixtures import propose_mixtures
from rankfill._stages.outliers.stage import confirm_outliers, detect_outliers
from rankfill._stages.relations import find_relations
from rankfill._stages.time.seasons import find_seasons
from rankfill._stages.time.stage import check_spread_against_level, model_time
from rankfill._stages.transforms import choose_transforms
from rankfill._validation.fit import Fit, Stage
from rankfill._validation.validate import validate

# These settle which cells count. A predictor may then try the later ones on several such tables.
CLEANING: list[Stage] = [
    detect_outliers,
    find_relations,
    confirm_outliers,
]
MODELLING: list[Stage] = [
    model_missingness,
    check_spread_against_level,
    choose_transforms,
    find_seasons,
    fit_factors,
    propose_mixtures,
    validate,
    model_groups,
    model_time,
    measure_angles,
]
# The usual shares of the time, without an order in time and with one. The other stages are quick.
_SHARES: dict[Stage, tuple[float, float]] = {
    detect_outliers: (0.25, 0.1),
    fit_factors: (0.45, 0.2),
    validate: (0.3, 0.1),
    model_time: (0.0, 0.6),
}


def usual_work(fit: Fit, stages: list[Stage]) -> float:
    """Return the share of a fit's time that some stages usually take."""
    return sum(_SHARES.get(stage, (0, 0))[fit.raw.timeline is not None] for stage in stages)


def run(fit: Fit, stages: list[Stage]) -> Fit:
    """Apply some stages in their order."""
    for stage in stages:
        fit = stage(fit)
        advance(usual_work(fit, [stage]))
    return fit
